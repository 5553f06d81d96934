"""The exact tests and intervals behind the gate."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist, fmean, stdev

GAIN_LEVEL = 0.05
FEWEST_TASKS_FOR_A_GAIN = math.ceil(-math.log2(GAIN_LEVEL))
_Z_95 = NormalDist().inv_cdf(0.975)


def fisher_p(better_passes: int, better_runs: int, worse_passes: int, worse_runs: int) -> float:
    """One-sided: the chance that two equal sides would split their passes at least this unevenly."""
    passes = better_passes + worse_passes
    ways = sum(
        math.comb(better_runs, won) * math.comb(worse_runs, passes - won) for won in range(better_passes, passes + 1)
    )
    return ways / math.comb(better_runs + worse_runs, passes)


def sign_flip_p(differences: Iterable[int]) -> float:
    """One-sided and paired: the chance of a total this high if each difference's sign were a coin's.

    With differences of 1 and -1 alone, this is the sign test.
    """
    changed = [difference for difference in differences if difference]
    chances = {0: 1.0}
    for size, count in Counter(map(abs, changed)).items():
        spread = [(heads, chance) for heads in range(count + 1) if (chance := _binomial(count, heads)) > 1e-18]
        combined: defaultdict[int, float] = defaultdict(float)
        for total, so_far in chances.items():
            for heads, chance in spread:
                combined[total + size * (2 * heads - count)] += so_far * chance
        chances = combined
    observed = sum(changed)
    return min(1.0, math.fsum(chance for total, chance in chances.items() if total >= observed))


def _binomial(tosses: int, heads: int) -> float:
    ways = math.lgamma(tosses + 1) - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1)
    return math.exp(ways - tosses * math.log(2))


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
