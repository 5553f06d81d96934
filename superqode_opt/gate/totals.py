"""Is the candidate better or worse in total? Paired samples, drawn in rounds until a sign-flip test settles it.

Which tasks get another pair never depends on which side did better, so between equal sides every sign stays a coin's.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.samples import SIDES, Need, Pool, Sampler, Series
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN, sign_flip_p

_EARLY_LEVEL, _LAST_LEVEL = 0.01, 0.032
"""For each look at a gain but the last, and for the last. Together they stay under `GAIN_LEVEL`."""
_LOSS_LEVEL = 0.002
_LOOKS_AT_A_LOSS = 3
_WORTH_A_LOOK_AT_A_LOSS = 0.1
_PROMISING = 0.15
_LOOKS_BETTER = 0.3
_FEW_TASKS, _VERY_FEW_TASKS = 24, 12
"""On so few, any lead is worth following; and on very few, the first two looks say too little to give up on."""
_STEADY_PAIRS = 3
"""A task on which this many pairs all gave one result is not run again."""

Standing = Literal["shown", "wants_samples", "wants_tasks", "none"]


@dataclass(frozen=True)
class Gain:
    """What samples that did not choose the candidate say of its gain."""

    standing: Standing
    p_value: float
    size: float
    """The mean over tasks, by `worth`."""
    baseline: Scorecard
    candidate: Scorecard


def worth(outcome: Outcome) -> float:
    """Half for passing the task, and half for the share of its checks."""
    return (outcome.passed + outcome.score) / 2


class Pairs:
    """Paired samples of some tasks. Where their first pass chose the candidate, it only says which to run."""

    def __init__(self, sampler: Sampler, task_ids: Sequence[str], *, chose: bool = False) -> None:
        self._sampler = sampler
        self._series: Series = "confirm" if chose else "rerun"
        self._drawn = dict.fromkeys(task_ids, 0)
        self._first = {task_id: self._read(task_id, "") for task_id in task_ids}
        self.counted = {task_id: [] if chose else list(self._first[task_id]) for task_id in task_ids}
        self._worths = {task_id: set(map(_worths, pairs)) for task_id, pairs in self._first.items()}

    @property
    def noisy(self) -> bool:
        return any(len(worths) > 1 for worths in self._worths.values())

    def by_pair(self) -> list[float]:
        return [worth(new) - worth(old) for pairs in self.counted.values() for old, new in pairs]

    def by_task(self, twins: Mapping[str, str]) -> list[float]:
        """Tasks that ask the same thing count as one."""
        groups: defaultdict[str, list[float]] = defaultdict(list)
        for task_id, pairs in self.counted.items():
            if pairs:
                groups[twins.get(task_id, task_id)].append(fmean([worth(new) - worth(old) for old, new in pairs]))
        return [fmean(differences) for differences in groups.values()]

    def chance_of_repeating(self) -> float:
        """That between equal sides each task's pairs would all fall the same way, as they do where there is no noise.

        A sign-flip test takes a steady loss on one task for noise, and would pay to see it many times over.
        """
        differing = (pairs for pairs in self.counted.values() if pairs and worth(pairs[0][0]) != worth(pairs[0][1]))
        return 0.5 ** sum(len(pairs) - 1 for pairs in differing)

    def next_round(self, room: int, *, everywhere: bool) -> list[Need]:
        """Doubles the pairs of each task whose results have differed, or adds as many as the room allows.

        With `everywhere`, the other tasks get one more pair, once the model has shown that one pair may mislead.
        """
        differed = [task_id for task_id, worths in self._worths.items() if _differ(worths)]
        others: list[Need] = []
        if everywhere and self.noisy:
            for task_id, worths in self._worths.items():
                if not _differ(worths) and len(self._first[task_id]) + self._drawn[task_id] < _STEADY_PAIRS:
                    others += self._needs(task_id, 1)
        if not differed:
            return []
        most = max(len(self.counted[task_id]) for task_id in differed)
        enough_for_a_test = -(-FEWEST_TASKS_FOR_A_GAIN // len(differed))
        for extra in (others, []):
            for goal in range(max(2 * most, enough_for_a_test), most, -1):
                needs = [need for each in differed for need in self._needs(each, goal - len(self.counted[each]))]
                if self._sampler.cost(needs + extra) <= room:
                    return needs + extra
        return []

    def take(self, needs: Sequence[Need], pool: Pool) -> None:
        self._sampler.take(needs, pool)
        for task_id, drawn in {need.task_id: need.total for need in needs}.items():
            pairs = self._read(task_id, self._series, slice(self._drawn[task_id], drawn))
            self.counted[task_id] += pairs
            self._worths[task_id].update(map(_worths, pairs))
            self._drawn[task_id] = drawn

    def gain(self, standing: Standing, p_value: float) -> Gain:
        old, new = (
            Scorecard({each: tuple(pair[at] for pair in pairs) for each, pairs in self.counted.items() if pairs})
            for at in (0, 1)
        )
        return Gain(standing, p_value, sum(self.by_task({})) / max(1, len(self.counted)), old, new)

    def _needs(self, task_id: str, more: int) -> list[Need]:
        if task_id in self._sampler.errors:
            return []
        return [Need(side, task_id, self._series, self._drawn[task_id] + more) for side in SIDES]

    def _read(self, task_id: str, series: Series, part: slice = slice(None)) -> list[tuple[Outcome, Outcome]]:
        pairs = zip(*(self._sampler.read(side, task_id, series)[part] for side in SIDES), strict=True)
        return [(old, new) for old, new in pairs if "error" not in (old.status, new.status)]


def _worths(pair: tuple[Outcome, Outcome]) -> tuple[float, float]:
    return worth(pair[0]), worth(pair[1])


def _differ(worths: set[tuple[float, float]]) -> bool:
    """A task with no pair yet is one that the caller wants run."""
    return len(worths) != 1 or any(old != new for old, new in worths)


def is_worse(sampler: Sampler, task_ids: Sequence[str], comparisons: int, *, draw: bool) -> bool:
    """A little worse everywhere: the total is lower than noise explains."""
    pairs = Pairs(sampler, task_ids)
    for look in range(1, _LOOKS_AT_A_LOSS + 1):
        p_value = sign_flip_p(-difference for difference in pairs.by_pair())
        if p_value <= _LOSS_LEVEL / comparisons:
            return True
        if not draw or p_value > _WORTH_A_LOOK_AT_A_LOSS or look == _LOOKS_AT_A_LOSS:
            break
        pairs.take(pairs.next_round(sampler.left["reruns"], everywhere=False), "reruns")
    return False


def gains_more_than_luck(sampler: Sampler, task_ids: Sequence[str]) -> bool:
    """For letting a break through. Where the re-runs give out while the candidate is ahead, it gets the benefit."""
    pairs = Pairs(sampler, task_ids)
    for look in range(1, _LOOKS_AT_A_LOSS + 1):
        differences = pairs.by_pair()
        if sign_flip_p(differences) <= _LAST_LEVEL:
            return True
        if sum(differences) <= 1e-9 or look == _LOOKS_AT_A_LOSS:
            break
        if not (needs := pairs.next_round(sampler.left["reruns"], everywhere=False)):
            return True
        pairs.take(needs, "reruns")
    return False


def gain_on_new_tasks(sampler: Sampler, task_ids: Sequence[str], twins: Mapping[str, str], *, keep: int) -> Gain:
    """Would tasks like these gain? Each task is one toss, however often it ran. `keep` of the room stays unspent."""
    return _settle_gain(sampler, Pairs(sampler, task_ids), twins, keep)


def gain_on_these_tasks(sampler: Sampler, task_ids: Sequence[str], *, chose: bool) -> Gain:
    """Do these very tasks gain? Each pair is a toss, so even one task can show it."""
    pairs = Pairs(sampler, task_ids, chose=chose)
    if chose:
        if not (first_round := pairs.next_round(sampler.left["gain"], everywhere=True)):
            return pairs.gain("wants_samples", 1.0)
        pairs.take(first_round, "gain")
    return _settle_gain(sampler, pairs, None, 0)


def _settle_gain(sampler: Sampler, pairs: Pairs, twins: Mapping[str, str] | None, keep: int) -> Gain:
    few, very_few = len(pairs.counted) <= _FEW_TASKS, len(pairs.counted) <= _VERY_FEW_TASKS
    for look in count():
        differences = pairs.by_pair() if twins is None else pairs.by_task(twins)
        p_value, ahead = sign_flip_p(differences), sum(differences) > 1e-9
        if twins is None and ahead and not pairs.noisy:
            p_value = min(p_value, pairs.chance_of_repeating())
        # A task is one toss, so where every task only repeats itself, more pairs cannot change the test.
        pointless = twins is not None and look > 0 and not pairs.noisy
        needs = [] if pointless else pairs.next_round(sampler.left["gain"] - keep, everywhere=True)
        unanimous = min(differences, default=0.0) >= 0 and (look == 0 or not pairs.noisy)
        if p_value <= (_LAST_LEVEL if unanimous or not needs else _EARLY_LEVEL):
            return pairs.gain("shown", p_value)
        promising = p_value <= _PROMISING or (ahead and not pairs.noisy)
        too_early_to_tell = (few and ahead) or (very_few and look < 2 and sampler.saw_noise)
        if not needs or not (promising or too_early_to_tell):
            break
        pairs.take(needs, "gain")
    cut_short = twins is None and look < 2 and not needs and ahead and p_value <= _LOOKS_BETTER
    if (promising and not pointless) or cut_short:
        return pairs.gain("wants_samples", p_value)
    more_tasks_may_tell = twins is not None and ahead and (promising or p_value <= _LOOKS_BETTER)
    return pairs.gain("wants_tasks" if more_tasks_may_tell else "none", p_value)
