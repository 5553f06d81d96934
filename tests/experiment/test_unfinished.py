"""Rollouts that spend and give no outcome: lost with a worker, or cut short by an outage."""

import itertools
from contextlib import closing

import pytest

from superqode_opt.core.errors import CapError, FatalError, UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import Caps
from superqode_opt.experiment.executor import LostError
from superqode_opt.experiment.journal import Journal
from superqode_opt.harness.harness import Harness
from tests.experiment.scripted import Script, tasks


def losing(count, times=1, **options):
    def answer(text, task, before):
        if task < count and before < times:
            raise LostError
        return Outcome(f"t{task}", "passed", 1.0, usage=Usage(1, cost=1.0))

    return Script(answer, **options)


def test_a_lost_rollout_is_redone_and_counted_also_after_a_resume(tmp_path):
    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        (card,) = losing(2).experiment({"baseline": 5}, journal=journal).scorecards(["a"], tasks(5), "baseline")
    with closing(Journal.reopen(tmp_path / "journal")) as reopened:
        assert (card.score, journal.paid.total(), reopened.paid.total()) == (1.0, 7, 7)


@pytest.mark.parametrize("caps", [Caps(rollouts=6), Caps(cost=6.0)])
def test_redoing_never_passes_a_cap(caps):
    script = losing(2, ceiling=1.0)
    with pytest.raises(CapError):
        script.experiment({"baseline": 6}, caps=caps).scorecards(["a"], tasks(5), "baseline")
    assert 5 <= script.asked.total() <= 6


def test_the_search_pays_for_its_own_losses_and_a_resume_sees_the_same(tmp_path):
    script, cards = losing(2), []
    Journal.create(tmp_path / "journal", {}).close()
    for _ in range(2):
        with closing(Journal.reopen(tmp_path / "journal")) as journal:
            experiment = script.experiment({"search": 6}, journal=journal)
            cards += experiment.scorecards(["a"], tasks(5), "search")
            assert (script.asked.total(), experiment.budget.left("search")) == (6, 0)
    assert cards[0] == cards[1] and len(cards[0].with_status("error")) == 1


def test_a_rollout_that_keeps_ending_its_worker_becomes_an_error():
    script = losing(1, times=99)
    (card,) = script.experiment({"baseline": 2}).scorecards(["a"], tasks(2), "baseline")
    assert list(card.with_status("error")) == ["t0"] and script.asked["a", "t0"] == 3


@pytest.mark.parametrize(("every", "cap"), [(7, 20), (5, 45), (11, 70)])
def test_an_optimization_that_loses_rollouts_counts_them_and_keeps_its_cap(cli, referee, monkeypatch, every, cap):
    run, numbers = Harness.roll_out, itertools.count(1)

    def sometimes_lost(harness, text, task):
        outcome = run(harness, text, task)
        if next(numbers) % every == 0:
            raise LostError
        return outcome

    monkeypatch.setattr(Harness, "roll_out", sometimes_lost)
    served = referee(held_in=12, held_out=6)
    inputs = ["house-style", "--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--reflection-lm", "reflector"]
    flags = ["--max-metric-calls", cap, "--max-workers", 1, "--live", "--json"]
    result = cli("skills", "optimize", *inputs, *flags, cwd=served.root)
    assert result.code == 0, result.stderr
    assert result.json["total_rollouts"] == served.stats()["rollouts"] and result.json["total_metric_calls"] <= cap


@pytest.mark.parametrize("error", [UnavailableError, FatalError])
def test_calls_paid_before_an_outage_count_against_the_cost_cap(tmp_path, error):
    def answer(*_):
        raise error("down", Usage(2, cost=0.75))

    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        experiment = Script(answer, ceiling=1.0).experiment({"baseline": 3}, journal=journal, caps=Caps(cost=3.0))
        with pytest.raises(error):
            experiment.scorecards(["a"], tasks(3), "baseline")
    with closing(Journal.reopen(tmp_path / "journal")) as journal:
        assert (journal.cost, journal.paid.total()) == (2.25, 0)
        resumed = losing(0, ceiling=1.0).experiment({"baseline": 3}, journal=journal, caps=Caps(cost=3.0))
        with pytest.raises(CapError):
            resumed.scorecards(["a"], tasks(3), "baseline")
