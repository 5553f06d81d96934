"""All that the author of an engine needs. docs/extending.md has a worked example."""

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.search.engine import Engine, Finalist, OutOfBoundsError, Problem, SearchResult
from superqode_opt.tasks.task import Task

__all__ = [
    "BudgetError",
    "Engine",
    "Finalist",
    "OutOfBoundsError",
    "Outcome",
    "Problem",
    "Scorecard",
    "SearchResult",
    "Task",
    "Transcript",
    "Usage",
]
