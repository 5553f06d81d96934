"""What gepa's loop needs from a strategy: the steps to take, and somewhere to keep the accepted candidates."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from superqode_opt.artifacts.candidate import Candidate
from superqode_opt.core.text import plural
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.lineage import Belief, Node


@dataclass(frozen=True)
class Step:
    parents: tuple[Node, ...]
    task_ids: tuple[str, ...]
    make_child: Callable[[], Node | None]


class Strategy(ABC):
    budget_flag = "--max-metric-calls"

    def __init__(self, problem: Problem) -> None:
        self._problem, self._scorer, self._options = problem, problem.scorer, problem.options
        baseline = Candidate(problem.artifact.snapshot)
        beliefs = {task.id: Belief(self._scorer.baseline.typical(task.id), baseline) for task in problem.tasks}
        self._root = Node(baseline, None, beliefs)
        self._proposals = 0
        self.nodes = [self._root]
        self.stop_reason: str | None = None

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes if not node.retired]

    @abstractmethod
    def plan(self, select_parent: Callable[[], Node]) -> list[Step]:
        """The next steps. None means that this turn only measured, or that the search is over."""

    @abstractmethod
    def accept(self, step: Step, child: Node) -> None: ...

    @abstractmethod
    def reject(self, step: Step, child: Node) -> None: ...

    @abstractmethod
    def result(self) -> SearchResult: ...

    def stop(self, reason: str) -> list[Step]:
        self.stop_reason = reason
        return []

    @property
    def out_of_budget(self) -> str:
        advice = f", too few to say much: raise {self.budget_flag}" if self._proposals <= 2 else ""
        return f"the budget ran out after {plural(self._proposals, 'proposal')}{advice}"

    @property
    def _out_of_proposals(self) -> str | None:
        reached = self._proposals >= self._options.max_candidate_proposals
        return f"it reached the cap of {plural(self._proposals, 'proposal')}" if reached else None

    @property
    def _why_stopped(self) -> str:
        return self.stop_reason or "it reached its limit of steps"
