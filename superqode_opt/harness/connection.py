"""Backends that are connected on first use, and the models that help to run a task without being under test."""

import threading
from dataclasses import dataclass
from typing import Any, ClassVar

from superqode_opt.core.errors import CancelledError
from superqode_opt.core.files import digest
from superqode_opt.models.base import Backend, Model
from superqode_opt.models.connect import connect
from superqode_opt.models.providers import endpoint


class Connection:
    """Shared by threads. A pickled copy holds no client and no key, and connects with its own process's keys."""

    def __init__(self, model: Model, timeout: float, max_workers: int) -> None:
        self.model = model
        self._timeout = timeout
        self._max_workers = max_workers
        self._lock = threading.Lock()
        self._backend: Backend | None = None
        self._closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Connection, (self.model, self._timeout, self._max_workers)

    def open(self) -> None:
        """Connect now, also after `close`."""
        self._closed = False
        self.backend()

    def backend(self) -> Backend:
        with self._lock:
            if self._closed:  # A worker that outlives a stopped run must not reconnect and spend.
                raise CancelledError("The run was stopped.")
            if self._backend is None:
                self._backend = connect(self.model, timeout=self._timeout, max_workers=self._max_workers)
            return self._backend

    def close(self) -> None:
        with self._lock:
            backend, self._backend, self._closed = self._backend, None, True
        if backend is not None:
            backend.close()


@dataclass(frozen=True)
class Helper:
    """The judge, or the model that plays the user."""

    connection: Connection
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""

    instructions: ClassVar[str]

    def __str__(self) -> str:
        return str(self.connection.model)

    @property
    def fingerprint(self) -> str:
        return digest(str(self), str(endpoint(self.connection.model)), self.instructions)
