"""A child against its parent on the same tasks, a wave at a time, until it is plain which is better."""

import math
from collections.abc import Sequence

from superqode_opt.search.results import Results, loses_a_check, mean_score
from superqode_opt.skill.candidate import Candidate

_WAVE = 6
_MOST_WAVES = 2
_TRIES_FOR_A_GAIN = 10
"""Of its targets. A child that improves none of them has lost."""
_CLEAR = 1.2
"""Standard errors. A wrong call costs only rollouts, since the gate decides what is staged."""
_MOST_WEIGHT_OF_A_LOSS = 2
"""The passing tasks are run in order of risk, so they are no fair sample of the rest."""


class Race:
    def __init__(
        self, results: Results, parent: Candidate, child: Candidate, targets: Sequence[str], *, break_cost: float = 0
    ) -> None:
        """`targets` are the tasks that the child should fix. A break counts `break_cost` tasks beside its score."""
        results.add(child, parent)
        self.parent = parent
        self.child = child
        self._results = results
        self._break_cost = break_cost
        self._before = dict(results.expected(parent))
        counted = [task_id for task_id in results.baseline if task_id not in child.examples]
        self._failing = {t for t in counted if t in targets or not any(each.passed for each in self._before[t])}
        self._passing = results.by_risk(task_id for task_id in counted if task_id not in self._failing)
        self._targets = [task_id for task_id in targets if task_id in self._failing]
        self.ran: list[str] = []

    def run(self, first: Sequence[str] = (), *, wins_ties: bool = False) -> None:
        """Of the tasks that the parent passes, `first` are run first, then those that owe it to an edit now gone."""
        gone = [edit for edit in self.parent.edits if edit not in self.child.edits]
        at_stake = [task_id for edit in gone for task_id in self._results.credit.get(edit, ())[:2]]
        ranked = dict.fromkeys([*first, *at_stake, *self._passing])
        guards = [task_id for task_id in ranked if task_id not in self._failing and task_id not in self.child.examples]
        for end in range(_WAVE, _MOST_WAVES * _WAVE + 1, _WAVE):
            self._measure(self._targets[:end])
            if not self.fixed:
                self._measure(self._targets[:_TRIES_FOR_A_GAIN])
            if not (self.fixed or wins_ties):
                return
            self._measure(guards[:end])
            # A confirmed loss is worth more as a lead for the next edit than as a question for more samples.
            if self._is_clear or self.lost or not self.fixed:
                return

    @property
    def fixed(self) -> tuple[str, ...]:
        return tuple(task_id for task_id in self.ran if self._difference(task_id) > 0)

    @property
    def lost(self) -> tuple[str, ...]:
        return tuple(task_id for task_id in self.ran if self._difference(task_id) < 0)

    @property
    def lead(self) -> float:
        """The child's, in tasks. Those that it has not run are projected from those that it has."""
        return round(sum(self._terms()), 9)

    @property
    def _is_clear(self) -> bool:
        return abs(self.lead) > _CLEAR * math.hypot(*self._terms())

    def _measure(self, task_ids: Sequence[str]) -> None:
        results = self._results
        ran = results.run(self.child, [task_id for task_id in task_ids if task_id not in self.ran])
        self.ran += ran
        if self.lead > 0 and self._is_clear and not self._break_cost:
            return
        # The parent's pass may have been luck, or only expected, so it is run before the child is blamed.
        lost = results.run(self.parent, results.confirm_losses(self.child, self._before, ran))
        results.resample(self.parent, lost, up_to=2)
        self._before |= {task_id: results.own(self.parent)[task_id] for task_id in lost}

    def _difference(self, task_id: str) -> float:
        return round(mean_score(self._results.own(self.child)[task_id]) - mean_score(self._before[task_id]), 9)

    def _terms(self) -> list[float]:
        failing = sum(task_id in self._failing for task_id in self.ran)
        weights = {
            True: _projection(failing, len(self._failing)),
            False: min(_projection(len(self.ran) - failing, len(self._passing)), _MOST_WEIGHT_OF_A_LOSS),
        }
        return [weights[t in self._failing] * self._difference(t) + self._break_cost * self._mends(t) for t in self.ran]

    def _mends(self, task_id: str) -> int:
        """1 for a break that the child mends, and -1 for one that it makes."""
        if task_id not in self._results.breakable:
            return 0
        baseline = self._results.baseline[task_id]
        after = self._results.own(self.child)[task_id]
        return loses_a_check(baseline, self._before[task_id]) - loses_a_check(baseline, after)


def _projection(ran: int, size: int) -> float:
    """How many tasks each that has run stands for. A wave of unchanged ones is imagined, to damp a small sample."""
    return 1 + (size - ran) / (ran + _WAVE)
