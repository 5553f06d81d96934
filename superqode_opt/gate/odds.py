"""The one rule: draw until the odds for a claim reach its bar, or until the claim is no longer worth a rollout.

The odds say how much likelier the samples are if the claim holds than if both sides are alike. Between equal sides
they are a fair bet, so the chance that they ever reach a bar is at most one in that bar, however often they are looked
at and wherever the next sample is drawn (Ville's inequality). So each bar is an error rate. The other numbers here
only decide what is bought: they can miss a finding, and never make a false one.
"""

import math
from functools import cache

BREAK_BAR = 50
"""For each task and check that is tested, so that all of them together raise a false alarm in at most 2%."""
WEAKENED_BAR = 12
"""The same, for a check that is only mostly lost. It is lower because a false alarm here only holds back a gain."""
LOSS_BAR = 200
GAIN_BAR = 25

CLEARED = 0.15
"""Odds under which a claim is given up."""
SUSPECT = 2.0
"""Odds that are worth more rollouts. A task that has them when the rollouts run out is not let through."""

Prior = tuple[float, float]
"""A beta distribution, which says what a claim expects."""

_SOLVED = (5.0, 0.7)
"""The baseline's pass rate on a check that is broken."""
LOST = (0.2, 10.0)
"""The candidate's pass rate on it."""
WEAKENED = (1.0, 3.5)
"""The same, where the model still gets it right now and then without the rule."""
_LEADING = (2.0, 0.6)
"""The share of the differing pairs that the better side wins."""

_LARGEST_EXPONENT = 700.0


@cache
def break_odds(old_passes: int, old_runs: int, new_passes: int, new_runs: int, lost: Prior = LOST) -> float:
    """The odds that the candidate has lost what the baseline passes, against the one pass rate that fits both best."""
    if new_passes * old_runs > old_passes * new_runs:  # One rate fits a gain badly too, but that is no break.
        return 0.0
    broken = log_chance(old_passes, old_runs, _SOLVED) + log_chance(new_passes, new_runs, lost)
    runs = old_runs + new_runs
    passes = old_passes + new_passes
    alike = sum(count * math.log(count / runs) for count in (passes, runs - passes) if count)
    return math.exp(min(_LARGEST_EXPONENT, broken - alike))


def lead_odds(wins: int, losses: int) -> float:
    """The odds that one side wins more pairs than a coin would give it. A tie says nothing."""
    pairs = wins + losses
    log_odds = log_chance(wins, pairs, _LEADING) + pairs * math.log(2)
    if wins <= losses:  # A coin explains a run of losses badly too, but that is no lead.
        log_odds = min(0.0, log_odds)
    return math.exp(min(_LARGEST_EXPONENT, log_odds))


def log_chance(hits: int, tries: int, prior: Prior) -> float:
    """Of one sequence of results, on average over the rates that the prior expects."""
    return _log_beta(prior[0] + hits, prior[1] + tries - hits) - _log_beta(*prior)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
