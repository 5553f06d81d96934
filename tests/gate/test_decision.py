"""The decision on scripted samples, drawn the way that an experiment draws them."""

from collections import Counter
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.usage import Usage
from superqode_opt.gate.decision import Question, decide, weigh_edit
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import SIDES, Sample, Undrawn
from superqode_opt.gate.trial import Trial
from superqode_opt.runs.results import Fresh
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

ROOM = {"reruns": 160, "gain": 240}


def outcome(task_id, marks):
    """`marks` has a +, a - or a ? (the judge cannot tell) for each check, or is an E for an error."""
    if marks == "E":
        return Outcome(task_id, "error", 0.0, "filtered")
    checks = tuple(
        CheckResult("contains", mark == "+", id=f"c{at}", unsure=mark == "?") for at, mark in enumerate(marks)
    )
    score = marks.count("+") / len(marks)
    return Outcome(task_id, "passed" if score == 1 else "failed", score, "", marks, checks)


def answer(ask, model, drawn):
    while isinstance(found := ask(drawn.get), Undrawn):
        assert found.draws
        assert not drawn.keys() & set(found.draws)
        drawn |= {draw: Sample(outcome(draw.task_id, model(draw))) for draw in found.draws}
    return found


def run(tasks, goal="check", held_out=(), room=ROOM, **question):
    """`tasks` gives each side's marks, or a function of the draw. Gives the trial and the later draws."""

    def model(draw):
        marks = tasks[draw.task_id][SIDES.index(draw.side)]
        return marks(draw) if callable(marks) else marks

    drawn = {}
    listed = [Task(task_id, task_id, split="held-out" if task_id in held_out else "held-in") for task_id in tasks]
    asked = Question(listed, confirm=goal == "check", proof=goal == "proof", reworded=True, room=room, **question)
    decision = answer(lambda samples: decide(asked, samples), model, drawn)
    later = [draw for draw in drawn if draw.series or draw.retry]
    assert decision.spent == len(later)
    return Trial(Candidate(Snapshot("")), asked, decision), later


def many(prefix, count, baseline, candidate):
    return {f"{prefix}{number}": (baseline, candidate) for number in range(count)}


def at_first(first, later):
    return lambda draw: later if draw.series else first


def at_its_wording(exact, reworded):
    return lambda draw: reworded if draw.reworded else exact


def chance(rate, rng):
    return lambda draw: "+" if rng.random() < rate else "-"


@pytest.mark.parametrize(("failing", "second_tries"), [(0, 0), (2, 2), (20, 0)])
def test_equal_results_cost_only_a_second_try_of_a_few_failures(failing, second_tries):
    trial, later = run(many("ok", 5, "+", "+") | many("bad", failing, "-", "-"))
    assert (trial.verdict, trial.advice) == ("unchanged", "keep")
    assert [draw.side for draw in later] == ["baseline"] * second_tries


@pytest.mark.parametrize("goal", ["check", "proof"])
@pytest.mark.parametrize("sides", [("?", "+"), ("+?", "++"), ("-?+", "-++"), ("?", "?")])
def test_a_baseline_that_the_judge_cannot_tell_leaves_nothing_to_gain(sides, goal):
    trial, _ = run(many("t", 12, *sides), goal, held_out=[f"t{number}" for number in range(6)])
    assert (trial.verdict, trial.advice, trial.comparison.fixed) == ("unchanged", "keep", ())


@pytest.mark.parametrize("sides", [("?-", "++"), ("?-", "?+")])
def test_a_gain_beside_a_check_that_the_judge_cannot_tell_still_counts(sides):
    assert run(many("t", 3, *sides))[0].advice == "adopt"


def test_a_pass_that_the_judge_cannot_compare_is_nothing_to_trade_for_a_break():
    trial, _ = run({"doubt": ("?", "+"), "lost": ("+", "-")}, allow_regressions=True)
    assert trial.exit_code == 2


@pytest.mark.parametrize(("baseline", "exit_code"), [("+?", 1), (at_first("+?", "++"), 2), (at_first("+?", "+-"), 0)])
def test_a_baseline_that_the_judge_cannot_tell_hides_no_break(baseline, exit_code):
    trial, _ = run({"ok": ("+", "+"), "t": (baseline, "+-")}, "gate", whole_baseline=False)
    assert trial.exit_code == exit_code


@pytest.mark.parametrize("checks", [1, 2, 8])
def test_the_interval_of_a_check_won_in_every_pair_leaves_out_zero(checks):
    trial, _ = run({"ok": ("+", "+"), "t": ("-".ljust(checks, "+"), "+" * checks)}, "proof")
    low, high = Fresh.of(trial.decision.gain).gain_interval
    assert (trial.advice, low, high) == ("adopt", pytest.approx(0.26 / checks, abs=0.005), pytest.approx(1 / checks))


def test_the_same_words_after_other_work_are_a_second_sample():
    def later_samples(work_of):
        def sample(draw):
            return Sample(replace(outcome("t", "+" if draw.side == "baseline" else "-"), work=work_of(draw)))

        decision = decide(Question([Task("t", "t")], reworded=True, room=ROOM), sample)
        assert decision.comparison.broken == ("t",)
        return decision.spent

    assert later_samples(repr) == later_samples(lambda draw: "same") - 2


def test_the_baseline_runs_only_where_the_candidate_failed():
    tasks = many("ok", 6, "+", "+") | {"unlucky": ("+", at_first("-", "+"))}
    trial, later = run(tasks, "gate", whole_baseline=False)
    assert (trial.exit_code, list(trial.comparison.baseline.samples), len(later)) == (0, ["unlucky"], 1)


def test_a_rejection_has_the_whole_baseline():
    trial, _ = run({"up": ("-", "+"), "lost": ("+", "-")}, "gate", whole_baseline=False)
    assert (trial.comparison.broken, trial.comparison.fixed) == (("lost",), ("up",))


def test_a_fall_everywhere_is_caught_though_the_candidate_goes_first():
    trial, _ = run(many("t", 24, "+", chance(0.8, Random(1))), "gate", whole_baseline=False)
    assert (trial.harm, trial.comparison.broken) == ("worse", ())


def test_a_rollout_that_saw_no_change_serves_both_sides():
    def never_asked(draw):
        raise AssertionError(draw)

    tasks = {"blind": (never_asked, "-"), "seen": ("++", "++")}
    trial, later = run(tasks, saw_change=lambda outcome: outcome.task_id == "seen")
    assert (trial.verdict, trial.comparison.baseline.status("blind"), later) == ("unchanged", "failed", [])


def test_a_gain_on_rollouts_that_saw_no_change_is_none():
    trial, _ = run(many("t", 7, "-", "+"), saw_change=lambda outcome: outcome.passed)
    assert trial.advice == "keep"


def test_a_reply_that_is_repeated_word_for_word_confirms_no_break():
    trial, later = run(many("ok", 6, "+", "+") | {"lost": ("+", "-")})
    assert (trial.verdict, trial.advice, trial.comparison.broken) == ("regressed", "keep", ("lost",))
    assert Counter((draw.task_id, draw.reworded) for draw in later) == {("lost", True): 8, ("lost", False): 2}


def test_a_lost_check_is_a_break_in_a_task_that_fails_anyway():
    trial, _ = run({"t": ("++--", "-++-")})
    assert trial.verdict == "regressed"
    assert trial.comparison.reruns["t"].lost_checks == ("c0",)


def test_a_gain_in_checks_alone_is_a_gain():
    tasks = many("t", 8, "--", "+-")
    trial, later = run(tasks, held_out=list(tasks))
    assert (trial.verdict, trial.advice, later) == ("improved", "adopt", [])


@pytest.mark.parametrize(
    ("sides", "standing"),
    [
        (("+", at_first("-", "+")), "flaky"),
        ((at_its_wording("+", "-"), "-"), "fragile"),
    ],
)
def test_luck_and_wording_are_named_and_do_not_block(sides, standing):
    trial, _ = run(many("ok", 20, "+", "+") | {"t": sides})
    assert trial.comparison.passes()
    assert getattr(trial.comparison, standing) == ("t",)


@pytest.mark.parametrize(("baseline_tips", "harm"), [(False, "break"), (True, "none")])
def test_wording_excuses_a_loss_only_as_far_as_it_loses_the_baseline_as_much(baseline_tips, harm):
    tasks = many("ok", 7, "+", "+") | many("lost", 2, "+", at_its_wording("-", "+"))
    tasks["other"] = (at_its_wording("+", "-") if baseline_tips else "+", "+")
    trial, _ = run(tasks, "gate")
    assert trial.harm == harm
    assert set(trial.comparison.broken or trial.comparison.fragile) >= {"lost0", "lost1"}


def test_wording_is_no_excuse_where_the_room_runs_out():
    tasks = many("ok", 9, "+", "+") | {"lost": ("+", at_its_wording("-", "+"))}
    assert run(tasks, "gate", room={"reruns": 12, "gain": 0})[0].harm == "doubt"


def test_a_chance_failure_beside_a_fix_drops_no_candidate():
    tasks = {"fixed": ("-", "+")} | many("unlucky", 3, "+", at_first("-", "+"))
    assert run(tasks, "gate")[0].may_be_staged
    assert run(tasks, "proof")[0].advice == "adopt"


def test_a_proved_fix_is_not_advised_where_other_tasks_lose_more():
    def mostly_fails(draw):
        return "+" if draw.series == "repeat" else "-"

    tasks = {"fixed": ("-", "+")} | many("worse", 2, "+", mostly_fails) | many("ok", 4, "+", "+")
    assert run(tasks, "proof")[0].advice == "keep"


def test_a_check_that_is_mostly_lost_is_found_before_a_gain_is_advised():
    def one_in_five(draw):
        return "+" if draw.number % 5 == 0 and draw.series != "rerun" else "-"

    tasks = many("fixed", 3, "-", "+") | {"weakened": ("+", one_in_five), "noisy": ("+", at_first("-", "+"))}
    trial, _ = run(tasks, "proof")
    assert (trial.advice, trial.comparison.broken) == ("trade", ("weakened",))


def test_a_tipped_task_is_weighed_against_all_that_the_baseline_solves():
    tasks = many("ok", 5, "+", "+") | {"lost": ("+", at_its_wording("-", "+")), "tips": (at_its_wording("+", "-"), "+")}
    assert run(tasks, "gate", whole_baseline=False)[0].harm == "none"


def test_the_cheaper_task_proves_the_claim():
    prices = {"cheap": 0.15, "dear": 1.66}
    drawn = Counter()

    @cache
    def sample(draw):
        drawn[draw.task_id] += bool(draw.series)
        found = outcome(draw.task_id, "+" if draw.side == "candidate" else "-")
        return Sample(replace(found, usage=Usage(cost=prices[draw.task_id])))

    decision = decide(Question([Task(name, name) for name in prices], proof=True, room=ROOM), sample)
    assert decision.gain.standing == "shown"
    assert drawn["cheap"] > 2 * drawn["dear"]


def test_on_a_noisy_model_a_break_behind_an_unlucky_baseline_is_found():
    trial, _ = run({"noisy": ("+", at_first("-", "+")), "hidden": (at_first("-", "+"), "-")}, goal="gate")
    assert trial.comparison.broken == ("hidden",)


def test_a_small_pool_settles_some_suspects_and_blocks_on_the_rest():
    trial, later = run(many("t", 8, "+", "-") | many("up", 8, "-", "+"), goal="gate", room={"reruns": 20, "gain": 0})
    assert len(later) <= 20
    assert trial.comparison.broken
    assert len(trial.comparison.broken + trial.comparison.unsettled) == 8


def test_an_empty_pool_never_passes_a_suspect():
    trial, _ = run({"t": ("+", at_first("-", "+"))}, room={"reruns": 0, "gain": 0})
    assert (trial.verdict, trial.comparison.unsettled) == ("regressed", ("t",))


def test_a_loss_everywhere_is_caught_though_no_task_is_broken():
    trial, _ = run(many("t", 60, "+", chance(0.75, Random(1))), allow_regressions=True)
    assert (trial.verdict, trial.comparison.worse) == ("regressed", True)


def test_more_comparisons_raise_the_bar():
    costs = [len(run({"t": ("+", "-")}, comparisons=count)[1]) for count in (1, 20)]
    assert costs[0] < costs[1]


def test_the_gate_alone_pays_nothing_to_confirm_a_gain():
    trial, later = run(many("t", 2, "-", "+"), goal="gate")
    assert (trial.comparison.net_gain, trial.decision.gain, later) == (True, None, [])


def test_the_samples_that_chose_a_candidate_confirm_nothing():
    lucky = many("t", 7, at_first("-", "+"), "+")
    assert run(lucky)[0].advice == "adopt"
    assert run(lucky, goal="proof")[0].advice == "keep"


def test_one_fixed_task_is_adopted_on_fresh_samples_and_is_not_improved():
    trial, later = run(many("ok", 6, "+", "+") | {"t": ("-", "+")}, goal="proof")
    assert (trial.verdict, trial.advice) == ("inconclusive", "adopt")
    assert Counter((draw.task_id, draw.series) for draw in later) == {("t", "confirm"): 12}


def test_a_steady_trade_is_not_paid_for_over_and_over():
    trial, later = run(many("up", 4, "-", "+") | many("lost", 3, "+", "-"), goal="proof")
    assert trial.advice == "trade"
    assert sum(draw.series == "confirm" for draw in later) == 12


def test_with_no_room_to_confirm_the_advice_is_to_measure():
    trial, _ = run(many("t", 7, "-", "+"), goal="proof", room={"reruns": 32, "gain": 0})
    assert (trial.advice, trial.decision.gain.standing) == ("measure", "wants_samples")


@pytest.mark.parametrize(
    ("fixed", "failing", "advice"),
    [(5, 5, "adopt"), (2, 2, "adopt"), (3, 12, "adopt"), (3, 30, "measure"), (0, 12, "keep")],
)
def test_own_tasks_stand_in_only_where_the_held_out_ones_are_too_few(fixed, failing, advice):
    held_out = many("out", failing, "-", "-") | many("out", fixed, "-", "+")
    trial, _ = run(many("in", 7, "-", "+") | held_out, goal="proof", held_out=list(held_out))
    assert trial.advice == advice
    assert trial.verdict == ("improved" if fixed == 5 else "inconclusive")


@pytest.mark.parametrize(("allowed", "verdict"), [(False, "regressed"), (True, "improved")])
def test_a_held_out_break_under_a_clear_gain_is_a_trade(allowed, verdict):
    held_out = many("out", 12, "-", "+") | {"lost": ("+", "-")}
    tasks = {"in": ("-", "+")} | held_out
    trial, _ = run(tasks, goal="proof", held_out=list(held_out), allow_regressions=allowed)
    assert (trial.verdict, trial.advice) == (verdict, "trade")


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

    trial, _ = run({"t": (seldom_fails, at_first("-", "+"))}, "gate")
    assert (trial.comparison.flaky, trial.comparison.fragile) == (("t",), ())


def test_a_lead_that_the_budget_cut_short_is_advised_more_samples():
    tasks = many("up", 4, "-", "+") | {"noisy": (at_first("-", "+"), at_first("+", "-"))}
    trial, _ = run(tasks, "proof", room={"reruns": 0, "gain": 10})
    assert (trial.decision.gain.standing, trial.advice) == ("wants_samples", "measure")


@pytest.mark.parametrize("first", ["out0", "in"])
def test_one_prompt_under_several_ids_is_not_improved(first):
    held_out = many("out", 8, "-", "+")
    twins = {task_id: first for task_id in held_out if task_id != first}
    trial, _ = run({"in": ("-", "+")} | held_out, held_out=list(held_out), twins=twins)
    assert trial.verdict == "inconclusive"


def test_a_worked_example_counts_against_a_candidate_and_never_for_it():
    assert run({"t": ("-", "+")}, examples=["t"])[0].verdict == "unchanged"
    assert run({"t": ("+", "-")}, examples=["t"])[0].verdict == "regressed"


def test_an_error_gets_a_second_try_and_then_never_passes_for_proof():
    fixed = many("up", 6, "-", "+")
    passing = run(fixed | {"t": ("+", lambda draw: "+" if draw.retry else "E")}, held_out=list(fixed))[0]
    assert passing.verdict == "improved"
    for sides, advice in ((("+", "E"), "keep"), (("E", "+"), "measure"), (("+", at_first("-", "E")), "keep")):
        trial, _ = run(fixed | {"t": sides}, held_out=list(fixed))
        assert (trial.verdict, trial.advice, trial.comparison.errors) == (None, advice, ("t",))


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
    assert answer(lambda samples: weigh_edit(["a", "b"], 24, Objective(), samples), model, drawn).standing == standing
    assert {draw.series for draw in drawn} == {"confirm"}
