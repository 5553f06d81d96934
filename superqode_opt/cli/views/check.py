"""The result of `skillopt check` on the terminal."""

from collections.abc import Sequence

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_table, prose, say, warn
from superqode_opt.core.text import one_line
from superqode_opt.views.documents import ChangesReport, CheckReport

_EXPLAINED_BREAKS = 10
_LISTED_RESULTS = 100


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
        for result in report.results:
            say(f"\nOn {result.model}", bold=True)
            _show_gate(result)
        if not report.results:
            _show_gate(report)
    else:
        say(f"{report.candidate_name} is {report.standing}: {report.size}.")
        prose(report.files)
        prose(report.tokens)
        for error in report.errors:
            prose(error, indent="  - ", colour="red")
    if report.plan and not report.live:
        say(NOTHING_RAN, err=as_json)


def _show_gate(report: CheckReport) -> None:
    from superqode_opt.cli.views.totals import show_advice, show_totals, show_verdict
    from superqode_opt.views import wording

    show_advice(report)
    show_verdict(report.result, report.summary)
    if report.plan and report.plan.judge:
        prose(f"The judge checks are model-graded, by {report.plan.judge}.")
    show_totals(report.held_in, report.held_out)
    _show_breaks(report)
    prose(report.files)
    prose(report.tokens)
    say(f"\n{wording.check_spend(report)}")


def _show_breaks(report: CheckReport) -> None:
    for task in [task for task in report.tasks if task.change == "broken"][:_EXPLAINED_BREAKS]:
        query = f' "{one_line(task.prompt)}"' if report.trigger_sets else ""
        prose(f"{task.id}{query}: {one_line(task.after.reason, 300)}", indent="  ")


def show_changes(report: ChangesReport, as_json: bool) -> None:
    for note in report.notes:
        warn(note)
    if as_json:
        print_json(report)
    else:
        if table := report.table:
            say()
            print_table(["skill", "model", "result", "before", "after", "broken"], table[:_LISTED_RESULTS], coloured=2)
        if len(table) > _LISTED_RESULTS:
            say(f"... and {len(table) - _LISTED_RESULTS:,} more. --json lists them all.")
        for result in (result for result in report.worst_first if not result.ok):
            say(f"\n{result.title}", bold=True)
            prose(" ".join(result.errors), colour="red")
            _show_breaks(result)
            prose(result.files)
        say()
        prose(report.summary)
        if report.exit_code == 1 and all(result.ok for result in report.results):
            prose("With --strict, weakened tasks fail the check.", colour="red")
        if report.live:
            say(report.spend)
    if report.plan and not report.live:
        say(NOTHING_RAN, err=as_json)
