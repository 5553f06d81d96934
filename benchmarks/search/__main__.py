"""Ours, default GEPA, tuned GEPA and a one-shot rewrite, side by side on the referee: a simulated model."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.search.ablations import ABLATIONS
from benchmarks.search.ours import run_ours
from benchmarks.search.peers import run_gepa, run_one_shot
from benchmarks.search.settings import SETTINGS, Result, Setting, Simulation

FIRST_SEED = 500
"""The search was tuned on seeds 100 to 189."""

Method = Callable[[Simulation, int], Result]
METHODS: dict[str, Method] = {
    "ours": run_ours,
    "default GEPA": run_gepa,
    "tuned GEPA": partial(run_gepa, tuned=True),
    "one-shot": run_one_shot,
}
COLUMNS = (
    "True score | Breaks held-in | Breaks held-out | Memorised | Useless | Rollouts | Proposer calls | Proposer tokens"
)


def measure(method: Method, setting: Setting, budget: int, seeds: int) -> list[Result]:
    return [method(Simulation(setting, FIRST_SEED + seed), budget) for seed in range(seeds)]


def cells(results: Sequence[Result]) -> str:
    mean = {name: fmean(getattr(result, name) for result in results) for name in vars(results[0])}
    error = stdev(result.score for result in results) / len(results) ** 0.5
    return (
        f"{mean['score']:.3f} ± {error:.3f} | {mean['breaks_held_in']:.0%} | {mean['breaks_held_out']:.0%} | "
        f"{mean['memorised_lines']:.2f} | {mean['useless_lines']:.2f} | {mean['rollouts']:.0f} | "
        f"{mean['proposer_calls']:.0f} | {mean['proposer_tokens']:,.0f}"
    )


def heading(*labels: str) -> None:
    print(f"\n| {' | '.join(labels)} | {COLUMNS} |\n|{' --- |' * len(labels)}{' --: |' * 8}")


def side_by_side(seeds: int) -> dict[str, dict[int, float]]:
    """Gives each method's mean score by budget, in the default setting."""
    curves: dict[str, dict[int, float]] = {name: {} for name in METHODS}
    heading("Setting", "Budget", "Method")
    for setting in SETTINGS:
        trading = {"ours, --allow-regressions": partial(run_ours, allow_regressions=True)}
        for budget in setting.budgets:
            for name, method in (METHODS | (trading if setting.tipped_share else {})).items():
                results = measure(method, setting, budget, seeds)
                if setting is SETTINGS[0]:
                    curves[name][budget] = fmean(result.score for result in results)
                if name != "one-shot" or budget == setting.budgets[0]:
                    print(f"| {setting.name} | {budget} | {name} | {cells(results)} |", flush=True)
    return curves


def ablations(seeds: int) -> None:
    heading("Ours without", "Budget")
    for name, switched_off in ABLATIONS.items():
        for budget in (200, 400):
            with switched_off():
                print(f"| {name} | {budget} | {cells(measure(run_ours, SETTINGS[0], budget, seeds))} |", flush=True)


def wall_clock() -> None:
    print("\n| Seed | Rollouts | Ours, 16 workers | Default GEPA, serial | Ratio |\n|" + " --: |" * 5)
    for seed in range(FIRST_SEED, FIRST_SEED + 3):
        started = time.perf_counter()
        rollouts = run_ours(Simulation(SETTINGS[0], seed), 400, latency=0.2, max_workers=16).rollouts
        ours = time.perf_counter() - started
        run_gepa(Simulation(SETTINGS[0], seed), rollouts, latency=0.2)
        peer = time.perf_counter() - started - ours
        print(f"| {seed} | {rollouts} | {ours:.1f} s | {peer:.1f} s | {ours / peer:.2f} |", flush=True)


def plot(curves: dict[str, dict[int, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8), dpi=130, layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), "o-", label=name, linewidth=2.5 if name == "ours" else 1.3)
    axes.axhline(0.95, color="grey", linestyle=":", label="ceiling")
    axes.set(xscale="log", xlabel="Budget of held-in rollouts", ylabel="Mean true score", ylim=(0.5, 1))
    axes.set_xticks(SETTINGS[0].budgets, labels=map(str, SETTINGS[0].budgets))
    axes.minorticks_off()
    axes.set_title("On the referee, a simulated model", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--plot", type=Path, help="write the default setting's curves here (needs matplotlib)")
    parser.add_argument("--only", choices=("scores", "ablations", "time"))
    args = parser.parse_args()
    if args.only in (None, "scores"):
        curves = side_by_side(args.seeds)
        if args.plot:
            plot(curves, args.plot)
    if args.only in (None, "ablations"):
        ablations(args.seeds)
    if args.only in (None, "time"):
        wall_clock()


main()
