"""The embedded provider's backend, and the one thread that runs a model for every backend that names it."""

import atexit
import logging
import os
import queue
import threading
import time
from typing import TYPE_CHECKING

from superqode_opt.core.errors import CancelledError, FatalError, RolloutError
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import Transcript
from superqode_opt.extras.embedded.job import GenerationJob
from superqode_opt.models.base import Model, Request

logger = logging.getLogger(__name__)
if TYPE_CHECKING:
    from superqode_opt.extras.embedded.batch import Decoder
    from superqode_opt.extras.embedded.chat_model import ChatModel

_workers: dict[str, "Worker"] = {}
_workers_lock = threading.Lock()


class EmbeddedBackend:
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        require_extra("embedded", str(model))
        self._model = model
        self._timeout = timeout
        self._jobs: set[GenerationJob] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._warned = False

    def complete(self, request: Request) -> Transcript:
        job = GenerationJob(request, self._timeout)
        with self._lock:
            if self._closed:
                raise CancelledError("The run was stopped.")
            if request.reasoning and not self._warned:
                self._warned = True
                logger.warning("%s takes no reasoning effort, so requests go without it.", self._model)
            self._jobs.add(job)
        try:
            worker_for(self._model.name).submit(job)
            return job.wait()
        finally:
            job.end(CancelledError("The run was stopped."))  # After Ctrl-C in this thread, the worker drops the job.
            with self._lock:
                self._jobs.discard(job)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for job in self._jobs:
                job.end(CancelledError("The run was stopped."))


def worker_for(name: str) -> "Worker":
    with _workers_lock:
        if name not in _workers:
            _workers[name] = Worker(name)
        return _workers[name]


class Worker:
    """Between any two tokens, finished jobs leave the batch and waiting ones join it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._waiting: queue.SimpleQueue[GenerationJob] = queue.SimpleQueue()
        self._running: list[GenerationJob] = []
        self._loaded: tuple[ChatModel, Decoder] | None = None
        self._in_torch = threading.Lock()
        # The thread is a daemon so that a download cannot hold up the exit, but ending it inside torch aborts.
        atexit.register(self._in_torch.acquire)
        threading.Thread(target=self._serve, name=f"embedded {name}", daemon=True).start()

    def submit(self, job: GenerationJob) -> None:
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
        if self._loaded is None:
            self._loaded = self._load()
        model, decoder = self._loaded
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


def _begin(job: GenerationJob, model: "ChatModel", decoder: "Decoder") -> None:
    job.started = time.monotonic()
    try:
        model.prepare(job)
    except RolloutError as error:
        job.end(error)
    else:
        decoder.add(job)
