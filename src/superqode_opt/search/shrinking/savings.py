"""Shorter wordings, and trying changes on the tasks."""

from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.artifacts.lines import BOM, plain
from superqode_opt.artifacts.meaning import lost_in
from superqode_opt.artifacts.passages import Passage
from superqode_opt.core.errors import BudgetError
from superqode_opt.core.text import one_line
from superqode_opt.search.engine import Problem
from superqode_opt.search.shrinking.coverage import Coverage
from superqode_opt.search.shrinking.editor import Editor

_FAILURES_IN_A_ROW = 3
"""Before a change is blamed for a task's failing."""


@dataclass(frozen=True)
class Saving:
    """Edits that stand or fall together, and the passages that they touch."""

    passages: Sequence[Passage]
    edits: Sequence[Edit]


def shorter_wordings(problem: Problem, editor: Editor, passages: Sequence[Passage], parent: Candidate) -> list[Saving]:
    """Even a needed passage may hold a rule that no task checks, so every new wording must keep its meaning."""
    offered, refused = {}, {}
    for passage, text in editor.shorter(passages).items():
        text = plain(text).strip("\n").rstrip().replace("\n", parent.newline(passage.file))
        text = (BOM if passage.text.startswith(BOM) else "") + text + passage.text[len(passage.text.rstrip("\r\n")) :]
        if len(text.encode()) < len(passage.text.encode()):
            offered[passage] = text
            if lost := lost_in(passage.text, text):
                refused[passage] = lost
    faithful = editor.faithful({passage: text for passage, text in offered.items() if passage not in refused})
    changes = []
    for passage, text in offered.items():
        if passage in faithful:
            edit = Edit(passage.start, passage.end, text, "Says it in fewer words.", file=passage.file)
            changes.append(Saving([passage], [edit]))
        else:
            reason = refused.get(passage, "a second reading did not find the same meaning")
            problem.ledger.drop(parent, f"- {one_line(passage.text, 300)}\n+ {one_line(text, 300)}", one_line(reason))
    return changes


def _applied(parent: Candidate, changes: Collection[Saving]) -> Candidate:
    edits = [edit for change in changes for edit in change.edits]
    kept = [old for old in parent.edits if not any(map(old.overlaps, edits))]
    return Candidate(parent.baseline, tuple(sorted((*kept, *edits), key=lambda edit: (edit.file, edit.start))))


def with_those_that_hold(
    problem: Problem, coverage: Coverage, parent: Candidate, changes: Sequence[Saving]
) -> Candidate:
    """Tries them all at once. For a task that keeps failing, it takes back those that the task is nearest to."""
    ablation, scorer = coverage.ablation, problem.scorer
    if not scorer.admits(_applied(parent, changes).snapshot):
        changes = [change for change in changes if scorer.admits(_applied(parent, [change]).snapshot)]

    def fails(version: Candidate, task_id: str) -> bool:
        return not any(ablation.held_on([(version.snapshot, task_id)])[0] for _ in range(_FAILURES_IN_A_ROW))

    witnesses = dict.fromkeys(task_id for needing in ablation.needed.values() for task_id in needing)
    task_ids = [*witnesses, *(each for each in ablation.holding if each not in witnesses)]
    waiting = deque(task_ids)
    try:
        while waiting:
            task_id = waiting.popleft()
            if not changes or not fails(_applied(parent, changes), task_id) or fails(parent, task_id):
                continue
            affinity = ablation.affinity.of(task_id)
            nearest = sorted(
                changes,
                key=lambda change: max(
                    (task_id in ablation.needed.get(each, ()), affinity.get(each, 0.0)) for each in change.passages
                ),
                reverse=True,
            )
            before, back = _applied(parent, changes), 1
            while back < len(nearest) and fails(_applied(parent, nearest[back:]), task_id):
                back *= 2
            changes = nearest[back:]
            waiting += [each for each in task_ids if each not in waiting]  # Taking a change back can tip a task too.
            problem.ledger.record(before, "rejected", f"it failed {task_id}", parents=[parent], broke=[task_id])
    except BudgetError:
        pass  # The gate runs the tasks that are left.
    return _applied(parent, changes)
