"""What a model or an agent did with one prompt."""

from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.usage import Usage


@dataclass(frozen=True, slots=True)
class ToolCall:
    name: str
    arguments: str = "{}"
    """JSON text."""
    result: str = ""
    id: str = ""
    refused: bool = False
    """There is no such tool, or the policy forbids the call."""


@dataclass(frozen=True, slots=True)
class Utterance:
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    """Those that the assistant made on its way to this message."""


@dataclass(frozen=True, slots=True)
class Transcript:
    reply: str
    """The final answer, without reasoning blocks."""
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    """The token limit cut the reply off."""
    tool_calls: tuple[ToolCall, ...] = ()
    skills_used: tuple[str, ...] = ()
    """The skills that the agent loaded, by name."""
    out_of_turns: bool = False
    """The agent was still calling tools at its iteration limit."""
    echo: str = ""
    """JSON that the provider wants back with the results of these tool calls, such as signed reasoning."""
