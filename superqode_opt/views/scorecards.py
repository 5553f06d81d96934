"""The view of `harness eval`."""

from collections.abc import Sequence

from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.views import tasks, wording
from superqode_opt.views.blocks import NOTHING_RAN, Blocks, Heading, Items, Table, Text
from superqode_opt.views.documents import EvalReport, Lift, VariantResult

_LISTED_TASKS = 200


def eval_view(report: EvalReport) -> Blocks:
    if not report.live:
        yield NOTHING_RAN
        return
    yield Heading(f"harness eval: {report.status}")
    for variant in report.variants:
        yield from _failures(variant)
    headings = ["harness", "score", "95% interval", "passed", "failed", "errors"]
    if any(variant.comparison for variant in report.variants):
        headings.append("against the baseline")
    yield Table(headings, [_score_row(variant)[: len(headings)] for variant in report.variants])
    for variant in report.variants:
        yield from _remarks(variant, allowed=report.allow_regressions)
    yield from _lifts(report.lifts or ([report.lift] if report.lift else []))
    yield Text(wording.eval_spend(report), "Spent")
    if report.model_graded:
        yield Text(wording.model_graded(report.plan.judge, report.model_graded))


def _failures(variant: VariantResult) -> Blocks:
    broken = set(variant.regressions_vs_baseline)
    failed = [task for task in variant.tasks if task.status != "passed"]
    failed.sort(key=lambda task: (task.id not in broken, task.status))
    lines = []
    for task in failed:
        outcome = "broken" if task.id in broken else task.status
        lines.append(tasks.failure(f"{outcome}, {tasks.named(task.id, task.prompt)}", task.reason, task.output))
    if lines:
        yield Text(f"{plural(len(lines), 'task')} did not pass:", variant.harness)
        yield Items(lines, most=_LISTED_TASKS)


def _score_row(variant: VariantResult) -> list[str]:
    score = interval = "-"
    if variant.interval and variant.passed + variant.failed:
        score = wording.percent(variant.score)
        interval = wording.interval(variant.interval)
    counts = map(str, (variant.passed, variant.failed, variant.errors))
    gain = wording.gain(variant.comparison) if variant.comparison else ""
    return [one_line(variant.harness, 72), score, interval, *counts, gain]


def _remarks(variant: VariantResult, *, allowed: bool) -> Blocks:
    if variant.skill_never_loaded:
        yield Text(wording.never_loaded(), variant.harness, "bad")
    if variant.errors:
        yield Text(wording.unmeasured_note(variant), tone="bad")
    if variant.triggering:
        yield Text(f"Triggering on {variant.harness}: {variant.triggering.summary}.")
    if totals := variant.comparison:
        passed = not variant.regressed and variant.status != "error"
        yield Text(wording.variant_standing(variant, allowed=allowed), tone="good" if passed else "bad")
        yield Text(listing(totals.fragile, 20), "fragile", "doubtful")
    yield Text(listing(totals.flaky if totals else variant.flaky, 20), "flaky", "doubtful")


def _lifts(lifts: Sequence[Lift]) -> Blocks:
    if len(lifts) > 1:
        yield Table(["model", "with", "without", "lift (95% interval)", "the skill is"], [lift.row for lift in lifts])
    elif lifts:
        yield Text(lifts[0].summary)
        yield Text(listing(lifts[0].helped, 20), "better with it")
        yield Text(listing(lifts[0].hurt, 20), "worse with it")
    for lift in lifts:
        yield Text(lift.caveat, tone="doubtful")
        if lift.errors:
            reason = one_line(next(iter(lift.errors.values())), 400)
            yield Text(f"{listing(list(lift.errors))}: {reason}", "not measured", "bad")
