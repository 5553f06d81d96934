"""The advice in words: why it is what it is, and what to run next."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import dollars, listing, one_line, plural
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.loss import Loss, fewest_tasks
from superqode_opt.gate.saving import Saving
from superqode_opt.gate.trial import Trial
from superqode_opt.runs.results import Totals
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
    draft: str | None
    """The one that drafts more tasks, for a skill."""

    def drafting(self, *flags: str) -> str | None:
        return " ".join((self.draft, *flags)) if self.draft else None

    @staticmethod
    def doubled(confirm_rollouts: int) -> int:
        return max(2 * confirm_rollouts, 100)


def advise(trial: Trial, held_out: Totals | None, going_on: GoingOn) -> tuple[str, str | None]:
    """The reason, and for `measure` the command. A saving leads."""
    reason, command = _advise(trial, held_out, going_on)
    saving = trial.decision.saving
    if saving and saving.standing == "shown":
        reason = f"{saved(saving)} {reason}"
    preferred = trial.comparison.preferred
    if preferred and preferred.goes_by_length:
        decided = preferred.wins + preferred.losses
        reason += (
            f" The judge may only like length: it chose the longer work in {preferred.longer_won:,} of its "
            f"{decided:,} choices. Read a few before you rely on it."
        )
    return reason, command


def saved(saving: Saving) -> str:
    """What each use takes with the change and without it."""
    bills = saving.bills
    if bills is None or saving.share is None or saving.interval is None:
        return f"The budget left no room to measure its {saving.of}."
    amount: Callable[[float], str] = _seconds
    before = bills.seconds_before
    after = bills.seconds_after
    if saving.of == "cost":
        amount = dollars
        before = bills.cost_before or 0.0
        after = bills.cost_after or 0.0
    low, high = saving.interval
    went = f"from {amount(before)} to {amount(after)}"
    share = f"{saving.share:.0%}, with a 95% interval of {low:.0%} to {high:.0%}"
    if saving.standing == "shown":
        return f"It saves {amount(before - after)} on each use, {went} ({share})."
    return f"Each use went {went}, which shows no saving ({share})."


def _seconds(seconds: float) -> str:
    return f"{seconds:,.0f} s" if abs(seconds) >= 10 else f"{seconds:.2g} s"


def _advise(trial: Trial, held_out: Totals | None, going_on: GoingOn) -> tuple[str, str | None]:
    decision = trial.decision
    comparison = trial.comparison
    gain = decision.gain
    if trial.untested_cuts:
        return _on_untested_cuts(trial.untested_cuts, going_on)
    if decision.loss and not (comparison.errors or comparison.regressed):
        return _on_a_loss(decision.loss, going_on)
    if decision.saving and not (comparison.errors or comparison.regressed):
        if trial.advice == "keep":
            return f"Nothing is broken. {saved(decision.saving)}", None
        going = f"Going on takes at most {_cost(going_on.most_rollouts, going_on)}."
        return f"Nothing is broken, but the budget did not settle the saving. {going}", going_on.further
    if trial.advice == "adopt":
        return f"Nothing is broken, and the gain held {_where(decision)}.{_untested(decision)}", None
    if trial.advice == "trade":
        return f"The gain held {_where(decision)}, but the change {_harm(comparison)}.{_untested(decision)}", None
    if trial.advice == "keep":
        return _why_keep(decision), None
    if comparison.errors:
        errors = plural(len(comparison.errors), "task")
        return f"{errors} could not be measured, so nothing is proved. Mend that, and run again.", going_on.again
    if gain and gain.standing == "wants_tasks":
        more = wording.more_tasks_needed(held_out) or len(gain.baseline.samples)
        reason = (
            f"It looks better, but only more tasks can settle that: about {more:,} more with `split: held-out`, "
            f"which adds {_cost(2 * more, going_on)} to a run."
        )
        return reason, going_on.drafting()
    open_question = "whether that is more than chance"
    if comparison.unsettled and not comparison.broken:
        open_question = f"whether it breaks {plural(len(comparison.unsettled), 'task')}"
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
    return reason, going_on.drafting("--untested")


def _on_a_loss(loss: Loss, going_on: GoingOn) -> tuple[str, str | None]:
    margin = f"the margin of {100 * loss.margin:g} points"
    if loss.standing == "wants_tasks":
        fewest = fewest_tasks(loss.margin)
        reason = (
            f"Nothing is broken, but {plural(loss.tasks, 'distinct task')} cannot show a loss under {margin}. "
            f"That takes at least {fewest:,}."
        )
        count = min(1000, fewest - loss.tasks)
        return reason, going_on.drafting("--count", str(count))
    going = f"Going on takes at most {_cost(going_on.most_rollouts, going_on)}."
    if loss.size is None or loss.at_most is None:
        return f"Nothing is broken, but the budget left no room to measure the loss. {going}", going_on.further
    where = plural(loss.tasks, "new task") if loss.held_out else f"your {plural(loss.tasks, 'task')}"
    found = (
        f"in {loss.samples:,} new tries with each version, the score on {where} changed "
        f"by {0 - 100 * loss.size:+.1f} points. With 95% confidence the loss is at most "
        f"{100 * max(0, loss.at_most):.1f} points"
    )
    if loss.doubts:
        doubt = f"But it has never passed a check of {plural(len(loss.doubts), 'task')} that the old version"
        if loss.standing == "none":
            return f"The total holds: {found}. {doubt} often passes.", None
        return f"Nothing is shown to be broken, and {found}. {doubt} may pass. {going}", going_on.further
    if loss.standing == "none":
        return f"No single task is broken, but {found}, which is too much.", None
    if loss.standing != "shown":
        return f"Nothing is broken, and {found}, which is not settled yet. {going}", going_on.further
    if loss.on_few_tasks:
        return f"No check is broken, and {found} on these tasks. It is untested on new tasks.", None
    untested = "" if loss.held_out else " Too few tasks were held out to tell the same of new tasks."
    return f"Nothing is broken, and {found}, under {margin}.{untested}", None


def _where(decision: Decision) -> str:
    if decision.on_these_tasks is None and decision.on_new_tasks:
        return "on tasks that had no part in choosing the change"
    return "when your tasks were tried again"


def _untested(decision: Decision) -> str:
    if decision.on_new_tasks and decision.on_these_tasks:
        return " Too few tasks were held out to test it, so it is untested on new tasks."
    return " It is untested on new tasks." if decision.on_these_tasks else ""


def _harm(comparison: Comparison) -> str:
    """It gives a count, since every view lists the tasks under it by their prompts."""
    if comparison.broken:
        return f"breaks {plural(len(comparison.broken), 'task')}"
    if comparison.unsettled:
        return f"may break {plural(len(comparison.unsettled), 'task')}, which the budget left no room to try again"
    return "does worse in total than chance explains, though no single task is confirmed broken"


def _why_keep(decision: Decision) -> str:
    comparison = decision.comparison
    if comparison.regressed:
        reason = f"The change {_harm(comparison)}, and showed no gain that would pay for that."
        if comparison.unsettled and not comparison.broken:
            reason += " If you gave --max-rollouts, raise it or leave it out."
        return reason
    if comparison.errors:
        sides = {side for side, _ in comparison.failures.values()}
        who = "The new version alone" if sides == {"candidate"} else "The change"
        return f"{who} could not be measured on {plural(len(comparison.errors), 'task')}, so nothing is proved."
    if decision.gain and (comparison.net_gain or decision.gain.size):
        return f"Nothing is broken, but no gain held {_where(decision)}."
    return "Nothing is broken, and nothing is gained."


def _cost(rollouts: int, going_on: GoingOn) -> str:
    plan = going_on.plan
    price = f" (about {dollars(rollouts * plan.expected_cost / plan.expected_rollouts)})" if plan.expected_cost else ""
    return plural(rollouts, "rollout") + price
