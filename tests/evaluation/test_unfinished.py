"""Rollouts that spend and give no outcome: lost with a worker, or cut short by an outage."""

from contextlib import closing

import pytest

from superqode_opt.core.errors import BudgetError, FatalError, UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Usage
from superqode_opt.evaluation.budget import CapError, Caps
from superqode_opt.evaluation.executor import LostError
from superqode_opt.evaluation.journal import Journal
from tests.evaluation.scripted import Script, tasks


def losing(count, times=1, **options):
    def answer(text, task, before):
        if task < count and before < times:
            raise LostError
        return Outcome(f"t{task}", "passed", 1.0, usage=Usage(1, cost=1.0))

    return Script(answer, **options)


def test_a_lost_rollout_is_redone_and_counted_also_after_a_resume(tmp_path):
    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        (card,) = losing(2).evaluator({"baseline": 5}, journal=journal).scorecards(["a"], tasks(5), "baseline")
    with closing(Journal.reopen(tmp_path / "journal")) as reopened:
        assert (card.score, journal.paid.total(), reopened.paid.total()) == (1.0, 7, 7)


@pytest.mark.parametrize(
    ("pot", "caps", "error"),
    [("baseline", Caps(rollouts=6), CapError), ("baseline", Caps(cost=6.0), CapError), ("search", None, BudgetError)],
)
def test_redoing_never_passes_a_cap(pot, caps, error):
    script = losing(2, ceiling=1.0)
    with pytest.raises(error):
        script.evaluator({pot: 6}, caps=caps).scorecards(["a"], tasks(5), pot)
    assert 5 <= script.asked.total() <= 6


def test_a_rollout_that_keeps_ending_its_worker_becomes_an_error():
    script = losing(1, times=99)
    (card,) = script.evaluator({"baseline": 2}).scorecards(["a"], tasks(2), "baseline")
    assert list(card.with_status("error")) == ["t0"] and script.asked["a", "t0"] == 3


@pytest.mark.parametrize("error", [UnavailableError, FatalError])
def test_calls_paid_before_an_outage_count_against_the_cost_cap(tmp_path, error):
    def answer(*_):
        raise error("down", Usage(2, cost=0.75))

    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        evaluator = Script(answer, ceiling=1.0).evaluator({"baseline": 3}, journal=journal, caps=Caps(cost=3.0))
        with pytest.raises(error):
            evaluator.scorecards(["a"], tasks(3), "baseline")
    with closing(Journal.reopen(tmp_path / "journal")) as journal:
        assert (journal.cost, journal.paid.total()) == (2.25, 0)
        resumed = losing(0, ceiling=1.0).evaluator({"baseline": 3}, journal=journal, caps=Caps(cost=3.0))
        with pytest.raises(CapError):
            resumed.scorecards(["a"], tasks(3), "baseline")
