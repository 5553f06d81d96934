"""The embedded provider's backend: it hands requests to the one worker that holds the model."""

import logging
import threading

from superqode_opt.core.errors import CancelledError
from superqode_opt.core.extras import require_extra
from superqode_opt.core.transcript import Transcript
from superqode_opt.extras.embedded.job import Job
from superqode_opt.extras.embedded.worker import worker_for
from superqode_opt.models.base import Model, Request

logger = logging.getLogger(__name__)


class EmbeddedBackend:
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        require_extra("embedded", str(model))
        self._model = model
        self._timeout = timeout
        self._jobs: set[Job] = set()
        self._lock = threading.Lock()
        self._closed = self._warned = False

    def complete(self, request: Request) -> Transcript:
        job = Job(request, self._timeout)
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
