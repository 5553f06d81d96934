"""Opening the evaluator that runs a job's rollouts."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from superqode_opt.core.errors import InputError
from superqode_opt.core.extras import require_extra
from superqode_opt.core.progress import Monitor
from superqode_opt.experiment.budget import Budget, Caps, Phase
from superqode_opt.experiment.cache import OutcomeCache
from superqode_opt.experiment.executor import Executor, ThreadExecutor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.options import RunOptions
from superqode_opt.harness.runner import Runner


@contextmanager
def executing(runner: Runner, options: RunOptions) -> Iterator[Executor]:
    """Opens the runner where its rollouts will run. Raises where it cannot run live, and spends nothing."""
    if options.executor == "threads":
        if options.scheduler:
            raise InputError("--scheduler is for a Dask cluster. Add --executor dask, or leave it out.")
        with closing(ThreadExecutor(runner, options.max_workers)) as threads:
            runner.open()
            yield threads
        return
    require_extra("dask", "--executor dask")
    from superqode_opt.integrations.dask.executor import dask_executor

    with dask_executor(runner, options.scheduler, options.max_workers) as cluster:
        yield cluster


@contextmanager
def evaluating(
    runner: Runner,
    pots: dict[Phase, int],
    options: RunOptions,
    monitor: Monitor,
    *,
    executor: Executor | None = None,
    journal: Journal | None = None,
    cache: OutcomeCache | None = None,
    started_with: RunOptions | None = None,
) -> Iterator[Experiment]:
    """A run with a journal stops at the first outage, since it can be resumed. Others ride out a few.

    A resumed run is held to the caps in `options`, but makes its choices by those that it was `started_with`.
    An `executor` from `executing` is for a caller that must know the runner opens before it makes a journal.
    """
    with nullcontext(executor) if executor else executing(runner, options) as executor:
        yield Experiment(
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
