"""The advice in words: why it is what it is, what no rollout tested, and the command that goes on from there."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import command_line, dollars, listing, one_line, plural
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.loss import Loss, fewest_tasks
from superqode_opt.gate.saving import Saving
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import PITCH, Witness
from superqode_opt.runs.results import Totals
from superqode_opt.views import wording
from superqode_opt.views.blocks import Action

NOTHING_TESTED = "No rollout tested this change."
ONLY_PLANS = "This prints a plan, and spends only with --live."

Advised = tuple[str, str | None]
"""The reason, and for the advice `measure` the command."""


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

    @staticmethod
    def doubled(confirm_rollouts: int) -> int:
        return max(2 * confirm_rollouts, 100)

    def by_sampling(self, reason: str) -> Advised:
        return f"{reason} Going on takes at most {self.plan.price_of(self.most_rollouts)}.", self.further

    def by_drafting(self, reason: str, *flags: str) -> Advised:
        return reason, self.draft and " ".join((self.draft, *flags))


def measuring(command: str) -> Action:
    """The command of the advice `measure` either draws more samples or drafts more tasks."""
    if command.startswith(command_line("tasks", "draft")):
        return Action("To draft more tasks", command, ONLY_PLANS)
    return Action("To go on measuring", command, "This calls the model, and pays for no finished rollout again.")


def advise(trial: Trial, held_out: Totals | None, going_on: GoingOn) -> Advised:
    """A saving leads, and a doubt about the judge comes last."""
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


def _advise(trial: Trial, held_out: Totals | None, going_on: GoingOn) -> Advised:
    decision = trial.decision
    comparison = trial.comparison
    if cuts := trial.untested_cuts:
        named = listing([f'"{one_line(each.text, 80)}"' for each in cuts], 3)
        reason = (
            f"It drops {plural(len(cuts), 'passage')} that no task tests: {named}. "
            "Put that back, test it, or add --cut-untested if it is meant to go."
        )
        return going_on.by_drafting(reason, "--untested")
    is_harmless = not (comparison.errors or comparison.regressed)
    if decision.loss and is_harmless:
        return _on_a_loss(decision.loss, going_on)
    if decision.saving and is_harmless:
        if trial.advice == "keep":
            return f"Nothing is broken. {saved(decision.saving)}", None
        return going_on.by_sampling("Nothing is broken, but the budget did not settle the saving.")
    if trial.advice == "keep":
        return _why_keep(decision), None
    if trial.advice == "measure":
        return _why_measure(decision, held_out, going_on)

    reason = f"Nothing is broken, and the gain held {_where(decision)}."
    if trial.advice == "trade":
        reason = f"The gain held {_where(decision)}, but the change {_harm(comparison)}."
    if decision.on_these_tasks and decision.on_new_tasks:
        reason += " The held-out tasks were too few to prove it on new tasks."
    elif decision.on_these_tasks:
        reason += " It is untested on new tasks."
    return reason, None


def _why_measure(decision: Decision, held_out: Totals | None, going_on: GoingOn) -> Advised:
    comparison = decision.comparison
    if comparison.errors:
        errors = plural(len(comparison.errors), "task")
        return f"{errors} could not be measured, so nothing is proved. Mend that, and run again.", going_on.again
    if decision.gain and decision.gain.standing == "wants_tasks":
        more = wording.more_tasks_needed(held_out) or len(decision.gain.baseline.samples)
        return going_on.by_drafting(
            f"It looks better, but only more tasks can settle that: about {more:,} more with `split: held-out`, "
            f"which adds {going_on.plan.price_of(2 * more)} to a run."
        )
    question = "whether that is more than chance"
    if comparison.unsettled and not comparison.broken:
        question = f"whether it breaks {plural(len(comparison.unsettled), 'task')}"
    return going_on.by_sampling(f"It looks better, and the budget did not settle {question}.")


def _on_a_loss(loss: Loss, going_on: GoingOn) -> Advised:
    margin = f"the margin of {100 * loss.margin:g} points"
    if loss.standing == "wants_tasks":
        fewest = fewest_tasks(loss.margin)
        reason = (
            f"Nothing is broken, but {plural(loss.tasks, 'distinct task')} cannot show a loss under {margin}. "
            f"That takes at least {fewest:,}."
        )
        return going_on.by_drafting(reason, "--count", str(min(1000, fewest - loss.tasks)))
    if loss.size is None or loss.at_most is None:
        return going_on.by_sampling("Nothing is broken, but the budget left no room to measure the loss.")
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
        return going_on.by_sampling(f"Nothing is shown to be broken, and {found}. {doubt} may pass.")
    if loss.standing == "none":
        return f"No single task is broken, but {found}, which is too much.", None
    if loss.standing != "shown":
        return going_on.by_sampling(f"Nothing is broken, and {found}, which is not settled yet.")
    if loss.on_few_tasks:
        return f"No check is broken, and {found} on these tasks. It is untested on new tasks.", None
    untested = "" if loss.held_out else " Too few tasks were held out to tell the same of new tasks."
    return f"Nothing is broken, and {found}, under {margin}.{untested}", None


def _where(decision: Decision) -> str:
    if decision.on_these_tasks is None and decision.on_new_tasks:
        return "on tasks that had no part in choosing the change"
    return "when your tasks were tried again"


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


@dataclass(frozen=True, slots=True)
class Untested:
    skill: str
    files: tuple[str, ...]
    """By their paths from the skill's folder."""
    reason: str

    @property
    def summary(self) -> str:
        what = f"{listing(self.files, 10)} of {self.skill}" if self.files else self.skill
        return f"Not tested: {what}. {self.reason}"


def untested_in(witness: Witness, skill: str, main: str = "SKILL.md") -> tuple[Untested, ...]:
    """One entry for each cause. `main` is what the skill's own file is called."""
    parts = witness.untested
    if witness.failure is not None:
        reason = (
            f"Both versions fail every task, so nothing could break. {witness.failure.rstrip('.')}. "
            f"Find the cause with `{command_line('harness', 'eval', skill=skill, live=True)}`."
        )
        return (Untested(skill, _names(parts, main), reason),)
    if parts and not witness.loaded:
        tune = command_line("skills", "optimize", skill, target="description")
        reason = f"The agent never loaded the skill. Start a prompt with /{skill}, or tune its description: `{tune}`."
        return (Untested(skill, _names(parts, main), reason),)

    found = []
    if PITCH in parts:
        reason = (
            "Its description changed. An agent picks skills by their descriptions, and no task made it choose. "
            f"Draft requests that test that with `{command_line('tasks', 'draft', skill, triggers=True)}`. "
            "--changed runs them."
        )
        found.append(Untested(skill, (main,), reason))
    if files := _names([part for part in parts if part != PITCH], main):
        if witness.has_tools:
            draft = command_line("tasks", "draft", skill, focus=files[0])
            reason = f"No task that passes made the agent read or run that. Add one with `{draft}`."
        else:
            reason = "A model without tools is not sent that, or cannot run it. Put `flavor: coding` in the harness."
        found.append(Untested(skill, files, reason))
    return tuple(found)


def without_tasks(skill: str, parts: Sequence[str], main: str) -> Untested:
    reason = f"The skill has no tasks to test it on. Create some with `{command_line('init', skill)}`."
    return Untested(skill, _names(parts, main), reason)


def with_causes(summary: str, verdict: str | None, untested: Collection[Untested]) -> str:
    """For a place that has room for one text."""
    if verdict != "not checked":
        return summary
    return " ".join([summary, *(each.summary for each in untested)])


def _names(parts: Sequence[str], main: str) -> tuple[str, ...]:
    """The description lies in the main file, and both have paths that no other file can have."""
    return tuple(dict.fromkeys(part if part and not part.startswith("/") else main for part in parts))
