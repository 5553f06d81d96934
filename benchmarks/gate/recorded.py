"""Pass rates that real agents were recorded at. The samples are simulated from them."""

import csv
from collections import defaultdict
from pathlib import Path
from random import Random

from benchmarks.gate.simulation import Rates

DATA = Path(__file__).parents[3] / "shared" / "data"
OUTCOMES = DATA / "recorded-outcomes" / "outcomes.csv"
_RUN, _SEED, _WINNER = "tau2-search", "seed", "cand_0007"


class Recorded:
    def __init__(self) -> None:
        rates: defaultdict[str, list[float]] = defaultdict(list)
        with OUTCOMES.open(encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                if row["run"] == _RUN:
                    rates[row["version"]].append(int(row["passes"]) / int(row["trials"]))
        self._pairs = list(zip(rates[_SEED], rates[_WINNER], strict=True))

    def seed_and_winner(self, tasks: int, rng: Random, checks: int = 1) -> tuple[Rates, Rates]:
        """Some of the recorded tasks, or all of them several times. A task's checks share its rate evenly."""
        pairs = rng.sample(self._pairs * -(-tasks // len(self._pairs)), tasks)
        seed, winner = ([_split(pair[side], checks) for pair in pairs] for side in (0, 1))
        return seed, winner


def _split(rate: float, checks: int) -> list[float]:
    """A task that never passes has one check that never does, and others that pass half of the time together."""
    if rate or checks == 1:
        return [rate ** (1 / checks)] * checks
    return [0.0, *_split(0.5, checks - 1)]


def with_one_broken(rates: Rates, rng: Random) -> Rates:
    """One check of a task that passed every recorded trial now never does."""
    victim = rng.choice([at for at, checks in enumerate(rates) if min(checks) == 1])
    return [[0.0, *checks[1:]] if at == victim else checks for at, checks in enumerate(rates)]
