"""What `tasks import` prints."""

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_rows, prose, say, warn
from superqode_opt.cli.views.starting import show_next, show_tasks
from superqode_opt.core.text import plural
from superqode_opt.extras.logs.job import ImportReport, as_sent


def show_import_plan(report: ImportReport, as_json: bool) -> None:
    if not (report.live or as_json):
        for moment in report.moments:
            heading, _, rest = as_sent(moment).partition("\n")
            say(f"{heading}, from {moment.agent}", bold=True)
            say("".join(f"  {line}\n" for line in rest.split("\n")))
    say(f"Plan for importing tasks for skill {report.skill_name}", bold=True, err=as_json)
    read = ", ".join(f"{plural(count, 'conversation')} of {agent}" for agent, count in report.conversations.items())
    rows = {
        "logs": f"{read}; {plural(report.unknown_lines, 'unknown line')} skipped",
        "found": ", ".join(f"{count:,} {kind}" for kind, count in sorted(report.found.items())) or "nothing new",
        "sends": f"the skill and {plural(len(report.moments), 'moment')}, in {plural(len(report.requests), 'call')}",
        "model": report.model,
        "output": f"{report.output} ({'added to' if report.output.exists() else 'new'})",
    }
    print_rows(rows.items(), err=as_json)
    for warning in report.warnings:
        warn(warning)
    if not report.moments:
        prose("The logs hold no use of the skill that is not a task yet. `tasks draft` needs no log.", err=as_json)
    elif not report.live:
        prose("Keys and passwords are hidden where they can be recognised. Read the moments for others.", err=as_json)
        say(NOTHING_RAN, err=as_json)


def show_imported(report: ImportReport, as_json: bool) -> None:
    if as_json:
        print_json(report)
    elif report.live and report.moments:
        show_tasks(report)
    for error in report.errors:
        say(f"Error: {error}", err=True)
    if report.next_command and not as_json:
        lead = "These tasks quote your conversations, and a model wrote their checks. Read them, then audit them:"
        show_next(lead, report.next_command)
