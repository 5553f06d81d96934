"""What every agent's log comes down to: events, and the exchanges that they add up to."""

import json
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from superqode_opt.core.policy import tool_kind

CUT = " [... cut]"
_PROMPT_LIMIT = 12_000
_REPLY_LIMIT = 6_000
_CALL_LIMIT = 300
_MOST_CALLS = 20
_OF_A_KEY = string.ascii_letters + string.digits + "+/=_.-"
_PRINTING = re.compile(
    r"(?i)(?:\b|\\n)(?:cat|sed(?! +-i)|head|tail|nl|less|more|bat|awk|get-content|read_?file)\b[^&|>\n]{0,2000}"
)
_SKILL_FILE = re.compile(r"""[/\\ "']([^/\\ "']{1,255})[/\\]+SKILL\.md""")


@dataclass(frozen=True, slots=True)
class Said:
    """By the user."""

    text: str
    command: bool = False
    """It was typed after a slash, and may have been meant for the program instead of the model."""


@dataclass(frozen=True, slots=True)
class Replied:
    text: str


@dataclass(frozen=True, slots=True)
class Called:
    tool: str
    arguments: object


@dataclass(frozen=True, slots=True)
class Loaded:
    skill: str


class Signal(Enum):
    INTERRUPTED = "the user stopped the agent"
    FAILED = "the provider gave no answer"
    REWOUND = "the user went back to an earlier message, so what follows answers nothing before it"
    HEADLESS = "a script started the agent, so that nobody may have read its reply"
    UNKNOWN = "a line that this reader does not know"


Event = Said | Replied | Called | Loaded | Signal


@dataclass(slots=True)
class Exchange:
    """One message of the user's, and all that the agent did about it. Tools' results are never kept."""

    prompt: str
    command: bool = False
    follows: bool = True
    """It came after the exchange before it, on the same branch."""
    reply: str = ""
    calls: list[str] = field(default_factory=list)
    skills: set[str] = field(default_factory=set)
    ending: Signal | None = None
    headless: bool = False

    @property
    def interrupted(self) -> bool:
        """An agent that is killed leaves no note of it, only a turn without a reply."""
        return self.ending is Signal.INTERRUPTED or (self.ending is None and not self.reply)

    def add(self, event: Event) -> None:
        match event:
            case Replied(text) if text.strip():
                self.reply = clip(f"{self.reply}\n\n{text}".strip(), _REPLY_LIMIT)
                self.ending = None
            case Called(tool, arguments):
                written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
                self.reply = ""
                if len(self.calls) < _MOST_CALLS:
                    self.calls.append(clip(f"{tool} {written}", _CALL_LIMIT))
                if "SKILL.md" in written:
                    self.skills.update(_skills_read(tool, written))
            case Loaded(skill):
                self.skills.add(skill.rpartition(":")[2].lstrip("/"))  # A plugin's skill is `plugin:name`.
            case Signal.INTERRUPTED | Signal.FAILED:
                self.ending = event


def _skills_read(tool: str, arguments: str) -> list[str]:
    """A command that only names a skill's file, as `git add` does, loads nothing. Codex's `exec` wraps commands."""
    if tool_kind(tool) == "read_file":
        return _SKILL_FILE.findall(arguments)
    if tool_kind(tool) not in ("bash", "exec"):
        return []
    printing = _PRINTING.findall(arguments)
    return [name for command in printing for name in _SKILL_FILE.findall(command)]


def exchanges(events: Iterable[Event]) -> Iterator[Exchange]:
    """All but the commands that no model answered, such as /model."""
    return (each for each in _all_exchanges(events) if each.reply or each.calls or each.ending or not each.command)


def _all_exchanges(events: Iterable[Event]) -> Iterator[Exchange]:
    current = None
    follows = True
    headless = False
    for event in events:
        if isinstance(event, Said):
            if current:
                yield current
            current = Exchange(clip(event.text.strip(), _PROMPT_LIMIT), event.command, follows)
            follows = True
        elif event is Signal.REWOUND:
            follows = False
        elif event is Signal.HEADLESS:
            headless = True
        elif current:
            current.add(event)
        if current:
            current.headless = headless
    if current:
        yield current


def clip(text: str, limit: int) -> str:
    """The start of the text. It never ends within a word, since half a key would no longer be known for one."""
    kept = text if len(text) <= limit else text[:limit].rstrip(_OF_A_KEY) + CUT
    return kept.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
