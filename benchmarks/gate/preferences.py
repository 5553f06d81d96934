"""`prefer` on 7 tasks that always pass, with simulated judges that favour the first answer 70% of the time."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from random import Random
from statistics import fmean

from benchmarks.gate.simulation import Goal, Result, reply, run
from benchmarks.gate.table import Table
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import Draw

_TASKS = 7
_FAVOURS_FIRST = 0.7

Judge = Callable[[float, Random], tuple[bool, bool]]
"""Given how often the candidate's work is the better, whether it is chosen when it stands first, and when second."""


def _inattentive(better: float, rng: Random) -> tuple[bool, bool]:
    """It sometimes picks the first without reading, and otherwise picks the better one."""
    is_better = rng.random() < better
    blind = 2 * _FAVOURS_FIRST - 1
    return rng.random() < blind or is_better, rng.random() >= blind and is_better


def _leaning(better: float, rng: Random) -> tuple[bool, bool]:
    """Each call is a toss of its own, in which standing first multiplies the odds."""
    odds = better / (1 - better)
    lean = _FAVOURS_FIRST / (1 - _FAVOURS_FIRST)
    return rng.random() < odds * lean / (odds * lean + 1), rng.random() < odds / (odds + lean)


def _trial(judge: Judge, better: float, goal: Goal, rng: Random) -> Result:
    @cache
    def by_words(old: str, new: str) -> Preference:
        first, second = judge(better, rng)
        return Preference(first + second - 1)

    def prefer(old: Outcome, new: Outcome) -> Preference:
        return by_words(old.output, new.output)

    def model(draw: Draw) -> Outcome:
        return replace(reply([True], draw), output=str(draw))

    return run(model, _TASKS, goal, objective=Objective(prefer=prefer))


def tables(trials: int, seeds: str) -> Iterator[Table]:
    headings = ("the judge", "in", "a copy is advised", "rollouts", "an 80% preference is advised", "rollouts")
    table = Table(f"Preferences on {_TASKS} tasks.", headings)
    goals: dict[Goal, str] = {"proof": "an optimization", "check": "`check`"}
    for name, judge in (("does not always read", _inattentive), ("leans to the first", _leaning)):
        for goal, place in goals.items():
            cells: list[str] = []
            for better, least, most in ((0.5, 0.0, 0.05), (0.8, 0.8, 1.0)):
                results = [_trial(judge, better, goal, Random(f"{seeds} {name} {goal} {n}")) for n in range(trials)]
                advised = fmean(result.trial.advice == "adopt" for result in results)
                cells += [f"{advised:.1%}", f"{fmean(result.rollouts for result in results):.0f}"]
                what = f"the share advised at a preference of {better:.0%}, in {place}, by a judge that {name}"
                table.expect(what, advised, least=least, most=most)
            table.rows.append((name, place, *cells))
    yield table
