"""The backend seam."""

from dataclasses import dataclass
from typing import Literal, Protocol

from superqode_opt.core.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float


@dataclass(frozen=True, slots=True)
class Model:
    provider: str
    name: str
    base_url: str | None = None
    price: Price | None = None
    """The spec's own price, which outranks the price table."""

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning: str | None = None


class Backend(Protocol):
    """Answers prompts, from several threads at once."""

    def complete(self, request: Request) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError where there is no answer to grade."""

    def close(self) -> None:
        """Release connections and processes, and end the calls that are waiting."""
