"""Each statistic against a reference that shares no formula with it."""

from fractions import Fraction
from itertools import product
from math import comb
from random import Random

import pytest

from superqode_opt.gate.statistics import (
    FEWEST_TASKS_FOR_A_GAIN,
    GAIN_LEVEL,
    difference_interval,
    sign_flip_p,
    tasks_to_show,
    wilson_interval,
)


def test_sign_flip_equals_a_count_of_every_choice_of_signs():
    rng = Random(0)
    for _ in range(150):
        differences = [rng.randint(-3, 3) for _ in range(rng.randint(0, 9))]
        totals = [sum(signed) for signed in product(*((value, -value) for value in differences))]
        assert sign_flip_p(differences) == pytest.approx(sum(t >= sum(differences) for t in totals) / len(totals))


def test_sign_flip_stays_close_on_too_many_differences_to_count():
    exact = Fraction(sum(comb(2000, heads) for heads in range(1050, 2001)), 2**2000)
    assert sign_flip_p([1] * 1050 + [-1] * 950) == pytest.approx(float(exact), rel=1e-2)


def test_sign_flip_takes_fractions():
    assert sign_flip_p([0.5, 0.25, -0.25, 1e-12]) == sign_flip_p([2, 1, -1]) == 3 / 8


def test_the_fewest_tasks_that_can_show_a_gain():
    assert sign_flip_p([1] * FEWEST_TASKS_FOR_A_GAIN) <= GAIN_LEVEL < sign_flip_p([1] * (FEWEST_TASKS_FOR_A_GAIN - 1))


@pytest.mark.parametrize(("passes", "tasks"), [(1, 29), (15, 148), (81, 263), (7, 8)])
def test_wilson_ends_where_the_score_test_just_rejects(passes, tasks):
    low, high = wilson_interval(passes / tasks, tasks)
    scores = [(passes / tasks - end) / (end * (1 - end) / tasks) ** 0.5 for end in (low, high)]
    assert scores == pytest.approx([1.959964, -1.959964], abs=1e-5)


def test_intervals_are_wide_where_little_is_known():
    assert wilson_interval(0.0, 0) == (0.0, 1.0)
    assert wilson_interval(1.0, 3) == pytest.approx((0.4385, 1.0), abs=1e-4)
    assert difference_interval([]) == (-1.0, 1.0)
    assert difference_interval([0.0] * 5)[1] > 0.3


@pytest.mark.parametrize(("tasks", "up", "down"), [(8, 0.5, 0.0), (20, 0.1, 0.1), (40, 0.3, 0.05)])
def test_the_interval_of_a_gain_covers_the_truth(tasks, up, down):
    rng = Random(tasks)
    draws = (rng.choices([1.0, -1.0, 0.0], [up, down, 1 - up - down], k=tasks) for _ in range(400))
    assert sum(low <= up - down <= high for low, high in map(difference_interval, draws)) / 400 >= 0.92


@pytest.mark.parametrize(("up", "down"), [(0.5, 0.0), (0.1, 0.0), (0.3, 0.1), (0.2, 0.15)])
def test_the_tasks_said_to_be_needed_are_about_enough_and_no_more(up, down):
    def p_at(tasks):
        return sign_flip_p([1] * round(up * tasks) + [-1] * round(down * tasks))

    needed = tasks_to_show(up, down)
    assert p_at(needed * 1.15) <= GAIN_LEVEL < p_at(needed * 0.7)
    assert tasks_to_show(down, up) is None
