"""The one decision: samples in; out comes what they show, or the samples that it wants next.

It is straight-line code. Where it reads a sample that is not drawn it stops, and it starts again once that is there.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.gate.breaks import Breaks, is_excused, repeats_itself, tipped_tasks
from superqode_opt.gate.comparison import Comparison, Reruns, Standing
from superqode_opt.gate.loss import Loss, Passes, fewest_tasks, loss_within
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.odds import SUSPECT
from superqode_opt.gate.samples import Need, Pool, Sampler, Samples, Series, Side, Undrawn
from superqode_opt.gate.saving import Saving, prove_saving
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT, FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.gate.totals import Claim, Gain, Pairs, gain_on_new_tasks, is_worse, loss_odds
from superqode_opt.tasks.task import Task, and_their_copies, by_model, twins_among


def _always(_: Outcome) -> bool:
    return True


@dataclass(frozen=True)
class Question:
    """Is the candidate better than the baseline on these tasks? By default it only looks for harm, which is cheap."""

    tasks: Sequence[Task]
    objective: Objective = field(default_factory=Objective)
    allow_regressions: bool = False
    examples: Collection[str] = ()
    """Tasks whose answers the candidate shows."""
    claimed: Collection[str] = ()
    """Tasks on which the search saw a gain that the first pass missed. That says where to look, and is no evidence."""
    confirm: bool = False
    """Also sample until a gain is settled. Without that, the advice means nothing."""
    proof: bool = False
    """Confirm a candidate that has been through the gate, and that its held-in samples chose."""
    whole_baseline: bool = True
    """False where a pass needs no score of the baseline, which then runs only where the candidate has failed."""
    totals: bool = True
    """False where the tasks were picked by their outcomes, which makes their totals meaningless."""
    reworded: bool = False
    """Re-runs get a harmless rewording. Only a skill has one."""
    comparisons: int = 1
    """How many comparisons share one rate of false alarms."""
    saw_change: Callable[[Outcome], bool] = _always
    """Whether a rollout met anything in which the two sides differ."""
    twins: Mapping[str, str] = field(default_factory=dict)
    """For a task that asks what another does, that other; a held-in one, if there is one."""
    repeats: int = 1
    room: Mapping[Pool, int] = field(default_factory=lambda: {"reruns": 0, "gain": 0})
    """How many more samples it may draw. The experiment sets this, `repeats` and `twins`."""


@dataclass(frozen=True)
class Decision:
    """What the samples showed. A `Trial` turns that into a verdict and advice."""

    comparison: Comparison
    spent: int = 0
    """Samples beyond the first pass that it paid for."""
    on_new_tasks: Gain | None = None
    on_these_tasks: Gain | None = None
    """Asked only where the held-out tasks are too few to tell."""
    loss: Loss | None = None
    """Of a candidate that saves something, where the advice rests on that and not on a gain."""
    saving: Saving | None = None
    """Where the objective is to save money or time."""

    @property
    def gain(self) -> Gain | None:
        """The one that the advice rests on."""
        return self.on_these_tasks or self.on_new_tasks


def decide(question: Question, samples: Samples) -> Decision | Undrawn:
    try:
        return _Inquiry(question, Sampler(samples, question.room, question.saw_change)).decision()
    except Undrawn as wanted:
        return wanted


def weigh_edit(task_ids: Sequence[str], room: int, objective: Objective, samples: Samples) -> Gain | Undrawn:
    """What one edit adds on some tasks, from fresh samples alone. The baseline is the candidate without it."""
    pairs = Pairs(Sampler(samples, {"gain": room}), task_ids, objective.difference, "confirm")
    try:
        return Claim(pairs, "gain", chosen=True).settle()
    except Undrawn as wanted:
        return wanted


class _Inquiry:
    def __init__(self, question: Question, sampler: Sampler) -> None:
        self._question = question = replace(
            question,
            comparisons=question.comparisons * max(1, len(by_model(question.tasks))),
            examples=and_their_copies(question.examples, question.tasks),
        )
        self._sampler = sampler
        self._task_ids = [task.id for task in question.tasks]
        self._held_in = [task.id for task in question.tasks if task.split == "held-in"]
        self._held_out = [task.id for task in question.tasks if task.split == "held-out"]
        self._breaks: list[Breaks] = []
        self._worse = False

    def decision(self) -> Decision:
        question = self._question
        self._first_pass()
        if not question.objective.gated:
            return Decision(self._comparison())

        self._breaks = [Breaks(self._sampler, group, question.comparisons) for group in self._groups()]
        for breaks in self._breaks:
            self._find_harm(breaks)
        decision = Decision(self._comparison())
        if (question.confirm or question.proof) and not self._is_hopeless(decision.comparison):
            decision = self._prove(decision)
        # This comes last because the fresh pairs have often paid for it.
        if not decision.comparison.regressed or self._may_trade(decision):
            for breaks in self._breaks:
                breaks.settle()
                breaks.look_behind_failures()
                if decision.on_these_tasks and decision.on_these_tasks.standing == "shown":
                    breaks.look_for_weakened_checks()
            decision = replace(decision, comparison=self._comparison())
        if decision.comparison.regressed:
            # A rejection says what the change gains as well.
            self._run("baseline", self._task_ids)
            decision = replace(decision, comparison=self._comparison())
            if question.allow_regressions and not question.proof and not decision.comparison.pure_loss:
                decision = replace(decision, comparison=self._weighed_as_a_trade(decision))
        spent = sum(question.room.values()) - sum(self._sampler.left.values())
        failures = self._hidden_breaks() | dict(decision.comparison.failures)
        return replace(decision, comparison=replace(decision.comparison, failures=failures), spent=spent)

    def _hidden_breaks(self) -> dict[str, tuple[Side, Outcome]]:
        """A task is not measured where the candidate fails a check on which the baseline never got a ruling."""
        found: dict[str, tuple[Side, Outcome]] = {}
        for task_id in self._task_ids:
            old = [check for outcome in self._sampler.everything("baseline", task_id) for check in outcome.checks]
            changed = filter(self._sampler.saw_change, self._sampler.everything("candidate", task_id))
            new = [check for outcome in changed for check in outcome.checks]
            ruled = {check.id for check in old if not check.unsure}
            failed = {check.id for check in new if not check.unsure} - {check.id for check in new if check.passed}
            if hidden := next((check for check in old if check.id in failed - ruled), None):
                reason = f"The candidate fails a check, and for the baseline {hidden.reason}. {hidden.detail}"
                found[task_id] = ("baseline", Outcome(task_id, "error", 0.0, reason))
        return found

    def _first_pass(self) -> None:
        """The candidate goes first: what it has passed is not broken, and what did not see it needs no second run."""
        question = self._question
        self._run("candidate", self._task_ids)
        if question.whole_baseline or question.confirm or question.proof:
            self._run("baseline", self._task_ids)
            return
        failed = [each for each in self._task_ids if not all(one.passed for one in self._first("candidate", each))]
        self._run("baseline", failed)
        # The tasks that the candidate passed can only speak for it, so they matter only if the rest speak against it.
        if loss_odds(self._pairs(failed).all()) >= SUSPECT:
            self._run("baseline", self._task_ids)

    def _run(self, side: Side, task_ids: Sequence[str]) -> None:
        self._sampler.take([Need(side, task_id, "", self._question.repeats) for task_id in task_ids], "first pass")

    def _first(self, side: Side, task_id: str) -> Sequence[Outcome]:
        return self._sampler.read(side, task_id, "")

    def _pairs(self, task_ids: Sequence[str], series: Series = "rerun") -> Pairs:
        return Pairs(self._sampler, task_ids, self._question.objective.difference, series)

    def _groups(self) -> list[list[str]]:
        # The held-in tasks of a proof are gated as the search gated them, which costs nothing the second time.
        splits = (self._held_out, self._held_in) if self._question.proof else (self._task_ids,)
        # Each model is gated on its own, so that a gain on one cannot hide a loss on another.
        models = [{task.id for task in tasks} for tasks in by_model(self._question.tasks).values()]
        groups = [[task_id for task_id in split if task_id in model] for split in splits for model in models]
        return [group for group in groups if group]

    def _find_harm(self, breaks: Breaks) -> None:
        question, sampler = self._question, self._sampler
        breaks.settle()
        standing = [task_id for task_id in breaks.task_ids if task_id not in breaks.broken | breaks.unsettled]
        tipped = tipped_tasks(sampler, standing) if question.reworded else []
        if question.totals:
            pairs = self._pairs([task_id for task_id in breaks.task_ids if task_id not in tipped])
            # More samples change nothing for a candidate that has a break and nothing to trade for it.
            matters = not breaks.broken or sum(pairs.all()) > 0
            self._worse |= is_worse(pairs, question.comparisons, draw=matters)
        if tipped and not self._worse:
            self._run("baseline", breaks.task_ids)  # Its losses are counted over all that it solves.
            excused = is_excused(sampler, breaks.task_ids, tipped)
            if excused is None:
                breaks.unexcused.update(tipped)
                breaks.unsettled.update(tipped)
            elif not excused:
                breaks.broken.update(tipped)

    def _is_hopeless(self, comparison: Comparison) -> bool:
        if comparison.worse or comparison.errors:
            return True
        return bool(comparison.broken) and not self._question.objective.gains(comparison)

    def _may_trade(self, decision: Decision) -> bool:
        """A trade must name all that it breaks."""
        if decision.comparison.worse:
            return False
        return self._question.allow_regressions or (decision.gain is not None and decision.gain.standing != "none")

    def _prove(self, decision: Decision) -> Decision:
        broken = decision.comparison.broken
        new = own = loss = saving = None
        if self._question.objective.seeks_gain or broken:
            new = self._gain_on_new_tasks()
            own = self._gain_on_these_tasks() if self._too_few_held_out(new) else None
        if not broken:
            saving, loss = self._saving_and_loss(own or new)
        return Decision(self._comparison(), on_new_tasks=new, on_these_tasks=own, loss=loss, saving=saving)

    def _unseen(self) -> list[str]:
        """The held-out tasks that neither the candidate nor a held-in task gives away."""
        question = self._question
        given_away = {*question.examples, *self._held_in}
        return [each for each in self._held_out if given_away.isdisjoint((each, question.twins.get(each)))]

    def _distinct_unseen(self) -> int:
        return len({self._question.twins.get(task_id, task_id) for task_id in self._unseen()})

    def _gain_on_new_tasks(self) -> Gain | None:
        distinct = self._distinct_unseen()
        if distinct < FEWEST_TASKS_FOR_A_GAIN:
            return None
        keep = self._sampler.left["gain"] // 2 if distinct < ENOUGH_HELD_OUT else 0
        return gain_on_new_tasks(self._pairs(self._unseen()), self._question.twins, keep=keep)

    def _too_few_held_out(self, gain: Gain | None) -> bool:
        if gain is None:
            return True
        if gain.standing == "shown" or self._sampler.errors:
            return False
        failing = sum(gain.baseline.pass_rate(task_id) < 1 for task_id in gain.baseline.samples)
        return failing < FEWEST_TASKS_FOR_A_GAIN or (self._distinct_unseen() < ENOUGH_HELD_OUT and gain.size > 0)

    def _gain_on_these_tasks(self) -> Gain | None:
        question = self._question
        own = [task_id for task_id in self._held_in or self._held_out if task_id not in question.examples]
        if not own:
            return None
        return Claim(self._pairs(own, "confirm"), "gain", chosen=question.proof, claimed=question.claimed).settle()

    def _weighed_as_a_trade(self, decision: Decision) -> Comparison:
        """A break is let through only beside a gain that is more than luck."""
        comparison = decision.comparison
        shown = decision.gain is not None and decision.gain.standing == "shown"
        if shown or any(breaks.wins_a_check() for breaks in self._breaks):
            return comparison
        aside = {*self._question.examples, *comparison.broken, *comparison.unsettled}
        others = self._pairs([task_id for task_id in self._task_ids if task_id not in aside])
        gain = Claim(others, "reruns", chosen=False).settle()
        return replace(self._comparison(), lucky=gain.standing == "none")

    def _saving_and_loss(self, gain: Gain | None) -> tuple[Saving | None, Loss | None]:
        """The saving is the first model's, and is cheap to refute. The loss must be small on each model."""
        question = self._question
        margin = question.objective.margin
        if margin is None or (gain and gain.standing == "shown"):
            return None, None
        each_model = []
        for tasks in by_model(question.tasks).values():
            twins = twins_among(tasks, question.twins)
            enough = max(ENOUGH_HELD_OUT, fewest_tasks(margin))
            each_model.append(Passes(self._sampler, tasks, twins, enough=enough, chosen=question.proof))
        saving = None
        if question.objective.saves:
            saving = prove_saving(each_model[0], question.objective.saves)
            if saving.standing != "shown":
                return saving, None
        losses = []
        for passes in each_model:
            losses.append(loss_within(passes, margin, question.objective.loss))
            if losses[-1].standing != "shown":
                break
        loss = max(losses, key=lambda each: (each.standing != "shown", each.at_most or 0.0))
        if loss.standing != "shown" and gain and gain.standing != "none":
            return saving, None
        return saving, loss

    def _comparison(self) -> Comparison:
        """The scorecards hold every sample. The baseline's leaves out the tasks that it did not have to run."""
        question, sampler = self._question, self._sampler
        old = {each: sampler.everything("baseline", each) for each in self._task_ids if self._first("baseline", each)}
        new = {each: sampler.everything("candidate", each) for each in self._task_ids}
        noise: Standing = "flaky"
        if question.reworded and repeats_itself(sampler, self._task_ids):
            noise = "fragile"
        reruns = {}
        for breaks in self._breaks:
            for task_id in (*breaks.suspects, *breaks.broken, *breaks.unsettled):
                if task_id in breaks.broken or task_id not in sampler.errors:
                    reruns[task_id] = self._reruns(breaks, task_id, noise)
        errors = dict(sampler.errors)
        preferences = self._preferences()
        for task_id, found in preferences.items():
            if reason := next((each.error for each in found if each.error), None):
                errors.setdefault(task_id, ("baseline", Outcome(task_id, "error", 0.0, reason)))
        cards = Scorecard(old), Scorecard(new)
        return Comparison(*cards, reruns, errors, self._worse, question.examples, noise, preferences=preferences)

    def _preferences(self) -> dict[str, list[Preference]]:
        prefer = self._question.objective.prefer
        if prefer is None:
            return {}
        first = self._preferences_in("", prefer)
        fresh = self._preferences_in("confirm", prefer)
        # The pairs that chose the candidate stand in only until there are fresh ones.
        if self._question.proof and any(fresh[task_id] for task_id in self._held_in):
            first |= {task_id: [] for task_id in self._held_in}
        return {task_id: found for task_id in self._task_ids if (found := first[task_id] + fresh[task_id])}

    def _preferences_in(
        self, series: Series, prefer: Callable[[Outcome, Outcome], Preference | None]
    ) -> dict[str, list[Preference]]:
        preferences = {}
        for task_id in self._task_ids:
            found = [prefer(old, new) for old, new in self._sampler.pairs(task_id, series)]
            preferences[task_id] = [each for each in found if each]
        return preferences

    def _reruns(self, breaks: Breaks, task_id: str, noise: Standing) -> Reruns:
        repeats = self._question.repeats
        old = self._sampler.everything("baseline", task_id)
        new = self._sampler.everything("candidate", task_id)
        if task_id not in breaks.broken | breaks.unsettled:
            return Reruns(noise, old[repeats:], new[repeats:])
        lost = tuple(old[0].checks[place].id for place in breaks.lost_checks(task_id))
        standing: Standing = "broken" if task_id in breaks.broken else "unsettled"
        return Reruns(standing, old[repeats:], new[repeats:], lost)
