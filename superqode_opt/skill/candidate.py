"""A candidate is the baseline plus edits, each pinned to lines of one of its files.

Edits never overlap, so any subset of them is a candidate too. Pruning, merging and partial adoption rest on that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Literal

from superqode_opt.skill.diff import line_changes
from superqode_opt.skill.snapshot import MAIN, File, Snapshot, split_lines, usual_newline

Origin = Literal["proposer", "hint", "example", "outside"]
_BY_HAND = "Revised by hand."
_MOST_PAIRS = 2500
_ALIKE = 0.5


@dataclass(frozen=True, slots=True)
class Edit:
    """Puts `text` in the place of a file's lines from `start` up to `end`, counted from 0 in the baseline."""

    start: int
    end: int
    text: str
    why: str = ""
    origin: Origin = "proposer"
    example_of: str | None = None
    """The task whose reference this edit shows as a worked example."""
    file: str = MAIN
    """Lines put into a file that the baseline lacks create it."""
    whole: File | None = None
    """The new file, where lines cannot say it: it is binary or empty, or its run bit changes."""
    removes_file: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for edits that say the same: where in a file a line is added, and its spacing, do not matter."""
        span = (self.start, self.end) if self.end > self.start else (0, 0)
        return (self.file, *span, " ".join(self.text.split()).casefold(), self.whole, self.removes_file)

    def overlaps(self, other: "Edit") -> bool:
        whole = any(edit.whole or edit.removes_file for edit in (self, other))
        return self.file == other.file and (whole or (self.start < other.end and other.start < self.end))


@dataclass(frozen=True)
class Candidate:
    baseline: Snapshot
    edits: tuple[Edit, ...] = ()
    """By file, and in the order of each text."""

    @classmethod
    def between(cls, baseline: Snapshot, new: Snapshot, why: str = "") -> "Candidate":
        edits: list[Edit] = []
        for path in baseline.changed_paths(new):
            edits += _edits_between(baseline, new, path, why)
        return cls(baseline, tuple(edits))

    def newline(self, path: str = MAIN) -> str:
        """The line end that most of that file uses."""
        return usual_newline(self.baseline.text_of(path))

    @cached_property
    def snapshot(self) -> Snapshot:
        files = dict(self.baseline.files)
        for path, edit in {edit.file: edit for edit in self.edits if edit.file != MAIN}.items():
            if edit.removes_file:
                del files[path]
            else:
                files[path] = edit.whole or replace(files.get(path, File("")), content=self._edited(path))
        return Snapshot(self._edited(MAIN), files)

    @property
    def text(self) -> str:
        """Of the main file."""
        return self.snapshot.text

    @property
    def length(self) -> int:
        """In characters, over all its files."""
        return len(self.snapshot.all_text)

    def _edited(self, path: str) -> str:
        lines = split_lines(self.baseline.text_of(path))
        pieces = []
        at = 0
        for edit in self.edits:
            if edit.file == path:
                pieces += ["".join(lines[at : edit.start]), edit.text]
                at = edit.end
        pieces.append("".join(lines[at:]))

        newline = self.newline(path)
        joined: list[str] = []
        for piece in filter(None, pieces):
            if joined and not joined[-1].endswith("\n"):
                joined.append(newline)
            joined.append(piece)
        return "".join(joined)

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
        # Among additions at one place, rules read best before the examples.
        edits.sort(key=lambda edit: (edit.file, edit.start, edit.end, edit.origin == "example"))
        return Candidate(self.baseline, tuple(edits))

    def revise(self, change: Edit) -> "Candidate":
        """Apply a change whose line numbers count in this candidate's text. Edits that it touches fold into it."""
        lines = split_lines(self.snapshot.text_of(change.file))
        before: list[Edit] = []
        after: list[Edit] = []
        touched: list[Edit] = []
        first = change.start
        last = change.end
        # How far this text's line numbers run ahead of the baseline's.
        shift = shift_at_first = shift_at_last = 0
        for edit in self.edits:
            if edit.file != change.file:
                side = before if edit.file < change.file else after
                side.append(edit)
                continue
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
                first = min(first, top)
                last = max(last, bottom)
                shift_at_last = shift
        text = "".join(lines[first : change.start]) + change.text + "".join(lines[change.end : last])
        start = first - shift_at_first
        end = last - shift_at_last
        example_of = next((edit.example_of for edit in (change, *touched) if edit.example_of is not None), None)
        why = " ".join(dict.fromkeys(edit.why for edit in (*touched, change) if edit.why))
        folded = replace(change, start=start, end=end, text=text, why=why, example_of=example_of)
        undone = text == "".join(split_lines(self.baseline.text_of(change.file))[start:end])
        if undone:
            return Candidate(self.baseline, (*before, *after))
        return Candidate(self.baseline, (*before, folded, *after))


def _edits_between(baseline: Snapshot, new: Snapshot, path: str, why: str) -> list[Edit]:
    before = baseline.file(path) or File("")
    after = new.file(path)
    old_lines = split_lines(before.text)
    if after is None:
        return [Edit(0, len(old_lines), "", why, "outside", file=path, removes_file=True)]
    is_new_and_empty = after == before
    if is_new_and_empty or before.binary or after.binary or after.executable != before.executable:
        return [Edit(0, len(old_lines), after.text, why, "outside", file=path, whole=after)]
    return [Edit(*change, why, "outside", file=path) for change in line_changes(old_lines, split_lines(after.text))]


def revised(candidate: Candidate, version: Snapshot) -> Candidate:
    """A person's version of a candidate. Edits left alone stay as they are, and a reworded one keeps its reason."""
    edits: list[Edit] = []
    for path in candidate.baseline.changed_paths(version):
        own = Candidate(candidate.baseline, tuple(edit for edit in candidate.edits if edit.file == path))
        edits += _edits_to(own, version, path)
    return Candidate(candidate.baseline, tuple(edit if edit in candidate.edits else _marked(edit) for edit in edits))


def _edits_to(candidate: Candidate, version: Snapshot, path: str) -> Sequence[Edit]:
    old, new = (split_lines(each.text_of(path)) for each in (candidate.snapshot, version))
    changes = [each for start, end, text in line_changes(old, new) for each in _by_line(old, start, end, text)]
    folded = candidate
    for start, end, text in reversed(changes):
        folded = folded.revise(Edit(start, end, text, origin="outside", file=path))
    folded = _without_lines_put_back(folded)
    if folded.snapshot.file(path) == version.file(path):
        return folded.edits
    # Lines cannot say it: the file is binary, or its run bit is part of the change.
    why = " ".join(dict.fromkeys(edit.why for edit in candidate.edits))
    return [edit for edit in Candidate.between(candidate.baseline, version, why).edits if edit.file == path]


def _by_line(old: Sequence[str], start: int, end: int, text: str) -> Iterator[tuple[int, int, str]]:
    """Splits a change at the lines that are most alike, so that edits which touch each other stay apart."""
    new = split_lines(text)
    if end - start == len(new):
        yield from ((start + at, start + at + 1, line) for at, line in enumerate(new))
        return
    likeness = 0.0
    at = 0
    to = 0
    if new and 0 < (end - start) * len(new) <= _MOST_PAIRS:
        likeness, at, to = max(
            (SequenceMatcher(None, old[at].split(), line.split()).ratio(), at, to)
            for at in range(start, end)
            for to, line in enumerate(new)
        )
    if likeness < _ALIKE:
        yield start, end, text
        return
    yield from _by_line(old, start, at, "".join(new[:to]))
    yield at, at + 1, new[to]
    yield from _by_line(old, at + 1, end, "".join(new[to + 1 :]))


def _without_lines_put_back(candidate: Candidate) -> Candidate:
    """Lines typed back beside an edit that removed them make that edit smaller, and are no edit of their own."""
    edits: list[Edit] = []
    for edit in candidate.edits:
        if edits and edits[-1].end == edit.start and (merged := _merged(candidate, edits[-1], edit)) is not None:
            edits[-1:] = merged
        else:
            edits.append(edit)
    return Candidate(candidate.baseline, tuple(edits))


def _merged(candidate: Candidate, first: Edit, second: Edit) -> list[Edit] | None:
    for cut, typed in ((first, second), (second, first)):
        removed = split_lines(candidate.baseline.text_of(cut.file))[cut.start : cut.end]
        puts_back = (cut is first and not cut.text) or not set(removed).isdisjoint(split_lines(typed.text))
        if puts_back and typed.start == typed.end and not typed.why:
            changes = line_changes(removed, split_lines(first.text + second.text))
            return [replace(cut, start=cut.start + at, end=cut.start + end, text=text) for at, end, text in changes]
    return None


def _marked(edit: Edit) -> Edit:
    why = f"{edit.why.removesuffix(_BY_HAND).strip()} {_BY_HAND}".strip()
    return replace(edit, why=why, origin="outside" if edit.example_of is None else "example")
