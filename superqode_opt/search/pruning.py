"""Leaving each edit out, to find a task that needs it. An edit that none needs is pruned."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from superqode_opt.core.errors import BudgetError
from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.results import passed_checks
from superqode_opt.skill.candidate import Candidate, Edit

_MOST_TASKS = 24
"""For each edit."""
_FEWEST_TASKS = 7
"""The latest gains make up this number. With no more than these in all, one lucky pass does not clear a task."""
_NEEDED_IN_A_ROW = 3
"""The least credited edits go first. Once so many have proved to be needed, nothing is borrowed for the rest."""
_LEAD = 3
_MOST_PAIRS = 5


def prune(problem: Problem, finalist: Finalist, *, keep: int = 0) -> Finalist:
    """An edit that cannot be tested stays. `keep` of the search's rollouts are not spent."""
    pruning = _Pruning(problem, finalist, keep)
    with suppress(BudgetError):
        pruning.leave_each_out()
        pruning.put_back_what_is_missed()
    if pruning.idle:
        problem.ledger.record(pruning.left, "accepted", "pruned of edits that fixed nothing", parents=[pruning.whole])
    return Finalist(pruning.left, pruning.credit)


class _Pruning:
    def __init__(self, problem: Problem, finalist: Finalist, keep: int) -> None:
        self.whole = finalist.candidate
        self.credit = dict(finalist.credit)
        self.idle: list[Edit] = []
        self._problem = problem
        self._scorer = problem.scorer
        self._keep = keep
        self._gains = list(dict.fromkeys(task_id for task_ids in self.credit.values() for task_id in task_ids))

    @property
    def left(self) -> Candidate:
        return self.whole.without(self.idle)

    def leave_each_out(self) -> None:
        """One at a time, since of two edits that do the same job, each looks idle beside the other."""
        passed = {*self._scorer.solved, *self.whole.examples}
        failed = [task.id for task in self._problem.tasks if task.id not in passed]
        needed = 0
        for edit in sorted(self.whole.edits, key=lambda edit: (len(self.credit.get(edit, ())), -len(edit.text))):
            if needed >= _NEEDED_IN_A_ROW and self._scorer.remaining <= self._keep:
                return
            shorter = self.left.without([edit])
            if not shorter.edits or not self._scorer.admits(shorter.snapshot):
                continue
            leads = self.credit.get(edit, ()) if self._gains else failed
            tried = list(dict.fromkeys([*leads, *reversed(self._gains)]))
            del tried[max(_FEWEST_TASKS, min(len(leads), _MOST_TASKS)) :]
            if needed_by := self._from_first_loss(shorter, tried):
                self.credit[edit] = (needed_by[0], *(task_id for task_id in needed_by[1:] if task_id in leads))
                needed += 1
            elif self._gains or len(failed) <= _MOST_TASKS:
                self.idle.append(edit)
                needed = 0

    def put_back_what_is_missed(self) -> None:
        """A task may need two edits, and be credited to the later alone. The gate needs most of these runs anyway."""
        rest = self._gains[: 2 * _MOST_TASKS]
        while self.idle and (lost := self._from_first_loss(self.left, rest)):
            task_id, *rest = lost
            for edit in self.idle:
                restored = self.whole.without(set(self.idle) - {edit})
                if self._scorer.admits(restored.snapshot) and not self._loses(restored, task_id):
                    self.idle.remove(edit)
                    self.credit[edit] = (task_id,)
                    break
            else:
                self.idle.clear()

    def _from_first_loss(self, shorter: Candidate, task_ids: Sequence[str]) -> Sequence[str]:
        """The first task that it loses, and those after it, which have not run."""
        for place, task_id in enumerate(task_ids):
            if self._loses(shorter, task_id):
                return task_ids[place:]
        return ()

    def _loses(self, shorter: Candidate, task_id: str) -> bool:
        """Whether the whole passes some check three times more often. Pairs are drawn while that is within reach."""
        tasks_are_few = len(self._problem.tasks) <= _FEWEST_TASKS
        leads: Counter[int] = Counter()
        passes = 0
        for sample in range(_MOST_PAIRS):
            without = self._scorer.run_or_borrow(shorter.snapshot, task_id, sample, keep=self._keep)
            passes += without.passed
            if passes > int(tasks_are_few):
                return False
            with_it = self._scorer.run_or_borrow(self.whole.snapshot, task_id, sample, keep=self._keep)
            leads.subtract(passed_checks(without))
            leads.update(passed_checks(with_it))
            lead = max(leads.values(), default=0)
            if lead >= _LEAD or 2 * lead < sample:
                break
        return lead >= _LEAD
