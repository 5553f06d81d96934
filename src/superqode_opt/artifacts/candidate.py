"""A candidate is the baseline plus edits, each pinned to lines of the baseline.

Edits never overlap, so any subset of them is a candidate too. Pruning, merging and partial adoption rest on that.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal

Origin = Literal["proposer", "hint", "example", "outside"]


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def line_changes(old: list[str], new: list[str]) -> list[tuple[int, int, str]]:
    """The `(start, end, text)` replacements that turn the old lines into the new."""
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    return [(start, end, "".join(new[first:last])) for tag, start, end, first, last in opcodes if tag != "equal"]


@dataclass(frozen=True, slots=True)
class Edit:
    """Puts `text` in the place of the baseline's lines from `start` up to `end`, counted from 0."""

    start: int
    end: int
    text: str
    why: str = ""
    origin: Origin = "proposer"
    example_of: str | None = None
    """The task whose reference this edit shows as a worked example."""

    @property
    def key(self) -> tuple[int, int, str]:
        """Equal for edits that say the same: where a line is added, and its spacing, do not matter."""
        span = (self.start, self.end) if self.end > self.start else (0, 0)
        return (*span, " ".join(self.text.split()).casefold())

    def overlaps(self, other: "Edit") -> bool:
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Candidate:
    baseline: str
    edits: tuple[Edit, ...] = ()
    """In the order of the text."""

    @classmethod
    def from_text(cls, baseline: str, text: str, why: str = "", origin: Origin = "outside") -> "Candidate":
        changes = line_changes(split_lines(baseline), split_lines(text))
        return cls(baseline, tuple(Edit(*change, why, origin) for change in changes))

    @cached_property
    def _pieces(self) -> list[tuple[Edit, bool]]:
        """The text in order, as edits and as untouched lines (marked False) in the shape of edits."""
        lines, pieces, at = split_lines(self.baseline), [], 0
        for edit in (*self.edits, None):
            upto = edit.start if edit else len(lines)
            pieces += [(Edit(index, index + 1, lines[index]), False) for index in range(at, upto)]
            if edit:
                pieces.append((edit, True))
                at = edit.end
        return pieces

    @cached_property
    def newline(self) -> str:
        """The line end that most of the baseline uses."""
        return "\r\n" if 2 * self.baseline.count("\r\n") > self.baseline.count("\n") else "\n"

    @cached_property
    def text(self) -> str:
        texts = [piece.text for piece, _ in self._pieces if piece.text]
        return "".join([text if text.endswith("\n") else text + self.newline for text in texts[:-1]] + texts[-1:])

    @property
    def examples(self) -> frozenset[str]:
        """Tasks whose answers the text shows. They never count in its favour."""
        return frozenset(edit.example_of for edit in self.edits if edit.example_of is not None)

    def without(self, dropped: Iterable[Edit]) -> "Candidate":
        gone = set(dropped)
        return Candidate(self.baseline, tuple(edit for edit in self.edits if edit not in gone))

    def plus(self, added: Iterable[Edit]) -> "Candidate":
        """With these edits too, less those that repeat or overlap one that it has."""
        edits = list(self.edits)
        for edit in added:
            if not any(edit.key == other.key or edit.overlaps(other) for other in edits):
                edits.append(edit)
        return Candidate(self.baseline, _in_order(edits))

    def revise(self, change: Edit) -> "Candidate":
        """Apply a change whose line numbers count in this candidate's text. Edits that it touches fold into it."""
        lines = split_lines(self.text)
        before: list[Edit] = []
        after: list[Edit] = []
        touched: list[Edit] = []
        first, last, at, position = change.start, change.end, 0, 0
        for piece, is_edit in self._pieces:
            start, at = at, at + len(split_lines(piece.text))
            if at <= change.start:
                position = piece.end
                before += [piece] * is_edit
            elif start >= change.end:
                after += [piece] * is_edit
            else:
                touched.append(piece)
                first, last = min(first, start), max(last, at)
        text = "".join(lines[first : change.start]) + change.text + "".join(lines[change.end : last])
        end = touched[-1].end if touched else position
        example_of = next((edit.example_of for edit in (change, *touched) if edit.example_of is not None), None)
        folded = replace(change, start=position, end=end, text=text, example_of=example_of)
        undone = text == "".join(split_lines(self.baseline)[position:end])
        return Candidate(self.baseline, (*before, *([] if undone else [folded]), *after))


def _in_order(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    # Among additions at one place, rules read best before the examples.
    return tuple(sorted(edits, key=lambda edit: (edit.start, edit.end, edit.origin == "example")))
