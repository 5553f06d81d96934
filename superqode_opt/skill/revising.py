"""A person's version of a candidate, as edits that keep their reasons."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.lines import line_changes, split_lines
from superqode_opt.skill.snapshot import Snapshot

_BY_HAND = "Revised by hand."
_MOST_PAIRS = 2500
_ALIKE = 0.5


def revised(candidate: Candidate, version: Snapshot) -> Candidate:
    """Edits that the person left alone stay as they are. A reworded one keeps its reason, and says so."""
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
