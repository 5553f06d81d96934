"""The decision's false alarms, catches and cost, with default flags. Every model here is simulated."""

import argparse
import time
from collections.abc import Iterator

from benchmarks.gate import estimates, few_tasks, optimizations, preferences, rates, referee, savings
from benchmarks.gate.table import Table

PARTS = {
    "few-tasks": few_tasks.tables,
    "recorded": rates.recorded,
    "savings": savings.tables,
    "preferences": preferences.tables,
    "wording": rates.wording,
    "optimizations": optimizations.tables,
    "estimates": estimates.tables,
    "referee": referee.tables,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seeds", default="test", help="Tune on any other name, so that these stay unseen.")
    parser.add_argument("--only", choices=PARTS, action="append")
    arguments = parser.parse_args()
    missed: list[str] = []
    print(f"{arguments.trials} trials a cell. A pass is one rollout of each task.")
    for part in arguments.only or PARTS:
        tables: Iterator[Table] = PARTS[part](arguments.trials, arguments.seeds)
        for table in tables:
            print(f"\n{table}", flush=True)
            missed += table.missed
    print("", *missed or ["Every target that was measured is met."], f"{time.process_time():.0f} s of CPU.", sep="\n")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
