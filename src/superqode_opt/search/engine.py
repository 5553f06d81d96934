"""The engine seam: a baseline, held-in tasks and a budgeted scorer go in, and candidates come out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from superqode_opt.artifacts.artifact import Artifact
from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.core.errors import BudgetError, InputError
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.options import SearchOptions
from superqode_opt.search.proposer import Proposer
from superqode_opt.search.scorer import Scorer
from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class Problem:
    artifact: Artifact
    tasks: tuple[Task, ...]
    """The held-in tasks. An engine is never given the others."""
    scorer: Scorer
    options: SearchOptions
    proposer: Proposer | None
    ledger: Ledger
    allow_regressions: bool = False


@dataclass(frozen=True)
class Finalist:
    candidate: Candidate
    credit: Mapping[Edit, tuple[str, ...]] = field(default_factory=dict)
    """For each edit, the tasks that improved when it was added."""


@dataclass(frozen=True)
class SearchResult:
    finalists: Sequence[Finalist]
    """The most promising first. Each still faces the bounds and the gate."""
    stop_reason: str


class Engine(Protocol):
    def search(self, problem: Problem) -> SearchResult: ...


def load_engine(name: str) -> Engine:
    factory: Callable[[], Engine] | None = load_plugin("engines", name)
    if factory is None:
        raise InputError(f"--engine {name} is not installed. The engines are: {', '.join(plugin_names('engines'))}.")
    return factory()


def run_engine(engine: Engine, problem: Problem) -> SearchResult:
    """An engine that runs into the cap has still found something: the texts that it scored best."""
    try:
        return engine.search(problem)
    except BudgetError:
        best = [Candidate.from_text(problem.artifact.text, text) for text in problem.scorer.best_texts()]
        return SearchResult([Finalist(candidate) for candidate in best], "the budget ran out")
