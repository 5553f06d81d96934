"""What a workspace and a sandbox add to a rollout, and whether many rollouts leave anything behind.

Each rollout gets a 100-file fixture and a skill, and is graded by one command. No model runs: the reply is instant.
The peer is `shutil.copytree` and `subprocess.run` with no sandbox, taken in turn with ours. Linux only.
"""

import argparse
import ctypes
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from superqode_opt.core.transcript import Transcript
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.runtimes.base import Assignment
from superqode_opt.harness.runtimes.programs import CommandRuntime
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.skill.skill import load_skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks

LIMIT_MS = 50
CHECK = "test -f p9/m9.py"
_PR_SET_CHILD_SUBREAPER = 36


class Instant(CommandRuntime):
    def run(self, assignment: Assignment) -> Transcript:
        return Transcript("done")


def write_project(root: Path) -> None:
    for number in range(100):
        file = root / "fixture" / f"p{number // 10}" / f"m{number % 10}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 200)
    (root / "skill").mkdir()
    (root / "skill/SKILL.md").write_text("---\nname: skill\ndescription: A skill.\n---\nDo it.\n")
    (root / "tasks.yaml").write_text(f"- {{prompt: go, files: {{.: fixture}}, checks: [{{command: {CHECK}}}]}}")


def ours(root: Path, sandbox: str | None) -> Callable[[], None]:
    skill, (task,) = load_skill(root / "skill"), load_tasks(root / "tasks.yaml").tasks
    harness = build_harness(
        Spec(flavor="coding"), HarnessOptions(root=root, sandbox=sandbox, model="openai/unused"), skill=skill
    )
    harness.runtime = Instant("", (), root, None)

    def rollout() -> None:
        if not (outcome := harness.run(Snapshot(skill.text), task)).passed:
            raise SystemExit(outcome.reason)

    return rollout


def plain(root: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(root / "fixture", folder, dirs_exist_ok=True)
        shutil.copytree(root / "skill", Path(folder, "skill"))
        subprocess.run(["sh", "-c", CHECK], cwd=folder, check=True, capture_output=True)


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rollouts", type=int, default=1000)
    rollouts = parser.parse_args().rollouts
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # Orphans become our children, where they show.
    with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as scratch:
        root, tempfile.tempdir = Path(project), scratch
        write_project(root)
        sides = {"bubblewrap": ours(root, None), "--sandbox none": ours(root, "none"), "plain": lambda: plain(root)}
        wall: dict[str, list[float]] = {name: [] for name in sides}
        cpu = dict.fromkeys(sides, 0.0)
        for number in range(rollouts):
            for name in sides if number % 5 == 0 else ["bubblewrap"]:
                started, used = time.perf_counter(), cpu_seconds()
                sides[name]()
                wall[name].append((time.perf_counter() - started) * 1000)
                cpu[name] += (cpu_seconds() - used) * 1000
        folders, processes = len(list(Path(scratch).iterdir())), has_children()
    print(f"{'':16}{'rollouts':>9}{'median ms':>11}{'p95 ms':>9}{'CPU ms':>9}")
    for name, times in wall.items():
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{name:16}{len(times):9}{median:11.1f}{p95:9.1f}{cpu[name] / len(times):9.1f}")
    print(f"Left behind: {folders} folders, {'some' if processes else 'no'} processes. Load: {os.getloadavg()[0]:.1f}.")
    if folders or processes or statistics.median(wall["bubblewrap"]) > LIMIT_MS:
        raise SystemExit(f"Over the limit of {LIMIT_MS} ms, or something was left behind.")


if __name__ == "__main__":
    main()
