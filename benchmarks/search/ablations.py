"""Our search with one idea switched off at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest.mock import patch

from superqode_opt.search import editing, gepa_engine
from superqode_opt.search.editing import Editing
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.options import SearchOptions
from superqode_opt.search.results import Results
from superqode_opt.search.suggestions import Suggester


def _greedy_loop(engine: object, problem: Problem) -> SearchResult:
    """The same steps with no gepa: each parent is the best candidate so far."""
    strategy = Editing(problem)
    while not strategy.stop_reason:
        if step := strategy.plan(strategy._best):
            step.make_child()
    return strategy.result()


ABLATIONS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "gepa (a greedy loop instead)": lambda: patch.object(gepa_engine.GepaEngine, "search", _greedy_loop),
    "rollouts kept for the repair": lambda: patch.object(editing, "_REPAIR_SHARE", 0),
    "second looks": lambda: patch.object(Results, "resample", lambda *_, **__: None),
    "ordering tasks by risk": lambda: patch.object(Results, "by_risk", lambda _, task_ids: list(task_ids)),
    "splitting a mixed proposal": lambda: patch.object(Suggester, "less_one", lambda *_: iter(())),
    "showing failures past the minibatch": lambda: patch.object(
        editing, "_MOST_FAILURES_SHOWN", SearchOptions.minibatch_size
    ),
}
