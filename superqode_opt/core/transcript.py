"""What goes to a model with a prompt, what it or an agent does with it, and the JSON in its reply."""

import base64
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Literal, NamedTuple

from superqode_opt.core.usage import Usage

Medium = Literal["image", "pdf"]

_PDF = "application/pdf"
_TAKEN = ("image/png", "image/jpeg", "image/gif", "image/webp", _PDF)
_PAGE = re.compile(rb"/Type\s*/Page\b")
_TYPICAL_PAGE_TOKENS = 1_600
_MOST_PAGE_TOKENS = 50_000  # gpt-4o-mini counts up to 48,000 for one picture.
_BYTES_OF_A_PAGE = 10_000


def media_type_of(start: bytes) -> str | None:
    """By the file's first bytes, since providers refuse a type that its name gets wrong."""
    import filetype

    media_type: str | None = filetype.guess_mime(start)
    return media_type if media_type in _TAKEN else None


def medium_of(media_type: str) -> Medium:
    return "pdf" if media_type == _PDF else "image"


@dataclass(frozen=True, slots=True)
class Attachment:
    name: str
    media_type: str
    data: bytes = field(repr=False)

    @property
    def medium(self) -> Medium:
        return medium_of(self.media_type)

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"

    @property
    def typical_tokens(self) -> int:
        return self._pages * _TYPICAL_PAGE_TOKENS

    @property
    def most_tokens(self) -> int:
        return self._pages * _MOST_PAGE_TOKENS

    @property
    def _pages(self) -> int:
        """A PDF may compress its list of pages, and then its size stands in."""
        if self.medium == "image":
            return 1
        return len(_PAGE.findall(self.data)) or 1 + len(self.data) // _BYTES_OF_A_PAGE


_LENIENT_JSON = json.JSONDecoder(strict=False)
_OBJECT = re.compile(r'\{\s*"')


class Found(NamedTuple):
    value: Any
    text: str
    """As the reply writes it."""


def values_under(key: str, reply: str, item_keys: tuple[str, ...] = ()) -> Iterator[Found]:
    """Each value of that key, the last first: a model may quote the format, or think aloud, before it answers.

    A bare list counts too, where its first item starts with one of `item_keys`. Nothing that was cut off is completed.
    """
    starts = [rf'"{key}"\s*:\s*', *(rf'(?=\[\s*\{{\s*"{each}")' for each in item_keys)]
    for start in reversed(list(re.finditer("|".join(starts), reply))):
        try:
            value, end = _LENIENT_JSON.raw_decode(reply, start.end())
        except (ValueError, RecursionError):
            continue
        yield Found(value, reply[start.end() : end])


def objects_with(key: str, reply: str) -> list[dict[str, Any]]:
    """Each object with that key is read alone, so that a broken one or a cut-off end loses no other."""
    items = []
    position = 0
    while start := _OBJECT.search(reply, position):
        position = start.end()
        try:
            item, end = _LENIENT_JSON.raw_decode(reply, start.start())
        except ValueError:
            continue
        except RecursionError:
            break
        if key in item:
            items.append(item)
            position = end
    return items


def text_of(value: object) -> str:
    """A value as text that a file can hold. JSON can spell half a surrogate pair, and a model may list its lines."""
    if value is None:
        return ""
    if isinstance(value, list):
        value = "\n".join(map(str, value))
    return str(value).encode(errors="replace").decode()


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
