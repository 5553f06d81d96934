"""Opening the experiment that runs a command's rollouts."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.plugins import load_plugin, require_extra
from superqode_opt.core.progress import Monitor
from superqode_opt.experiment.budget import Budget, Caps
from superqode_opt.experiment.executor import Executor, on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.keeper import Keeper, Reuse
from superqode_opt.experiment.options import RunOptions
from superqode_opt.experiment.plan import Design
from superqode_opt.harness.runner import Runner


def executing(runners: Sequence[Runner], options: RunOptions) -> AbstractContextManager[Executor]:
    """Opens the runners where their rollouts will run. Raises where one cannot run live, and spends nothing."""
    if options.executor == "threads":
        if options.scheduler:
            raise InputError("--scheduler is for a Dask cluster. Add --executor dask, or leave it out.")
        return on_threads(runners, options.max_workers)
    require_extra("dask", "--executor dask")
    cluster: Callable[..., AbstractContextManager[Executor]] = load_plugin("executors", options.executor)
    return cluster(runners, options.scheduler, options.max_workers)


def keeper_for(journal: Journal, options: RunOptions, reuse: Reuse) -> Keeper:
    """`reuse` is what `--cache-evaluation` means for this command."""
    if options.regrade:
        reuse = "the latest"
    elif not options.cache_evaluation:
        reuse = "nothing"
    return Keeper(options.root, journal, reuse, capped=options.firm_cap is not None)


def caps_of(design: Design, options: RunOptions) -> Caps:
    caps = Caps(options.max_rollouts, design.plan.max_cost, "firm", design.rate, design.plan.expected_rollouts)
    if options.firm_cap is not None:
        return caps
    return replace(caps, kind="default" if options.max_cost is None else "raised")


@contextmanager
def open_experiment(design: Design, options: RunOptions, monitor: Monitor) -> Iterator[Experiment]:
    """For a command that keeps no run folder. It rides out a few outages, and goes on when it is run again."""
    journal = Journal()
    with executing(design.runners, options) as executor, keeper_for(journal, options, "all") as keeper:
        yield Experiment(
            executor,
            Budget(design.allowance, options.firm_cap, options.max_rollouts, design.extra),
            journal,
            monitor,
            repeats=options.repeats,
            caps=caps_of(design, options),
            keeper=keeper,
            tolerated_outages=max(3, executor.slots - 1),
        )
