"""The result of `skills coverage`, and its view."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.runs.rows import PassageRow
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Heading, Table, Text
from superqode_opt.views.edits import shares
from superqode_opt.views.wording import spent

_UNFOLDED = 5
"""A longer run of passages with one status and the same tasks takes a single row."""


@dataclass(frozen=True, kw_only=True)
class CoverageReport:
    schema_version: int = 1
    skill: str
    tokens: int
    """On each use."""
    tokens_counted: str
    plan: Plan
    live: bool = False
    """The tasks ran. The fields below are filled only then."""
    score: float | None = None
    passages: tuple[PassageRow, ...] = ()
    notes: tuple[str, ...] = ()
    total_rollouts: int = 0
    usage: Usage | None = None
    page_path: str | None = None
    draft_command: str | None = None
    shrink_command: str | None = None


def coverage_view(report: CoverageReport) -> Blocks:
    if not (report.live and report.usage):
        yield NOTHING_RAN
        return
    for file, rows in groupby(report.passages, key=lambda row: row.file):
        table = _map(list(rows))
        yield Heading(file)
        yield Table(["lines", "status", "tasks", "passage"], table, states=1, most=len(table))
    parts = [f"{count:,} {status} ({share:.0%})" for status, count, share in shares(report.passages)]
    yield Text(f"{', '.join(parts)}.", "Passages, with their share of the text")
    yield Text(f"Each use takes about {plural(report.tokens, 'token')}, counted from {report.tokens_counted}.")
    for note in report.notes:
        yield Text(note, "Note", "doubtful")
    yield spent(plural(report.total_rollouts, "rollout"), report.usage, report.plan)
    yield Text(report.page_path or "", "Page")
    if report.draft_command:
        yield Action("Untested is not useless. To draft tasks for those passages", report.draft_command)
    if report.shrink_command:
        yield Action("To cut the redundant ones", report.shrink_command)


def _map(passages: Sequence[PassageRow]) -> list[list[str]]:
    table = []
    for _, alike in groupby(passages, key=lambda row: (row.status, row.tasks)):
        rows = list(alike)
        first = rows[0]
        tasks = listing([one_line(task, 20) for task in first.tasks], 1)
        if len(rows) > _UNFOLDED:
            text = f"{len(rows):,} passages, from: {first.text}"
            table.append([f"{first.lines[0]}-{rows[-1].lines[1]}", first.status, tasks, one_line(text, 70)])
        else:
            table += [[str(row.lines[0]), row.status, tasks, one_line(row.text, 70)] for row in rows]
    return table
