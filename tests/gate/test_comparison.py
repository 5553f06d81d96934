from dataclasses import replace

import pytest

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question, decide
from superqode_opt.gate.samples import Draw, Sample
from superqode_opt.gate.suspects import MOST_RERUNS, Reruns
from superqode_opt.tasks.task import Task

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


def verdict(before, after, reruns=None, **asked):
    """`reruns` gives the mark of every re-run of the baseline and of the candidate. With none, there is no pool."""
    tasks = [Task(f"t{n}", "", split="held-out") for n in range(len(before))]
    rows = {"baseline": before, "candidate": after}
    samples = {
        Draw(side, task.id): Sample(*outcomes(mark, task.id))
        for side, row in rows.items()
        for task, mark in zip(tasks, row, strict=True)
    }
    question = Question(tasks, room=1000 if reruns else 0, **asked)
    while hasattr(answer := decide(question, samples), "draws"):
        samples |= {draw: Sample(*outcomes(reruns[draw.side == "candidate"], draw.task_id)) for draw in answer.draws}
    return answer.verdict


@pytest.mark.parametrize(
    ("marks", "strict", "allowing"),
    [
        (("-----", "+++++"), "improved", "improved"),
        (("----+", "+++++"), "inconclusive", "inconclusive"),
        (("+" + "-" * 9, "-" + "+" * 9, "+-"), "regressed", "improved"),
        (("+" + "-" * 9, "-" + "+" * 9, "++"), "improved", "improved"),
        (("+" + "-" * 9, "-" + "+" * 9), "inconclusive", "improved"),
        (("!" + "-" * 9, "+" * 10), "inconclusive", "inconclusive"),
        (("+" * 9, "-" * 9, "++"), "regressed", "regressed"),
    ],
)
def test_the_verdict_of_a_proof(marks, strict, allowing):
    assert verdict(*marks, proof=True) == strict
    assert verdict(*marks, proof=True, allow_regressions=True) == allowing


def test_an_error_is_not_a_wrong_answer_and_no_flag_lets_it_pass():
    comparison = compared("+-", "!+")
    assert (comparison.errors, comparison.broken, comparison.regressed) == (("t0",), (), False)
    assert verdict("+-", "!+", allow_regressions=True) is None


def test_a_worked_example_counts_only_against_the_candidate():
    gained = replace(compared("--", "+-"), examples={"t0"})
    assert (gained.fixed, gained.net_gain, gained.candidate_score) == ((), False, 0)
    assert replace(compared("+-", "-+", t0=BROKEN), examples={"t0"}).broken == ("t0",)


def test_a_part_names_only_its_own_tasks():
    assert compared("++", "--", t0=BROKEN, t1=BROKEN).only(["t1"]).broken == ("t1",)
