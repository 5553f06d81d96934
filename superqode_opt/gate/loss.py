"""Does a candidate that saves something lose little? Whole passes over the tasks, on samples that chose nothing.

To find no difference is not to show that there is none. So the burden is on the candidate: an upper bound on its loss
must come under the margin. A few tasks cannot give so tight a bound at a price that anyone would pay. There the loss
that was measured must be small, no check may be in doubt, and the bound is stated for what it is.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, stdev

from superqode_opt.gate.samples import SIDES, WHOLE_TASK, Need, Pair, Sampler, pair_needs
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT
from superqode_opt.gate.totals import Difference, GainStanding
from superqode_opt.tasks.task import Task

_Z = NormalDist().inv_cdf(1 - 0.016)
"""For each of four looks. They share their samples, so together they stay under 5%."""

_FEWEST_PAIRS = 20
_FEWEST_PASSES = 2
_LOOKS_ON_FEW_TASKS = (1, 1.5, 2, 3, 4)
"""As multiples of the fewest passes."""
_MOST_MEASURED_LOSS = 0.05
"""On few tasks, however wide the margin is."""

_MISSED = 0.02
"""The chance that something which the baseline passes goes unseen, because it failed each time."""
_MOST_RUNS_TO_SEE_A_PASS = 8
_PASSES_THAT_CONVICT = 5
"""Of the baseline, against none of the candidate. Equal sides give that in under 3%, whatever their pass rate."""
_MOST_RUNS = 16


class Passes:
    """Whole passes over the tasks, on samples that chose nothing. A saving and a loss are both measured on these."""

    def __init__(
        self, sampler: Sampler, tasks: Sequence[Task], twins: Mapping[str, str], *, enough: int, chosen: bool
    ) -> None:
        """With `enough` held-out tasks, only those run. A first pass that has `chosen` the candidate is left out."""
        self.sampler = sampler
        held_in = {task.id for task in tasks if task.split == "held-in"}
        distinct = [task.id for task in tasks if twins.get(task.id, task.id) == task.id]
        unseen = [task_id for task_id in distinct if task_id not in held_in]
        self.task_ids = unseen if len(unseen) >= enough else distinct
        self.held_out = self.task_ids == unseen
        self._first = {each: [] if chosen and each in held_in else sampler.pairs(each, "") for each in self.task_ids}
        self.free = min(map(len, self._first.values()), default=0)
        """How many passes the first one gives."""
        self.done = 0

    def draw_up_to(self, wanted: int) -> bool:
        """Draws as many of that total as the pool pays for, and says whether that was any."""
        before = self.done
        needs = []
        while self.done < wanted:
            more = []
            for task_id, first in self._first.items():
                more += pair_needs(task_id, "confirm", self.done + 1 - len(first))
            if self.sampler.cost(more) > self.sampler.left["gain"]:
                break
            needs = more
            self.done += 1
        self.sampler.take(needs, "gain")
        return self.done > before

    @property
    def pairs(self) -> list[Pair]:
        found = []
        for task_id, first in self._first.items():
            found += [*first, *self.sampler.pairs(task_id, "confirm")][: self.done]
        return found


@dataclass(frozen=True)
class Loss:
    """Shares of the tasks, or of their checks where that is worse. A gain is a negative loss."""

    standing: GainStanding
    margin: float
    tasks: int
    held_out: bool
    """It is measured on the held-out tasks alone. Where those are too few, it is measured on all."""
    samples: int = 0
    """Of each side."""
    size: float | None = None
    at_most: float | None = None
    """With 95% confidence, on these tasks."""
    doubts: tuple[str, ...] = ()
    """Tasks in which the candidate has never passed what the baseline may pass. A total can hide their loss."""

    @property
    def on_few_tasks(self) -> bool:
        """The figures are then shares of the checks, and `at_most` may be above the margin."""
        return self.tasks < ENOUGH_HELD_OUT


def fewest_tasks(margin: float) -> int:
    """With fewer, one task alone is worth more than the margin."""
    return math.ceil(round(1 / margin, 6))


def least_passes(tasks: int, margin: float) -> int:
    """That could show it, if every pair were a tie."""
    for_the_bound = math.ceil(_Z**2 * (1 - margin) / margin / tasks)
    if tasks >= ENOUGH_HELD_OUT:
        return for_the_bound
    return min(for_the_bound, max(_FEWEST_PASSES, math.ceil(_FEWEST_PAIRS / tasks)))


def loss_within(passes: Passes, margin: float, loss_of: Difference) -> Loss:
    """It starts from the passes that are drawn already."""
    loss = Loss("wants_samples", margin, len(passes.task_ids), passes.held_out)
    if not loss.on_few_tasks and loss.tasks < fewest_tasks(margin):
        return replace(loss, standing="wants_tasks")
    least = max(least_passes(loss.tasks, margin), passes.free)
    looks = [passes.free, least, 2 * least, 16 * least]
    if loss.on_few_tasks:
        looks = [math.ceil(times * least) for times in _LOOKS_ON_FEW_TASKS]
    for wanted in looks:
        passes.draw_up_to(wanted)
        if passes.sampler.errors:
            break
        if not passes.done:
            continue
        in_checks = [loss_of(old, new) for old, new in passes.pairs]
        if loss.on_few_tasks:
            loss = _look_at_few(loss, in_checks, enough=passes.done >= least, last=passes.done >= looks[-1])
        else:
            in_tasks = [old.passed - new.passed for old, new in passes.pairs]
            loss = _look(loss, in_tasks, in_checks, passes.done / least)
        if loss.standing != "wants_samples":
            break
    if loss.standing != "shown":
        return loss
    return _with_doubts(loss, passes.sampler, passes.task_ids)


def _look(loss: Loss, in_tasks: Sequence[float], in_checks: Sequence[float], times_the_least: float) -> Loss:
    size, at_most = max(_bounded(in_tasks), _bounded(in_checks), key=lambda found: found[1])
    loss = replace(loss, samples=len(in_tasks), size=size, at_most=at_most)
    if at_most < loss.margin:
        return replace(loss, standing="shown")
    too_large = loss.margin if times_the_least > 1 else 2 * loss.margin
    if size >= too_large and times_the_least >= 1:
        return replace(loss, standing="none")
    return loss


def _look_at_few(loss: Loss, losses: Sequence[float], *, enough: bool, last: bool) -> Loss:
    size, at_most = _bounded(losses)
    loss = replace(loss, samples=len(losses), size=size, at_most=at_most)
    if not enough:
        return loss
    allowed = min(loss.margin, _MOST_MEASURED_LOSS)
    # Each further look is another chance to be lucky, so only the last gets all that is allowed.
    if size < (allowed if last else allowed / 2) or at_most < loss.margin:
        return replace(loss, standing="shown")
    is_clearly_more = size - allowed > _Z * stdev(losses) / math.sqrt(len(losses))
    if last or is_clearly_more:
        return replace(loss, standing="none")
    return loss


def _with_doubts(loss: Loss, sampler: Sampler, task_ids: Sequence[str]) -> Loss:
    """The gate clears a task unless it is shown to be broken. Here it must be shown not to be lost."""
    enough = _runs_to_see_a_pass(sampler, task_ids)
    while True:
        leads = {each: _lead_of_the_baseline(sampler, each, checks_too=loss.on_few_tasks) for each in task_ids}
        needs = {each: _next_samples(sampler, each, lead, enough) for each, lead in leads.items() if lead is not None}
        if lost := [each for each in needs if (leads[each] or 0) >= _PASSES_THAT_CONVICT and not needs[each]]:
            return replace(loss, standing="none", doubts=tuple(lost))
        doubts = tuple(task_id for task_id in needs if needs[task_id])
        if not doubts:
            return loss
        pool = max(sampler.left, key=sampler.left.__getitem__)
        affordable = sampler.affordable((needs[task_id] for task_id in doubts), sampler.left[pool])
        if not affordable:
            return replace(loss, standing="wants_samples", doubts=doubts)
        sampler.take(affordable, pool)


def _runs_to_see_a_pass(sampler: Sampler, task_ids: Sequence[str]) -> int:
    """Going by how often the baseline fails the tasks that can be solved."""
    solvable = [each for each in task_ids if sampler.tallies["candidate", each].passes[WHOLE_TASK]]
    tallies = [sampler.tallies["baseline", each] for each in solvable]
    failures = sum(tally.runs - tally.passes[WHOLE_TASK] for tally in tallies)
    bad_luck = failures / (1 + sum(tally.runs for tally in tallies))
    for runs in range(1, _MOST_RUNS_TO_SEE_A_PASS):
        if bad_luck**runs <= _MISSED:
            return runs
    return _MOST_RUNS_TO_SEE_A_PASS


def _lead_of_the_baseline(sampler: Sampler, task_id: str, *, checks_too: bool) -> int | None:
    """Its most passes of something that the candidate has never passed. None where there is no such thing."""
    old = sampler.tallies["baseline", task_id].passes
    new = sampler.tallies["candidate", task_id].passes
    if new[WHOLE_TASK] or task_id in sampler.errors:
        return None
    places = [WHOLE_TASK, *old] if checks_too else [WHOLE_TASK]
    return max(old[place] for place in places if not new[place])


def _next_samples(sampler: Sampler, task_id: str, lead: int, enough: int) -> list[Need]:
    """None once the task is settled, one way or the other."""
    old_runs = sampler.tallies["baseline", task_id].runs
    new_runs = sampler.tallies["candidate", task_id].runs
    if lead == 0:
        return [sampler.next_one("baseline", task_id, "confirm")] if old_runs < enough else []
    if new_runs < old_runs:
        return [sampler.next_one("candidate", task_id, "confirm")]
    most = _MOST_RUNS if lead > 1 else _MOST_RUNS_TO_SEE_A_PASS
    if lead >= _PASSES_THAT_CONVICT or old_runs >= most:
        return []
    return [sampler.next_one(side, task_id, "confirm") for side in SIDES]


def _bounded(losses: Sequence[float]) -> tuple[float, float]:
    """Their mean, and Tango's upper score bound for paired proportions, which stays wide where every pair ties.

    A part of a loss counts as that part of a whole one, which can only widen the bound.
    """
    count = len(losses)
    lost = sum(max(0, each) for each in losses)
    won = sum(max(0, -each) for each in losses)
    mean = fmean(losses)
    low = mean
    high = 1.0
    for _ in range(40):
        bound = (low + high) / 2
        linear = (2 * count - lost + won) * bound - lost - won
        winning = (math.sqrt(max(0, linear**2 + 8 * count * won * bound * (1 - bound))) - linear) / (4 * count)
        variance = count * (2 * winning + bound * (1 - bound))
        if count * (bound - mean) > _Z * math.sqrt(max(0, variance)):
            high = bound
        else:
            low = bound
    return mean, high
