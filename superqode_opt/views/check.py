"""Views of `skillopt check`. Only those of a gate import the views of tasks, so that a commit hook starts quickly."""

from collections.abc import Sequence

from superqode_opt.views.blocks import (
    NOTHING_RAN,
    Blocks,
    Details,
    Diff,
    Heading,
    Items,
    Notice,
    Table,
    Text,
    tone_of,
)
from superqode_opt.views.documents import ChangesReport, CheckReport

_ADVICE = {
    "adopt": "adopt the change",
    "trade": "weigh a trade, since the change both helps and harms",
    "measure": "measure more before you decide",
    "keep": "keep the old version",
}
_LET_THROUGH = Text("To let an untested change through, add --allow-untested.")


def checks_view(reports: Sequence[CheckReport]) -> Blocks:
    for report in reports:
        yield from check_view(report)


def check_view(report: CheckReport) -> Blocks:
    if not report.live:
        yield Heading(f"{report.candidate_name}: {report.standing}", "" if report.ok else "bad")
        yield Items(report.errors, "bad")
        yield Text(f"{report.size}.")
    elif report.results:
        for result in report.results:
            yield from _gate(result, result.title)
    else:
        yield from _gate(report, report.candidate_name)
    yield Text(report.files)
    if report.tokens_before != report.tokens_after:
        yield Text(f"about {report.tokens_before:,} before and {report.tokens_after:,} after.", "Tokens on each use")
    for warning in report.warnings:
        yield Notice(warning)
    for bound in report.exceeded:
        yield Notice(f"{report.candidate_name}: {bound}")
    yield Details("The change", [Diff(report.diff), Text(report.tokens)])
    if report.plan and not report.live:
        yield NOTHING_RAN


def _gate(report: CheckReport, title: str) -> Blocks:
    from superqode_opt.views import tasks, wording
    from superqode_opt.views.next_step import measuring

    yield Heading(f"{title}: {report.result}", tone_of(report.result))
    if report.verdict == "not checked":
        yield Text(
            "test the change before you merge it. It is still in place, and no task that ran tested it.",
            "Advice",
            "doubtful",
        )
    elif report.advice:
        yield Text(f"{_advice(report)}. {report.advice_reason}", "Advice", tone_of(report.advice))
    else:
        yield Text(report.summary)
    for untested in report.untested:
        yield Text(untested.summary, tone="bad")
    if report.skill_never_loaded and all(task.after.status == "failed" for task in report.tasks):
        yield Text(wording.never_loaded(), tone="bad")  # Otherwise it is the cause that is given above.
    if report.verdict == "not checked" and not report.ok:
        yield _LET_THROUGH
    if report.advice and report.verdict not in (None, "not checked"):
        yield tasks.gain(report.fresh, report.held_out, report.held_in)
    yield from tasks.harm(report.tasks, 10)
    yield from tasks.excused(report.tasks)
    if report.advice == "measure" and report.advice_command:
        yield measuring(report.advice_command)
    yield Details(
        "The scores", [*tasks.scores_table(report.held_in, report.held_out), *tasks.changes(report.tasks, 50)]
    )
    if report.plan and report.plan.judge:
        yield Text(f"The judge checks are model-graded, by {report.plan.judge}.")
    yield Text(wording.check_spend(report), "Spent")


def _advice(report: CheckReport) -> str:
    if report.advice == "keep" and report.ok:
        return "keep the old version, unless you want the change for another reason"
    return _ADVICE[report.advice or "keep"]


def changes_view(report: ChangesReport) -> Blocks:
    from superqode_opt.views import tasks

    yield Heading(f"Changed skills: {report.result}", tone_of(report.result))
    yield Text(report.summary)
    yield Table(["skill", "model", "result", "before", "after", "broken"], report.table, states=2, most=100)
    for note in report.notes:
        yield Notice(note)
    for result in report.worst_first:
        if not result.ok and result.verdict != "not checked":  # The notes have said why.
            yield Heading(result.title)
            yield from list(tasks.harm(result.tasks)) or [Text(" ".join(result.errors), tone="bad")]
            yield Text(result.files)
    if report.result == "not checked":
        yield _LET_THROUGH
    if report.exit_code == 1 and all(result.ok for result in report.results):
        yield Text("With --strict, weakened tasks fail the check.", tone="bad")
    if report.live:
        yield Text(report.spend, "Spent")
    if report.live and report.plan and report.plan.judge:
        yield Text(f"The judge checks are model-graded, by {report.plan.judge}.")
    if report.plan and not report.live:
        yield NOTHING_RAN
