"""A binary search whose answers may be wrong, for the passage that one task lacks.

The suspects stand in a row. A trial shows the model the first few, and the task holds once they reach the passage that
it lacks. Of two passages that cover for each other this finds the first, where leaving out one at a time finds neither.
The task's chances of holding, with that passage and without it, are unknown and are integrated out.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from superqode_opt.gate.odds import log_chance

_LUCK = (0.3, 12.0)
"""A Beta prior on holding without the passage: rare, unless this task shows otherwise."""


class Probe(NamedTuple):
    reach: int
    """How many of the suspects were shown."""
    held: bool


def chances(prior: Sequence[float], probes: Sequence[Probe], reliability: tuple[float, float]) -> list[float]:
    """For each reach from 0, the chance that it is the least that the task needs.

    `prior` is the same before any trial. `reliability` is a Beta prior on holding with all that is needed.
    """
    weights = list(prior)
    edges = sorted({0, len(weights), *(each.reach + 1 for each in probes)})
    for first, end in pairwise(edges):
        enough = [each.held for each in probes if each.reach >= first]
        short = [each.held for each in probes if each.reach < first]
        likelihood = _likelihood(enough, *reliability) * _likelihood(short, *_LUCK)
        weights[first:end] = [weight * likelihood for weight in weights[first:end]]
    total = sum(weights)
    return [weight / total for weight in weights]


def next_reach(chance: Sequence[float]) -> int:
    """The one that is nearest to a coin's toss, which tells the most."""
    suffices = list(accumulate(chance))
    above = bisect_left(suffices, 0.5)
    if above and 0.5 - suffices[above - 1] < suffices[above] - 0.5:
        return above - 1
    return above


def _likelihood(results: Sequence[bool], held: float, failed: float) -> float:
    return math.exp(log_chance(sum(results), len(results), (held, failed)))
