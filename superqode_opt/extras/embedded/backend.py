"""The embedded provider's backend, the one thread that runs a model for all who name it, and its download."""

import atexit
import json
import logging
import os
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superqode_opt.core.errors import CancelledError, FatalError, RolloutError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import Transcript
from superqode_opt.extras.embedded.job import GenerationJob
from superqode_opt.models.base import Model, Request

if TYPE_CHECKING:
    from superqode_opt.extras.embedded.batch import ChatModel, Decoder

logger = logging.getLogger(__name__)
# Weights as safetensors only: a pickle or a repository's own Python would run its author's code.
_FILES: dict[str, Any] = {
    "allow_patterns": ["*.json", "*.safetensors", "*.jinja", "*.model", "merges.txt", "vocab.txt"],
    "ignore_patterns": ["*/*"],
}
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
        folder = locate(self._name)
        # torch's threads spin while they wait for each other, which is several times slower once another program
        # wants a core. OpenMP reads this as torch is imported.
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        with self._in_torch:
            from superqode_opt.extras.embedded.batch import ChatModel, decoder_for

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


def locate(name: str) -> Path:
    """The folder of that name, else the Hugging Face model. One that is cached needs no network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if name.startswith((".", "/", "~")):
        raise FatalError(f"{folder} is not a folder. Check the path.")
    return _cached(name) or _download(name)


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    """False after an interrupted download."""
    weights = {"model.safetensors"}
    with suppress(FileNotFoundError):
        weights = set(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values())
    return all((folder / name).exists() for name in (*weights, "tokenizer_config.json", "tokenizer.json"))


def _download(name: str) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            files = snapshot_download(name, dry_run=True, **_FILES)
            if size := sum(file.file_size or 0 for file in files if file.will_download):
                logger.warning("Downloading %s: %.0f MB, once, into %s.", name, size / MEGABYTE, constants.HF_HUB_CACHE)
            return Path(snapshot_download(name, **_FILES))
    except (HfHubHTTPError, OSError) as error:
        fix = "Check the name and the network, and set HF_TOKEN for a gated model."
        raise FatalError(f"it is not a folder, and Hugging Face did not serve it. {fix} ({error})") from None
