"""Where rollouts run."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from queue import SimpleQueue
from typing import Protocol

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Arm
from superqode_opt.harness.runner import Runner
from superqode_opt.tasks.task import Task

Done = Callable[[Outcome | BaseException], None]


class LostError(SuperqodeOptError):
    """A rollout was started, and its worker was lost before it gave an outcome."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many rollouts to keep in flight."""

    def submit(self, arm: Arm, task: Task, done: Done) -> None:
        """Start a rollout. `done` is called once, on any thread, with its outcome or with what it raised."""


def _run_here(arm: Arm, task: Task) -> Outcome:
    return arm.runner.run(arm.snapshot, task)


class ThreadExecutor:
    """Daemon threads: unlike the standard pool's, they do not hold Ctrl-C up until a stuck request times out."""

    def __init__(self, slots: int, run: Callable[[Arm, Task], Outcome] = _run_here) -> None:
        self._run = run
        self.slots = slots
        self._jobs: SimpleQueue[tuple[Arm, Task, Done] | None] = SimpleQueue()
        self._threads = 0

    def submit(self, arm: Arm, task: Task, done: Done) -> None:
        self._jobs.put((arm, task, done))
        if self._threads < self.slots:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0

    def _work(self) -> None:
        while job := self._jobs.get():
            arm, task, done = job
            result: Outcome | BaseException
            try:
                result = self._run(arm, task)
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
