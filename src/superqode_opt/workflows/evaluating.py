"""Opening the evaluator that runs a job's rollouts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from superqode_opt.core.progress import Monitor
from superqode_opt.evaluation.budget import Budget, Caps, Pot
from superqode_opt.evaluation.cache import OutcomeCache
from superqode_opt.evaluation.evaluator import Evaluator
from superqode_opt.evaluation.executor import ThreadExecutor
from superqode_opt.evaluation.journal import Journal
from superqode_opt.harness.runner import Runner
from superqode_opt.workflows.options import RunOptions


@contextmanager
def evaluating(
    runner: Runner,
    pots: dict[Pot, int],
    options: RunOptions,
    monitor: Monitor,
    *,
    journal: Journal | None = None,
    cache: OutcomeCache | None = None,
    started_with: RunOptions | None = None,
) -> Iterator[Evaluator]:
    """A run with a journal stops at the first outage, since it can be resumed. Others ride out a few.

    A resumed run is held to the caps in `options`, but makes its choices by those that it was `started_with`.
    """
    with closing(ThreadExecutor(runner, options.max_workers)) as executor:
        yield Evaluator(
            runner,
            executor,
            Budget(pots, (started_with or options).max_cost),
            journal or Journal(),
            monitor,
            repeats=options.repeats,
            caps=Caps(options.max_rollouts, options.max_cost),
            cache=cache,
            tolerated_outages=0 if journal else max(3, executor.slots - 1),
        )
