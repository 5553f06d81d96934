"""What most users have: seven tasks with several checks each. Beside the gate stands a fixed three runs a side."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from random import Random
from statistics import fmean

from benchmarks.gate.rates import measure
from benchmarks.gate.recorded import DATA
from benchmarks.gate.simulation import Goal, Model, Result, noisy, reply, run, three_runs_reject
from benchmarks.gate.table import Table
from superqode_opt.core.outcome import Outcome
from superqode_opt.gate.samples import Draw

CHECKS = DATA / "recorded-checks" / "skill_checks.csv"
DOLLARS_A_ROLLOUT = 0.61
"""The mean of the recorded bills of Opus 4.7 with tools."""
_UNCHANGED_NIGHTS = range(25, 33)
_TASKS = 7

Nights = list[list[bool]]
"""For each night, whether each check of one task passed."""
World = Callable[[Random], Model]


@cache
def _recorded_tasks() -> list[Nights]:
    """Claude Sonnet 4 ran one unchanged skill on the same 40 tasks on eight nights."""
    tasks: defaultdict[str, defaultdict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    with CHECKS.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["skill"] == "gke-upgrades"]
    for row in sorted(rows, key=lambda row: int(row["check_index"])):
        if row["configuration"] == "with_skill" and int(row["iteration"]) in _UNCHANGED_NIGHTS:
            tasks[row["eval"]][row["iteration"]].append(row["passed"] == "1")
    return [list(nights.values()) for nights in tasks.values()]


def _recorded(change: str, rng: Random) -> Model:
    """Each rollout is one of its task's nights, so checks that fail together still do."""
    tasks = rng.sample(_recorded_tasks(), _TASKS)
    checks = {
        (task, place): fmean(results)
        for task, nights in enumerate(tasks)
        for place, results in enumerate(zip(*nights, strict=True))
    }
    forced: dict[tuple[int, int], bool] = {}
    if change == "loses a check":
        forced[rng.choice([check for check, rate in checks.items() if rate == 1])] = False
    if change == "mends three checks":
        forced = dict.fromkeys(sorted(checks, key=checks.__getitem__)[:3], True)

    def model(draw: Draw) -> Outcome:
        task = int(draw.task_id)
        results = rng.choice(tasks[task])
        if draw.side == "candidate":
            results = [forced.get((task, place), passed) for place, passed in enumerate(results)]
        return reply(results, draw)

    return model


def _steady(change: str, rng: Random) -> Model:
    rates = [[0.98] * 5] * _TASKS
    if change == "loses a check":
        return noisy(rates, [[0.0, *rates[0][1:]], *rates[1:]], rng)
    return noisy(rates, rates, rng)


def _fall(rng: Random) -> Model:
    return noisy([[1.0]] * 24, [[0.85]] * 24, rng)


def _cost(rollouts: float) -> str:
    return f"{rollouts:.1f} (${rollouts * DOLLARS_A_ROLLOUT:.0f})"


def tables(trials: int, seeds: str) -> Iterator[Table]:
    headings = ("checks", "the change", "command", "rejected", "`adopt`", "rollouts", "three runs reject", "rollouts")
    table = Table("Few tasks, beside a fixed three runs a side.", headings)

    def row(
        checks: str, change: str, world: World, goal: Goal, *, tasks: int = _TASKS, most_rollouts: float = 1000
    ) -> float:
        def one(rng: Random) -> Result:
            return run(world(rng), tasks, goal, checks=5)

        name = f"{checks}, {change}, {goal}"
        cell = measure(one, trials, f"{seeds} {name}")
        peer = fmean(three_runs_reject(world(Random(f"{seeds} {name} {each}")), tasks) for each in range(trials))
        command = "`--candidate`" if goal == "check" else "`--changed`"
        adopt = f"{cell.adopt:.1%}" if goal == "check" else ""
        ours = (f"{cell.rejected:.1%}", adopt, _cost(cell.rollouts))
        table.rows.append((checks, change, command, *ours, f"{peer:.1%}", _cost(6 * tasks)))
        table.expect(f"the rollouts of {name}", cell.rollouts, most=most_rollouts)
        if change == "is harmless":
            table.expect(f"the share rejected of {name}", cell.rejected, most=0.01)
        if change == "loses a check":
            table.expect(f"the share rejected of {name}", cell.rejected, least=0.98)
        return cell.rejected

    if CHECKS.exists():
        row("recorded", "is harmless", partial(_recorded, "is harmless"), "pull request", most_rollouts=42)
        row("recorded", "is harmless", partial(_recorded, "is harmless"), "check", most_rollouts=55)
        row("recorded", "loses a check", partial(_recorded, "loses a check"), "pull request")
        row("recorded", "mends three checks", partial(_recorded, "mends three checks"), "check")
    else:
        table.title += f" Skipped the recorded checks: {CHECKS} is not there."
    row("pass 98%", "is harmless", partial(_steady, "is harmless"), "pull request", most_rollouts=12)
    row("pass 98%", "loses a check", partial(_steady, "loses a check"), "pull request")
    caught = row("24 tasks, pass 100%", "lowers each to 85%", _fall, "pull request", tasks=24)
    table.expect("the share of falls to 85% caught", caught, least=0.8)
    yield table
