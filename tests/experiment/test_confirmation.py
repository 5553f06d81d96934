import pytest

from superqode_opt.core.errors import TimedOutError, UnavailableError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.keeper import Keeper
from superqode_opt.gate.decision import Question
from tests.experiment.scripted import Script, tasks


def compare(script, count, pool=32, **options):
    experiment = script.experiment({"baseline": 1000, "reruns": pool}, **options)
    return experiment.compare(script.arm("old"), script.arm("new"), Question(tasks(count))).comparison


def passes(comparison):
    return not (comparison.errors or comparison.regressed)


def test_a_flaky_task_is_cleared_in_one_rerun():
    script = Script(lambda text, task, before: (text, task, before) != ("new", 0, 0))
    comparison = compare(script, 5)
    assert passes(comparison) and comparison.flaky == ("t0",)
    assert script.asked.total() == 11


def test_a_pool_too_small_for_every_suspect_convicts_some_and_blocks():
    script = Script(lambda text, task, before: text == "old")
    comparison = compare(script, 30)
    assert len(comparison.broken) == 2 and len(comparison.unsettled) == 28
    assert script.asked.total() <= 60 + 32


def test_an_empty_pool_blocks_a_suspect():
    comparison = compare(Script(lambda text, task, before: (text, task) != ("new", 0)), 5, pool=0)
    assert comparison.unsettled == ("t0",) and not passes(comparison)


def test_a_bad_variant_leaves_the_next_its_share_of_the_pool():
    script = Script(lambda text, task, before: text != "bad" and (text, task, before) != ("fine", 0, 0))
    experiment, question = script.experiment({"baseline": 1000, "reruns": 32}), Question(tasks(30))
    assert experiment.compare(script.arm("old"), script.arm("bad"), question, sharing=2).comparison.broken
    assert passes(experiment.compare(script.arm("old"), script.arm("fine"), question).comparison)


def test_an_error_gets_one_more_try():
    script = Script(lambda text, task, before: before > task or Outcome(f"t{task}", "error", 0.0, "no reply"))
    assert compare(script, 2).errors == ("t1",)


def test_the_second_look_catches_a_loss_that_no_single_task_shows():
    script = Script(lambda text, task, before: text == "old" or task >= 5 or before in (1, 2))
    comparison = compare(script, 30, pool=160)
    assert comparison.worse and not comparison.broken


def test_an_outage_in_the_second_look_does_not_clear_the_candidate():
    def answer(text, task, before):
        if text == "new" and before > 2:
            raise UnavailableError("no answer")
        return text == "old" or task >= 7 or before > 0

    comparison = compare(Script(answer), 30, pool=100, tolerated_outages=100)
    assert comparison.errors and not passes(comparison)


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_break_is_found_behind_an_unlucky_baseline_once_the_model_has_shown_noise(repeats):
    def answer(text, task, before):
        unlucky = (text, task, before) in {("old", 0, 0), ("new", 1, 0)}
        return not unlucky and (text, task) != ("new", 0) and task != 2

    assert compare(Script(answer), 20, repeats=repeats).broken == ("t0",)


def test_a_model_that_has_shown_no_noise_pays_for_no_rerun():
    script = Script(lambda text, task, before: task < 10)
    assert passes(compare(script, 20)) and script.asked.total() == 40


def test_reruns_and_errors_never_come_from_the_cache(tmp_path):
    def answer(text, task, before):
        return Outcome("t2", "error", 0.0) if task == 2 else (text, task) != ("new", 0)

    for first_pass in (1, 0):
        script = Script(answer)
        with Keeper(tmp_path, Journal(), "first samples") as keeper:
            assert compare(script, 3, keeper=keeper).broken == ("t0",)
        assert [script.asked["new", f"t{n}"] for n in range(3)] == [5 + first_pass, first_pass, 2]


@pytest.mark.parametrize("provider_is_down", [False, True])
def test_a_timeout_at_the_gate_is_the_candidates_error_unless_the_baseline_times_out_too(provider_is_down):
    def answer(text, task, before):
        if task == 1 and (text == "new" or (provider_is_down and before)):
            raise TimedOutError("no answer in time")
        return True

    if provider_is_down:
        with pytest.raises(TimedOutError):
            compare(Script(answer), 3)
    else:
        assert compare(Script(answer), 3).errors == ("t1",)
