"""Each bar is an error rate: between equal sides, the odds reach it no more often than it says."""

from collections import Counter

import pytest

from superqode_opt.gate.odds import break_odds, lead_odds


def chance_of_reaching(bar, odds, steps):
    """Exact, with a look after every sample. A step gives each next state with its chance."""
    reached = 0.0
    states = Counter({steps(None): 1.0})
    for _ in range(40):
        later = Counter()
        for state, chance in states.items():
            for following, share in steps(state):
                if odds(*following) >= bar:
                    reached += chance * share
                else:
                    later[following] += chance * share
        states = later
    return reached


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5, 0.7, 0.9, 0.98])
def test_a_false_break_is_as_rare_as_its_bar_at_any_pass_rate(rate):
    def steps(state):
        if state is None:
            return 0, 0, 0, 0
        old_passes, old_runs, new_passes, new_runs = state
        results = ((1, rate), (0, 1 - rate))
        if old_runs < new_runs:
            return [((old_passes + hit, old_runs + 1, new_passes, new_runs), share) for hit, share in results]
        return [((old_passes, old_runs, new_passes + hit, new_runs + 1), share) for hit, share in results]

    assert 0 < chance_of_reaching(50, break_odds, steps) <= 1 / 50


def test_a_false_lead_is_as_rare_as_its_bar():
    def steps(state):
        if state is None:
            return 0, 0
        wins, losses = state
        return [((wins + 1, losses), 0.5), ((wins, losses + 1), 0.5)]

    assert 1 / 50 < chance_of_reaching(20, lead_odds, steps) <= 1 / 20


def test_the_other_side_being_ahead_is_no_evidence():
    assert break_odds(6, 45, 45, 45) == 0
    assert lead_odds(0, 60) <= 1
