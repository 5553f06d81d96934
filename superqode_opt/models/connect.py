"""Opening a model for use."""

import logging
import math
from dataclasses import dataclass, replace

from superqode_opt.core.errors import CallError
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import AGENT_CLIS, Backend, Model, Request
from superqode_opt.models.prices import price_of, quote, with_cost
from superqode_opt.models.prompt_cache import Warming
from superqode_opt.models.providers import factory_of
from superqode_opt.models.retry import Retrying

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
