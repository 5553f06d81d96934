"""The one decision: samples in; out comes a verdict, or the samples that it wants next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.text import listing
from superqode_opt.gate.comparison import Comparison, Verdict
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.reruns import look_behind_bad_luck, second_look, settle
from superqode_opt.gate.samples import Look, Samples, Wanted
from superqode_opt.gate.statistics import GAIN_LEVEL
from superqode_opt.gate.suspects import suspects
from superqode_opt.tasks.task import Task

Objection = Literal["regression", "error", "no_gain"]


@dataclass(frozen=True)
class Question:
    """Is the candidate better than the baseline on these tasks?"""

    tasks: Sequence[Task]
    objective: Objective = field(default_factory=Objective)
    allow_regressions: bool = False
    examples: Collection[str] = ()
    """Tasks whose answers the candidate shows."""
    chosen: bool = False
    """The samples that the run had before the comparison helped choose the candidate."""
    proof: bool = False
    """The candidate has passed the gate on other tasks, so only harm that is confirmed takes that back."""
    totals: bool = True
    """False where the tasks were picked by their outcomes, which makes their totals meaningless."""
    repeats: int = 1
    room: int = 0
    """How many re-runs it may draw. The experiment sets this and `repeats`."""


@dataclass(frozen=True)
class Decision:
    comparison: Comparison
    verdict: Verdict | None
    """None where a task could not be measured, and nothing else speaks against the candidate."""
    objection: Objection | None = None
    """Why the candidate may not be staged."""
    reason: str = ""
    """The objection, as the end of a sentence that ends in "because"."""
    tradable: bool = False
    """Its breaks alone stand in the way, and `allow_regressions` would let it through."""


def decide(question: Question, samples: Samples) -> Decision | Wanted:
    """`samples` holds at least the first pass of both sides."""
    try:
        comparison = _settled(question, Look(samples, question.room))
    except Wanted as wanted:
        return wanted
    gains = question.objective.gains(comparison)
    if question.objective.gated:
        unsettled = () if question.proof else comparison.unsettled
        forgivable = not comparison.worse and (gains or question.proof)
        if (comparison.broken or unsettled or comparison.worse) and not (question.allow_regressions and forgivable):
            tradable = forgivable and not comparison.errors
            return Decision(comparison, "regressed", "regression", _harm(comparison), tradable)
        if comparison.errors:
            reason = f"it could not be measured on {listing(comparison.errors)}"
            return Decision(comparison, "inconclusive" if question.proof else None, "error", reason)
        unseen = [task.id for task in question.tasks if task.split == "held-out"]
        settled = question.allow_regressions or not comparison.unsettled
        if unseen and settled and comparison.only(unseen).gain_p <= GAIN_LEVEL:
            return Decision(comparison, "improved")
    if gains or question.proof:
        return Decision(comparison, "inconclusive")
    return Decision(comparison, "unchanged", "no_gain", "it did not beat the baseline")


def _settled(question: Question, look: Look) -> Comparison:
    task_ids = [task.id for task in question.tasks]
    before, after = (look.first_pass(side, task_ids, question.repeats) for side in ("baseline", "candidate"))
    if not question.objective.gated:
        return Comparison(before, after, {})
    comparison = Comparison(before, after, settle(look, suspects(before, after)), (), question.examples)
    if question.totals and comparison.wants_second_look:
        comparison = second_look(look, comparison)
    if comparison.flaky and not (comparison.errors or comparison.regressed):
        comparison = look_behind_bad_luck(look, comparison, question.repeats)
    return comparison


def _harm(comparison: Comparison) -> str:
    if comparison.broken:
        return f"it broke {listing(comparison.broken)}"
    if comparison.unsettled:
        return f"it failed {listing(comparison.unsettled)}, and no re-runs were left to tell a break from noise"
    return "its total was significantly worse"
