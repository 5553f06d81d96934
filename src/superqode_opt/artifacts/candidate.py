"""A candidate is the baseline plus edits, each pinned to lines of the baseline.

Edits never overlap, so any subset of them is a candidate too. Pruning, merging and partial adoption rest on that.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from superqode_opt.artifacts.lines import line_changes, split_lines, usual_newline

__all__ = ["Candidate", "Edit", "Origin", "line_changes", "split_lines"]

Origin = Literal["proposer", "hint", "example", "outside"]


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
    def newline(self) -> str:
        """The line end that most of the baseline uses."""
        return usual_newline(self.baseline)

    @cached_property
    def text(self) -> str:
        lines, pieces, at = split_lines(self.baseline), [], 0
        for edit in self.edits:
            pieces += ["".join(lines[at : edit.start]), edit.text]
            at = edit.end
        texts = [text for text in (*pieces, "".join(lines[at:])) if text]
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
        first, last = change.start, change.end
        # How far this text's line numbers run ahead of the baseline's.
        shift = shift_at_first = shift_at_last = 0
        for edit in self.edits:
            top = edit.start + shift
            bottom = top + len(split_lines(edit.text))
            shift = bottom - edit.end
            if bottom <= change.start:
                before.append(edit)
                shift_at_first = shift_at_last = shift
            elif top >= change.end:
                after.append(edit)
            else:
                touched.append(edit)
                first, last, shift_at_last = min(first, top), max(last, bottom), shift
        text = "".join(lines[first : change.start]) + change.text + "".join(lines[change.end : last])
        start, end = first - shift_at_first, last - shift_at_last
        example_of = next((edit.example_of for edit in (change, *touched) if edit.example_of is not None), None)
        why = " ".join(dict.fromkeys(edit.why for edit in (*touched, change) if edit.why))
        folded = replace(change, start=start, end=end, text=text, why=why, example_of=example_of)
        undone = text == "".join(split_lines(self.baseline)[start:end])
        return Candidate(self.baseline, (*before, *([] if undone else [folded]), *after))


def _in_order(edits: Iterable[Edit]) -> tuple[Edit, ...]:
    # Among additions at one place, rules read best before the examples.
    return tuple(sorted(edits, key=lambda edit: (edit.start, edit.end, edit.origin == "example")))
