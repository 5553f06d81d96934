"""Scorecards on the terminal."""

from collections.abc import Sequence

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_table, prose, say
from superqode_opt.cli.views.totals import show_exceptions
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.views import wording
from superqode_opt.views.documents import EvalReport, Lift, VariantResult

_LISTED_TASKS = 200


def show_eval(report: EvalReport, as_json: bool) -> None:
    if not report.live:
        say(NOTHING_RAN, err=as_json)
    if as_json:
        print_json(report)
    elif report.live:
        for variant in report.variants:
            _show_tasks(variant)
        say()
        print_table(
            ["harness", "score", "95% interval", "passed", "failed", "errors", "against the baseline"],
            [_summary_row(variant) for variant in report.variants],
        )
        for variant in report.variants:
            if variant.skill_never_loaded:
                prose(wording.never_loaded(), indent=f"{variant.harness}: ", colour="red")
            if variant.errors:
                prose(wording.unmeasured_note(variant), colour="red")
            if variant.triggering:
                prose(f"Triggering on {variant.harness}: {variant.triggering.summary}.")
            _show_gate(variant, allowed=report.allow_regressions)
        if len(report.lifts) > 1:
            _show_lifts(report.lifts)
        elif report.lift:
            _show_lift(report.lift)
        say(f"\n{wording.eval_spend(report)}")
        if report.model_graded:
            prose(wording.model_graded(report.plan.judge, report.model_graded))


def _show_lift(lift: Lift) -> None:
    say()
    prose(lift.summary)
    for label, task_ids in (("better with it", lift.helped), ("worse with it", lift.hurt)):
        if task_ids:
            prose(listing(task_ids, 20), indent=f"{label}: ")
    _show_unmeasured(lift)


def _show_lifts(lifts: Sequence[Lift]) -> None:
    say()
    print_table(["model", "with", "without", "lift (95% interval)", "the skill is"], [lift.row for lift in lifts])
    for lift in lifts:
        _show_unmeasured(lift)


def _show_unmeasured(lift: Lift) -> None:
    if lift.errors:
        reason = one_line(next(iter(lift.errors.values())), 400)
        prose(f"{listing(list(lift.errors))}: {reason}", indent="not measured: ", colour="red")


def _show_tasks(variant: VariantResult) -> None:
    rows = sorted((task for task in variant.tasks if task.status != "passed"), key=lambda task: task.status)
    if not rows:
        return
    say(f"\n{variant.harness}: {plural(len(rows), 'task')} did not pass", bold=True)
    table = [[one_line(task.id, 32), task.status, one_line(task.reason, 400)] for task in rows[:_LISTED_TASKS]]
    print_table(["task", "outcome", "reason"], table, coloured=1)
    if len(rows) > _LISTED_TASKS:
        say(f"... and {len(rows) - _LISTED_TASKS:,} more. --json lists them all.")


def _summary_row(variant: VariantResult) -> list[str]:
    measured = variant.passed + variant.failed
    return [
        one_line(variant.harness, 72),
        wording.percent(variant.score) if measured else "-",
        wording.interval(variant.interval) if measured and variant.interval else "-",
        *map(str, (variant.passed, variant.failed, variant.errors)),
        wording.gain(variant.comparison) if variant.comparison else "",
    ]


def _show_gate(variant: VariantResult, *, allowed: bool) -> None:
    if variant.comparison is None:
        if variant.flaky:
            prose(listing(variant.flaky, 20), indent="flaky: ", colour="yellow")
        return
    say()
    colour = "red" if variant.regressed or variant.status == "error" else "green"
    prose(wording.variant_standing(variant, allowed=allowed), colour=colour)
    show_exceptions(variant.comparison)
