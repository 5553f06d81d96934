"""A verdict with its scores, as every gate prints it."""

from superqode_opt.cli.output import COLOURS, print_table, prose, say
from superqode_opt.core.text import listing
from superqode_opt.staging import wording
from superqode_opt.staging.results import Totals


def show_verdict(verdict: str, summary: str) -> None:
    say()
    say(verdict, colour=COLOURS.get(verdict), bold=True)
    prose(summary)


def show_totals(held_in: Totals | None, held_out: Totals | None) -> None:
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
                wording.gain(totals),
            ]
            for label, totals in splits
        ],
    )
    for _, totals in splits:
        show_exceptions(totals)


def show_exceptions(totals: Totals) -> None:
    kinds = {"broken": totals.broken, "unsettled": totals.unsettled, "flaky": totals.flaky, "error": totals.errors}
    for kind, task_ids in kinds.items():
        if task_ids:
            prose(listing(task_ids, 20), indent=f"{kind}: ", colour=COLOURS[kind])
