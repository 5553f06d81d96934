"""The result of `skills triggers` on the terminal."""

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_table, prose, say, warn
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.views.collisions import TriggersReport

_LISTED_SKILLS = 30
_LISTED_PAIRS = 10
_LISTED_QUERIES = 3


def show_triggers(report: TriggersReport, as_json: bool) -> None:
    for each in report.duplicates:
        warn(f"{len(each.paths)} skills are named {each.name}: {listing(each.paths)}. Only the first is installed.")
    if as_json:
        print_json(report)
    else:
        _show_skills(report)
        if report.live:
            _show_choices(report)
        if report.page:
            say(f"The page: {report.page}")
    if not report.live:
        say(NOTHING_RAN, err=as_json)


def _show_skills(report: TriggersReport) -> None:
    headings = ["skill", "tokens", "queries", *(("loaded", "lost", "wrongly loaded") if report.live else ())]
    rows = [
        [one_line(row.name, 40), *map(str, (row.tokens, row.queries, row.hits, row.lost, row.taken))][: len(headings)]
        for row in report.worst_first
    ]
    say()
    print_table(headings, rows[:_LISTED_SKILLS])
    if len(rows) > _LISTED_SKILLS:
        say(f"... and {len(rows) - _LISTED_SKILLS:,} more. --json lists them all.")
    prose(report.size)


def _show_choices(report: TriggersReport) -> None:
    mixups = report.mixups
    for each in mixups[:_LISTED_PAIRS]:
        say(f"\n{each.summary}", bold=True)
        for query in each.queries[:_LISTED_QUERIES]:
            prose(one_line(query, 200), indent="  ")
    if len(mixups) > _LISTED_PAIRS:
        say(f"\n... and {plural(len(mixups) - _LISTED_PAIRS, 'more pair')}.")
    say()
    prose(report.summary)
    if report.errors:
        reason = one_line(next(iter(report.errors.values())), 400)
        prose(f"{listing(list(report.errors))}: {reason}", indent="not measured: ", colour="red")
    if report.without_queries:
        prose(listing(report.without_queries), indent="no trigger set: ", colour="yellow")
    if report.drafted:
        prose(f"A model wrote these trigger sets. Read them: {listing(report.drafted)}.")
    if report.next_command:
        say(f"To tune the worst of them together:\n  {report.next_command}")
