"""Keeping the tasks' answers out of the text."""

import re
from collections.abc import Iterator, Sequence

from superqode_opt.skill.meaning import words
from superqode_opt.tasks.task import Task

RUN_LENGTH = 8


class LeakGuard:
    def __init__(self, baseline: str, tasks: Sequence[Task]) -> None:
        self._baseline = baseline.casefold()
        self._own_runs = set(_runs(baseline))
        self._tasks = [task for task in tasks if not task.model]  # Or each prompt would look like a shared template.
        self._ids = {task.id.casefold(): task.id for task in tasks if _is_distinctive(task.id)}

    def leak(self, text: str) -> str | None:
        """What the new text copies from one task, if anything."""
        folded = text.casefold()
        for token, task_id in self._ids.items():
            if token in folded and token not in self._baseline and re.search(_whole(token), folded):
                return f"it copies the id of task {task_id}"
        runs = [run for run in _runs(text) if run not in self._own_runs]
        owners: dict[str, list[str]] = {run: [] for run in runs}
        for task in self._tasks if runs else ():
            for run in owners.keys() & {*_runs(task.prompt), *_runs(task.reference or "")}:
                owners[run].append(task.id)
        for run, task_ids in owners.items():
            if len(task_ids) == 1:
                return f'it copies {RUN_LENGTH} words in a row from task {task_ids[0]}: "{run}"'
        return None

    def expected_phrases(self, text: str) -> tuple[str, ...]:
        """Phrases that a check looks for and that the new text brings in. Allowed, but worth a reviewer's look."""
        folded = text.casefold()
        return tuple(
            phrase
            for phrase in dict.fromkeys(phrase for task in self._tasks for phrase in task.expected_phrases)
            if len(phrase) > 2 and phrase.casefold() in folded and phrase.casefold() not in self._baseline
        )


def _whole(token: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(token)}(?![a-z0-9])"


def _runs(text: str) -> Iterator[str]:
    found = words(text)
    return (" ".join(found[at : at + RUN_LENGTH]) for at in range(len(found) - RUN_LENGTH + 1))


def _is_distinctive(task_id: str) -> bool:
    """Ids such as `TCK-4821` or `fix-null-user-lookup`, unlike `7` or `sql-injection`, are no ordinary words."""
    if task_id.isdigit():
        return len(task_id) >= 5
    if any(map(str.isdigit, task_id)):
        return len(task_id) >= 4
    return " " not in task_id and len(re.split("[-_.]", task_id)) >= 3
