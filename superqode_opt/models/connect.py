"""Opening a model for use."""

import logging
import math
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

from superqode_opt.core.errors import (
    CallError,
    CancelledError,
    FatalError,
    SuperqodeOptError,
    TimedOutError,
    UnavailableError,
)
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import AGENT_CLIS, Backend, Model, Request
from superqode_opt.models.failures import TransientError
from superqode_opt.models.prices import price_of, quote, with_cost
from superqode_opt.models.providers import factory_of

_LEAST_BYTES = 1_500
"""No provider caches fewer than 512 tokens."""
_LIFETIME_SECONDS = 300


def shared_prefix(request: Request) -> str | None:
    """A name for the tools and system message, which all rollouts of a candidate share. None if too short to cache."""
    texts = [request.system, *(tool.name + tool.description + tool.parameters for tool in request.tools)]
    data = "\n".join(texts).encode(errors="replace")
    return digest(data.decode()) if len(data) >= _LEAST_BYTES else None


def goes_on(request: Request) -> bool:
    """Whether a next call is likely to send this whole conversation again."""
    return bool(request.messages[-1].tool_calls)


def marked(content: str | list[dict[str, Any]], mark: object) -> list[dict[str, Any]]:
    """A message's content, with Anthropic's mark for the end of what is to be cached."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], {**blocks[-1], "cache_control": mark}]


@dataclass(slots=True)
class _Entry:
    used_at: float
    first_ended: threading.Event = field(default_factory=threading.Event)


class Warming:
    """Sends the first call of each prefix alone. Calls that start together would each pay to write the cache."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def complete(self, request: Request) -> Transcript:
        prefix = shared_prefix(request)
        if prefix is None:
            return self._backend.complete(request)
        with self._lock:
            now = time.monotonic()
            entry = self._entries.get(prefix)
            first = entry is None or now - entry.used_at > _LIFETIME_SECONDS
            if first:
                self._entries[prefix] = _Entry(now)
            entry = self._entries[prefix]
            entry.used_at = now
        if not first:
            entry.first_ended.wait()
        try:
            return self._backend.complete(request)
        finally:
            entry.first_ended.set()  # After a failure too: calls that fail one at a time would drag out an outage.

    def close(self) -> None:
        self._backend.close()


@dataclass(frozen=True, slots=True)
class Patience:
    tries: int = 6
    timeouts: int = 3
    first_pause: float = 0.3
    """Seconds; it doubles with each try."""
    longest_retry_after: float = 120.0


class Retrying:
    """Repeats what a backend failed with a TransientError, and sends nothing more after a FatalError."""

    def __init__(self, backend: Backend, max_workers: int, patience: Patience | None = None) -> None:
        self._backend = backend
        self._patience = patience or Patience()
        self._slots = _Slots(max_workers)

    def complete(self, request: Request) -> Transcript:
        import tenacity

        failures: list[TransientError] = []

        def pause(state: tenacity.RetryCallState) -> float:
            back_off = tenacity.wait_exponential(self._patience.first_pause)(state)
            return max(back_off, failures[-1].retry_after) + tenacity.wait_random(0, back_off / 4)(state)

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError), wait=pause, sleep=self._slots.sleep
        )
        return retrying(self._try, request, failures)

    def close(self) -> None:
        self._slots.stop(CancelledError("The run was stopped."))
        self._backend.close()

    def _try(self, request: Request, failures: list[TransientError]) -> Transcript:
        ticket = self._slots.take()
        try:
            transcript = self._backend.complete(request)
        except FatalError as error:
            self._slots.stop(error)
            raise
        except TransientError as error:
            self._slots.raise_if_stopped()
            self._slots.ease(ticket, gently=error.timed_out)
            failures.append(error)
            self._give_up_if_hopeless(failures)
            raise
        else:
            self._slots.recover()
            return transcript
        finally:
            self._slots.give_back()

    def _give_up_if_hopeless(self, failures: list[TransientError]) -> None:
        patience = self._patience
        error = failures[-1]
        tries = len(failures)
        timeouts = sum(failure.timed_out for failure in failures)
        if error.retry_after > patience.longest_retry_after:
            raise UnavailableError(f"{error} (it asks for a wait of {error.retry_after:,.0f} s)") from None
        if tries >= patience.tries or timeouts >= patience.timeouts:
            kind = TimedOutError if error.timed_out else UnavailableError
            raise kind(f"{error} (tried {tries} times)") from None


class _Slots:
    """A limit on concurrent calls that halves under strain and grows by one with each answer."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._limit = most
        self._taken = 0
        self._easings = 0
        self._changed = threading.Condition()
        self._stopped = threading.Event()
        self._reason: SuperqodeOptError | None = None

    def take(self) -> int:
        """Wait for a slot. The result is the ticket for `ease`."""
        with self._changed:
            self._changed.wait_for(lambda: self._reason is not None or self._taken < self._limit)
            self.raise_if_stopped()
            self._taken += 1
            return self._easings

    def give_back(self) -> None:
        with self._changed:
            self._taken -= 1
            self._changed.notify(max(0, self._limit - self._taken))

    def ease(self, ticket: int, *, gently: bool) -> None:
        # Calls that time out one at a time would take hours to find a server dead.
        floor = max(1, self._most // 2) if gently else 1
        with self._changed:
            if ticket == self._easings and self._limit > floor:  # Calls that failed together count once.
                self._easings += 1
                self._limit = max(floor, self._limit // 2)

    def recover(self) -> None:
        with self._changed:
            self._limit = min(self._most, self._limit + 1)

    def sleep(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def stop(self, reason: SuperqodeOptError) -> None:
        with self._changed:
            self._reason = self._reason or reason
            self._stopped.set()
            self._changed.notify_all()

    def raise_if_stopped(self) -> None:
        if self._reason is not None:
            kind = FatalError if isinstance(self._reason, FatalError) else CancelledError
            raise kind(str(self._reason)) from None


logger = logging.getLogger(__name__)


def connect(model: Model, *, timeout: float, max_workers: int) -> Backend:
    """A backend that retries and prices its calls. A missing key or extra is an InputError here; nothing is sent."""
    price = price_of(model)
    backend = factory_of(model.provider)(model, timeout=timeout, max_workers=max_workers)
    if model.provider in AGENT_CLIS:  # It prices its own calls.
        return Retrying(backend, max_workers)
    cheaper_from_cache = price is not None and price.cache_read is not None and price.cache_read < price.input
    if cheaper_from_cache or model.provider in ("anthropic", "bedrock"):
        backend = Warming(backend)
    return Retrying(_Priced(backend, model), max_workers)


@dataclass(slots=True)
class _Priced:
    backend: Backend
    model: Model
    warned: bool = False

    def complete(self, request: Request) -> Transcript:
        try:
            transcript = self.backend.complete(request)
        except CallError as error:
            if error.usage.calls:
                error.usage = self._priced(request, error.usage)
            raise
        usage = transcript.usage
        if self.model.provider == "azure" and transcript.model and not usage.estimated_calls:
            usage = with_cost(replace(self.model, name=transcript.model), usage)  # A deployment can have any name.
        return replace(transcript, usage=self._priced(request, usage, transcript.service_tier))

    def _priced(self, request: Request, usage: Usage, tier: str = "") -> Usage:
        """With no counts, nothing shows how long the model thought. Only the highest cost then keeps a cap true."""
        known = usage.cost is not None or (usage.input_tokens and not usage.estimated_calls)
        most = None if known else quote(self.model, request)
        if most is None or most.ceiling in (0, math.inf):
            return with_cost(self.model, usage, tier)
        if not self.warned:
            self.warned = True
            logger.warning("%s gave no token counts. Each such call counts at its highest possible cost.", self.model)
        return replace(usage, cost=most.ceiling)

    def close(self) -> None:
        self.backend.close()
