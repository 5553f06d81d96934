"""The proof of a saving, on scripted bills."""

from dataclasses import replace
from functools import cache
from random import Random

import pytest

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Usage
from superqode_opt.gate.decision import Question, decide
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import Sample
from superqode_opt.gate.trial import Trial
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

PASSED = Outcome("", "passed", 1.0)


def trial(bill, room=224):
    """`bill` gives each draw's usage."""
    tasks = [Task(str(number), "", split="held-in") for number in range(7)]
    objective = Objective(seeks_gain=False, margin=0.05, saves="cost")
    question = Question(tasks, objective, proof=True, room={"reruns": 160, "gain": room})
    decision = decide(question, cache(lambda draw: Sample(replace(PASSED, usage=bill(draw)))))
    return Trial(Candidate(Snapshot()), question, decision)


def noisy(share, seed=0):
    rng = Random(seed)
    return lambda draw: Usage(1, cost=rng.lognormvariate(0, 0.2) * (1 - share if draw.side == "candidate" else 1))


def test_a_real_saving_is_advised_with_an_interval_that_holds_it():
    found = trial(noisy(0.3))
    low, high = found.decision.saving.interval
    assert found.advice == "adopt" and 0 < low < 0.3 < high < 0.5


def test_no_saving_is_seldom_advised():
    assert sum(trial(noisy(0.0, seed)).advice == "adopt" for seed in range(20)) <= 1


@pytest.mark.parametrize("warm", ["baseline", "candidate"])
@pytest.mark.parametrize(("tokens", "advice"), [(1000, "keep"), (600, "adopt")])
def test_a_warm_cache_on_one_side_neither_makes_a_saving_nor_hides_one(warm, tokens, advice):
    def bill(draw):
        sent = tokens if draw.side == "candidate" else 1000
        saving = 0.9 * sent / 1000 if draw.side == warm else 0.0
        return Usage(1, sent, cost=sent / 1000 - saving, cache_saving=saving)

    found = trial(bill)
    assert (found.advice, found.decision.saving.share) == (advice, pytest.approx(1 - tokens / 1000))


def test_savings_on_cheap_tasks_do_not_hide_a_rise_on_the_dear_one():
    def bill(draw):
        before, after = (2.0, 2.6) if draw.task_id == "0" else (0.1, 0.05)
        return Usage(1, cost=after if draw.side == "candidate" else before)

    assert trial(bill).advice == "keep"


def test_the_samples_that_chose_the_candidate_show_no_saving():
    assert (
        trial(lambda draw: Usage(1, cost=0.1 if (draw.side, draw.series) == ("candidate", "") else 1)).advice == "keep"
    )


def test_a_budget_that_ends_early_asks_for_more():
    assert [trial(noisy(0.3), room).advice for room in (0, 14)] == ["measure", "measure"]
