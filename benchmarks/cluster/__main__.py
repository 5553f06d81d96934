"""Time `harness eval` on one worker and on four, each with one slot, against a slow simulated model."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.cluster.network import HOST, SCHEDULER, Network
from benchmarks.isolation import is_isolated, isolated
from benchmarks.speed.model import EchoModel
from benchmarks.speed.runners import OURS, passed_in_report, write_project
from benchmarks.speed.timing import timed

TASKS = 24
LATENCY = 4.0


def measure(private: Path) -> dict[int, float]:
    """The seconds of the client's whole process, by the number of workers."""
    seconds, started, project = {}, 0, private / "project"
    project.mkdir()
    with closing(Network(private)) as network:
        model = EchoModel(LATENCY, HOST)
        command = [OURS, *write_project(project, TASKS, model.url), "--executor", "dask", "--scheduler", SCHEDULER]
        for workers in (1, 4):
            for _ in range(workers - started):
                network.add_worker(1, {"OPENAI_COMPATIBLE_API_KEY": "dummy"})
            network.wait_for_workers(started := workers)
            model.forget()
            timing = timed(command, project)
            if not passed_in_report(timing.printed) == len(model.prompts) == TASKS:
                raise SystemExit(f"Not every task was asked once and passed:\n{timing.printed}")
            seconds[workers] = timing.seconds
            print(f"      {workers} x 1 slot: {timing.seconds:.1f} s, {model.most_at_once} at once", flush=True)
    return seconds


def main() -> int:
    if not is_isolated():
        return subprocess.call(isolated(sys.executable, "-m", "benchmarks.cluster"))
    print(f"{TASKS} tasks, a simulated model at {LATENCY:g} s a reply. Load average {os.getloadavg()[0]:.1f}.")
    with TemporaryDirectory() as folder:
        seconds = measure(Path(folder))
    gain = seconds[1] / seconds[4]
    print(f"{'pass' if gain >= 3 else 'MISS'}  four workers: {gain:.2f} x as fast as one (target: 3 x)")
    return 0 if gain >= 3 else 1


if __name__ == "__main__":
    sys.exit(main())
