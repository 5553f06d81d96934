"""Time start-up and `harness eval` beside the peers, measure the install, and say whether each target is met."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median_low
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.isolation import is_isolated, isolated
from benchmarks.speed.install_size import install
from benchmarks.speed.model import EchoModel
from benchmarks.speed.runners import OURS, PEER_SETUPS, WORKERS, Setup, ours, tickets
from benchmarks.speed.timing import Timing, timed

LATENCY = 0.1
PARTS = ("startup", "peers", "scale", "install")
_STARTS = 15


def verdict(met: bool, figure: str, target: str) -> bool:
    print(f"{'pass' if met else 'MISS'}  {figure} (target: {target})", flush=True)
    return met


def startup(folder: Path) -> list[bool]:
    skill = "---\nname: tickets\ndescription: Answer tickets.\n---\n" + "".join(f"- Rule {n}.\n" for n in range(100))
    (folder / "old.md").write_text(skill)
    (folder / "new.md").write_text(skill + "- One more rule.\n")
    check = [OURS, "skillopt", "check", "--baseline", "old.md", "--candidate", "new.md"]
    commands = [[sys.executable, "-c", "import click"], [OURS, "--help"], check]
    rounds = [[timed(command, folder).seconds for command in commands] for _ in range(_STARTS)]
    click, *own = (1000 * median_low(column) for column in zip(*rounds, strict=True))
    return [
        verdict(
            ms <= most * click, f"{name}: {ms:.0f} ms, {ms / click:.1f} x `import click` ({click:.0f} ms)", f"{most} x"
        )
        for name, ms, most in zip(("--help", "static skillopt check"), own, (3, 6), strict=True)
    ]


def run_once(set_up: Callable[[Path, int, str], Setup], count: int, model: EchoModel, parent: Path) -> Timing:
    """Stops the benchmark unless the runner asked about every task, kept to its limit and passed them all."""
    folder = Path(mkdtemp(dir=parent))
    setup = set_up(folder, count, model.url)
    model.forget()
    timing = timed(setup.command, folder, setup.environment)
    asked = sum(code in prompt for (_, code), prompt in zip(tickets(count), sorted(set(model.prompts)), strict=False))
    passed = setup.passed(timing.printed)
    if asked != count or passed != count or model.most_at_once > WORKERS:
        raise SystemExit(
            f"{set_up.__name__}: of {count}, asked {asked} and passed {passed}; {model.most_at_once} at once."
        )
    print(
        f"      {set_up.__name__:<11}{count:>7,} tasks {timing.seconds:6.2f} s {timing.cpu_seconds:6.2f} s of CPU "
        f"{timing.mebibytes:4.0f} MiB {len(model.prompts):>7,} requests, {model.most_at_once} at once, "
        f"{timing.stolen_seconds:.1f} s stolen",
        flush=True,
    )
    return timing


def peers(folder: Path, rounds: int) -> list[bool]:
    model, setups = EchoModel(LATENCY), {"ours": ours, **PEER_SETUPS}
    table = [[run_once(set_up, 200, model, folder).seconds for set_up in setups.values()] for _ in range(rounds)]
    seconds = dict(zip(setups, map(min, zip(*table, strict=True)), strict=True))
    own, best = seconds.pop("ours"), min(seconds, key=lambda name: seconds[name])
    figure = f"200 tasks: {own:.2f} s, {seconds[best] / own:.2f} x as fast as {best} ({seconds[best]:.2f} s)"
    return [verdict(seconds[best] >= 1.5 * own, figure, "1.5 x")]


def scale(folder: Path, rounds: int) -> list[bool]:
    model, limit = EchoModel(LATENCY), 2_000 * LATENCY / WORKERS
    small = min(run_once(ours, 2_000, model, folder) for _ in range(rounds))
    large = run_once(ours, 20_000, model, folder)
    slower, larger = large.seconds / small.seconds, large.mebibytes / small.mebibytes
    over = small.seconds / limit
    return [
        verdict(over <= 1.5, f"2,000 tasks: {small.seconds:.2f} s, {over:.2f} x the limit of {limit} s", "1.5 x"),
        verdict(small.mebibytes < 150, f"2,000 tasks: {small.mebibytes:.0f} MiB", "under 150"),
        verdict(slower <= 11, f"20,000 tasks: {large.seconds:.1f} s, {slower:.1f} x that of 2,000", "11 x"),
        verdict(larger <= 3, f"20,000 tasks: {large.mebibytes:.0f} MiB, {larger:.1f} x that of 2,000", "3 x"),
    ]


def install_size(folder: Path) -> list[bool]:
    size = install(folder / "environment")
    figure = (
        f"base install: {size.files:.0f} MB of files ({size.bytecode:.0f} MB of that is bytecode; "
        f"{size.on_disk:.0f} MB in this disk's blocks), {'with' if size.has_torch else 'no'} torch"
    )
    return [verdict(size.files < 150 and not size.has_torch, figure, "under 150 MB of files")]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="repeatable")
    parser.add_argument("--rounds", type=int, default=3, help="of which each runner's quickest counts (3)")
    args = parser.parse_args()
    parts, met = args.only or PARTS, []
    with TemporaryDirectory() as name:
        folder = Path(name)
        if is_isolated():
            print(f"A simulated model, {LATENCY * 1000:.0f} ms a reply, {WORKERS} at a time; {os.cpu_count()} cores.")
            print(f"Load average {os.getloadavg()[0]:.1f}. Over 1, other work distorts the times.", flush=True)
            met += startup(folder) if "startup" in parts else []
            met += peers(folder, args.rounds) if "peers" in parts else []
            met += scale(folder, args.rounds) if "scale" in parts else []
        else:
            met.append(subprocess.call(isolated(sys.executable, "-m", "benchmarks.speed", *sys.argv[1:])) == 0)
            met += install_size(folder) if "install" in parts else []  # pip needs the network.
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
