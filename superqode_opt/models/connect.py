"""Opening a model for use: its backend, inside the layers that price, pace and retry every backend alike."""

import logging
import math
import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from superqode_opt.core.errors import (
    CallError,
    CancelledError,
    FatalError,
    TimedOutError,
    UnavailableError,
)
from superqode_opt.core.plugins import load_plugin
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.registry import AgentBackend
from superqode_opt.models.base import AGENT_CLIS, Backend, Model, Request
from superqode_opt.models.clients import api_of
from superqode_opt.models.failures import TransientError
from superqode_opt.models.prices import price_of, quote, with_cost
from superqode_opt.models.providers import SERVERS, require_provider

logger = logging.getLogger(__name__)

_CACHE_LIFETIME_SECONDS = 300


def connect(model: Model, *, timeout: float, max_workers: int) -> Backend:
    """A backend that retries and prices its calls. A missing key or extra is an InputError here; nothing is sent."""
    backend = factory_of(model.provider)(model, timeout=timeout, max_workers=max_workers)
    if model.provider not in AGENT_CLIS:  # Those price their own calls.
        backend = _Priced(backend, model)
    return Retrying(backend, max_workers)


def factory_of(provider: str) -> Callable[..., Backend]:
    """What is called with a model, `timeout` and `max_workers` to open a backend of this provider."""
    name = require_provider(provider)
    if name in SERVERS:
        from superqode_opt.models.apis import APIS

        return lambda model, **options: APIS[api_of(model)](model, **options)
    if name in AGENT_CLIS:
        return AgentBackend
    return cast(Callable[..., Backend], load_plugin("backends", name))


class Connection:
    """A model that is connected on first use. A pickled copy holds no key, and connects with its own process's."""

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
            self._closed = True
            if self._backend is not None:
                self._backend.close()
            self._backend = None


class _Priced:
    """Gives each call its cost, and keeps that low where the provider has a prompt cache."""

    def __init__(self, backend: Backend, model: Model) -> None:
        self._backend = backend
        self._model = model
        price = price_of(model)
        cheaper_from_cache = price is not None and price.cache_read is not None and price.cache_read < price.input
        self._has_a_cache = cheaper_from_cache or model.provider in ("anthropic", "bedrock")
        self._prefixes: dict[str, tuple[threading.Event, float]] = {}
        """For each, whether its first call has ended, and when it was last sent."""
        self._lock = threading.Lock()
        self._warned = False

    def complete(self, request: Request) -> Transcript:
        warm = self._wait_for_the_cache(request)
        try:
            transcript = self._backend.complete(request)
        except CallError as error:
            if error.usage.calls:
                error.usage = self._priced(request, error.usage)
            raise
        finally:
            if warm:
                warm.set()  # After a failure too: calls that fail one at a time would drag out an outage.
        usage = transcript.usage
        if self._model.provider == "azure" and transcript.model and not usage.estimated_calls:
            usage = with_cost(replace(self._model, name=transcript.model), usage)  # A deployment can have any name.
        return replace(transcript, usage=self._priced(request, usage, transcript.service_tier))

    def close(self) -> None:
        self._backend.close()

    def _wait_for_the_cache(self, request: Request) -> threading.Event | None:
        """The first call of a prefix goes alone, since calls that start together would each pay to write the cache."""
        if not self._has_a_cache or (prefix := request.shared_prefix) is None:
            return None
        with self._lock:
            warm, used_at = self._prefixes.get(prefix, (None, -math.inf))
            if warm is None or time.monotonic() - used_at > _CACHE_LIFETIME_SECONDS:
                self._prefixes[prefix] = (threading.Event(), time.monotonic())
                return self._prefixes[prefix][0]
            self._prefixes[prefix] = (warm, time.monotonic())
        warm.wait()
        return None

    def _priced(self, request: Request, usage: Usage, tier: str = "") -> Usage:
        """With no counts, nothing shows how long the model thought. Only the highest cost then keeps a cap true."""
        known = usage.cost is not None or (usage.input_tokens and not usage.estimated_calls)
        most = None if known else quote(self._model, request)
        if most is None or most.ceiling in (0, math.inf):
            return with_cost(self._model, usage, tier)
        if not self._warned:
            self._warned = True
            logger.warning("%s gave no token counts. Each such call counts at its highest possible cost.", self._model)
        return replace(usage, cost=most.ceiling)


@dataclass(frozen=True, slots=True)
class Patience:
    tries: int = 6
    timeouts: int = 3
    first_pause: float = 0.3
    """Seconds; it doubles with each try."""
    longest_retry_after: float = 120.0


class Retrying:
    """Repeats what a backend failed with a TransientError, and sends nothing more after a FatalError.

    The limit on concurrent calls halves under strain, and grows by one with each answer.
    """

    def __init__(self, backend: Backend, max_workers: int, patience: Patience | None = None) -> None:
        import tenacity

        self._backend = backend
        self._patience = patience or Patience()
        self._most = max_workers
        self._limit = max_workers
        self._in_flight = 0
        self._easings = 0
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._reason: FatalError | CancelledError | None = None
        transient = tenacity.retry_if_exception_type(TransientError)
        self._retrying = tenacity.Retrying(retry=transient, wait=lambda call: self._pause(call.args[1]))
        self._retrying.sleep = cast(Any, self._stopped.wait)

    def complete(self, request: Request) -> Transcript:
        return self._retrying(self._try, request, [])

    def close(self) -> None:
        self._stop(CancelledError("The run was stopped."))
        self._backend.close()

    def _try(self, request: Request, failures: list[TransientError]) -> Transcript:
        with self._changed:
            self._changed.wait_for(lambda: self._reason or self._in_flight < self._limit)
            self._raise_if_stopped()
            self._in_flight += 1
            easings = self._easings
        growth = 0
        try:
            transcript = self._backend.complete(request)
            growth = 1
            return transcript
        except FatalError as error:
            self._stop(error)
            raise
        except TransientError as error:
            self._raise_if_stopped()
            failures.append(error)
            # Calls that time out one at a time would take hours to find a server dead.
            floor = max(1, self._most // 2) if error.timed_out else 1
            with self._changed:
                if easings == self._easings and self._limit > floor:  # Calls that failed together count once.
                    self._easings += 1
                    self._limit = max(floor, self._limit // 2)
            raise
        finally:
            with self._changed:
                self._in_flight -= 1
                self._limit = min(self._most, self._limit + growth)
                self._changed.notify(max(0, self._limit - self._in_flight))

    def _pause(self, failures: list[TransientError]) -> float:
        """The seconds before the next try. Raises where there is no point in one."""
        patience = self._patience
        error = failures[-1]
        if error.retry_after > patience.longest_retry_after:
            raise UnavailableError(f"{error} (it asks for a wait of {error.retry_after:,.0f} s)")
        if len(failures) >= patience.tries or sum(each.timed_out for each in failures) >= patience.timeouts:
            kind = TimedOutError if error.timed_out else UnavailableError
            raise kind(f"{error} (tried {len(failures)} times)")
        back_off = patience.first_pause * 2.0 ** (len(failures) - 1)
        return max(back_off, error.retry_after) + random.uniform(0, back_off / 4)

    def _stop(self, reason: FatalError | CancelledError) -> None:
        with self._changed:
            self._reason = self._reason or reason
            self._stopped.set()
            self._changed.notify_all()

    def _raise_if_stopped(self) -> None:
        if self._reason is not None:
            kind = FatalError if isinstance(self._reason, FatalError) else CancelledError
            raise kind(str(self._reason)) from None
