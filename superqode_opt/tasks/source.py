"""A task file after parsing and before validation, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.documents import locate
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.fitting import MisfitError, Steps
from superqode_opt.core.yaml_events import find_line
from superqode_opt.tasks.schema import MAX_TASKS

MAX_BYTES = 50 * MEGABYTE
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a task, or a list of them, is written."""

    path: Path
    text: str = ""
    """The YAML or JSON in which to look up `steps`."""
    steps: Steps = ()
    line: int | None = None
    """Or the line itself."""

    def under(self, *steps: str | int) -> "Origin":
        return replace(self, steps=(*self.steps, *steps))

    def error(self, misfit: MisfitError, task: object, index: int) -> InputError:
        """The message for a fault whose steps start at the task."""
        line = self.line or (find_line(self.text, (*self.steps, *misfit.trail)) if self.text else None)
        return locate(misfit.under("tasks", index), {"tasks": [None] * index + [task]}, self.path, "", line)


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    data: object
    """What the same tasks in YAML would parse to: a mapping, or a bare list of tasks."""
    text: str = ""
    """The YAML or JSON in which to look up the line of a fault."""
    origins: Sequence[Origin] = ()
    """Or where each task of a bare list is."""
    warnings: tuple[str, ...] = ()
    parts: tuple[Path, ...] = ()
    """Other files and folders that hold some of the tasks, which a workspace must not get either."""

    def origin(self, *steps: str | int) -> Origin:
        """Of the task at these steps."""
        if self.origins and steps:
            return self.origins[int(steps[0])].under(*steps[1:])
        return Origin(self.path, self.text, steps)

    def error(self, misfit: MisfitError) -> InputError:
        """The message for a fault, whose steps start at the top of a file with a `tasks` key."""
        if not isinstance(self.data, list):
            return locate(misfit, self.data, self.path, self.text)
        index = int(misfit.steps[1])
        within = MisfitError(misfit.steps[2:], misfit.problem, misfit.key)
        return self.origin(index).error(within, self.data[index], index)


def too_many_tasks(path: Path) -> InputError:
    return InputError.at(path, None, f"is over the limit of {MAX_TASKS:,} tasks. Split the file.")
