"""Where rollouts run."""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.outcome import Outcome
from superqode_opt.tasks.task import Task

Done = Callable[[Outcome | BaseException], None]


class LostError(SuperqodeOptError):
    """A rollout was started, and its worker was lost before it gave an outcome."""


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many rollouts to keep in flight."""

    def submit(self, text: str, task: Task, done: Done) -> None:
        """Start a rollout. `done` is called once, on any thread, with its outcome or with what it raised."""

    def close(self) -> None: ...


class _Runs(Protocol):
    def run(self, text: str, task: Task) -> Outcome: ...

    def close(self) -> None: ...


class ThreadExecutor:
    """Daemon threads: unlike the standard pool's, they do not hold Ctrl-C up until a stuck request times out."""

    def __init__(self, runner: _Runs, slots: int) -> None:
        self._runner = runner
        self.slots = slots
        self._jobs: SimpleQueue[tuple[str, Task, Done] | None] = SimpleQueue()
        self._threads = 0

    def submit(self, text: str, task: Task, done: Done) -> None:
        self._jobs.put((text, task, done))
        if self._threads < self.slots:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)
        self._threads = 0
        self._runner.close()

    def _work(self) -> None:
        while job := self._jobs.get():
            text, task, done = job
            result: Outcome | BaseException
            try:
                result = self._runner.run(text, task)
            except BaseException as error:
                result = error
            done(result)
