"""The exact tests and intervals behind the gate."""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, stdev

GAIN_LEVEL = 0.05
FEWEST_TASKS_FOR_A_GAIN = math.ceil(-math.log2(GAIN_LEVEL))
ENOUGH_HELD_OUT = 20
"""Fewer seldom show even a large gain."""
_GRID = 24
_MOST_FOR_AN_EXACT_TEST = 200
_Z_95 = NormalDist().inv_cdf(0.975)


def sign_flip_p(differences: Iterable[float]) -> float:
    """One-sided and paired: the chance of a total this high if each difference's sign were a coin's.

    With differences of 1 and -1 alone, this is the sign test. Sizes are rounded to a grid, which keeps it exact.
    """
    changed = [difference for difference in differences if abs(difference) > 1e-9]
    if not changed:
        return 1.0
    largest = max(map(abs, changed))
    sizes = [max(1, round(_GRID * abs(difference) / largest)) for difference in changed]
    step = math.gcd(*sizes)
    sizes = [size // step for size in sizes]
    gained = sum(size for size, difference in zip(sizes, changed, strict=True) if difference > 0)
    if len(sizes) > _MOST_FOR_AN_EXACT_TEST:
        return NormalDist(sum(sizes) / 2, math.hypot(*sizes) / 2).cdf(sum(sizes) - gained + 0.5)
    # One integer holds, in fields of `width` bits, the number of ways to reach each total.
    width, ways = len(sizes) + 1, 1
    for size in sorted(sizes):
        ways += ways << size * width
    # Modulo 2**width - 1, a number is the sum of its fields.
    return float((ways >> gained * width) % ((1 << width) - 1) / (1 << len(sizes)))


def wilson_interval(rate: float, tasks: int) -> tuple[float, float]:
    """95%, over tasks: repeats of one task are not independent evidence about the next task."""
    if not tasks:
        return 0.0, 1.0
    weight = _Z_95**2 / tasks
    centre = (rate + weight / 2) / (1 + weight)
    half = _Z_95 * math.sqrt(rate * (1 - rate) / tasks + weight / (4 * tasks)) / (1 + weight)
    return max(0.0, min(rate, centre - half)), min(1.0, max(rate, centre + half))


def difference_interval(differences: Sequence[float]) -> tuple[float, float]:
    """95%, for the mean of paired differences of pass rates.

    One imagined gain and one loss are added (Bonett and Price), so that few or equal differences give a wide interval.
    """
    padded = [*differences, 1.0, -1.0]
    centre, half = fmean(padded), _Z_95 * stdev(padded) / math.sqrt(len(padded))
    mean = fmean(differences) if differences else 0.0
    return max(-1.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))


def tasks_to_show(gain_share: float, loss_share: float) -> int | None:
    """About how many tasks would show a gain, if these shares of them went up and down. None: no number would."""
    if gain_share <= loss_share:
        return None
    changed = gain_share + loss_share
    # The sign test's normal form, with a continuity correction, solved for the number of tasks.
    root = NormalDist().inv_cdf(1 - GAIN_LEVEL) * math.sqrt(changed)
    net = gain_share - loss_share
    normal = ((root + math.sqrt(root**2 + 4 * net)) / (2 * net)) ** 2
    return math.ceil(max(normal, FEWEST_TASKS_FOR_A_GAIN / gain_share))
