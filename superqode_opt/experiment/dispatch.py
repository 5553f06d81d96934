"""Keeping the workers busy without ever passing a cap."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue

from superqode_opt.core.errors import CancelledError, UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.budget import CapError, Phase
from superqode_opt.experiment.executor import Executor, LostError
from superqode_opt.experiment.journal import RolloutKey

_GRACE_SECONDS = 10.0
"""How long a failing run waits for the rollouts in flight, which are already paid for."""


@dataclass(frozen=True, slots=True)
class Pending:
    key: RolloutKey
    rollout: Order
    phase: Phase
    ceiling: float = 0.0
    """The most that it can cost."""


def dispatch(
    jobs: Iterable[Pending],
    executor: Executor,
    *,
    money_left: Callable[[], float],
    finished: Callable[[Pending, Outcome], None],
    unfinished: Callable[[Pending, BaseException], None],
    unavailable: Callable[[Pending, UnavailableError], None],
) -> list[Pending]:
    """Run the jobs, calling back on this thread, and give those that were lost with a worker.

    A slot is refilled only once its result has been handed to `finished` or `unfinished`.
    """
    lost = []
    waiting = deque(jobs)
    results: SimpleQueue[tuple[Pending, Outcome | BaseException]] = SimpleQueue()
    flying: dict[RolloutKey, float] = {}

    def done(job: Pending, result: Outcome | BaseException) -> None:
        results.put((job, result))

    def hand_over(job: Pending, result: Outcome | BaseException) -> None:
        if isinstance(result, Outcome):
            finished(job, result)
        else:
            unfinished(job, result)

    def affordable(job: Pending) -> bool:
        return not job.ceiling or job.ceiling + sum(flying.values()) <= money_left()

    try:
        while waiting or flying:
            while waiting and len(flying) < executor.slots and affordable(waiting[0]):
                job = waiting.popleft()
                flying[job.key] = job.ceiling
                executor.submit(job.rollout.arm, job.rollout.task, partial(done, job))
            if not flying:
                raise CapError(f"The next rollout could cost ${waiting[0].ceiling:.4f}, past --max-cost. Raise it.")
            job, result = results.get()
            del flying[job.key]
            hand_over(job, result)
            if isinstance(result, UnavailableError):
                unavailable(job, result)
            elif isinstance(result, LostError):
                lost.append(job)
            elif isinstance(result, BaseException):
                raise result
    except BaseException as error:
        patient = isinstance(error, Exception) and not isinstance(error, CancelledError)
        _collect(results, len(flying), hand_over, _GRACE_SECONDS if patient else 0.0)
        raise
    return lost


def _collect(
    results: SimpleQueue[tuple[Pending, Outcome | BaseException]],
    count: int,
    hand_over: Callable[[Pending, Outcome | BaseException], None],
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
