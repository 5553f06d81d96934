"""What gepa's loop needs from a strategy: the steps to take, and what is known of each candidate."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import plural
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.skill.candidate import Candidate

SelectParent = Callable[[Sequence[Candidate]], Candidate]


@dataclass(frozen=True)
class SearchStep:
    parent: Candidate
    task_ids: tuple[str, ...]
    make_child: Callable[[], Candidate | None]


class Strategy(ABC):
    budget_flags = "--max-metric-calls, and any other cap that you gave"

    def __init__(self, problem: Problem) -> None:
        self._problem, self._scorer, self._options = problem, problem.scorer, problem.options
        self._proposals = 0
        self.root = problem.candidate(problem.artifact.text)
        self.stop_reason: str | None = None

    @abstractmethod
    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        """None means that this turn only measured, or that the search is over."""

    @abstractmethod
    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        """By task. Nothing is run."""

    def judge(self, step: SearchStep, child: Candidate, *, wins_minibatch: bool) -> bool:
        """Whether the child is accepted. By default a step gives no child that has not beaten its parent."""
        return True

    @abstractmethod
    def result(self) -> SearchResult: ...

    def stop(self, reason: str) -> None:
        self.stop_reason = reason

    @property
    def out_of_budget(self) -> str:
        advice = f", too few to say much: raise {self.budget_flags}" if self._proposals <= 2 else ""
        return f"the budget ran out after {plural(self._proposals, 'proposal')}{advice}"

    @property
    def _out_of_proposals(self) -> str | None:
        reached = self._proposals >= self._options.max_candidate_proposals
        return f"it reached the cap of {plural(self._proposals, 'proposal')}" if reached else None

    @property
    def _why_stopped(self) -> str:
        return self.stop_reason or "it reached its limit of steps"
