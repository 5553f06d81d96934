import threading
import time
from contextlib import closing
from random import Random

import pytest

from superqode_opt.core.errors import BudgetError, CancelledError, CapError, FatalError, InputError
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import Caps, Rate
from superqode_opt.experiment.journal import Journal, ProposalEntry
from superqode_opt.experiment.keeper import Keeper
from tests.experiment.scripted import Script, tasks


def passing():
    return Script(lambda *_: True)


@pytest.fixture
def path(tmp_path):
    """A journal of five rollouts."""
    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        passing().experiment({"search": 5}, journal=journal).scorecards(["a"], tasks(5), "search")
    return tmp_path / "journal"


@pytest.mark.parametrize("seed", range(20))
def test_a_cost_cap_holds_under_concurrency_and_is_used_up(seed):
    rng, billed = Random(seed), []
    costs, cap = [rng.choice([0.05, 0.5, 1.0]) for _ in range(100)], rng.uniform(0.5, 20)

    def answer(text, task, before):
        billed.append(costs[task])
        time.sleep(costs[task] / 1000)
        return Outcome(f"t{task}", "passed", 1.0, usage=Usage(1, cost=costs[task]))

    experiment = Script(answer, ceiling=1.0).experiment(
        {"search": 100}, workers=rng.randint(2, 32), caps=Caps(cost=cap, rate=Rate(0.5))
    )
    with pytest.raises(CapError, match="--max-cost"):
        experiment.scorecards(["a"], tasks(100), "search")
    assert cap - 1.0 < sum(billed) <= cap
    assert (experiment.journal.cost or 0) == pytest.approx(sum(billed))


def test_a_batch_that_does_not_fit_runs_nothing_and_a_repeat_is_free():
    script = passing()
    experiment = script.experiment({"search": 5})
    with pytest.raises(BudgetError):
        experiment.scorecards(["a"], tasks(6), "search")
    assert not script.asked
    experiment.scorecards(["a", "a"], tasks(5), "search")
    experiment.scorecards(["a"], tasks(5), "search")
    assert script.asked.total() == 5


def test_a_resumed_search_that_takes_another_path_still_keeps_its_cap(path):
    script = passing()
    with closing(Journal.reopen(path)) as journal, pytest.raises(BudgetError, match="--max-metric-calls"):
        script.experiment({"search": 7}, journal=journal).scorecards(["b"], tasks(5), "search")
    assert not script.asked


def test_rollouts_in_flight_are_kept_when_another_stops_the_run():
    together = threading.Barrier(4)

    def answer(text, task, before):
        together.wait(5)
        if not task:
            raise FatalError("bad key")
        time.sleep(0.05)
        return True

    experiment = Script(answer).experiment({"search": 4})
    with pytest.raises(FatalError):
        experiment.scorecards(["a"], tasks(4), "search")
    assert experiment.journal.paid.total() == 3


def test_a_monitor_that_cancels_does_not_wait_for_stuck_rollouts():
    release = threading.Event()

    class Cancelling(Monitor):
        def progressed(self, progress):
            raise CancelledError

    experiment = Script(lambda text, task, before: not task or release.wait(3)).experiment(
        {"search": 4}, monitor=Cancelling()
    )
    with pytest.raises(CancelledError):
        experiment.scorecards(["a"], tasks(4), "search")
    release.set()
    assert experiment.journal.paid.total() == 1


def test_a_journal_cut_at_any_byte_keeps_its_whole_lines(path):
    data = path.read_bytes()
    for size in range(data.index(b"\n") + 1, len(data) + 1, 23):
        path.write_bytes(data[:size])
        script = passing()
        with closing(Journal.reopen(path)) as journal:
            script.experiment({"search": 5}, journal=journal).scorecards(["a"], tasks(5), "search")
        assert script.asked.total() == 6 - data[:size].count(b"\n")
        with closing(Journal.reopen(path)) as journal:
            assert journal.paid.total() == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [(b':"rollout"', b':"r"', "line 2: is damaged"), (b": 2,", b": 99,", "version 99"), (b"{", b"", "not a journal")],
)
def test_a_journal_that_cannot_be_read_says_why_and_is_left_alone(path, old, new, message):
    path.write_bytes(damaged := path.read_bytes().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        Journal.reopen(path)
    assert path.read_bytes() == damaged


def test_half_a_surrogate_pair_and_controls_are_stored(tmp_path):
    odd = "a\ud83d\x00\x1b[2J\u2028\r\n"
    script = Script(lambda *_: Outcome("t0", "failed", 0.0, odd, odd, (CheckResult("regex", False, odd),), odd))
    with closing(Journal.create(tmp_path / "journal", {})) as journal:
        experiment = script.experiment({"search": 1}, journal=journal, keeper=Keeper(tmp_path, journal))
        (card,) = experiment.scorecards(["a"], tasks(1), "search")
        journal.add(ProposalEntry("key", Transcript(odd)))
    assert card.typical("t0").output == odd.replace("\ud83d", "?")
    with closing(Journal.reopen(tmp_path / "journal")) as again:
        assert (again.outcomes, again.proposals) == (journal.outcomes, journal.proposals)


def test_a_damaged_store_is_a_miss_and_is_started_anew(tmp_path, caplog):
    def paid():
        script = passing()
        with Keeper(tmp_path, Journal(), "all") as keeper:
            script.experiment({"search": 1}, keeper=keeper).scorecards(["a"], tasks(1), "search")
        return script.asked.total()

    assert [paid(), paid()] == [1, 0]
    next(tmp_path.rglob("*.sqlite")).write_text("{" * 200)
    assert [paid(), paid(), paid()] == [1, 1, 0]
    assert caplog.text.count("cannot be used") == 1
