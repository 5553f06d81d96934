"""`--goal cost` and `--goal time` on 7 tasks, with rollouts drawn from a real agent's recorded bills."""

import csv
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random
from statistics import fmean

from benchmarks.gate.recorded import DATA
from benchmarks.gate.simulation import Model, reply, run
from benchmarks.gate.table import Table
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Usage
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import Draw
from superqode_opt.gate.saving import Resource

BILLS = DATA / "recorded-checks" / "rollouts_with_cost.csv"
_TASKS = 7


@dataclass(frozen=True)
class Billed:
    """One recorded rollout."""

    cost: float
    seconds: float
    passed: int
    checks: int


@dataclass(frozen=True)
class Change:
    goal: Resource
    name: str
    saves: float
    loses_a_check: bool = False
    fails_more: float = 0.0
    """The chance that any passed check now fails."""
    least: float = 0.0
    most: float = 1.0


_CHANGES = (
    Change("cost", "saves 25%", 0.25, least=0.9),
    Change("cost", "saves 10%", 0.1),
    Change("cost", "saves nothing", 0.0, most=0.03),
    Change("cost", "saves 25%, and loses a check", 0.25, loses_a_check=True, most=0.02),
    Change("cost", "saves 25%, and fails a tenth of the checks", 0.25, fails_more=0.1),
    Change("cost", "saves 25%, and fails a fifth of the checks", 0.25, fails_more=0.2),
    Change("time", "saves 25%", 0.25),
    Change("time", "saves nothing", 0.0, most=0.03),
)


def _configurations() -> list[list[list[Billed]]]:
    """For each of the agent's five setups, each task's four rollouts."""
    found: defaultdict[str, defaultdict[str, list[Billed]]] = defaultdict(lambda: defaultdict(list))
    with BILLS.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            rollout = Billed(float(row["usd"]), float(row["seconds"]), int(row["checks_passed"]), int(row["checks"]))
            found[row["configuration"]][row["eval"]].append(rollout)
    return [list(tasks.values()) for tasks in found.values()]


def _spread(values: list[float], rng: Random) -> float:
    """One of the values. Four understate their own spread, so its distance from their centre is widened to match."""
    logs = [math.log(value) for value in values]
    widening = math.sqrt(len(logs) / (len(logs) - 1))
    return math.exp(fmean(logs) + widening * (rng.choice(logs) - fmean(logs)))


def _model(tasks: list[list[Billed]], change: Change, rng: Random) -> Model:
    # Only counts of checks are recorded, so the first ones are taken to be those that passed.
    solid = [str(number) for number, task in enumerate(tasks) if all(each.passed for each in task)]
    victim = rng.choice(solid) if change.loses_a_check else None

    def model(draw: Draw) -> Outcome:
        task = tasks[int(draw.task_id)]
        graded = rng.choice(task)
        results = [place < graded.passed for place in range(graded.checks)]
        cost = _spread([each.cost for each in task], rng)
        seconds = _spread([each.seconds for each in task], rng)
        if draw.side == "candidate":
            cost *= 1 - change.saves
            seconds *= 1 - change.saves
            results = [passed and rng.random() >= change.fails_more for passed in results]
            results[0] &= draw.task_id != victim
        return replace(reply(results, draw), usage=Usage(1, cost=cost), seconds=seconds)

    return model


def tables(trials: int, seeds: str) -> Iterator[Table]:
    if not BILLS.exists():
        yield Table(f"Skipped: the recorded bills are not at {BILLS}.")
        return
    configurations = _configurations()
    headings = ("goal", "the change", "advised", "rollouts", "the interval holds the true saving")
    table = Table(f"Savings on {_TASKS} tasks, with recorded bills and checks.", headings)
    for change in _CHANGES:
        objective = Objective(seeks_gain=False, margin=0.05, saves=change.goal)
        results = []
        for number in range(trials):
            rng = Random(f"{seeds} {change.goal} {change.name} {number}")
            tasks = rng.sample(rng.choice(configurations), _TASKS)
            results.append(run(_model(tasks, change, rng), _TASKS, "proof", checks=3, objective=objective))
        advised = fmean(result.trial.advice == "adopt" for result in results)
        rollouts = fmean(result.rollouts for result in results)
        savings = [result.trial.decision.saving for result in results]
        holds = [each.interval[0] <= change.saves <= each.interval[1] for each in savings if each and each.interval]
        covered = "" if change.loses_a_check else f"{fmean(holds):.0%}"
        table.rows.append((change.goal, change.name, f"{advised:.1%}", f"{rollouts:.0f}", covered))
        what = f"the share advised, for a change that {change.name} of the {change.goal}"
        table.expect(what, advised, least=change.least, most=change.most)
    yield table
