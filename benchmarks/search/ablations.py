"""Our search with one idea switched off at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

from superqode_opt.search import selection
from superqode_opt.search.audit import Audit
from superqode_opt.search.moves import Screen
from superqode_opt.search.pruning import Evidence, Pruned
from superqode_opt.search.trial import Trial
from superqode_opt.search.words import WordIndex


def _ungrouped(failures, causes, size):
    least_tried = sorted(failures, key=lambda task_id: failures[task_id].tries)
    return [[task_id] for task_id in least_tried[:causes]]


def _unpruned(problem, finalist, keep):
    return Pruned(finalist.candidate, dict.fromkeys(finalist.candidate.edits, Evidence()))


ABLATIONS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "grouping failures by cause": lambda: patch("superqode_opt.search.editing.group_by_cause", _ungrouped),
    "choosing tasks by shared words": lambda: patch.object(
        WordIndex, "affinity", lambda self, text, names, besides=(): dict.fromkeys(names, 0.0)
    ),
    "checking each edit on passing tasks": lambda: patch.object(Trial, "_passing_tasks_to_check", lambda *_: ({}, [])),
    "validation and repair in the search": lambda: patch.object(Audit, "pending", lambda *_, **__: []),
    "remembering rejected edits": lambda: patch.object(Screen, "reject", lambda *_, **__: None),
    "pruning": lambda: patch.object(selection, "prune", _unpruned),
}
