"""Whether the tasks of a file can serve a command. The placeholder of a starter file never can."""

import textwrap
from collections.abc import Sequence
from typing import Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.tasks.task import Split, Task, TaskFile

_STARTER = "still has the TODO text from `init`. Write a real task in its place, or run `tasks draft`."

_PROMPT = "TODO: a request that the skill should handle"
_EXPECTED = "TODO: words that only a good reply holds"

PLACEHOLDER = f"""\
  - id: placeholder
    split: held-in
    prompt: "{_PROMPT}"
    expect_contains: "{_EXPECTED}"
"""


def tasks_in(file: TaskFile, split: Split | Literal["all"]) -> tuple[Task, ...]:
    if not (tasks := file.in_split(split)):
        raise InputError.at(file.path, None, f"has no {split} task. Give some tasks `split: {split}`.")
    return tasks


def require_checks(file: TaskFile, tasks: tuple[Task, ...]) -> None:
    if unchecked := [task.id for task in tasks if not task.checks]:
        problem = "no check, so any reply passes and a gate would mean nothing. Add `expect_contains` or `checks`."
        raise InputError.at(file.path, f"task {listing(unchecked)}", problem)
    if starters := [task.id for task in tasks if is_placeholder(task)]:
        raise InputError.at(file.path, f"task {listing(starters)}", _STARTER)


def starter_warnings(tasks: Sequence[Task]) -> list[str]:
    """For a job that gates nothing, and so may run the starter task."""
    return [f"Task {task.id} {_STARTER}" for task in tasks if is_placeholder(task)]


def is_placeholder(task: Task) -> bool:
    return task.prompt == _PROMPT or _EXPECTED in task.expected_phrases


def without_placeholder(text: str, newline: str) -> str:
    """The file with its placeholder turned into a comment, unless the user has changed or added to that task."""
    block = PLACEHOLDER.replace("\n", newline)
    before, found, after = text.partition(newline + block)
    following = next((line for line in after.splitlines() if line.strip() and not line.lstrip().startswith("#")), "")
    if not found or following.startswith("   "):
        return text
    return before + newline + textwrap.indent(textwrap.dedent(PLACEHOLDER), "  # ").replace("\n", newline) + after
