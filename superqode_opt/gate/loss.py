"""Is the candidate worse by less than a margin? Whole passes over the tasks, on samples that chose nothing.

To find no difference is not to show that there is none. So the burden is on the candidate: an upper bound on its loss
must come under the margin.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from superqode_opt.core.outcome import Outcome
from superqode_opt.gate.samples import SIDES, WHOLE_TASK, Need, Sampler, Series, Side
from superqode_opt.gate.totals import GainStanding
from superqode_opt.tasks.task import Task

_Z = NormalDist().inv_cdf(1 - 0.016)
"""For each of four looks. They share their samples, so together they stay under 5%."""

_MISSED = 0.02
"""The chance that a task which the baseline solves goes unseen, because it failed each time."""
_MOST_RUNS = 8

Pair = tuple[Outcome, Outcome]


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
    """Tasks that the candidate has never passed, and that the baseline may solve. A total can hide their loss."""


def fewest_tasks(margin: float) -> int:
    """With fewer, one task alone is worth more than the margin."""
    return math.ceil(round(1 / margin, 6))


def least_passes(tasks: int, margin: float) -> int:
    """That could show it, if every pair were a tie."""
    return math.ceil(_Z**2 * (1 - margin) / margin / tasks)


def loss_within(
    sampler: Sampler, tasks: Sequence[Task], twins: Mapping[str, str], margin: float, *, chosen: bool
) -> Loss:
    """If the candidate was `chosen`, the first pass of the held-in tasks did that, and does not count."""
    held_in = {task.id for task in tasks if task.split == "held-in"}
    distinct = [task.id for task in tasks if twins.get(task.id, task.id) == task.id]
    unseen = [task_id for task_id in distinct if task_id not in held_in]
    task_ids = unseen if len(unseen) >= fewest_tasks(margin) else distinct
    loss = Loss("wants_tasks", margin, len(task_ids), task_ids == unseen)
    if len(task_ids) < fewest_tasks(margin):
        return loss
    first = {each: [] if chosen and each in held_in else _pairs(sampler, each, "") for each in task_ids}

    def needs(passes: int) -> list[Need]:
        return [Need(side, each, "confirm", passes - len(first[each])) for each in task_ids for side in SIDES]

    def affordable(done: int, wanted: float) -> int:
        while done < wanted and sampler.cost(needs(done + 1)) <= sampler.left["gain"]:
            done += 1
        return done

    least = max(least_passes(len(task_ids), margin), *map(len, first.values()))
    done, loss = 0, replace(loss, standing="wants_samples")
    for wanted in (min(map(len, first.values())), least, 2 * least, 16 * least):
        if (passes := affordable(done, wanted)) == done:
            continue
        sampler.take(needs(done := passes), "gain")
        pairs = [pair for each in task_ids for pair in (*first[each], *_pairs(sampler, each, "confirm"))[:passes]]
        size, at_most = max(
            (
                _bounded([old.passed - new.passed for old, new in pairs]),
                _bounded([old.score - new.score for old, new in pairs]),
            ),
            key=lambda found: found[1],
        )
        too_large = size >= margin * (1 if passes > least else 2) and passes >= least
        standing: GainStanding = "shown" if at_most < margin else "none" if too_large else "wants_samples"
        loss = replace(loss, standing=standing, samples=len(pairs), size=size, at_most=at_most)
        if standing != "wants_samples" or sampler.errors:
            break
    if loss.standing == "shown" and (doubts := _doubts(sampler, task_ids)):
        return replace(loss, standing="wants_samples", doubts=doubts)
    return loss


def _doubts(sampler: Sampler, task_ids: Sequence[str]) -> tuple[str, ...]:
    """The gate clears a task unless it is shown to be broken. Here it must be shown not to be lost."""

    def passes(side: Side, task_id: str) -> int:
        return sampler.tallies[side, task_id].passes[WHOLE_TASK]

    def runs(side: Side, task_id: str) -> int:
        return sampler.tallies[side, task_id].runs

    solved = [each for each in task_ids if passes("candidate", each)]
    failures = sum(runs("baseline", each) - passes("baseline", each) for each in solved)
    bad_luck = failures / (1 + sum(runs("baseline", each) for each in solved))
    enough = next((count for count in range(1, _MOST_RUNS) if bad_luck**count <= _MISSED), _MOST_RUNS)
    while True:
        failed = [each for each in task_ids if not passes("candidate", each) and each not in sampler.errors]
        wanted: list[tuple[Side, str]] = [
            (side, each)
            for each in failed
            for side in SIDES
            if runs(side, each) < (_MOST_RUNS if passes("baseline", each) else enough if side == "baseline" else 0)
        ]
        needs = [Need(side, each, "confirm", len(sampler.read(side, each, "confirm")) + 1) for side, each in wanted]
        pool = max(sampler.left, key=sampler.left.__getitem__)
        while sampler.cost(needs) > sampler.left[pool]:
            needs.pop()
        if not needs:
            unsettled = {each for _, each in wanted}
            return tuple(each for each in failed if each in unsettled or passes("baseline", each) > 1)
        sampler.take(needs, pool)


def _pairs(sampler: Sampler, task_id: str, series: Series) -> list[Pair]:
    return list(zip(*(sampler.read(side, task_id, series) for side in SIDES), strict=False))


def _bounded(losses: Sequence[float]) -> tuple[float, float]:
    """Their mean, and Tango's upper score bound for paired proportions, which stays wide where every pair ties.

    A part of a loss counts as that part of a whole one, which can only widen the bound.
    """
    count, lost, won = len(losses), sum(max(0, each) for each in losses), sum(max(0, -each) for each in losses)
    low, high = (mean := (lost - won) / count), 1.0
    for _ in range(40):
        bound = (low + high) / 2
        linear = (2 * count - lost + won) * bound - lost - won
        winning = (math.sqrt(max(0, linear**2 + 8 * count * won * bound * (1 - bound))) - linear) / (4 * count)
        variance = count * (2 * winning + bound * (1 - bound))
        ruled_out = count * (bound - mean) > _Z * math.sqrt(max(0, variance))
        low, high = (low, bound) if ruled_out else (bound, high)
    return mean, high
