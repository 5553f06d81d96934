"""A map of a skill's passages on the terminal."""

from collections.abc import Sequence
from itertools import groupby

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_table, prose, say
from superqode_opt.cli.views.starting import show_next, spent
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.runs.passages import PassageRow
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.sizes import overview, touched_untested

_LISTED = 30
_UNFOLDED = 5
"""A longer run of passages with one status and no task takes a single row."""


def show_coverage(report: CoverageReport, as_json: bool) -> None:
    if not report.live:
        say(NOTHING_RAN, err=as_json)
    if as_json:
        print_json(report)
    elif report.usage:
        for file, rows in groupby(report.passages, key=lambda row: row.file):
            say(f"\n{file}", bold=True)
            print_table(["lines", "status", "tasks", "passage"], _map(list(rows)), coloured=1)
        say()
        prose(overview(report.passages))
        prose(f"Each use takes about {plural(report.tokens, 'token')}, counted from {report.tokens_counted}.")
        for note in report.notes:
            prose(note, indent="Note: ", colour="yellow")
        say(spent(plural(report.total_rollouts, "rollout"), report.usage))
        say(f"Page: {report.page_path}")
        if report.draft_command:
            show_next("Untested is not useless. To draft tasks for those passages:", report.draft_command)
        if report.shrink_command:
            show_next("To cut the redundant ones:", report.shrink_command)


def _map(rows: Sequence[PassageRow]) -> list[list[str]]:
    table = []
    for (status, tasks), alike in groupby(rows, key=lambda row: (row.status, row.tasks)):
        run, named = list(alike), listing([one_line(each, 20) for each in tasks], 1)
        for part in [run] if len(run) > _UNFOLDED else [[row] for row in run]:
            first, last = part[0].lines[0], part[-1].lines[1]
            text = f"{len(part):,} passages, from: {part[0].text}" if part[1:] else part[0].text
            table.append([f"{first}-{last}" if last > first else str(first), status, named, one_line(text, 70)])
    return table


def show_untested_changes(rows: Sequence[PassageRow]) -> None:
    if touched := touched_untested(rows):
        say(f"\nNo task vouches for {plural(len(touched), 'change')}. Read each:", colour="yellow", bold=True)
    for row in touched[:_LISTED]:
        say(f"  {row.place}, {row.fate}: {one_line(row.text)}")
        if row.new_text:
            say(f"    to: {one_line(row.new_text)}")
    if len(touched) > _LISTED:
        say(f"  ... and {len(touched) - _LISTED:,} more, in the report.")
