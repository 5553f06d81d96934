"""Retries, back-off and easing of concurrency, for every backend alike."""

import threading
from dataclasses import dataclass

from superqode_opt.core.errors import CancelledError, FatalError, SuperqodeOptError, TimedOutError, UnavailableError
from superqode_opt.core.transcript import Transcript
from superqode_opt.models.base import Backend, Request


class TransientError(UnavailableError):
    """One try failed, and the next may not."""

    def __init__(self, message: str, *, retry_after: float = 0.0, timed_out: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.timed_out = timed_out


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
