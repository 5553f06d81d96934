"""One edit among the lines around it, as a reviewer reads it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from superqode_opt.artifacts.lines import split_lines
from superqode_opt.artifacts.snapshot import File
from superqode_opt.runs.record import EditRecord, RunRecord

CONTEXT_LINES = 3


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: Literal[" ", "-", "+"]
    number: int | None
    """In the baseline, from 1."""
    text: str


def edit_lines(run: RunRecord, edit: EditRecord, *, before: bool = True, after: bool = True) -> list[DiffLine]:
    baseline = run.baseline_files.get(edit.file) if edit.beside else File(run.baseline_text)
    lines = split_lines(baseline.text if baseline else "")
    if edit.text == edit.removed:  # A binary file, or a run bit.
        return []

    def old(sign: Literal[" ", "-"], start: int, end: int) -> list[DiffLine]:
        return [DiffLine(sign, at + 1, lines[at].rstrip("\r\n")) for at in range(max(0, start), min(len(lines), end))]

    return [
        *old(" ", edit.start - CONTEXT_LINES * before, edit.start),
        *old("-", edit.start, edit.end),
        *(DiffLine("+", None, line.rstrip("\r\n")) for line in split_lines(edit.text)),
        *old(" ", edit.end, edit.end + CONTEXT_LINES * after),
    ]


def edits_in_context(run: RunRecord) -> list[tuple[EditRecord, list[DiffLine]]]:
    """Edits that touch each other share their context, so that no line is shown in the wrong place."""
    edits = run.edits
    touching = [(first.file, first.end) == (second.file, second.start) for first, second in pairwise(edits)]
    joins = [False, *touching, False]
    return [
        (edit, edit_lines(run, edit, before=not joins[at], after=not joins[at + 1])) for at, edit in enumerate(edits)
    ]


def diff_lines(diff: str) -> list[list[DiffLine]]:
    """The hunks of a unified diff."""
    from unidiff.patch import PatchSet

    return [
        [
            DiffLine(
                "+" if line.is_added else "-" if line.is_removed else " ",
                line.source_line_no,
                line.value.rstrip("\r\n"),
            )
            for line in hunk
            if line.is_added or line.is_removed or line.is_context
        ]
        for file in PatchSet(diff)
        for hunk in file
    ]
