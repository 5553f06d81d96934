"""The one decision: samples in; out comes a verdict with its advice, or the samples that it wants next.

It is straight-line code. Where it reads a sample that is not drawn it stops, and it starts again once that is there.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.text import listing
from superqode_opt.gate.breaks import Breaks
from superqode_opt.gate.comparison import Comparison, Reruns, Standing, Verdict
from superqode_opt.gate.loss import Loss, loss_within
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import SIDES, Need, Pool, Sampler, Samples, Side, Wanted
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT, FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.gate.totals import Gain, gain_on_new_tasks, gain_on_these_tasks, gains_more_than_luck, is_worse
from superqode_opt.tasks.models import and_their_copies, by_model, twins_among
from superqode_opt.tasks.task import Task

Advice = Literal["adopt", "trade", "measure", "keep"]
Objection = Literal["regression", "error", "no_gain"]

_EXACT_REPEATS: tuple[tuple[Side, int], ...] = (("candidate", 1), ("baseline", 1), ("candidate", 2))
"""Of a task that one side failed and the other passed. Luck seldom repeats both, whatever the task's pass rate."""


@dataclass(frozen=True)
class Question:
    """Is the candidate better than the baseline on these tasks? By default it only looks for harm, which is cheap."""

    tasks: Sequence[Task]
    objective: Objective = field(default_factory=Objective)
    allow_regressions: bool = False
    examples: Collection[str] = ()
    """Tasks whose answers the candidate shows."""
    confirm: bool = False
    """Also sample until a gain is settled. Without that, the advice means nothing."""
    proof: bool = False
    """Confirm a candidate that has been through the gate, and that its held-in samples chose."""
    totals: bool = True
    """False where the tasks were picked by their outcomes, which makes their totals meaningless."""
    reworded: bool = False
    """Re-runs get a harmless rewording. Only a skill has one."""
    comparisons: int = 1
    """How many comparisons share one rate of false alarms."""
    twins: Mapping[str, str] = field(default_factory=dict)
    """For a task that asks what another does, that other; a held-in one, if there is one."""
    repeats: int = 1
    room: Mapping[Pool, int] = field(default_factory=lambda: {"reruns": 0, "gain": 0})
    """How many more samples it may draw. The experiment sets this, `repeats` and `twins`."""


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
    advice: Advice = "keep"
    spent: int = 0
    """Samples beyond the first pass that it paid for."""
    on_new_tasks: Gain | None = None
    on_these_tasks: Gain | None = None
    """Asked only where the held-out tasks are too few to tell."""
    loss: Loss | None = None
    """Of a shorter candidate, where the advice rests on that and not on a gain."""

    @property
    def gain(self) -> Gain | None:
        """The one that the advice rests on."""
        return self.on_these_tasks or self.on_new_tasks


def decide(question: Question, samples: Samples) -> Decision | Wanted:
    """The first pass of both sides must be drawn."""
    try:
        return _Inquiry(question, Sampler(samples, question.room)).decision()
    except Wanted as wanted:
        return wanted


def weigh_edit(task_ids: Sequence[str], room: int, samples: Samples) -> Gain | Wanted:
    """What one edit adds on some tasks, from fresh samples alone. The baseline is the candidate without it."""
    try:
        return gain_on_these_tasks(Sampler(samples, {"gain": room}), task_ids, chose=True)
    except Wanted as wanted:
        return wanted


class _Inquiry:
    def __init__(self, question: Question, sampler: Sampler) -> None:
        self._question, self._sampler = question, sampler
        self._task_ids = task_ids = [task.id for task in question.tasks]
        sampler.take([Need(side, task_id, "", question.repeats) for side in SIDES for task_id in task_ids], "reruns")
        self._held_in = [task.id for task in question.tasks if task.split == "held-in"]
        self._held_out = [task.id for task in question.tasks if task.split == "held-out"]
        # The held-in tasks of a proof are gated as the search gated them, which costs nothing the second time.
        splits = (self._held_out, self._held_in) if question.proof else (task_ids,)
        # Each model is gated on its own, so that a gain on one cannot hide a loss on another.
        models = [{task.id for task in tasks} for tasks in by_model(question.tasks).values()]
        groups = [[task_id for task_id in split if task_id in model] for split in splits for model in models]
        self._question = question = replace(
            question,
            comparisons=question.comparisons * max(1, len(models)),
            examples=and_their_copies(question.examples, question.tasks),
        )
        self._breaks = [
            Breaks(sampler, group, question.comparisons) for group in groups if group and question.objective.gated
        ]
        self._worse = False

    def decision(self) -> Decision:
        question, sampler = self._question, self._sampler
        if not question.objective.gated:
            return _judged(question, self._comparison(), None)
        confirm = question.confirm or question.proof
        weighs_a_trade = confirm or question.allow_regressions
        for breaks in self._breaks:
            breaks.settle_suspects()
            if question.totals:
                undecided = weighs_a_trade or not (breaks.broken or breaks.unsettled)
                self._worse |= is_worse(sampler, breaks.task_ids, question.comparisons, draw=undecided)

        so_far = self._comparison()
        hopeless = so_far.worse or so_far.errors or (so_far.broken and not question.objective.gains(so_far))
        settling = confirm and not hopeless
        new, own = self._gains() if settling and (question.objective.seeks_gain or so_far.broken) else (None, None)
        loss = self._loss(own or new) if settling and not so_far.broken else None
        if sampler.saw_noise and not hopeless and (weighs_a_trade or not so_far.regressed):
            for breaks in self._breaks:
                breaks.settle_all()

        comparison = self._comparison(new, own, self._standing_of_noise())
        if question.allow_regressions and not question.proof and comparison.regressed and not comparison.pure_loss:
            comparison = replace(comparison, lucky=not self._pays_for_its_breaks(own or new))
        return replace(
            _judged(question, comparison, new),
            advice=_advice(comparison, loss or own or new),
            loss=loss,
            spent=sum(question.room.values()) - sum(sampler.left.values()),
            on_new_tasks=new,
            on_these_tasks=own,
        )

    def _gains(self) -> tuple[Gain | None, Gain | None]:
        question, sampler = self._question, self._sampler
        held_in, examples = set(self._held_in), set(question.examples)
        unseen = [each for each in self._held_out if each not in examples and question.twins.get(each) not in held_in]
        distinct = len({question.twins.get(task_id, task_id) for task_id in unseen})
        new = None
        if distinct >= FEWEST_TASKS_FOR_A_GAIN:
            keep = sampler.left["gain"] // 2 if distinct < ENOUGH_HELD_OUT else 0
            new = gain_on_new_tasks(sampler, unseen, question.twins, keep=keep)
            failing = sum(new.baseline.pass_rate(task_id) < 1 for task_id in new.baseline.samples)
            too_few = failing < FEWEST_TASKS_FOR_A_GAIN or (distinct < ENOUGH_HELD_OUT and new.size > 0)
            if new.standing == "shown" or not too_few or sampler.errors:
                return new, None
        if own_tasks := [task_id for task_id in self._held_in or self._held_out if task_id not in examples]:
            return new, gain_on_these_tasks(sampler, own_tasks, chose=question.proof)
        return new, None

    def _pays_for_its_breaks(self, gain: Gain | None) -> bool:
        if (gain and gain.standing == "shown") or any(breaks.wins_a_check() for breaks in self._breaks):
            return True
        aside = set(self._question.examples).union(*(breaks.broken | breaks.unsettled for breaks in self._breaks))
        return gains_more_than_luck(self._sampler, [task_id for task_id in self._task_ids if task_id not in aside])

    def _loss(self, gain: Gain | None) -> Loss | None:
        question, margin = self._question, self._question.objective.margin
        if margin is None or (gain and gain.standing == "shown"):
            return None
        losses = []
        for tasks in by_model(question.tasks).values():  # It must be shown on each.
            twins = twins_among(tasks, question.twins)
            losses.append(loss_within(self._sampler, tasks, twins, margin, chosen=question.proof))
            if losses[-1].standing != "shown":
                break
        loss = max(losses, key=lambda each: (each.standing != "shown", each.at_most or 0.0))
        return None if loss.standing != "shown" and gain and gain.standing != "none" else loss

    def _standing_of_noise(self) -> Standing:
        """Re-runs change the wording as well as the luck. A few exact repeats tell which of the two cleared a task."""
        sampler = self._sampler
        cleared = [
            task_id
            for breaks in self._breaks
            for task_id in breaks.suspects
            if task_id not in breaks.broken | breaks.unsettled and task_id not in sampler.errors
        ]
        if not cleared or not self._question.reworded:
            return "flaky"
        task_id = cleared[0]
        for side, number in _EXACT_REPEATS:
            need = Need(side, task_id, "repeat", number)
            if sampler.cost([need]) > sampler.left["reruns"]:
                return "flaky"
            if self._question.repeats == 1:
                sampler.take([need], "reruns")
            alike = (*sampler.read(side, task_id, ""), *sampler.read(side, task_id, "repeat"))
            if len({(outcome.output, outcome.score) for outcome in alike}) > 1:
                return "flaky"
        return "fragile"

    def _comparison(self, new: Gain | None = None, own: Gain | None = None, noise: Standing = "flaky") -> Comparison:
        """The scorecards hold the first pass and, where that counted as evidence, the pairs that were added to it."""
        question, sampler = self._question, self._sampler
        old, now = ({each: tuple(sampler.read(side, each, "")) for each in self._task_ids} for side in SIDES)
        for gain in (None if question.proof else own, new):
            if gain and not sampler.errors:
                old, now = old | dict(gain.baseline.samples), now | dict(gain.candidate.samples)
        reruns = {
            task_id: self._reruns(breaks, task_id, noise)
            for breaks in self._breaks
            for task_id in (*breaks.suspects, *breaks.broken, *breaks.unsettled)
            if task_id in breaks.broken or task_id not in sampler.errors
        }
        cards = Scorecard(old), Scorecard(now)
        return Comparison(*cards, reruns, dict(sampler.errors), self._worse, question.examples, noise)

    def _reruns(self, breaks: Breaks, task_id: str, noise: Standing) -> Reruns:
        read = self._sampler.read
        old, new = ((*read(side, task_id, "rerun"), *read(side, task_id, "confirm")) for side in SIDES)
        if task_id not in breaks.broken and task_id not in breaks.unsettled:
            return Reruns(noise, old, new)
        samples = (*old, *new, *read("baseline", task_id, ""))
        lost = tuple(_check_name(samples, place) for place in breaks.lost_checks(task_id))
        return Reruns("broken" if task_id in breaks.broken else "unsettled", old, new, lost)


def _judged(question: Question, comparison: Comparison, on_new_tasks: Gain | None) -> Decision:
    gains, allowed, proof = question.objective.gains(comparison), question.allow_regressions, question.proof
    if question.objective.gated:
        # In a proof the candidate has passed the gate, so only harm that is confirmed takes that back.
        harmed = comparison.broken or comparison.worse or (comparison.unsettled and not proof)
        if harmed and (comparison.pure_loss or not allowed):
            tradable = (gains or proof) and not (comparison.pure_loss or comparison.errors)
            return Decision(comparison, "regressed", "regression", _harm(comparison), tradable)
        if comparison.errors:
            reason = f"it could not be measured on {listing(comparison.errors)}"
            return Decision(comparison, "inconclusive" if proof else None, "error", reason)
        if on_new_tasks and on_new_tasks.standing == "shown" and comparison.passes(allow_regressions=allowed):
            return Decision(comparison, "improved")
    if gains or proof or (question.objective.margin is not None and not comparison.regressed):
        return Decision(comparison, "inconclusive")
    verdict: Verdict = "inconclusive" if comparison.regressed else "unchanged"
    return Decision(comparison, verdict, "no_gain", "it did not beat the baseline")


def _harm(comparison: Comparison) -> str:
    if comparison.broken:
        return f"it broke {listing(comparison.broken)}"
    if comparison.unsettled and not comparison.worse:
        return f"it failed {listing(comparison.unsettled)}, and no re-runs were left to tell a break from noise"
    return "its total was significantly worse"


def _advice(comparison: Comparison, gain: Gain | Loss | None) -> Advice:
    if comparison.worse or (comparison.broken and isinstance(gain, Loss)):
        return "keep"
    if comparison.errors:
        own_fault = all(side == "candidate" for side, _ in comparison.failures.values())
        return "measure" if (comparison.net_gain or isinstance(gain, Loss)) and not own_fault else "keep"
    if gain is None or gain.standing == "none":
        return "keep"
    if gain.standing != "shown" or (comparison.unsettled and not comparison.broken):
        return "measure"
    return "trade" if comparison.broken else "adopt"


def _check_name(samples: Sequence[Outcome], place: int) -> str:
    """Older journals have no ids."""
    checks = [outcome.checks[place] for outcome in samples if place < len(outcome.checks)]
    return next((check.id for check in checks if check.id), f"check {place + 1} ({checks[0].kind})")
