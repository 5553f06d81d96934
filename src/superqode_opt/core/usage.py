"""What model calls consumed, and what they may consume."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars, or None where no call had a known price."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            sum(costs) if costs else None,
        )

    @classmethod
    def total(cls, parts: Iterable["Usage"]) -> "Usage":
        return sum(parts, cls())


@dataclass(frozen=True, slots=True)
class Quote:
    """The price in US dollars of work that has not run yet."""

    expected: float = 0.0
    ceiling: float = 0.0
    """What it cannot exceed. A cost cap sets this much aside before the work starts."""

    def __add__(self, other: "Quote") -> "Quote":
        return Quote(self.expected + other.expected, self.ceiling + other.ceiling)


def estimate_tokens(text: str) -> int:
    """A tokenizer-free estimate: four bytes of UTF-8 a token."""
    return -(-len(text.encode()) // 4)
