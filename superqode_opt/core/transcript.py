"""What a model or an agent did with one prompt."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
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
    said: str = ""
    """The words that the assistant wrote just before this call."""


@dataclass(frozen=True, slots=True)
class Utterance:
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    content: str
    tool_calls: tuple[ToolCall, ...] = ()
    """Those that the assistant made on its way to this message."""
    given: bool = False
    """It is part of the task's history, and was not said in this rollout."""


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
    conversation: tuple[Utterance, ...] = ()
    """Every message, where there are more than a prompt and its reply."""
    model: str = ""
    """The version that the provider said had answered, such as `gpt-5-2025-08-07`."""
    undescribed: tuple[str, ...] = ()
    """The skills that an agent CLI listed for its model by their names alone."""
    service_tier: str = ""
    """The one that the provider said it had used, which sets the price."""


def labelled(conversation: Sequence[Utterance]) -> Iterator[tuple[str, Utterance]]:
    """Each message with its speaker. Replies are numbered as the checks of `expect` count them."""
    replies = count(1)
    for each in conversation:
        if each.given:
            yield f"Earlier, the {each.role}", each
        else:
            yield "User" if each.role == "user" else f"Reply {next(replies)}", each
