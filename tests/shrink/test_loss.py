"""The proof that a shorter candidate loses less than the margin."""

from random import Random

from superqode_opt.gate.objective import fewer_tokens
from tests.gate.test_decision import at_first, chance, many, run

SHORTER = fewer_tokens(5, or_a_gain=False)


def test_a_few_tasks_give_the_bound_that_they_can_on_fresh_samples():
    trial, later = run(many("t", 7, "++", "++"), "proof", objective=SHORTER)
    loss = trial.decision.loss
    assert (trial.advice, loss.samples, len(later), loss.on_few_tasks) == ("adopt", 21, 42, True)
    assert 0.17 < loss.at_most < 0.19


def test_on_a_few_tasks_a_loss_that_breaks_no_check_is_seldom_advised():
    rng = Random(0)
    tasks = many("t", 7, "+", chance(0.8, rng))
    assert sum(run(tasks, "proof", objective=SHORTER)[0].advice == "adopt" for _ in range(20)) <= 1


def test_on_a_few_tasks_a_check_that_the_baseline_passes_half_of_the_time_may_not_be_lost():
    def every_other(draw):
        return "+" * 7 + ("+" if draw.number % 2 else "-")

    trial, _ = run(many("t", 6, "+", "+") | {"lost": (every_other, "+" * 7 + "-")}, "proof", objective=SHORTER)
    assert (trial.advice, trial.decision.loss.doubts) == ("keep", ("lost",))


def test_a_margin_that_is_less_than_one_of_many_tasks_asks_for_more_tasks():
    trial, later = run(many("t", 30, "+", "+"), "proof", objective=fewer_tokens(1, or_a_gain=False))
    assert (trial.advice, trial.decision.loss.standing, later) == ("measure", "wants_tasks", [])


def test_ties_show_it_only_when_there_are_enough_of_them():
    tasks = many("t", 20, "+", "+")
    assert run(tasks, "proof", objective=SHORTER, room={"reruns": 160, "gain": 120})[0].advice == "measure"
    trial, later = run(tasks, "proof", objective=SHORTER)
    assert (trial.advice, trial.decision.loss.samples, len(later)) == ("adopt", 100, 200)
    assert 0.04 < trial.decision.loss.at_most < 0.05


def test_the_samples_that_chose_the_candidate_do_not_count():
    tasks = many("lucky", 3, at_first("-", "+"), at_first("+", "-")) | many("t", 30, "+", "+")
    trial, _ = run(tasks, "proof", objective=SHORTER)
    assert trial.advice == "keep"
    assert trial.decision.loss.size > 0.05


def test_enough_held_out_tasks_decide_alone_so_that_the_others_cannot_hide_a_loss():
    unseen = many("new", 100, "+", "+")
    trial, later = run(many("t", 50, "+", "+") | unseen, "proof", held_out=unseen, objective=SHORTER)
    assert (trial.advice, trial.decision.loss.held_out, trial.decision.loss.tasks, later) == ("adopt", True, 100, [])


def test_a_gain_in_total_does_not_hide_a_task_that_the_baseline_failed_by_chance():
    unlucky = lambda draw: "+" if draw.series == "confirm" and draw.number % 2 else "-"  # noqa: E731
    tasks = many("t", 40, chance(0.6, Random(1)), "+") | {"lost": (unlucky, "-"), "hard": ("-", "-")}
    trial, _ = run(tasks, "proof", held_out=tasks, objective=SHORTER)
    assert trial.decision.loss.at_most < 0
    assert (trial.decision.loss.doubts, trial.advice) == (("lost",), "keep")


def test_a_break_is_refused_however_small_the_total_loss():
    trial, _ = run(many("t", 200, "+", "+") | {"rare": ("++", "+-")}, "proof", objective=SHORTER)
    assert (trial.verdict, trial.advice) == ("regressed", "keep")


def test_a_loss_at_the_margin_is_seldom_advised_and_no_loss_mostly_is():
    def advised(after):
        rng, room = Random(0), {"reruns": 0, "gain": 800}
        tasks = many("t", 50, chance(0.98, rng), chance(after, rng))
        return sum(
            run(tasks, "proof", objective=SHORTER, room=room)[0].decision.loss.standing == "shown" for _ in range(20)
        )

    assert advised(0.93) <= 2
    assert advised(0.98) >= 16
