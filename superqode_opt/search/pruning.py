"""Leaving edits out: to prune those that no task needs, and to find those that break a task."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.gate.trial import Trial
from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.results import passed_checks
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.skill import Artifact
from superqode_opt.tasks.task import Task

_MOST_LEADS = 24
"""Of the tasks that rose when an edit came in, so many are run without it."""
_MOST_GAINS = 48
_FEW_TASKS = 7
"""With no more than these in all, one lucky pass does not clear a task."""
_MOST_TRIES = 5
_MISSED_PASSES = 3
"""A version has lost a check once it is so many passes behind the others, which takes longer on a flaky task."""
_NEEDED_AT_FIRST = 3
"""The least credited edits go first. Where so many are all needed, the proposer pads nothing, and the rest stay."""
_BORROWED_TO_PRUNE = 0.5
_BORROWED_TO_MAKE_SURE = 0.75
"""Of the rollouts that confirm a gain. Making sure may have more, so that no edit goes for want of it."""

_MOST_BREAKS = 3
"""No more broken tasks than these are traced to their edits."""
_FAILURES_THAT_LOSE = 3
_PASSES_THAT_CONVICT = 2


def prune(problem: Problem, finalist: Finalist) -> Finalist:
    """The finalist without the edits that no task needs. An edit that cannot be tested stays."""
    pruning = _Pruning(problem, finalist)
    with suppress(BudgetError):
        pruning.leave_each_out()
    with suppress(BudgetError):
        pruning.put_back_what_is_missed()
    if pruning.idle:
        problem.ledger.record(pruning.left, "accepted", "pruned of edits that fixed nothing", parents=[pruning.whole])
    return Finalist(pruning.left, pruning.credit)


class _Pruning:
    def __init__(self, problem: Problem, finalist: Finalist) -> None:
        self.whole = finalist.candidate
        self.credit = dict(finalist.credit)
        self.idle: list[Edit] = []
        self._problem = problem
        self._scorer = problem.scorer
        self._share = _BORROWED_TO_PRUNE
        self._gains = list(dict.fromkeys(chain(*self.credit.values())))
        self._leads = finalist.credit
        if not self._gains:  # The engine gave no credit, so any task that the baseline fails may need any edit.
            passed = {*self._scorer.solved, *self.whole.examples}
            self._gains = [task.id for task in problem.tasks if task.id not in passed]
            self._leads = dict.fromkeys(self.whole.edits, tuple(self._gains))
        self._as_good: defaultdict[str, dict[tuple[Candidate, int], Outcome]] = defaultdict(dict)
        """Each task's samples on the versions that have not lost it. Together they show how steady it is."""
        for task_id, outcome in self._scorer.first_samples(self.whole.snapshot).items():
            self._as_good[task_id][self.whole, 0] = outcome

    @property
    def left(self) -> Candidate:
        return self.whole.without(self.idle)

    def leave_each_out(self) -> None:
        if not self.credit and len(self._gains) > _MOST_GAINS:
            return
        edits = sorted(self.whole.edits, key=lambda edit: (len(self._leads.get(edit, ())), -len(edit.text)))
        for tried, edit in enumerate(edits):
            if tried >= _NEEDED_AT_FIRST and not self.idle:
                return
            self._leave_out(edit, sorted(self._leads.get(edit, ()), key=self._unsteadiness)[:_MOST_LEADS])

    def put_back_what_is_missed(self) -> None:
        """A task may need two edits, and be credited to the later alone. The gate needs most of these runs anyway."""
        self._share = _BORROWED_TO_MAKE_SURE
        for task_id in self._gains[:_MOST_GAINS]:
            if self.idle and self._loses(self.left, task_id):
                suspects = self.idle
                self.idle = []
                for edit in suspects:
                    self._leave_out(edit, [task_id])

    def _leave_out(self, edit: Edit, task_ids: Sequence[str]) -> None:
        """One at a time, since of two edits that do the same job, each looks idle beside the other."""
        shorter = self.left.without([edit])
        if not shorter.edits or not self._scorer.admits(shorter.snapshot):
            return
        for place, task_id in enumerate(task_ids):
            if self._loses(shorter, task_id):
                self.credit[edit] = tuple(task_ids[place:])
                return
        self.idle.append(edit)

    def _loses(self, shorter: Candidate, task_id: str) -> bool:
        """Draws while some check is passed much less often without the edits than with them."""
        as_good = self._as_good[task_id]
        passes_that_clear = 2 if len(self._problem.tasks) <= _FEW_TASKS else 1
        without: dict[tuple[Candidate, int], Outcome] = {}
        for sample in range(_MOST_TRIES):
            without[shorter, sample] = self._scorer.run_or_borrow(shorter.snapshot, task_id, sample, self._share)
            if sum(outcome.passed for outcome in without.values()) >= passes_that_clear:
                break
            if len(as_good) <= sample + 1:
                as_good[self.whole, sample] = self._scorer.run_or_borrow(
                    self.whole.snapshot, task_id, sample, self._share
                )
            missed = _missed_passes(as_good.values(), without.values())
            if missed >= _MISSED_PASSES:
                return True
            if 2 * missed < sample:
                break
        as_good |= without
        return False

    def _unsteadiness(self, task_id: str) -> float:
        """A task that has not run stands between those that have passed and those that have failed."""
        samples = self._as_good[task_id].values()
        return (sum(1 - outcome.score for outcome in samples) + 0.3) / (len(samples) + 1)


def _missed_passes(usual: Collection[Outcome], found: Collection[Outcome]) -> float:
    """By how many passes `found` falls short of the usual rate, on the check where that is most."""
    expected = Counter(chain(*map(passed_checks, usual)))
    passes = Counter(chain(*map(passed_checks, found)))
    return max((count * len(found) / len(usual) - passes[place] for place, count in expected.items()), default=0)


@dataclass(frozen=True)
class Blame:
    """Which of a candidate's edits break a task. They are put back into the baseline by halves, while it holds."""

    artifact: Artifact
    baseline: Arm
    run: Callable[[Sequence[Order]], Sequence[Outcome]]
    """Gives nothing where the budget cannot pay."""

    def guilty_edits(self, trial: Trial) -> dict[Edit, tuple[str, ...]]:
        """Each with the tasks that it breaks. Without them all, such a task has passed twice."""
        edits = trial.candidate.edits
        broken = trial.comparison.broken
        if len(edits) == 1 and broken:
            return {edits[0]: broken}
        guilty: dict[Edit, tuple[str, ...]] = {}
        tasks = [task for task in trial.question.tasks if task.id in broken]
        for task in tasks[:_MOST_BREAKS]:
            with suppress(BudgetError):
                for edit in self._guilty_of(trial, task):
                    guilty[edit] = (*guilty.get(edit, ()), task.id)
        return guilty

    def _guilty_of(self, trial: Trial, task: Task) -> list[Edit]:
        candidate = trial.candidate
        edits = candidate.edits
        guilty: list[Edit] = []

        def holds(count: int, passes: int = 1) -> bool:
            """Whether the task comes back with only the first `count` edits, less the guilty ones."""
            version = candidate.without([*guilty, *edits[count:]])
            if self.artifact.violations(version.snapshot):  # It cannot be run, so it convicts nothing.
                return count < len(edits)
            return not version.edits or self._passes(version, task, trial, passes)

        innocent = 0
        while innocent < len(edits):
            # With `innocent` edits the task holds, and with them all it is lost.
            innocent += 1 + bisect_left(range(innocent + 1, len(edits)), True, key=lambda count: not holds(count))
            guilty.append(edits[innocent - 1])
            if holds(len(edits), _PASSES_THAT_CONVICT):
                return guilty
        return []

    def _passes(self, version: Candidate, task: Task, trial: Trial, wanted: int) -> bool:
        arm = self.baseline.running(version.snapshot)
        lost = trial.comparison.reruns[task.id].lost_checks
        kept: list[bool] = []
        while kept.count(True) < wanted and kept.count(False) < _FAILURES_THAT_LOSE:
            outcomes = self.run([Order(arm, task, len(kept))])
            if not outcomes:
                raise BudgetError("No rollouts are left to find the edit that breaks a task.")
            kept.append(_keeps(outcomes[0], lost))
        return kept.count(True) == wanted


def _keeps(outcome: Outcome, check_ids: Sequence[str]) -> bool:
    """With no ids, it is the whole task that was lost."""
    if not check_ids:
        return outcome.passed
    return {check.id for check in outcome.checks if check.passed}.issuperset(check_ids)
