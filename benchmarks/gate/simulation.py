"""The product's decision and pools, on a simulated model that answers each draw as it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from typing import Literal

from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.experiment.budget import gain_pool, rerun_pool
from superqode_opt.gate.decision import Decision, Question, decide
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import SIDES, Draw, Sample
from superqode_opt.gate.trial import Trial
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

Goal = Literal["pull request", "gate", "check", "proof"]
"""`check --changed`, an optimization's gate, `check --candidate`, or the proof of an optimization's winner."""
Model = Callable[[Draw], Outcome]
Rates = Sequence[Sequence[float]]
"""For each task, the chance that each of its checks passes."""


@dataclass(frozen=True)
class Result:
    trial: Trial
    rollouts: int
    """Of both sides, with the first pass."""


@cache
def outcome_of(results: tuple[bool, ...]) -> Outcome:
    checks = tuple(CheckResult("contains", passed, id=f"check {at}") for at, passed in enumerate(results, start=1))
    return Outcome("", "passed" if all(results) else "failed", sum(results) / len(results), checks=checks)


def reply(results: Sequence[bool], draw: Draw) -> Outcome:
    """A noisy model never gives the same words twice."""
    return replace(outcome_of(tuple(results)), output=f"{draw.series} {draw.number}")


def noisy(baseline: Rates, candidate: Rates, rng: Random) -> Model:
    rates = {"baseline": baseline, "candidate": candidate}
    return lambda draw: reply([rng.random() < rate for rate in rates[draw.side][int(draw.task_id)]], draw)


def wording_sensitive(solved: int, tipped: float, broken: int | None, rng: Random) -> Model:
    """Deterministic. The baseline solves the first tasks, and every other text fails each of those with one chance."""

    @cache
    def passes(side: str, task: int, wording: object) -> bool:
        if task >= solved or (side, task) == ("candidate", broken):
            return False
        return (side, wording) == ("baseline", None) or rng.random() >= tipped

    def model(draw: Draw) -> Outcome:
        wording = (draw.series, draw.number) if draw.reworded else None
        return outcome_of((passes(draw.side, int(draw.task_id), wording),))

    return model


@cache
def _tasks(count: int, held_out: bool) -> list[Task]:
    return [Task(str(number), "", split="held-out" if held_out else "held-in") for number in range(count)]


def run(
    model: Model, tasks: int, goal: Goal, *, held_out: bool = False, checks: int = 1, objective: Objective | None = None
) -> Result:
    question = Question(
        _tasks(tasks, held_out),
        objective or Objective(),
        confirm=goal == "check",
        proof=goal == "proof",
        whole_baseline=goal != "pull request",
        reworded=True,
        room={"reruns": rerun_pool(tasks, tasks * checks), "gain": gain_pool(tasks)},
    )
    decision = decide(question, cache(lambda draw: Sample(model(draw))))
    assert isinstance(decision, Decision)
    first_pass = tasks + len(decision.comparison.baseline.samples)
    return Result(Trial(Candidate(Snapshot("")), question, decision), first_pass + decision.spent)


def three_runs_reject(model: Model, tasks: int) -> bool:
    """A fixed three runs a side, which reject a change if some check passes all three before it and none after."""
    for task in range(tasks):
        passes = {}
        for side in SIDES:
            runs = [model(Draw(side, str(task), "", number)).checks for number in range(3)]
            passes[side] = [sum(check.passed for check in checks) for checks in zip(*runs, strict=True)]
        if (3, 0) in zip(passes["baseline"], passes["candidate"], strict=True):
            return True
    return False
