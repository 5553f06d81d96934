"""What the search believes about each accepted candidate.

Validating every child on every task is where plain GEPA spends most of its rollouts. Here a child inherits its
parent's outcomes until it has been measured itself. Beliefs steer the search and nothing else: the gate measures.
"""

from dataclasses import dataclass, field
from statistics import fmean

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.core.outcome import Outcome


@dataclass(frozen=True, slots=True)
class Belief:
    outcome: Outcome
    measured_on: Candidate


@dataclass(frozen=True, slots=True)
class Credit:
    """What changed when an edit was added."""

    tasks: tuple[str, ...] = ()
    signs: frozenset[str] = frozenset()


@dataclass(eq=False)
class Node:
    candidate: Candidate
    parent: "Node | None"
    own: dict[str, Belief]
    credit: dict[Edit, Credit] = field(default_factory=dict)
    unaudited_steps: int = 0
    """Accepted steps since the tasks that the baseline solves were last run."""
    is_repair: bool = False
    """It takes back all or part of a faulty edit, so it is accepted even with no gain."""
    retired: bool = False

    @property
    def beliefs(self) -> dict[str, Belief]:
        return {**self.parent.beliefs, **self.own} if self.parent else dict(self.own)

    @property
    def outcomes(self) -> dict[str, Outcome]:
        """The believed outcome of each task, with no credit for worked examples."""
        root = self
        while root.parent:
            root = root.parent
        outcomes = {task_id: belief.outcome for task_id, belief in self.beliefs.items()}
        return outcomes | {task_id: root.own[task_id].outcome for task_id in sorted(self.candidate.examples)}

    @property
    def merit(self) -> tuple[float, float]:
        """The share believed to pass, then the mean score."""
        outcomes = self.outcomes.values()
        return fmean(outcome.passed for outcome in outcomes), fmean(outcome.score for outcome in outcomes)

    def learn(self, outcomes: list[Outcome]) -> None:
        """Take in outcomes of this very candidate. An error says nothing about it."""
        self.own |= {o.task_id: Belief(o, self.candidate) for o in outcomes if o.status != "error"}

    def signs_addressed_since(self, belief: Belief) -> frozenset[str]:
        newer = (credit.signs for edit, credit in self.credit.items() if edit not in belief.measured_on.edits)
        return frozenset().union(*newer)
