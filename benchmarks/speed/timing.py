"""Timing one whole process."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    cpu_seconds: float
    mebibytes: float
    """The peak resident memory of its largest process."""
    printed: str
    stolen_seconds: float
    """CPU time that a virtual machine's host gave to others meanwhile. The load average does not show it."""


def timed(command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None) -> Timing:
    """In `folder`, with a home folder inside it and no variable of the caller's."""
    (folder / "home").mkdir(exist_ok=True)
    env = {"PATH": "/usr/bin:/bin", "HOME": str(folder / "home"), "LANG": "C.UTF-8", **(environment or {})}
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        stolen, started = _stolen(), time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        _, status, used = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    process.returncode = os.waitstatus_to_exitcode(status)
    printed = (folder / "stdout").read_text()
    if process.returncode:
        said = printed[-2000:] + (folder / "stderr").read_text()[-2000:]
        raise SystemExit(f"{' '.join(command)} exited {process.returncode}:\n{said}")
    return Timing(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024, printed, _stolen() - stolen)


def _stolen() -> float:
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
