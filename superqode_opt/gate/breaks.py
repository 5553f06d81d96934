"""Is a task broken? A sequential likelihood ratio for each task, and for each of its checks.

Between equal sides the ratio is a fair bet, so the chance that it ever reaches a bar is at most one in that bar,
however often it is looked at. That holds on average over the prior of pass rates; the bar is set by measurement.
"""

import math
from collections.abc import Sequence
from functools import cache

from superqode_opt.gate.samples import SIDES, WHOLE_TASK, Need, Sampler, Side

_SOLVED, _LOST, _ALIKE = (5.0, 0.7), (0.3, 10.0), (0.5, 0.5)
"""Beta priors of a pass rate: the baseline's and the candidate's where it is broken, and both sides' where not."""
_BAR_PER_CHECK = 60
_FEWEST_CHECKS = 15
"""So that even on a small file a lone break takes 5 passes against 5 failures."""
_LOWEST_BAR = 500
_CLEARED = 0.2
_SUSPECT = 2.0
_LIKELY = 20.0
MOST_RERUNS = 12


@cache
def break_odds(old_passes: int, old_runs: int, new_passes: int, new_runs: int) -> float:
    """How much likelier these results are if the candidate broke it than if the two sides are alike."""
    broken = _log_chance(old_passes, old_runs, _SOLVED) + _log_chance(new_passes, new_runs, _LOST)
    return math.exp(min(700.0, broken - _log_chance(old_passes + new_passes, old_runs + new_runs, _ALIKE)))


def _log_chance(passes: int, runs: int, prior: tuple[float, float]) -> float:
    return _log_beta(prior[0] + passes, prior[1] + runs - passes) - _log_beta(*prior)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


class Breaks:
    """The search for breaks among tasks whose first pass is drawn. They share one rate of false alarms."""

    def __init__(self, sampler: Sampler, task_ids: Sequence[str], comparisons: int) -> None:
        self._sampler, self.task_ids = sampler, task_ids
        checks = sum(max(1, len(sampler.read("baseline", task_id, "")[0].checks)) for task_id in task_ids)
        self._bar = _BAR_PER_CHECK * max(_FEWEST_CHECKS, checks) * comparisons
        self.suspects = tuple(
            task_id for task_id in task_ids if task_id not in sampler.errors and self._highest(task_id) >= _SUSPECT
        )
        """Those that the first pass speaks against."""
        self.broken: set[str] = set()
        self.unsettled: set[str] = set()

    def settle_suspects(self) -> None:
        self.unsettled = {task_id for task_id in self._settle(self.suspects) if self._highest(task_id) >= _SUSPECT}

    def settle_all(self) -> None:
        """On a noisy model a break can hide behind a baseline that failed by chance.

        The first pass holds nothing against such a task, so if the room runs out it blocks only when it looks broken.
        """
        still_open = self._settle(self.task_ids)
        self.unsettled = {each for each in still_open if each in self.unsettled or self._highest(each) >= _LIKELY}

    def lost_checks(self, task_id: str) -> list[int]:
        """Their places in a broken or unsettled task. None are named where it has only one check."""
        odds = self._odds(task_id)
        enough = min(_LIKELY, max(odds.values()))
        return sorted(place for place in odds if place != WHOLE_TASK and odds[place] >= enough)

    def wins_a_check(self) -> bool:
        """Whether a task that loses one check clearly gains another: the same ratio, with the sides swapped."""
        lost = self.broken | self.unsettled
        return any(max(self._odds(task_id, SIDES[::-1]).values()) >= _LIKELY for task_id in lost)

    def _odds(self, task_id: str, sides: Sequence[Side] = SIDES) -> dict[int, float]:
        old, new = (self._sampler.tallies[side, task_id] for side in sides)
        return {
            place: break_odds(old.passes[place], old.runs, new.passes[place], new.runs)
            for place in (WHOLE_TASK, *old.passes)
        }

    def _highest(self, task_id: str) -> float:
        return max(self._odds(task_id).values())

    def _settle(self, task_ids: Sequence[str]) -> list[str]:
        """Gives those that the room did not stretch to."""
        while True:
            odds = {each: self._highest(each) for each in task_ids if each not in self._sampler.errors}
            self._convict(odds)
            task_ids = [
                task_id
                for task_id in sorted(odds, key=odds.__getitem__, reverse=True)
                if task_id not in self.broken
                and odds[task_id] > _CLEARED
                and min(self._reruns(side, task_id) for side in SIDES) < MOST_RERUNS
            ]
            if not (wave := self._next_wave(task_ids)):
                return task_ids
            self._sampler.take(wave, "reruns")

    def _convict(self, odds: dict[str, float]) -> None:
        """Where k tasks reach a kth of the bar, all k are broken (Wang and Ramdas's e-BH), so many breaks cost less."""
        likely = [task_id for task_id in odds if task_id not in self.broken and odds[task_id] >= _LOWEST_BAR]
        likely.sort(key=odds.__getitem__, reverse=True)
        while likely and odds[likely[-1]] * (len(self.broken) + len(likely)) < self._bar:
            likely.pop()
        self.broken.update(likely)

    def _reruns(self, side: Side, task_id: str) -> int:
        return len(self._sampler.read(side, task_id, "rerun"))

    def _next_wave(self, likeliest_first: Sequence[str]) -> list[Need]:
        """Each task holds room for its next steps too, so a pool too small for them all still settles some."""
        left = self._sampler.left["reruns"]
        wave: list[Need] = []
        for task_id in likeliest_first:
            needs = [Need(side, task_id, "rerun", self._reruns(side, task_id) + 1) for side in self._to_run(task_id)]
            cost = self._sampler.cost(needs)
            if cost <= max(0, left):
                wave += needs
                left -= 6 * cost
        return wave

    def _to_run(self, task_id: str) -> Sequence[Side]:
        """The side that is likelier to clear it; or both, to save a wait, once it will probably need both."""
        odds = self._odds(task_id)
        place = max(odds, key=odds.__getitem__)
        old, new = (self._sampler.tallies[side, task_id] for side in SIDES)
        if old.runs != new.runs:
            return ("baseline",) if old.runs < new.runs else ("candidate",)
        if odds[place] >= _LIKELY:
            return SIDES
        return ("baseline",) if 2 * old.passes[place] <= old.runs else ("candidate",)
