"""A skill's other files, as a model without tools is shown them, and what a skill costs on each use."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from superqode_opt.core.text import listing
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.skill.lines import plain
from superqode_opt.skill.links import linked_files
from superqode_opt.skill.snapshot import Snapshot, is_code

MAX_SHOWN_BYTES = 100_000
_LISTED_FILES = 200


@dataclass(frozen=True)
class Shown:
    text: str
    left_out: tuple[str, ...]
    """Binary, or past the limit."""


def fenced(name: str, text: str) -> str:
    text = plain(text).removesuffix("\n")
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    return f"File {name}:\n{fence}\n{text}\n{fence}"


def show_files(snapshot: Snapshot, paths: Iterable[str]) -> Shown:
    """Each whole or not at all."""
    parts = []
    left_out = []
    room = MAX_SHOWN_BYTES
    for path in dict.fromkeys(paths):
        file = snapshot.files[path]
        if file.binary or file.size > room:
            left_out.append(path)
        else:
            parts.append(fenced(path, file.text))
            room -= file.size
    return Shown("\n\n".join(parts), tuple(left_out))


@lru_cache(maxsize=32)
def show_linked(snapshot: Snapshot) -> Shown:
    """Prose before code, which such a model can read but not run."""
    return show_files(snapshot, sorted(linked_files(snapshot), key=lambda path: is_code(path, snapshot.files[path])))


def show_folder(snapshot: Snapshot, first: Iterable[str] = ()) -> str:
    """For a model that writes edits or tasks: the list of files, then `first` and the linked ones. Empty with none."""
    if not snapshot.files:
        return ""
    sizes = [f"{path} ({file.size:,} bytes)" for path, file in snapshot.files.items()]
    shown = show_files(snapshot, (*first, *linked_files(snapshot)))
    return f"The files beside SKILL.md: {listing(sizes, _LISTED_FILES)}.\n\n{shown.text}".rstrip()


@dataclass(frozen=True)
class TokenCount:
    with_linked_files: bool = True
    """A model without tools is sent them every time. An agent reads one only when it wants to."""

    def of(self, version: Snapshot) -> int:
        return estimate_tokens(version.text + (show_linked(version).text if self.with_linked_files else ""))

    @property
    def method(self) -> str:
        linked = " and the files that it points to" if self.with_linked_files else ""
        return f"SKILL.md{linked}, at four bytes a token"
