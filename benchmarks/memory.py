"""The peak memory of `harness eval` at two extremes, beside the same command with one small task.

The model is simulated. In the second case a command stands in for the agent, and writes 5 MB of text that no other
rollout writes. All of it is scrubbed and stored.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from benchmarks.speed.__main__ import run_once, verdict
from benchmarks.speed.model import EchoModel
from benchmarks.speed.runners import OURS, ours
from benchmarks.speed.timing import timed
from superqode_opt.experiment.store import FILE, FOLDER

LIMIT_MB = 200
_MB_IN_A_MEBIBYTE = 1.048576


def writing(count: int, size: int, parent: Path) -> float:
    folder = Path(mkdtemp(dir=parent))
    script = f'{{ cat; yes "A line of the report, with some words." | head -c {size}; }} > report.txt; echo done'
    spec = {"runtime": {"backend": "command", "config": {"command": ["sh", "-c", script]}}}
    tasks = [{"prompt": f"Report {number}", "checks": [{"file_exists": "report.txt"}]} for number in range(count)]
    (folder / "spec.json").write_text(json.dumps(spec))
    (folder / "tasks.json").write_text(json.dumps(tasks))
    command = [OURS, "harness", "eval", "--spec", "spec.json", "--tasks", "tasks.json", "--live", "--json"]
    timing = timed(command, folder)
    stored = (folder / FOLDER / FILE).stat().st_size
    if json.loads(timing.printed)["variants"][0]["passed"] != count or stored < count * size:
        raise SystemExit(f"Not all of {count} rollouts passed and were stored.")
    print(f"      {count} x {size:,} bytes: {timing.cpu_seconds:.1f} s of CPU, a store of {stored / 1e6:,.0f} MB")
    return timing.mebibytes * _MB_IN_A_MEBIBYTE


def main() -> int:
    with TemporaryDirectory() as name:
        folder = Path(name)
        figures = {
            "one small task": writing(1, 1_000, folder),
            "200 rollouts that each write 5 MB": writing(200, 5_000_000, folder),
            "20,000 tasks": run_once(ours, 20_000, EchoModel(0.0), folder).mebibytes * _MB_IN_A_MEBIBYTE,
        }
    met = [verdict(size < LIMIT_MB, f"{case}: {size:.0f} MB", f"under {LIMIT_MB}") for case, size in figures.items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
