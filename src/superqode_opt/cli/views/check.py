"""The result of `skillopt check` on the terminal."""

from collections.abc import Sequence

from superqode_opt.cli.output import NOTHING_RAN, print_json, prose, say, warn
from superqode_opt.core.text import one_line
from superqode_opt.reports.documents import CheckReport

_EXPLAINED_BREAKS = 10


def show_checks(reports: Sequence[CheckReport], as_json: bool) -> None:
    if as_json and len(reports) > 1:
        errors = [f"{report.candidate_name}: {error}" for report in reports for error in report.errors]
        print_json({"ok": not errors, "errors": errors, "checks": reports})
        return
    for report in reports:
        show_check(report, as_json)


def show_check(report: CheckReport, as_json: bool) -> None:
    for warning in (*report.warnings, *(f"{report.candidate_name}: {bound}" for bound in report.exceeded)):
        warn(warning)
    if as_json:
        print_json(report)
    elif report.live:
        _show_gate(report)
    else:
        say(f"{report.candidate_name} is {report.standing}: {report.size}.")
        for error in report.errors:
            prose(error, indent="  - ", colour="red")
    if report.plan and not report.live:
        say(NOTHING_RAN, err=as_json)


def _show_gate(report: CheckReport) -> None:
    from superqode_opt.cli.views.totals import show_advice, show_totals, show_verdict
    from superqode_opt.reports import wording

    show_advice(report)
    show_verdict(report.result, report.summary)
    if report.plan and report.plan.judge:
        prose(f"The judge checks are model-graded, by {report.plan.judge}.")
    show_totals(report.held_in, report.held_out)
    for task in [task for task in report.tasks if task.change == "broken"][:_EXPLAINED_BREAKS]:
        prose(f"{task.id}: {one_line(task.after.reason, 300)}", indent="  ")
    say(f"\n{wording.check_spend(report)}")
