"""Does the candidate take less money or time? An exact sign-flip test on fresh pairs, in dollars or in seconds.

The pairs are not scaled, so a saving on cheap tasks cannot hide a rise on a dear one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.usage import Usage
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.loss import Passes
from superqode_opt.gate.samples import Pair
from superqode_opt.gate.statistics import sign_flip_p
from superqode_opt.gate.totals import GainStanding

Resource = Literal["cost", "time"]

_PASSES_AT_LOOK = (1, 2, 3, 4, 6, 8, 12, 16)
_LEVEL = 0.005
"""Of each look, so all eight together stay under 4%."""
_WORTH_PROVING = 0.2
"""Sampling stops once a saving of this share is unlikely and none is in sight. A smaller one is dear to prove."""
_UNLIKELY = 0.05
_IN_SIGHT = 0.1
_RULED_OUT = 0.025
"""The level of each end of an interval."""


@dataclass(frozen=True)
class Bills:
    """What one rollout takes on average. Costs are US dollars, and None where the price is unknown."""

    cost_before: float | None
    cost_after: float | None
    seconds_before: float
    seconds_after: float

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> "Bills":
        seconds = _means(amounts("time", pairs))
        if any(outcome.usage.cost is None for pair in pairs for outcome in pair):
            return cls(None, None, *seconds)
        return cls(*_means(amounts("cost", pairs)), *seconds)

    @classmethod
    def of_every_sample(cls, comparison: Comparison) -> "Bills | None":
        """Each task counts once, however often it ran."""
        pairs = []
        for task_id in comparison.measured:
            pairs.append((_mean_bill(comparison.baseline, task_id), _mean_bill(comparison.candidate, task_id)))
        return cls.of(pairs) if pairs else None


def _mean_bill(card: Scorecard, task_id: str) -> Outcome:
    samples = card.samples[task_id]
    total = Usage.total(outcome.usage for outcome in samples)
    count = len(samples)
    cost = None if total.cost is None else total.cost / count
    usage = Usage(input_tokens=total.input_tokens // count, cost=cost, cache_saving=total.cache_saving / count)
    return replace(samples[0], usage=usage, seconds=fmean(outcome.seconds for outcome in samples))


@dataclass(frozen=True)
class Saving:
    standing: GainStanding
    of: Resource
    tasks: int
    samples: int = 0
    """Of each side."""
    share: float | None = None
    """Of what the baseline takes. None where the budget paid for no fresh pair."""
    interval: tuple[float, float] | None = None
    """95%, on these tasks."""
    p_value: float = 1.0
    bills: Bills | None = None


def amounts(resource: Resource, pairs: Sequence[Pair]) -> list[tuple[float, float]]:
    """What each side took. Each input token gets the same discount, whichever side happened to meet a warm cache."""
    if resource == "time":
        return [(old.seconds, new.seconds) for old, new in pairs]
    total = Usage.total(outcome.usage for pair in pairs for outcome in pair)
    discount = total.cache_saving / max(1, total.input_tokens)

    def price(usage: Usage) -> float:
        return (usage.cost or 0.0) + usage.cache_saving - discount * usage.input_tokens

    return [(price(old.usage), price(new.usage)) for old, new in pairs]


def share_saved(taken: Sequence[tuple[float, float]]) -> float:
    before = sum(old for old, _ in taken)
    if before <= 0:
        return 0.0
    return 1 - sum(new for _, new in taken) / before


def prove_saving(passes: Passes, resource: Resource) -> Saving:
    standing: GainStanding = "wants_samples"
    for total in _PASSES_AT_LOOK:
        if not passes.draw_up_to(total) or passes.sampler.errors:
            break
        taken = amounts(resource, passes.pairs)
        if _chance_of_more_than(0.0, taken) <= _LEVEL:
            standing = "shown"
            break
        if _is_hopeless(taken) or passes.done == _PASSES_AT_LOOK[-1]:
            standing = "none"
            break
    pairs = passes.pairs
    if not pairs:
        return Saving("wants_samples", resource, len(passes.task_ids))
    taken = amounts(resource, pairs)
    return Saving(
        standing=standing,
        of=resource,
        tasks=len(passes.task_ids),
        samples=len(pairs),
        share=share_saved(taken),
        interval=_interval(taken),
        p_value=_chance_of_more_than(0.0, taken),
        bills=Bills.of(pairs),
    )


def _chance_of_more_than(share: float, taken: Sequence[tuple[float, float]]) -> float:
    """The p-value of the claim that more than this share is saved."""
    return sign_flip_p((1 - share) * old - new for old, new in taken)


def _chance_of_less_than(share: float, taken: Sequence[tuple[float, float]]) -> float:
    return sign_flip_p(new - (1 - share) * old for old, new in taken)


def _is_hopeless(taken: Sequence[tuple[float, float]]) -> bool:
    in_sight = _chance_of_more_than(0.0, taken) <= _IN_SIGHT
    return not in_sight and _chance_of_less_than(_WORTH_PROVING, taken) <= _UNLIKELY


def _interval(taken: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The shares that the test does not rule out, found by halving. It reaches no lower than a doubling."""
    share = share_saved(taken)
    ends = []
    for far, chance in ((min(-1.0, share), _chance_of_more_than), (1.0, _chance_of_less_than)):
        near = share
        for _ in range(12):
            middle = (near + far) / 2
            if chance(middle, taken) <= _RULED_OUT:
                far = middle
            else:
                near = middle
        ends.append(far)
    return ends[0], ends[1]


def _means(taken: Sequence[tuple[float, float]]) -> tuple[float, float]:
    return fmean(old for old, _ in taken), fmean(new for _, new in taken)
