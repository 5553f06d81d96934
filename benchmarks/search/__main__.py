"""Our search beside tuned GEPA, on simulated models."""

import argparse
import time
from collections.abc import Sequence
from statistics import fmean, stdev
from unittest.mock import patch

from benchmarks.search.ablations import ABLATIONS
from benchmarks.search.ours import run_ours
from benchmarks.search.peers import run_gepa
from benchmarks.search.worlds import WORLDS, Referee, Result
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.gepa_engine import GepaEngine

FIRST_SEED = 9000
"""The search was tuned on seeds 100 to 139."""
CAPPED = "capped"
ABLATED_WORLDS = ("no shared words", "interfering")


def solved(results: Sequence[Result]) -> str:
    shares = [result.solved for result in results]
    return f"{fmean(shares):.3f} ± {stdev(shares) / len(shares) ** 0.5:.3f}"


def cells(results: Sequence[Result]) -> str:
    mean = {name: fmean(getattr(result, name) for result in results) for name in vars(results[0])}
    changed = fmean(result.lines > 0 for result in results)
    return (
        f"{solved(results)} | {changed:.0%} | {mean['breaks']:.0%} | {mean['lines']:.1f} | "
        f"{mean['useless']:.1f} | {mean['rollouts']:.0f} | {mean['proposer_calls']:.0f}"
    )


def scores(seeds: range, names: Sequence[str], *, with_gepa: bool) -> None:
    """Ours has default flags. On each seed, GEPA gets the rollouts that ours spent, the gate's included."""
    columns = ("Solved", "Changed", "Breaks", "Lines added", "Useless", "Rollouts", "Proposer calls")
    print(f"| World | Seed skill | Method | {' | '.join(columns)} |\n| --- | --: | --- |" + " --: |" * len(columns))
    for name in names:
        if name == CAPPED:
            capped = [run_ours(Referee(seed), max_metric_calls=260) for seed in seeds]
            print(f"| referee | | ours, `--max-metric-calls 260` | {cells(capped)} |", flush=True)
            continue
        world = WORLDS[name]
        start = fmean(world(seed).result(world(seed).seed_skill).solved for seed in seeds)
        ours = [run_ours(world(seed)) for seed in seeds]
        print(f"| {name} | {start:.2f} | ours | {cells(ours)} |", flush=True)
        if with_gepa:
            gepa = [run_gepa(world(seed), result.rollouts) for seed, result in zip(seeds, ours, strict=True)]
            print(f"| | | tuned GEPA | {cells(gepa)} |", flush=True)


def ablations(seeds: range) -> None:
    """Confirming a gain does not change what is staged, so it is left out."""
    print(f"\n| Ours without | {' | '.join(ABLATED_WORLDS)} |\n| --- |" + " --: |" * len(ABLATED_WORLDS))
    for name, switched_off in ABLATIONS.items():
        with switched_off():
            row = [
                solved([run_ours(WORLDS[world](seed), confirm_rollouts=0) for seed in seeds])
                for world in ABLATED_WORLDS
            ]
        print(f"| {name} | {' | '.join(row)} |", flush=True)


def cpu_time() -> None:
    print("\n| Held-in tasks | The search's CPU time |\n| --: | --: |")
    search = GepaEngine.search

    def timed(engine: GepaEngine, problem: Problem) -> SearchResult:
        started = time.process_time()
        result = search(engine, problem)
        print(f"| {len(problem.tasks):,} | {time.process_time() - started:.2f} s |", flush=True)
        return result

    with patch.object(GepaEngine, "search", timed):
        for count in (2_000, 20_000):
            run_ours(Referee(100, held_in=count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--only", choices=("scores", "ours", "ablations", "time"))
    parser.add_argument("--worlds", nargs="+", choices=[*WORLDS, CAPPED], default=[*WORLDS, CAPPED])
    args = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    if args.only in (None, "scores", "ours"):
        scores(seeds, args.worlds, with_gepa=args.only != "ours")
    if args.only in (None, "ablations"):
        ablations(seeds)
    if args.only in (None, "time"):
        cpu_time()


main()
