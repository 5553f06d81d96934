"""What model calls consumed, and what they may consume."""

import math
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from typing import Any

GRANT: ContextVar[float] = ContextVar("grant", default=math.inf)
"""US dollars that `--max-cost` holds for the rollout on this thread. It makes no call once it has spent them."""


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars, or None where no call had a known price."""
    cached_tokens: int = 0
    """The part of the input that was read from the provider's prompt cache."""
    cache_write_tokens: int = 0
    """The part of the input that was written to it."""
    cache_saving: float = 0.0
    """US dollars that the cache took off the cost. Negative while its writes outweigh its reads."""
    estimated_calls: int = 0
    """Calls for which the server gave no token counts."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.cache_saving + other.cache_saving,
            self.estimated_calls + other.estimated_calls,
        )

    def since(self, earlier: "Usage") -> "Usage":
        """What a running total has grown by."""
        pairs = zip(astuple(self), astuple(earlier), strict=True)
        grown: list[Any] = [now and now - (then or 0) for now, then in pairs]
        return Usage(*grown)

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        return sum(parts, cls())


@dataclass(frozen=True, slots=True)
class PriceQuote:
    """The price in US dollars of work that has not run yet."""

    expected: float = 0.0
    ceiling: float = 0.0
    """What it cannot exceed under `--max-cost`."""
    seconds: float = 0.0
    """A guess at how long it takes, or 0 for none."""

    def __add__(self, other: "PriceQuote") -> "PriceQuote":
        return PriceQuote(self.expected + other.expected, self.ceiling + other.ceiling, self.seconds + other.seconds)


def estimate_tokens(text: str) -> int:
    """A tokenizer-free estimate: four bytes of UTF-8 a token."""
    return -(-len(text.encode()) // 4)
