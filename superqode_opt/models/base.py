"""What a model is asked, the seam at which a backend answers, and whether its reply is fit to grade."""

import re
from dataclasses import dataclass, field
from typing import Literal, Protocol

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Attachment, ToolCall, Transcript

AGENT_CLIS = ("claude", "codex", "opencode", "pi")

PLAIN_LIMIT = 4_096
THINKING_LIMIT = 16_384
RAISE_THE_LIMIT = "Set a higher model_policy.config.max_tokens in the harness spec."
_LEAST_CACHED_BYTES = 1_500
"""No provider caches fewer than 512 tokens."""
_OPENING_TAG = re.compile(r"\s*<(think|thinking|reasoning)>")
_LONE_CLOSING_TAG = re.compile(r"^</think>[ \t]*$", re.MULTILINE)
# A model that is missing here gets the lower limit, and at worst an error that names the fix.
_THINKS_UNASKED = re.compile(
    r"\b(o\d|gpt-([5-9]|oss)|claude-[a-z]+-[5-9]|gemini-(2\.5|[3-9])|grok-[4-9]|deepseek-(r|v[4-9])|qwen[3-9]|kimi|glm)"
    r"|think|reason",
    re.IGNORECASE,
)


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

    @property
    def shared_prefix(self) -> str | None:
        """A name for the tools and system message, which a candidate's rollouts share. None if too short to cache."""
        texts = [self.system, *(tool.name + tool.description + tool.parameters for tool in self.tools)]
        data = "\n".join(texts).encode(errors="replace")
        return digest(data.decode()) if len(data) >= _LEAST_CACHED_BYTES else None


class Backend(Protocol):
    """Answers prompts, from several threads at once."""

    def complete(self, request: Request) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError where there is no answer to grade."""

    def close(self) -> None:
        """Release connections and processes, and end the calls that are waiting."""


def strip_reasoning(text: str) -> str:
    """The text after its leading reasoning blocks. A tag inside the answer is part of the answer."""
    start = 0
    while opening := _OPENING_TAG.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:  # Cut off while reasoning.
            return ""
        start = end + len(closing)
    # Some chat templates put the opening tag in the prompt.
    if not start and (lone := _LONE_CLOSING_TAG.search(text)) and "<think>" not in text[: lone.start()]:
        start = lone.end()
    return text[start:].lstrip() if start else text


def thinks(model: Model, reasoning: str | None = None) -> bool:
    """Whether hidden reasoning is likely to count against a reply's limit."""
    return reasoning != "none" if reasoning else bool(_THINKS_UNASKED.search(model.name))


def limit_under_a_cap(model: Model, reasoning: str | None = None) -> int:
    """A cost cap sets each call's highest cost aside, so a limit that is higher than needed turns small caps away."""
    return THINKING_LIMIT if thinks(model, reasoning) else PLAIN_LIMIT


def gradable(transcript: Transcript, own_limit: int | None, fix: str = RAISE_THE_LIMIT) -> Transcript:
    """Raises RolloutError for a cut reply, unless it holds text and the limit is the user's own."""
    if not transcript.truncated:
        return transcript
    if not transcript.reply.strip():
        raise RolloutError(f"The token limit was reached before any answer was written. {fix}", transcript.usage)
    if own_limit is None:
        raise RolloutError(f"The reply was cut off by a token limit that the spec did not set. {fix}", transcript.usage)
    return transcript
