"""Where rollouts run, and keeping the workers busy within the cost cap."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from superqode_opt.core.errors import CancelledError, OutOfMoneyError, SuperqodeOptError, UnavailableError
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import GRANT, Usage
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Purse
from superqode_opt.experiment.journal import Phase, RolloutKey
from superqode_opt.harness.runner import Runner
from superqode_opt.tasks.task import Task

_GRACE_SECONDS = 10.0
"""How long a failing run waits for the rollouts in flight, which are already paid for."""


class LostError(SuperqodeOptError):
    """A rollout was started, and its worker was lost before it gave an outcome."""


class Site:
    """Where an arm's runner does its work. This one is our own process."""

    def roll_out(self, arm: Arm, task: Task) -> Rollout:
        return arm.runner.roll_out(arm.snapshot, task)

    def grade(self, arm: Arm, task: Task, rollout: Rollout) -> Outcome:
        return arm.runner.grade(arm.snapshot, task, rollout)

    def compare(self, arm: Arm, task: Task, old: Rollout, new: Rollout) -> Preference:
        return arm.grader(task).compare(old, new)


Result = TypeVar("Result")
Work = Callable[[Site], Any]
Done = Callable[[Any], None]


@dataclass(eq=False, slots=True)
class RolloutJob:
    """An order on its way to an outcome."""

    order: Order
    phase: Phase | None
    """What pays for its rollout. None where an earlier command did."""
    ceiling: float = 0.0
    """The most that it can cost."""
    least: float = 0.0
    """What it needs to start again, after it ran out of money."""
    slot: str = ""
    """What the store files its rollout under."""
    rollout: str = ""
    """The name of its rollout in the store, once there is one."""
    usage: Usage = field(default_factory=Usage)
    """What that rollout cost."""

    @property
    def key(self) -> RolloutKey:
        return self.order.key


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many rollouts to keep in flight."""

    def submit(self, work: Work, done: Done) -> None:
        """Start it. `done` is called once, on any thread, with its result or with what it raised."""


class ThreadExecutor:
    """Daemon threads: unlike the standard pool's, they do not hold Ctrl-C up until a stuck request times out."""

    def __init__(self, slots: int, site: Site | None = None) -> None:
        self.slots = slots
        self._site = site or Site()
        self._jobs: SimpleQueue[tuple[Work, Done] | None] = SimpleQueue()
        self._threads = 0

    def submit(self, work: Work, done: Done) -> None:
        self._jobs.put((work, done))
        if self._threads < self.slots:
            self._threads += 1
            threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _serve(self) -> None:
        while job := self._jobs.get():
            work, done = job
            try:
                result = work(self._site)
            except BaseException as error:
                result = error
            done(result)


@contextmanager
def on_threads(runners: Sequence[Runner], slots: int) -> Iterator[Executor]:
    """Raises, with nothing spent, where a runner cannot run live."""
    with ExitStack() as stack:
        for runner in runners:
            stack.enter_context(closing(runner)).open()
        yield stack.enter_context(closing(ThreadExecutor(slots)))


def dispatch(
    jobs: Iterable[RolloutJob],
    executor: Executor,
    *,
    work: Callable[[RolloutJob, Site], Result],
    purse: Purse,
    finished: Callable[[RolloutJob, Result], None],
    unfinished: Callable[[RolloutJob, BaseException], None],
    unavailable: Callable[[RolloutJob, UnavailableError], None],
) -> list[RolloutJob]:
    """Run the jobs, calling back on this thread, and give those that were lost with a worker.

    A slot is refilled only once its result has been handed to `finished` or `unfinished`.
    """
    lost = []
    waiting = deque(jobs)
    results: SimpleQueue[tuple[RolloutJob, Result | BaseException]] = SimpleQueue()
    flying: dict[RolloutJob, float] = {}

    def done(job: RolloutJob, result: Result | BaseException) -> None:
        results.put((job, result))

    def hand_over(job: RolloutJob, result: Result | BaseException) -> None:
        if isinstance(result, BaseException):
            unfinished(job, result)
        else:
            finished(job, result)

    def start(job: RolloutJob, grant: float) -> None:
        def within_its_grant(site: Site) -> Result:
            GRANT.set(grant if purse.is_firm and 0 < grant < job.ceiling else math.inf)
            return work(job, site)

        flying[job] = grant
        executor.submit(within_its_grant, partial(done, job))

    try:
        while waiting or flying:
            while starting := min(len(waiting), executor.slots - len(flying)):
                grant = purse.grant(waiting[0].ceiling, waiting[0].least, flying.values(), starting)
                if grant is None:
                    break
                start(waiting.popleft(), grant)
            job, result = results.get()
            del flying[job]
            hand_over(job, result)
            if isinstance(result, UnavailableError):
                unavailable(job, result)
            elif isinstance(result, OutOfMoneyError):
                job.least = min(job.ceiling, 2 * (result.usage.cost or 0.0))
                waiting.appendleft(job)
            elif isinstance(result, LostError):
                lost.append(job)
            elif isinstance(result, BaseException):
                raise result
    except BaseException as error:
        seconds = 0.0
        if isinstance(error, Exception) and not isinstance(error, CancelledError):
            seconds = _GRACE_SECONDS
        _collect(results, len(flying), hand_over, seconds)
        raise
    return lost


def _collect(
    results: SimpleQueue[tuple[RolloutJob, Result | BaseException]],
    count: int,
    hand_over: Callable[[RolloutJob, Result | BaseException], None],
    seconds: float,
) -> None:
    deadline = time.monotonic() + seconds
    for _ in range(count):
        try:
            job, result = results.get(timeout=max(0.0, deadline - time.monotonic()))
        except Empty:
            return
        with suppress(CancelledError, OSError):  # The run is already stopping, and its first reason stands.
            hand_over(job, result)


class NotInJournalError(SuperqodeOptError):
    """The replay asked for something that would have to be paid for."""


class NoCalls:
    """Stands in for the executor, so a replay needs no key and cannot spend."""

    slots = 1

    def submit(self, work: object, done: Done) -> None:
        done(NotInJournalError("The run does not have all the samples that it needs."))

    def close(self) -> None:
        pass
