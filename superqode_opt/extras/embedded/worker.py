"""The one thread that runs a model, for every backend in the process that names it."""

import atexit
import os
import queue
import threading
import time
from typing import TYPE_CHECKING

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.text import one_line
from superqode_opt.extras.embedded.job import Job

if TYPE_CHECKING:
    from superqode_opt.extras.embedded.batch import Decoder
    from superqode_opt.extras.embedded.chat_model import ChatModel

_workers: dict[str, "Worker"] = {}
_workers_lock = threading.Lock()


def worker_for(name: str) -> "Worker":
    with _workers_lock:
        if name not in _workers:
            _workers[name] = Worker(name)
        return _workers[name]


class Worker:
    """Between any two tokens, finished jobs leave the batch and waiting ones join it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._running: list[Job] = []
        self._loaded: tuple[ChatModel, Decoder] | None = None
        self._in_torch = threading.Lock()
        # The thread is a daemon so that a download cannot hold up the exit, but ending it inside torch aborts.
        atexit.register(self._in_torch.acquire)
        threading.Thread(target=self._serve, name=f"embedded {name}", daemon=True).start()

    def submit(self, job: Job) -> None:
        self._waiting.put(job)

    def _serve(self) -> None:
        while True:
            self._running = [self._waiting.get()]
            try:
                self._run_until_idle()
            except Exception as error:  # Whatever went wrong, no caller may be left waiting.
                self._loaded = None
                message = f"embedded/{self._name} cannot be run: {one_line(str(error) or repr(error), 400)}"
                while not self._waiting.empty():
                    self._running.append(self._waiting.get())
                for job in self._running:
                    job.end(FatalError(message))

    def _run_until_idle(self) -> None:
        model, decoder = self._loaded = self._loaded or self._load()
        _begin(self._running[0], model, decoder)
        while self._running:
            while decoder.has_room() and not self._waiting.empty():
                self._running.append(self._waiting.get())
                _begin(self._running[-1], model, decoder)
            with self._in_torch:
                decoder.step()
            for job in self._running:
                if transcript := model.finished(job):
                    job.end(transcript)
                job.end_if_late()
            self._running = [job for job in self._running if not job.ended]

    def _load(self) -> "tuple[ChatModel, Decoder]":
        from superqode_opt.extras.embedded.download import locate

        folder = locate(self._name)
        # torch's threads spin while they wait for each other, which is several times slower once another program
        # wants a core. OpenMP reads this as torch is imported.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        with self._in_torch:
            from superqode_opt.extras.embedded.batch import decoder_for
            from superqode_opt.extras.embedded.chat_model import ChatModel

            model = ChatModel.load(folder)
            return model, decoder_for(model)


def _begin(job: Job, model: "ChatModel", decoder: "Decoder") -> None:
    job.started = time.monotonic()
    try:
        model.prepare(job)
    except RolloutError as error:
        job.end(error)
    else:
        decoder.add(job)
