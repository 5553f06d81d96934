"""The backend seam."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from superqode_opt.core.transcript import Attachment, ToolCall, Transcript

AGENT_CLIS = ("claude", "codex", "opencode", "pi")


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    """None, for either, means the input's price."""


@dataclass(frozen=True, slots=True)
class Model:
    provider: str
    name: str
    """Empty for an agent CLI's own choice."""
    base_url: str | None = None
    price: Price | None = None
    """The spec's own price, which outranks the price table."""
    api: str | None = field(default=None, repr=False)
    """The spec's choice of `responses` or `chat`. Fingerprints of stored runs hold the repr, so it is left out."""
    service_tier: str | None = field(default=None, repr=False)
    headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The spec's own, with each `${NAME}` still in them."""

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}" if self.name else self.provider


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    """An assistant's calls, each with its result."""
    echo: str = ""
    """The `echo` of the transcript that this message was."""
    attachments: tuple[Attachment, ...] = field(default=(), repr=False)
    """A user's images and PDFs. Only models that are known to take them get any."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    parameters: str
    """A JSON Schema, as text."""


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    messages: tuple[Message, ...]
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning: str | None = None
    tools: tuple[Tool, ...] = ()
    """A backend returns the model's calls of these, with no results."""

    @property
    def texts(self) -> list[str]:
        """All that the model reads, a piece for each message, tool and call."""
        calls = (call for message in self.messages for call in message.tool_calls)
        return [
            self.system,
            *(message.content for message in self.messages),
            *(tool.name + tool.description + tool.parameters for tool in self.tools),
            *(text for call in calls for text in (call.id + call.name + call.arguments, call.id + call.result)),
        ]


class Backend(Protocol):
    """Answers prompts, from several threads at once."""

    def complete(self, request: Request) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError where there is no answer to grade."""

    def close(self) -> None:
        """Release connections and processes, and end the calls that are waiting."""
