"""A verdict with its scores, as every gate prints it."""

from superqode_opt.cli.output import COLOURS, print_table, prose, say
from superqode_opt.runs.open_results import HEADINGS
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import Totals
from superqode_opt.views import wording
from superqode_opt.views.documents import CheckReport
from superqode_opt.views.task_counts import explanations


def show_advice(result: CheckReport) -> None:
    if result.advice:
        say(f"\nAdvice: {result.advice}", colour=COLOURS.get(result.advice), bold=True)
        prose(result.advice_reason)
        if result.advice_command:
            say(f"  {result.advice_command}", bold=True)


def show_verdict(verdict: str, summary: str) -> None:
    say()
    say(verdict, colour=COLOURS.get(verdict.split()[0]), bold=True)
    prose(summary)


def show_result(record: RunRecord) -> None:
    """The run's verdict, and the scores of the candidate that the advice is about."""
    run = record.advised()
    show_verdict(record.verdict, record.summary)
    if run.diff != record.diff:
        prose(wording.OF_THE_TRADE)
    if run.scores:
        say()
        print_table(HEADINGS, [totals.cells for totals in run.scores])
    else:
        show_totals(run.held_in, run.held_out, compared=bool(run.edits))
    for line in (*explanations(run.tasks), *wording.beside_scores(run)):
        prose(line)


def show_totals(held_in: Totals | None, held_out: Totals | None, *, compared: bool = True) -> None:
    splits = [(label, totals) for label, totals in (("held-in", held_in), ("held-out", held_out)) if totals]
    say()
    print_table(
        ["split", "tasks", "before", "after", "fixed", "broken", "gain (95% interval)"],
        [
            [
                label,
                str(totals.tasks),
                wording.percent(totals.baseline_score),
                wording.percent(totals.best_score),
                str(len(totals.fixed)),
                str(len(totals.broken)),
                wording.gain(totals) if compared else "no change staged",
            ]
            for label, totals in splits
        ],
    )
    if in_checks := [
        f"{label} {wording.checks(totals)}" for label, totals in splits if compared and wording.checks(totals)
    ]:
        prose("; ".join(in_checks), indent="checks passed: ")
    show_exceptions(*(totals for _, totals in splits))


def show_exceptions(*splits: Totals) -> None:
    for field in ("broken", "unsettled", "flaky", "fragile", "errors"):
        if task_ids := [task_id for totals in splits for task_id in getattr(totals, field)]:
            kind = "error" if field == "errors" else field
            prose(wording.named(splits, task_ids, 20), indent=f"{kind}: ", colour=COLOURS[kind])
