"""The product's decision and pools, on a simulated model that answers each draw as it is asked for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Literal

from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.experiment.budget import gain_pool, rerun_pool
from superqode_opt.gate.decision import Decision, Question, decide
from superqode_opt.gate.samples import Draw, Sample
from superqode_opt.tasks.task import Task

Goal = Literal["gate", "check", "proof"]
"""An optimization's gate, `skillopt check`, or the proof of an optimization's winner."""
Model = Callable[[Draw], tuple[bool, ...]]
"""Whether each check passes."""
Rates = Sequence[Sequence[float]]
"""For each task, the chance that each of its checks passes."""


@dataclass(frozen=True)
class Trial:
    decision: Decision
    rollouts: int
    """Of both sides, with the first pass."""


@cache
def outcome_of(results: tuple[bool, ...]) -> Outcome:
    checks = tuple(CheckResult("contains", passed, id=f"check {at}") for at, passed in enumerate(results, start=1))
    return Outcome("", "passed" if all(results) else "failed", sum(results) / len(results), checks=checks)


def noisy(baseline: Rates, candidate: Rates, rng: Random) -> Model:
    rates = {"baseline": baseline, "candidate": candidate}
    return lambda draw: tuple([rng.random() < rate for rate in rates[draw.side][int(draw.task_id)]])


def wording_sensitive(solved: int, tipped: float, broken: int | None, rng: Random) -> Model:
    """Deterministic. The baseline solves the first tasks, and every other text fails each of those with one chance."""

    @cache
    def passes(side: str, task: int, wording: object) -> bool:
        if task >= solved or (side, task) == ("candidate", broken):
            return False
        return (side, wording) == ("baseline", None) or rng.random() >= tipped

    return lambda draw: (passes(draw.side, int(draw.task_id), (draw.series, draw.number) if draw.reworded else None),)


@cache
def _tasks(count: int, held_out: bool) -> list[Task]:
    return [Task(str(number), "", split="held-out" if held_out else "held-in") for number in range(count)]


def run(model: Model, tasks: int, goal: Goal, *, held_out: bool = False, checks: int = 1) -> Trial:
    question = Question(
        _tasks(tasks, held_out),
        confirm=goal == "check",
        proof=goal == "proof",
        reworded=True,
        room={"reruns": rerun_pool(tasks, tasks * checks), "gain": gain_pool(tasks)},
    )
    decision = decide(question, cache(lambda draw: Sample(outcome_of(model(draw)), free=not draw.series)))
    assert isinstance(decision, Decision)
    return Trial(decision, 2 * tasks + decision.spent)
