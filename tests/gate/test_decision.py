"""The decision on scripted samples, drawn the way that an experiment draws them."""

from collections import Counter
from random import Random

import pytest

from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.gate.decision import Question, decide, weigh_edit
from superqode_opt.gate.samples import SIDES, Draw, Sample, Wanted
from superqode_opt.tasks.task import Task

ROOM = {"reruns": 160, "gain": 240}


def outcome(task_id, marks):
    """`marks` has a + or a - for each check, or is an E for an error."""
    if marks == "E":
        return Outcome(task_id, "error", 0.0, "filtered")
    checks = tuple(CheckResult("contains", mark == "+", id=f"c{at}") for at, mark in enumerate(marks))
    return Outcome(task_id, "failed" if "-" in marks else "passed", marks.count("+") / len(marks), "", marks, checks)


def answer(ask, model, drawn):
    while isinstance(found := ask(drawn.get), Wanted):
        assert found.draws
        assert not drawn.keys() & set(found.draws)
        drawn |= {draw: Sample(outcome(draw.task_id, model(draw))) for draw in found.draws}
    return found


def run(tasks, goal="check", held_out=(), room=ROOM, **question):
    """`tasks` gives each side's marks, or a function of the draw. Gives the decision and the later draws."""

    def model(draw):
        marks = tasks[draw.task_id][SIDES.index(draw.side)]
        return marks(draw) if callable(marks) else marks

    first = [Draw(side, task_id, "", 0) for side in SIDES for task_id in tasks]
    drawn = {draw: Sample(outcome(draw.task_id, model(draw)), free=True) for draw in first}
    listed = [Task(task_id, task_id, split="held-out" if task_id in held_out else "held-in") for task_id in tasks]
    asked = Question(listed, confirm=goal == "check", proof=goal == "proof", reworded=True, room=room, **question)
    decision = answer(lambda samples: decide(asked, samples), model, drawn)
    later = [draw for draw in drawn if draw not in first]
    assert decision.spent == len(later)
    return decision, later


def many(prefix, count, baseline, candidate):
    return {f"{prefix}{number}": (baseline, candidate) for number in range(count)}


def at_first(first, later):
    return lambda draw: later if draw.series else first


def at_its_wording(exact, reworded):
    return lambda draw: reworded if draw.reworded else exact


def chance(rate, rng):
    return lambda draw: "+" if rng.random() < rate else "-"


def test_equal_results_cost_nothing_more():
    decision, later = run(many("ok", 5, "+", "+") | many("bad", 5, "-", "-"))
    assert (decision.verdict, decision.advice, later) == ("unchanged", "keep", [])


def test_a_break_is_confirmed_without_one_exact_repeat():
    decision, later = run(many("ok", 6, "+", "+") | {"lost": ("+", "-")})
    assert (decision.verdict, decision.advice, decision.comparison.broken) == ("regressed", "keep", ("lost",))
    assert len(later) == 8
    assert all(draw.reworded and draw.task_id == "lost" for draw in later)


def test_a_lost_check_is_a_break_in_a_task_that_fails_anyway():
    decision, _ = run({"t": ("++--", "-++-")})
    assert decision.verdict == "regressed"
    assert decision.comparison.reruns["t"].lost_checks == ("c0",)


def test_a_gain_in_checks_alone_is_a_gain():
    tasks = many("t", 6, "--", "+-")
    decision, later = run(tasks, held_out=list(tasks))
    assert (decision.verdict, decision.advice, later) == ("improved", "adopt", [])


@pytest.mark.parametrize(
    ("sides", "standing"),
    [
        (("+", at_first("-", "+")), "flaky"),
        ((at_first("+", "-"), "-"), "flaky"),
        (("+", at_its_wording("-", "+")), "fragile"),
        ((at_its_wording("+", "-"), "-"), "fragile"),
    ],
)
def test_luck_and_wording_are_named_and_do_not_block(sides, standing):
    decision, _ = run(many("ok", 20, "+", "+") | {"t": sides})
    assert decision.comparison.passes()
    assert getattr(decision.comparison, standing) == ("t",)


def test_on_a_noisy_model_a_break_behind_an_unlucky_baseline_is_found():
    decision, _ = run({"noisy": ("+", at_first("-", "+")), "hidden": (at_first("-", "+"), "-")}, goal="gate")
    assert decision.comparison.broken == ("hidden",)


def test_a_small_pool_settles_some_suspects_and_blocks_on_the_rest():
    decision, later = run(many("t", 8, "+", "-") | many("up", 8, "-", "+"), goal="gate", room={"reruns": 20, "gain": 0})
    assert len(later) <= 20
    assert decision.comparison.broken
    assert len(decision.comparison.broken + decision.comparison.unsettled) == 8


def test_an_empty_pool_never_passes_a_suspect():
    decision, _ = run({"t": ("+", at_first("-", "+"))}, room={"reruns": 0, "gain": 0})
    assert (decision.verdict, decision.comparison.unsettled) == ("regressed", ("t",))


def test_a_loss_everywhere_is_caught_though_no_task_is_broken():
    decision, _ = run(many("t", 60, "+", chance(0.75, Random(1))), allow_regressions=True)
    assert (decision.verdict, decision.comparison.worse) == ("regressed", True)


def test_more_comparisons_raise_the_bar():
    costs = [len(run({"t": ("+", "-")}, comparisons=count)[1]) for count in (1, 20)]
    assert costs[0] < costs[1]


def test_the_gate_alone_pays_nothing_to_confirm_a_gain():
    decision, later = run(many("t", 2, "-", "+"), goal="gate")
    assert (decision.comparison.net_gain, decision.gain, later) == (True, None, [])


def test_the_samples_that_chose_a_candidate_confirm_nothing():
    lucky = many("t", 7, at_first("-", "+"), "+")
    assert run(lucky)[0].advice == "adopt"
    assert run(lucky, goal="proof")[0].advice == "keep"


def test_one_fixed_task_is_adopted_on_fresh_samples_and_is_not_improved():
    decision, later = run(many("ok", 6, "+", "+") | {"t": ("-", "+")}, goal="proof")
    assert (decision.verdict, decision.advice) == ("inconclusive", "adopt")
    assert Counter((draw.task_id, draw.series) for draw in later) == {("t", "confirm"): 10}


def test_a_steady_trade_is_not_paid_for_over_and_over():
    decision, later = run(many("up", 4, "-", "+") | many("lost", 3, "+", "-"), goal="proof")
    assert decision.advice == "trade"
    assert sum(draw.series == "confirm" for draw in later) == 28


def test_with_no_room_to_confirm_the_advice_is_to_measure():
    decision, _ = run(many("t", 7, "-", "+"), goal="proof", room={"reruns": 32, "gain": 0})
    assert (decision.advice, decision.gain.standing) == ("measure", "wants_samples")


@pytest.mark.parametrize(
    ("fixed", "failing", "advice"),
    [(5, 5, "adopt"), (2, 2, "adopt"), (3, 12, "adopt"), (3, 30, "measure"), (0, 12, "keep")],
)
def test_own_tasks_stand_in_only_where_the_held_out_ones_are_too_few(fixed, failing, advice):
    held_out = many("out", failing, "-", "-") | many("out", fixed, "-", "+")
    decision, _ = run(many("in", 7, "-", "+") | held_out, goal="proof", held_out=list(held_out))
    assert decision.advice == advice
    assert decision.verdict == ("improved" if fixed == 5 else "inconclusive")


@pytest.mark.parametrize(("allowed", "verdict"), [(False, "regressed"), (True, "improved")])
def test_a_held_out_break_under_a_clear_gain_is_a_trade(allowed, verdict):
    held_out = many("out", 12, "-", "+") | {"lost": ("+", "-")}
    tasks = {"in": ("-", "+")} | held_out
    decision, _ = run(tasks, goal="proof", held_out=list(held_out), allow_regressions=allowed)
    assert (decision.verdict, decision.advice) == (verdict, "trade")


def test_allowing_regressions_allows_no_pure_loss():
    assert run({"t": ("+", "-")}, allow_regressions=True)[0].verdict == "regressed"
    assert run({"t": ("+", "-"), "up": ("-", "+")}, allow_regressions=True)[0].verdict == "inconclusive"


@pytest.mark.parametrize("goal", ["check", "gate"])
@pytest.mark.parametrize("unlucky", [1, 3])
def test_a_baseline_that_failed_by_chance_pays_for_no_break(goal, unlucky):
    tasks = {"lost": ("+", "-")} | many("t", unlucky, at_first("-", "+"), "+")
    assert run(tasks, goal, allow_regressions=True)[0].verdict == "regressed"


def test_one_check_for_another_is_a_trade_that_can_be_allowed():
    assert run({"t": ("+-", "-+")}, "gate", allow_regressions=True)[0].verdict == "inconclusive"


def test_a_chance_failure_on_a_model_that_mostly_passes_is_not_called_fragile():
    def seldom_fails(draw):
        return "-" if draw.series == "rerun" and draw.number == 0 else "+"

    decision, _ = run({"t": (seldom_fails, at_first("-", "+"))}, "gate")
    assert (decision.comparison.flaky, decision.comparison.fragile) == (("t",), ())


def test_a_lead_that_the_budget_cut_short_is_advised_more_samples():
    tasks = many("up", 4, "-", "+") | {"noisy": (at_first("-", "+"), at_first("+", "-"))}
    decision, _ = run(tasks, "proof", room={"reruns": 0, "gain": 10})
    assert (decision.gain.p_value, decision.advice) == (pytest.approx(6 / 32), "measure")


@pytest.mark.parametrize("first", ["out0", "in"])
def test_one_prompt_under_several_ids_is_not_improved(first):
    held_out = many("out", 8, "-", "+")
    twins = {task_id: first for task_id in held_out if task_id != first}
    decision, _ = run({"in": ("-", "+")} | held_out, held_out=list(held_out), twins=twins)
    assert decision.verdict == "inconclusive"


def test_a_worked_example_counts_against_a_candidate_and_never_for_it():
    assert run({"t": ("-", "+")}, examples=["t"])[0].verdict == "unchanged"
    assert run({"t": ("+", "-")}, examples=["t"])[0].verdict == "regressed"


def test_an_error_gets_a_second_try_and_then_never_passes_for_proof():
    fixed = many("up", 6, "-", "+")
    passing = run(fixed | {"t": ("+", lambda draw: "+" if draw.retry else "E")}, held_out=list(fixed))[0]
    assert passing.verdict == "improved"
    for sides, advice in ((("+", "E"), "keep"), (("E", "+"), "measure"), (("+", at_first("-", "E")), "keep")):
        decision, _ = run(fixed | {"t": sides}, held_out=list(fixed))
        assert (decision.verdict, decision.advice, decision.comparison.errors) == (None, advice, ("t",))


@pytest.mark.parametrize("seed", range(25))
def test_no_decision_passes_its_room(seed):
    rng = Random(seed)
    tasks = {f"t{at}": (chance(rng.random(), rng), chance(rng.random(), rng)) for at in range(rng.randint(1, 14))}
    room = {"reruns": rng.randrange(40), "gain": rng.randrange(60)}
    held_out = [task_id for task_id in tasks if rng.random() < 0.5]
    _, later = run(tasks, goal=rng.choice(["gate", "check", "proof"]), held_out=held_out, room=room)
    assert len(later) <= sum(room.values())


@pytest.mark.parametrize(("with_it", "standing"), [("+", "shown"), ("-", "none")])
def test_an_edit_is_weighed_on_fresh_samples_alone(with_it, standing):
    drawn = {}
    model = lambda draw: with_it if draw.side == "candidate" else "-"  # noqa: E731
    assert answer(lambda samples: weigh_edit(["a", "b"], 24, samples), model, drawn).standing == standing
    assert {draw.series for draw in drawn} == {"confirm"}
