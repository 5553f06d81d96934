"""Which tasks are held out."""

from collections.abc import Sequence

from superqode_opt.core.files import digest
from superqode_opt.core.fitting import suggestion
from superqode_opt.core.scalars import fold
from superqode_opt.core.text import one_line
from superqode_opt.tasks.task import Split, Task

DEFAULT_HELDOUT_FRACTION = 0.3
MIN_TASKS_TO_SPLIT = 20

SPLIT_NAMES: dict[str, Split] = {
    "held-in": "held-in",
    "train": "held-in",
    "training": "held-in",
    "in": "held-in",
    "all": "held-in",
    "held-out": "held-out",
    "test": "held-out",
    "validation": "held-out",
    "holdout": "held-out",
    "out": "held-out",
}
_BY_LETTERS = {name.replace("-", ""): split for name, split in SPLIT_NAMES.items()}


def parse_split(name: str) -> Split:
    """Raises ValueError with the fix."""
    split = _BY_LETTERS.get(fold(name).replace("_", ""))
    if split is None:
        raise ValueError(f'"{one_line(name, 40)}" is not a split. {suggestion(name, SPLIT_NAMES)}')
    return split


def hashed_split(task_id: str, heldout_fraction: float) -> Split:
    """Depends on the id alone, so a task stays on its side as the file grows."""
    return "held-out" if int(digest(task_id)[:8], 16) < heldout_fraction * 16**8 else "held-in"


def repeated_prompts(tasks: Sequence[Task]) -> list[tuple[Task, Task]]:
    """Each held-out task with the held-in one whose prompt and files it repeats, letter case and spacing aside."""

    def question(task: Task) -> int:
        return hash((" ".join(task.prompt.casefold().split()), task.history, *sorted(task.files.items())))

    held_out = [task for task in tasks if task.split == "held-out"]
    held_in = {question(task): task for task in reversed(tasks) if task.split == "held-in"} if held_out else {}
    return [(task, twin) for task in held_out if (twin := held_in.get(question(task)))]
