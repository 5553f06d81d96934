"""The result of `skillopt check` on the terminal."""

from superqode_opt.cli.output import NOTHING_RAN, print_json, prose, say, warn
from superqode_opt.core.text import one_line, plural
from superqode_opt.staging.reports import CheckReport

_EXPLAINED_BREAKS = 10


def show_check(report: CheckReport, as_json: bool) -> None:
    for warning in report.warnings:
        warn(warning)
    if as_json:
        print_json(report)
    elif report.live:
        _show_gate(report)
    else:
        size = f"{plural(report.edit_hunks, 'hunk')}, {plural(report.changed_lines, 'changed line')}"
        state = "is within bounds" if report.ok else "is out of bounds"
        say(f"{report.candidate_name} {state}: {size}, {plural(report.candidate_bytes, 'byte')}.")
        for error in report.errors:
            prose(error, indent="  - ", colour="red")
    if report.plan and not report.live:
        say(NOTHING_RAN, err=as_json)


def _show_gate(report: CheckReport) -> None:
    from superqode_opt.cli.views.totals import show_totals, show_verdict

    show_verdict(report.verdict or "error", report.summary)
    show_totals(report.held_in, report.held_out)
    for task in [task for task in report.tasks if task.change == "broken"][:_EXPLAINED_BREAKS]:
        prose(f"{task.id}: {one_line(task.after.reason, 300)}", indent="  ")
    say(f"\n{plural(report.total_rollouts, 'rollout')}.")
