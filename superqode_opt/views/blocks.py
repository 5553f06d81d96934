"""What a result looks like, wherever it is shown.

A view is a function from a result to blocks. The terminal, Markdown, HTML and the TUI each have one renderer for them.
Every string in a block is plain text, and no renderer reads it as markup.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["", "good", "doubtful", "bad", "quiet"]

_TONES: dict[Tone, tuple[str, ...]] = {
    "good": ("adopt", "adopted", "improved", "passed", "fixed", "higher", "staged"),
    "doubtful": ("trade", "measure", "inconclusive", "flaky", "fragile", "unsettled", "unfinished", "not checked"),
    "bad": ("regressed", "failed", "broken", "lower", "lost", "error", "unreadable", "blocked"),
}


def tone_of(state: str) -> Tone:
    """The tone of an advice, a verdict, a status or a fate."""
    for tone, states in _TONES.items():
        if state in states:
            return tone
    return ""


@dataclass(frozen=True)
class Heading:
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Text:
    """A paragraph, which may be wrapped. One with no text is not shown."""

    text: str
    label: str = ""
    tone: Tone = ""


@dataclass(frozen=True)
class Items:
    """A list, of which only the first `most` are shown."""

    items: Sequence[str]
    tone: Tone = ""
    most: int = 25
    about: Sequence[str] = ()
    """For each item, the id of the task that it is about. A page links to that task's work."""


@dataclass(frozen=True)
class Fields:
    """Short facts, each under its name, such as those of a plan. They are never wrapped, since many are paths."""

    rows: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Only the first `most` rows are shown. The last column gives way on a narrow screen."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    states: int | None = None
    """The column whose words are shown in their tones."""
    most: int = 50


@dataclass(frozen=True)
class Diff:
    text: str


@dataclass(frozen=True)
class Quote:
    """What a user or a model wrote, line for line."""

    title: str
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Action:
    """A command that the reader can copy."""

    label: str
    command: str
    effect: str = ""
    """Whether it spends, and whether it can be undone."""
    blank: str = ""
    """A last flag, whose value the reader is to write."""

    @property
    def pattern(self) -> str:
        return f'{self.command} {self.blank} "..."' if self.blank else self.command


@dataclass(frozen=True)
class Made:
    """A file that an agent made. Only a page can show it, as a picture, a preview or a link."""

    path: str
    files: Mapping[str, bytes]
    """By their paths, it and the other files of its rollout, which a web page may use."""


@dataclass(frozen=True)
class Notice:
    """What the reader must see even with `--json`, where it goes to stderr. A warning or an error always does."""

    text: str
    kind: Literal["remark", "warning", "error"] = "warning"


@dataclass(frozen=True)
class Columns:
    """Blocks that belong side by side. Where there is no room for that, they follow each other."""

    columns: "Sequence[Sequence[Block]]"


@dataclass(frozen=True)
class Details:
    """What is one click away. The terminal leaves it out, and a flag such as `--details` gives it there."""

    title: str
    blocks: "Sequence[Block]"


Block = Heading | Text | Items | Fields | Table | Diff | Quote | Action | Made | Notice | Columns | Details
Blocks = Iterator[Block]

NOTHING_RAN = Notice("Nothing ran. Add --live to run it.", "remark")


def is_empty(block: Block) -> bool:
    """A view may give an empty block, so that it needs no `if` around each. Renderers leave those out."""
    match block:
        case Text() | Diff() | Notice():
            return not block.text
        case Items():
            return not block.items
        case Fields() | Table():
            return not block.rows
        case Details():
            return all(is_empty(each) for each in block.blocks)
    return False


def left_out(count: int, most: int) -> str:
    """The line under a list or a table that was cut."""
    if count <= most:
        return ""
    return f"... and {count - most:,} more. --json lists them all."
