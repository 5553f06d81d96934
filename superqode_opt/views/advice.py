"""The advice in words: why it is what it is, and what to run next."""

from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.core.command_line import command_line
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import dollars, listing, one_line, plural
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.loss import Loss, fewest_tasks
from superqode_opt.gate.trial import Trial
from superqode_opt.runs.results import Fresh, Totals
from superqode_opt.skill.passages import Passage
from superqode_opt.views import wording


@dataclass(frozen=True)
class GoingOn:
    """How a comparison that did not settle can be taken further."""

    again: str
    """The command that tries again what ended in an error."""
    further: str
    """The one that draws more samples."""
    most_rollouts: int
    """What that can take."""
    plan: Plan
    skill: str | None
    """For drafting more tasks."""

    @staticmethod
    def doubled(confirm_rollouts: int) -> int:
        return max(2 * confirm_rollouts, 100)


def advise(trial: Trial, held_out: Totals | None, going_on: GoingOn) -> tuple[str, str | None]:
    """The reason, and for `measure` the command."""
    decision = trial.decision
    comparison = trial.comparison
    gain = decision.gain
    if trial.untested_cuts:
        return _on_untested_cuts(trial.untested_cuts, going_on)
    if decision.loss and not (comparison.errors or comparison.regressed):
        return _on_a_loss(decision.loss, going_on)
    if trial.advice == "adopt":
        return f"Nothing is broken, and the gain held {_where(decision, held_out)}.{_untested(decision)}", None
    if trial.advice == "trade":
        harm = wording.objection([Totals.of(comparison)])
        return f"The gain held {_where(decision, held_out)}, but the edit {harm}.{_untested(decision)}", None
    if trial.advice == "keep":
        return _why_keep(decision, held_out), None
    if comparison.errors:
        errors = listing(comparison.errors)
        return f"It looks better, but {errors} could not be measured. Mend that, and run again.", going_on.again
    if gain and gain.standing == "wants_tasks":
        more = wording.more_tasks_needed(held_out) or len(gain.baseline.samples)
        reason = (
            f"It looks better {_where(decision, held_out)}, but only more tasks can settle that: "
            f"about {more:,} more held out, which adds {_cost(2 * more, going_on)} to a run."
        )
        return reason, command_line("tasks", "draft", going_on.skill) if going_on.skill else None
    if comparison.unsettled and not comparison.broken:
        open_question = f"whether it broke {listing(comparison.unsettled)}"
    else:
        open_question = f"whether that holds {_where(decision, held_out)}"
    cost = _cost(going_on.most_rollouts, going_on)
    reason = f"It looks better, and the budget did not settle {open_question}. Going on takes at most {cost}."
    return reason, going_on.further


def _on_untested_cuts(cuts: Sequence[Passage], going_on: GoingOn) -> tuple[str, str | None]:
    """The reason and the command of `measure`, for a candidate that would be advised but for these cuts."""
    named = listing([f'"{one_line(each.text, 80)}"' for each in cuts], 3)
    reason = (
        f"It drops {plural(len(cuts), 'passage')} that no task tests: {named}. "
        "Put that back, test it, or add --cut-untested if it is meant to go."
    )
    if going_on.skill is None:
        return reason, None
    return reason, command_line("tasks", "draft", going_on.skill, untested=True)


def _on_a_loss(loss: Loss, going_on: GoingOn) -> tuple[str, str | None]:
    margin = f"the margin of {100 * loss.margin:g} points"
    if loss.standing == "wants_tasks":
        fewest = fewest_tasks(loss.margin)
        reason = (
            f"Nothing is broken, but {plural(loss.tasks, 'distinct task')} cannot show a loss under {margin}. "
            f"That takes at least {fewest:,}."
        )
        count = min(1000, fewest - loss.tasks)
        return reason, command_line("tasks", "draft", going_on.skill, count=count) if going_on.skill else None
    going = f"Going on takes at most {_cost(going_on.most_rollouts, going_on)}."
    if loss.size is None or loss.at_most is None:
        return f"Nothing is broken, but the budget left no room to measure the loss. {going}", going_on.further
    where = f"{loss.tasks:,} held-out tasks" if loss.held_out else f"your {loss.tasks:,} tasks"
    found = (
        f"in {plural(loss.samples, 'run')} a side that chose nothing, the score on {where} changed "
        f"by {0 - 100 * loss.size:+.1f} points. With 95% confidence the loss is at most "
        f"{100 * max(0, loss.at_most):.1f}"
    )
    if loss.standing == "shown":
        untested = "" if loss.held_out else " The held-out tasks are too few to tell the same of new tasks."
        return f"Nothing is broken, and {found}, under {margin}.{untested}", None
    if loss.doubts:
        doubt = f"But it has never passed {listing(loss.doubts)}, which the baseline may solve."
        return f"Nothing is shown to be broken, and {found}. {doubt} {going}", going_on.further
    if loss.standing == "none":
        return f"No single task is broken, but {found}, past {margin}.", None
    return f"Nothing is broken, and {found}, which is not yet under {margin}. {going}", going_on.further


def _where(decision: Decision, held_out: Totals | None) -> str:
    if decision.on_these_tasks is None and held_out:
        return f"on {plural(held_out.tasks, 'held-out task')} ({wording.p_value(held_out.p_value)})"
    fresh = Fresh.of(decision.on_these_tasks)
    return "on fresh samples of your own tasks" + (f" ({wording.fresh(fresh)})" if fresh else "")


def _untested(decision: Decision) -> str:
    if decision.on_new_tasks and decision.on_these_tasks:
        return " The held-out tasks are too few to tell, so it is untested on new tasks."
    return " It is untested on new tasks." if decision.on_these_tasks else ""


def _why_keep(decision: Decision, held_out: Totals | None) -> str:
    comparison = decision.comparison
    if comparison.regressed:
        harm = (
            f"broke {listing(comparison.broken, 3)}"
            if comparison.broken
            else wording.objection([Totals.of(comparison)])
        )
        return f"The edit {harm}, and showed no gain that would pay for that."
    if comparison.errors:
        sides = {side for side, _ in comparison.failures.values()}
        who = "The candidate alone" if sides == {"candidate"} else "It"
        return f"{who} could not be measured on {listing(comparison.errors)}, so nothing is proved."
    if decision.gain and (comparison.net_gain or decision.gain.size):
        return f"Nothing is broken, but no gain held {_where(decision, held_out)}."
    return "Nothing is broken, and nothing is gained."


def _cost(rollouts: int, going_on: GoingOn) -> str:
    plan = going_on.plan
    price = f" (about {dollars(rollouts * plan.expected_cost / plan.expected_rollouts)})" if plan.expected_cost else ""
    return plural(rollouts, "rollout") + price
