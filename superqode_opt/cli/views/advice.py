"""What to do about a run, on the terminal."""

from collections.abc import Iterable

from superqode_opt.cli.output import COLOURS, print_diff, prose, say
from superqode_opt.core.text import one_line
from superqode_opt.runs.record import RunRecord
from superqode_opt.views import wording
from superqode_opt.views.next_step import Action, NextStep
from superqode_opt.views.task_counts import TradeSheet, loss_of, task_names

_LISTED_TASKS = 5


def show_next_step(step: NextStep, record: RunRecord) -> None:
    heading = f"Advice: {step.advice}" if step.advice else step.title
    say(f"\n{heading}", colour=COLOURS.get(step.advice or ""), bold=True)
    prose(step.reason)
    if step.advice == "trade":
        _show_trade(record.advised())
    show_actions([step.advised])


def show_actions(actions: Iterable[Action | None]) -> None:
    for action in filter(None, actions):
        prose(f"{action.label}, run the command below. {action.effect}")
        say(f"  {action.command}", bold=True)


def show_other_candidate(record: RunRecord) -> None:
    """The one that the advice is not about."""
    other = record.unadvised()
    if other and record.advice == "trade":
        say("\nThe change that breaks nothing", bold=True)
        print_diff(other.diff)
        prose(other.summary)
    elif other or (record.offer and not record.trade):
        assert record.offer
        say("\nA net gain that the gate blocked", bold=True)
        print_diff(record.offer.diff)
        prose(wording.trade(record.offer))


def _show_trade(run: RunRecord) -> None:
    sheet, names = TradeSheet.of(run), task_names(run.tasks)
    prose(f"{sheet.won_heading}. {sheet.scores}", indent="  Won:  ", colour="green")
    prose(f"{sheet.lost_heading}.", indent="  Lost: ", colour="red")
    for row in sheet.lost[:_LISTED_TASKS]:
        prose(f'{one_line(row.id, 60)}, "{names[row.id]}": {loss_of(row)}', indent=" " * 8)
