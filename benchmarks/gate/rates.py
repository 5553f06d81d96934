"""Single comparisons: at real agents' recorded pass rates, and on a model that wording tips."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from random import Random
from statistics import fmean

from benchmarks.gate.recorded import OUTCOMES, Recorded, with_one_broken
from benchmarks.gate.simulation import Goal, Result, noisy, run, wording_sensitive
from benchmarks.gate.table import Table


@dataclass(frozen=True)
class Cell:
    rejected: float
    broken: float
    improved: float
    adopt: float
    rollouts: float


def measure(trial: Callable[[Random], Result], trials: int, seeds: str) -> Cell:
    def figures(number: int) -> tuple[float, ...]:
        found = trial(Random(f"{seeds} {number}"))
        verdict = found.trial.verdict
        broken = bool(found.trial.comparison.broken)
        return verdict == "regressed", broken, verdict == "improved", found.trial.advice == "adopt", found.rollouts

    return Cell(*map(fmean, zip(*map(figures, range(trials)), strict=True)))


def recorded(trials: int, seeds: str) -> Iterator[Table]:
    if not OUTCOMES.exists():
        yield Table(f"Skipped the recorded pass rates: {OUTCOMES} is not there.")
        return
    yield _breaks(Recorded(), trials, seeds)
    yield _gains(Recorded(), trials, seeds)


def _breaks(data: Recorded, trials: int, seeds: str) -> Table:
    def trial(tasks: int, checks: int, goal: Goal, broken: bool, rng: Random) -> Result:
        seed, _ = data.seed_and_winner(tasks, rng, checks)
        return run(noisy(seed, with_one_broken(seed, rng) if broken else seed, rng), tasks, goal, checks=checks)

    headings = ("tasks", "checks a task", "in", "a copy is rejected", "one break is caught", "passes a side")
    table = Table("Breaks, at the recorded seed's pass rates.", headings)
    places: dict[Goal, str] = {"check": "`check`", "gate": "an optimization"}
    for tasks, checks in ((50, 1), (300, 1), (50, 5)):
        for goal, place in places.items():
            name = f"{seeds} {tasks} {checks} {goal}"
            copy, one = (measure(partial(trial, tasks, checks, goal, each), trials, name) for each in (False, True))
            passes = [cell.rollouts / (2 * tasks) for cell in (copy, one)]
            cost = ", ".join(f"{each:.2f}" for each in passes)
            table.rows.append((tasks, checks, place, f"{copy.rejected:.1%}", f"{one.broken:.1%}", cost))
            if (tasks, checks) == (50, 1):
                table.expect(f"the share of copies rejected in {place}", copy.rejected, most=0.02)
                table.expect(f"the share of breaks caught in {place}", one.broken, least=0.95)
                table.expect(f"the passes a side in {place}", max(passes), most=2)
    return table


def _gains(data: Recorded, trials: int, seeds: str) -> Table:
    def trial(tasks: int, held_out: bool, goal: Goal, better: bool, rng: Random) -> Result:
        seed, winner = data.seed_and_winner(tasks, rng)
        return run(noisy(seed, winner if better else seed, rng), tasks, goal, held_out=held_out)

    headings = ("tasks", "result", "the winner gets it", "rollouts", "a copy gets it", "rollouts")
    table = Table("Gains: the recorded seed against its winner, and against itself.", headings)
    cells: tuple[tuple[int, bool, Goal, str, float], ...] = (
        (50, True, "proof", "50 held out", 0.85),
        (20, True, "proof", "20 held out", 0.45),
        (7, False, "check", "7, none held out, in `check`", 0.65),
        (7, False, "proof", "7, none held out, first pass not counted", 0.65),
    )
    for tasks, held_out, goal, name, target in cells:
        winner, copy = (
            measure(partial(trial, tasks, held_out, goal, better), trials, f"{seeds} {name}")
            for better in (True, False)
        )
        real, false = (cell.improved if held_out else cell.adopt for cell in (winner, copy))
        result = "`improved`" if held_out else "`adopt`"
        table.rows.append(
            (name, result, f"{real:.1%}", f"{winner.rollouts:.0f}", f"{false:.1%}", f"{copy.rollouts:.0f}")
        )
        table.expect(f"the winner's share of {result} at {name}", real, least=target)
        table.expect(f"a copy's share of {result} at {name}", false, most=0.05)
    return table


def wording(trials: int, seeds: str) -> Iterator[Table]:
    tasks, solved = 50, 31

    def trial(broken: bool, rng: Random) -> Result:
        return run(wording_sensitive(solved, 0.07, rng.randrange(solved) if broken else None, rng), tasks, "check")

    harmless, one = (measure(partial(trial, broken), trials, f"{seeds} wording") for broken in (False, True))
    table = Table(
        f"A deterministic model that solves {solved} of {tasks} tasks, where any rewording tips 7% of those.",
        ("a harmless edit passes", "one break is caught", "passes a side"),
    )
    cost = ", ".join(f"{cell.rollouts / (2 * tasks):.2f}" for cell in (harmless, one))
    table.rows.append((f"{1 - harmless.rejected:.1%}", f"{one.broken:.1%}", cost))
    table.expect("the share of harmless edits that pass", 1 - harmless.rejected, least=0.95)
    table.expect("the share of breaks caught under rewording", one.broken, least=0.95)
    yield table
