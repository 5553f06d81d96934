"""Opening a model for use."""

from dataclasses import dataclass, replace

from superqode_opt.backends.base import Backend, Model, Price, Request
from superqode_opt.backends.prices import cost_of, price_of
from superqode_opt.backends.providers import factory_of
from superqode_opt.backends.retry import Retrying
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage


def connect(model: Model, *, timeout: float, max_workers: int) -> Backend:
    """A backend that retries and prices its calls. A missing key or extra is an InputError here; nothing is sent."""
    price = price_of(model)
    backend = factory_of(model.provider)(model, timeout=timeout, max_workers=max_workers)
    return Retrying(backend if price is None else _Priced(backend, price), max_workers)


@dataclass(frozen=True, slots=True)
class _Priced:
    backend: Backend
    price: Price

    def complete(self, request: Request) -> Transcript:
        try:
            transcript = self.backend.complete(request)
        except RolloutError as error:
            if error.usage.calls:
                error.usage = self._priced(error.usage)
            raise
        return replace(transcript, usage=self._priced(transcript.usage))

    def _priced(self, usage: Usage) -> Usage:
        return replace(usage, cost=cost_of(self.price, usage.input_tokens, usage.output_tokens))

    def close(self) -> None:
        self.backend.close()
