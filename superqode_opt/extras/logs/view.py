"""The views of `tasks import`."""

from typing import cast

from superqode_opt.core.text import plural
from superqode_opt.extras.logs.job import ImportReport, as_sent
from superqode_opt.jobs.starting.draft import Drafted, added_view
from superqode_opt.views.blocks import NOTHING_RAN, Action, Blocks, Fields, Heading, Notice, Quote


def import_plan_view(report: ImportReport) -> Blocks:
    yield Heading(f"Plan for importing tasks for skill {report.skill_name}")
    read = ", ".join(f"{plural(count, 'conversation')} of {agent}" for agent, count in report.conversations.items())
    rows = {
        "logs": f"{read}; {plural(report.unknown_lines, 'unknown line')} skipped",
        "found": ", ".join(f"{count:,} {kind}" for kind, count in sorted(report.found.items())) or "nothing new",
        "sends": f"the skill and {plural(len(report.moments), 'moment')}, in {plural(len(report.requests), 'call')}",
        "model": report.model,
        "output": f"{report.output} ({'added to' if report.output.exists() else 'new'})",
    }
    yield Fields(list(rows.items()))
    yield from map(Notice, report.warnings)


def imported_view(report: ImportReport) -> Blocks:
    if not report.moments:
        yield Notice("The logs hold no use of the skill that is not a task yet. `tasks draft` needs no log.", "remark")
    elif report.live:
        yield from added_view(cast(Drafted, report))  # It has the same fields on what was added.
    else:
        for moment in report.moments:
            heading, _, rest = as_sent(moment).partition("\n")
            yield Quote(f"{heading}, from {moment.agent}", rest)
        caution = "Keys and passwords are hidden where they can be recognised. Read the moments for others."
        yield Notice(caution, "remark")
        yield NOTHING_RAN
    for error in report.errors:
        yield Notice(error, "error")
    if report.next_command:
        lead = "These tasks quote your conversations, and a model wrote their checks. Read them, then audit them"
        yield Action(lead, report.next_command)
