from dataclasses import replace

import pytest

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.comparison import Comparison, verdict_on
from superqode_opt.gate.suspects import MOST_RERUNS, Reruns

STATUS = {"+": "passed", "-": "failed", "!": "error"}


def outcomes(marks, task_id="t0"):
    return tuple(Outcome(task_id, STATUS[mark], float(mark == "+")) for mark in marks)


def compared(before, after, **reruns):
    """A mark for each task; `t0=(baseline's, candidate's)` gives a task's re-runs."""
    cards = (Scorecard({f"t{n}": outcomes(mark, f"t{n}") for n, mark in enumerate(row)}) for row in (before, after))
    return Comparison(*cards, {name: Reruns(*map(outcomes, sides)) for name, sides in reruns.items()})


BROKEN, FLAKY = ("++++", "----"), ("", "++")


@pytest.mark.parametrize(
    ("baseline", "candidate", "standing"),
    [
        ("", "", "unsettled"),
        (*FLAKY, "flaky"),
        (*BROKEN, "broken"),
        ("+++-", "----", "unsettled"),
        ("++++++", "+-----", "broken"),
        ("----", "----", "flaky"),
        ("+++!", "----", "error"),
        ("", "+!", "error"),
    ],
)
def test_standing(baseline, candidate, standing):
    assert Reruns(outcomes(baseline), outcomes(candidate)).standing == standing


def chance_of_conviction(old_rate, new_rate, reruns=Reruns()):  # noqa: B008
    """Exact, over every path that the re-runs can take."""
    if reruns.standing != "unsettled":
        return float(reruns.standing == "broken")
    old, new = reruns.wanted
    assert old + new > 0 and max(len(reruns.baseline) + old, len(reruns.candidate) + new) <= MOST_RERUNS
    paths = [(reruns, 1.0)]
    for side, rate in [("baseline", old_rate)] * old + [("candidate", new_rate)] * new:
        paths = [
            (replace(so_far, **{side: getattr(so_far, side) + outcomes(mark)}), chance * step)
            for so_far, chance in paths
            for mark, step in (("+", rate), ("-", 1 - rate))
            if step
        ]
    return sum(chance * chance_of_conviction(old_rate, new_rate, path) for path, chance in paths)


@pytest.mark.parametrize("rate", [0.3, 0.4, 0.5, 0.7, 0.9])
def test_an_unchanged_suspect_is_rarely_convicted_for_all_the_looks_at_it(rate):
    assert chance_of_conviction(rate, rate) < 0.025


def test_an_outright_break_is_convicted():
    assert chance_of_conviction(1.0, 0.0) == 1
    assert chance_of_conviction(0.9, 0.0) > 0.99


@pytest.mark.parametrize(
    ("comparison", "strict", "allowing"),
    [
        (None, "inconclusive", "inconclusive"),
        (compared("-----", "+++++"), "improved", "improved"),
        (compared("----+", "+++++"), "inconclusive", "inconclusive"),
        (compared("+" + "-" * 9, "-" + "+" * 9, t0=BROKEN), "regressed", "improved"),
        (compared("+" + "-" * 9, "-" + "+" * 9, t0=FLAKY), "improved", "improved"),
        (compared("+" + "-" * 9, "-" + "+" * 9), "inconclusive", "improved"),
        (compared("!" + "-" * 9, "+" * 10), "inconclusive", "inconclusive"),
        (compared("+" * 9, "-" * 9, **{f"t{n}": FLAKY for n in range(9)}), "regressed", "regressed"),
    ],
)
def test_verdict(comparison, strict, allowing):
    assert verdict_on(comparison, allow_regressions=False) == strict
    assert verdict_on(comparison, allow_regressions=True) == allowing


def test_an_error_is_not_a_wrong_answer_and_no_flag_lets_it_pass():
    comparison = compared("+-", "!+")
    assert (comparison.errors, comparison.broken, comparison.regressed) == (("t0",), (), False)
    assert not comparison.passes(allow_regressions=True)


def test_a_worked_example_counts_only_against_the_candidate():
    gained = replace(compared("--", "+-"), examples={"t0"})
    assert (gained.fixed, gained.net_gain, gained.candidate_score) == ((), False, 0)
    assert replace(compared("+-", "-+", t0=BROKEN), examples={"t0"}).broken == ("t0",)


def test_a_part_names_only_its_own_tasks():
    assert compared("++", "--", t0=BROKEN, t1=BROKEN).only(["t1"]).broken == ("t1",)
