"""Logs in JSON Lines, read a line at a time."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from superqode_opt.core.files import MEGABYTE
from superqode_opt.extras.logs.exchanges import Event, Said, Signal

MAX_LINE_BYTES = 8 * MEGABYTE
_OPENING_LINES = 100

Record = dict[str, Any]


@dataclass(frozen=True)
class LineFormat:
    candidates: Callable[[Path], Iterable[Path]]
    """The files that may be a project's."""
    folder_of: Callable[[Record], object]
    """The working folder, if this record names it. Only this format's records do."""
    read: Callable[[Record], Iterable[Event]]
    links: tuple[str, str] | None = None
    """The keys of a record's id and of its parent's, where a log is a tree."""

    def folder(self, log: Path) -> str | None:
        folders = (self.folder_of(record) for record in islice(records(log), _OPENING_LINES))
        return next((folder for folder in folders if isinstance(folder, str)), None)

    def events(self, log: Path) -> Iterator[Event]:
        since_said: set[object] = set()
        for record in records(log):
            events = read_or_skip(self.read, record)
            if self.links:
                own, parent = (str(record.get(key)) for key in self.links)
                if any(isinstance(event, Said) for event in events):
                    if parent not in since_said and self.links[1] in record:
                        yield Signal.REWOUND
                    since_said.clear()
                if self.links[0] in record:
                    since_said.add(own)
            yield from events


def read_or_skip(read: Callable[[Record], Iterable[Event]], record: Record) -> list[Event]:
    """These formats are internal and change, so a record of another shape is counted, and stops nothing."""
    try:
        events = list(read(record))
    except (KeyError, IndexError, TypeError, AttributeError):
        return [Signal.UNKNOWN]
    texts = (getattr(event, name, "") for event in events for name in ("text", "tool", "skill"))
    return events if all(isinstance(text, str) for text in texts) else [Signal.UNKNOWN]


def records(log: Path) -> Iterator[Record]:
    """A line that is too long or no JSON object gives an empty record."""
    with log.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE_BYTES)
                yield {}
            elif not line.isspace():
                yield parsed(line)


def parsed(text: str | bytes) -> Record:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError, TypeError):
        return {}
    return record if isinstance(record, dict) else {}


def texts_of(content: Any) -> list[str]:
    """Of a message's content, which is text itself or a list of blocks."""
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if block["type"].lower() in ("text", "input_text")]


def home_of(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def is_within(folder: str | None, project: Path) -> bool:
    if not folder or "\0" in folder or not Path(folder).is_absolute():
        return False
    return Path(os.path.realpath(folder)).is_relative_to(project)
