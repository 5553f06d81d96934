"""A child against its parent: first on the failures that it should fix, and then on the tasks that it could lose."""

from collections.abc import Sequence

from superqode_opt.search.results import Results, change_in_score, loses_a_check
from superqode_opt.skill.candidate import Candidate

_WAVE = 6
_TRIES_FOR_A_GAIN = 10
"""A child that improves nothing in so many rollouts has lost."""
_FEW_GAINS = 2
_MOST_WEIGHT_OF_A_LOSS = 2
"""The passing tasks are run in order of risk, so they are no fair sample of the rest."""


class Race:
    """A wrong call costs only rollouts, since the gate decides what is staged."""

    def __init__(self, results: Results, parent: Candidate, child: Candidate) -> None:
        results.add(child, parent)
        self.parent = parent
        self.child = child
        self.ran: list[str] = []
        self.lost: list[str] = []
        """One sample never puts a task here."""
        self._results = results
        self._weight_of_a_loss = 1.0

    @property
    def fixed(self) -> list[str]:
        return [task_id for task_id, change in self._changes().items() if change > 0]

    def seek_a_gain(self, targets: Sequence[str]) -> None:
        """Where the targets are few, each gets a second try, so that bad luck does not drop a good edit."""
        targets = [task_id for task_id in targets if task_id not in self.child.examples]
        self._run(targets[:_WAVE])
        if not self.fixed:
            self._run(targets[:_TRIES_FOR_A_GAIN])
        if not self.fixed:
            self._results.resample(self.child, self.ran[: _TRIES_FOR_A_GAIN - len(self.ran)], up_to=2)
        if len(self.fixed) <= _FEW_GAINS:  # The parent's failures may have been chance, or only expected.
            self._results.resample(self.parent, self._results.run(self.parent, self.fixed), up_to=2)

    def seek_a_loss(self, first: Sequence[str] = ()) -> None:
        """Of the other tasks, `first` are run first, then those that owe their pass to an edit now gone."""
        results = self._results
        before = results.expected(self.parent)
        gone = set(self.parent.edits) - set(self.child.edits)
        at_stake = [t for edit, tasks in results.credit(self.parent).items() if edit in gone for t in tasks[:2]]
        scoring = results.by_risk(task_id for task_id in before if any(each.score for each in before[task_id]))
        left_out = {*self.ran, *self.child.examples}
        guards = [task_id for task_id in dict.fromkeys([*first, *at_stake, *scoring]) if task_id not in left_out]
        self._run(guards[:_WAVE])
        self._weight_of_a_loss = min(max(1, len(guards) / _WAVE), _MOST_WEIGHT_OF_A_LOSS)
        self.lost = results.confirm_losses(self.child, self.parent, self.ran)

    def lead(self, break_cost: float = 0) -> float:
        """The child's, in tasks. A break that it mends or makes counts `break_cost` tasks beside its score."""
        results = self._results
        before = results.expected(self.parent)
        lead = 0.0
        for task_id, change in self._changes().items():
            lead += change if change > 0 else change * self._weight_of_a_loss
            was_broken = loses_a_check(results.baseline[task_id], before[task_id])
            is_broken = loses_a_check(results.baseline[task_id], results.own(self.child)[task_id])
            lead += break_cost * (was_broken - is_broken)
        return round(lead, 9)

    def _run(self, task_ids: Sequence[str]) -> None:
        self.ran += self._results.run(self.child, [task_id for task_id in task_ids if task_id not in self.ran])

    def _changes(self) -> dict[str, float]:
        before = self._results.expected(self.parent)
        after = self._results.own(self.child)
        return {task_id: change_in_score(before[task_id], after[task_id]) for task_id in self.ran}
