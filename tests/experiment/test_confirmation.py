import pytest

from benchmarks import gate as benchmark
from superqode_opt.core.errors import UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.cache import OutcomeCache
from superqode_opt.experiment.confirmation import Gate
from tests.experiment.scripted import Script, tasks


def gate(script, count, pool=32, **options):
    return Gate(
        script.evaluator({"baseline": 1000, "reruns": pool}, **options), "old", tasks(count), ("baseline",), "reruns"
    )


def test_a_flaky_task_is_cleared_with_no_rerun_of_the_baseline():
    script = Script(lambda text, task, before: (text, task, before) != ("new", 0, 0))
    comparison = gate(script, 5).compare("new")
    assert comparison.passes() and comparison.flaky == ("t0",)
    assert script.asked.total() == 12 and script.asked["old", "t0"] == 1


def test_a_pool_too_small_for_every_suspect_convicts_some_and_blocks():
    script = Script(lambda text, task, before: text == "old")
    comparison = gate(script, 30).compare("new")
    assert len(comparison.broken) == 4 and len(comparison.unsettled) == 26
    assert script.asked.total() == 60 + 32


def test_an_empty_pool_blocks_a_suspect():
    comparison = gate(Script(lambda text, task, before: (text, task) != ("new", 0)), 5, pool=0).compare("new")
    assert comparison.unsettled == ("t0",) and not comparison.passes()


def test_a_bad_variant_leaves_the_next_its_share_of_the_pool():
    script = Script(lambda text, task, before: text != "bad" and (text, task, before) != ("fine", 0, 0))
    shared = gate(script, 30)
    shared.measure("old", "bad", "fine")
    assert shared.compare("bad").broken
    assert shared.compare("fine").passes()


def test_an_error_gets_one_more_try():
    script = Script(lambda text, task, before: before > task or Outcome(f"t{task}", "error", 0.0, "no reply"))
    assert gate(script, 2).compare("new").errors == ("t1",)


def test_the_second_look_catches_a_loss_that_no_single_task_shows():
    script = Script(lambda text, task, before: text == "old" or task >= 5 or before in (1, 2))
    comparison = gate(script, 30).compare("new")
    assert comparison.worse and not comparison.broken


def test_an_outage_in_the_second_look_does_not_clear_the_candidate():
    def answer(text, task, before):
        if text == "new" and before > 2:
            raise UnavailableError("no answer")
        return text == "old" or task >= 3 or before > 0

    comparison = gate(Script(answer), 30, tolerated_outages=7).compare("new")
    assert set(comparison.errors) == {"t0", "t1", "t2"} and not comparison.passes()


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_break_is_found_behind_an_unlucky_baseline_once_the_model_has_shown_noise(repeats):
    def answer(text, task, before):
        unlucky = (text, task, before) in {("old", 0, 0), ("new", 1, 0)}
        return not unlucky and (text, task) != ("new", 0) and task != 2

    assert gate(Script(answer), 20, repeats=repeats).compare("new").broken == ("t0",)


def test_a_model_that_has_shown_no_noise_pays_for_no_rerun():
    script = Script(lambda text, task, before: task < 10)
    assert gate(script, 20).compare("new").passes() and script.asked.total() == 40


def test_reruns_and_errors_never_come_from_the_cache(tmp_path):
    def answer(text, task, before):
        return Outcome("t2", "error", 0.0) if task == 2 else (text, task) != ("new", 0)

    for first_pass in (1, 0):
        script = Script(answer)
        assert gate(script, 3, cache=OutcomeCache(tmp_path, "script")).compare("new").broken == ("t0",)
        assert [script.asked["new", f"t{n}"] for n in range(3)] == [4 + first_pass, first_pass, 2]


def test_the_benchmark_runs_and_a_model_with_no_noise_is_never_misjudged():
    cell = benchmark.measure(30, 0.0, trials=20)
    assert (cell["harmless", "rejected"], cell["one broken", "rejected"]) == (0, 1)
