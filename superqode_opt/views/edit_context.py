"""One edit among the lines around it, as a reviewer reads it."""

from dataclasses import dataclass
from itertools import groupby
from math import inf
from typing import Literal

from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.skill.lines import split_lines
from superqode_opt.skill.snapshot import File

CONTEXT_LINES = 3


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: Literal[" ", "-", "+"]
    number: int | None
    """In the baseline, from 1."""
    text: str


def edit_lines(run: RunRecord, edit: EditRecord) -> list[DiffLine]:
    baseline = run.baseline_files.get(edit.file) if edit.beside else File(run.baseline_text)
    lines = split_lines(baseline.text if baseline else "")
    if edit.text == edit.removed:  # A binary file, or a run bit.
        return []

    def old(sign: Literal[" ", "-"], start: int, end: int) -> list[DiffLine]:
        return [DiffLine(sign, at + 1, lines[at].rstrip("\r\n")) for at in range(max(0, start), min(len(lines), end))]

    return [
        *old(" ", edit.start - CONTEXT_LINES, edit.start),
        *old("-", edit.start, edit.end),
        *(DiffLine("+", None, line.rstrip("\r\n")) for line in split_lines(edit.text)),
        *old(" ", edit.end, edit.end + CONTEXT_LINES),
    ]


def edits_by_file(run: RunRecord) -> list[list[tuple[EditRecord, list[DiffLine]]]]:
    """For each file, its edits. A line of context is shown once, and never where another edit has changed it."""
    files: list[list[tuple[EditRecord, list[DiffLine]]]] = []
    for _, group in groupby(run.edits, key=lambda edit: edit.file):
        edits = list(group)
        shown_up_to = 0
        files.append([])
        for edit, limit in zip(edits, (*(later.start for later in edits[1:]), inf), strict=True):
            lines = [
                line for line in edit_lines(run, edit) if line.sign != " " or shown_up_to < (line.number or 0) <= limit
            ]
            shown_up_to = max([edit.end, *(line.number or 0 for line in lines)])
            files[-1].append((edit, lines))
    return files
