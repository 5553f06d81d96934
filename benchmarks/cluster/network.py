"""A real scheduler and workers, each as on a machine of its own: a network namespace, and no sight of the project."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from distributed import Client

from benchmarks.isolation import is_isolated

HOST = "10.77.0.1"
"""The caller's own address, where it may serve a model."""
SCHEDULER = "tcp://10.77.0.2:8786"

_PATH = f"{Path(sys.executable).parent}:/usr/bin:/bin:/usr/sbin:/sbin"
_BOOT = """
echo; read _
ip link set lo up && ip address add "$1/24" dev eth0 && ip link set eth0 up
mount -t tmpfs none "$2" && mkdir "$TMPDIR" "$HOME" && cd "$HOME" && shift 2 && exec "$@"
"""


class Network:
    """To be used inside `isolated`. No machine sees what is under `private`; each has its own empty folder there."""

    def __init__(self, private: Path) -> None:
        assert is_isolated(), "The network is built only inside a namespace of its own."
        self._private = private
        self._machines: list[subprocess.Popen[bytes]] = []
        _ip("link add bridge0 type bridge", f"address add {HOST}/24 dev bridge0", "link set bridge0 up")
        self._boot(["dask", "scheduler", "--host", SCHEDULER, "--no-dashboard"], {})

    def add_worker(self, slots: int, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        command = ["dask", "worker", SCHEDULER, "--nthreads", str(slots), "--no-nanny", "--no-dashboard"]
        return self._boot(command, environment)

    def wait_for_workers(self, count: int) -> None:
        with Client(SCHEDULER, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)

    def close(self) -> None:
        for machine in self._machines:
            machine.send_signal(signal.SIGKILL)
            machine.wait()

    def _boot(self, command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        number = len(self._machines) + 2
        own = {"PATH": _PATH, "TMPDIR": f"{self._private}/tmp{number}", "HOME": f"{self._private}/home{number}"}
        boot = ["unshare", "--net", "--mount", "sh", "-ec", _BOOT, "sh", f"10.77.0.{number}", str(self._private)]
        with (self._private / f"machine{number}.log").open("wb") as log:
            pipe = subprocess.PIPE
            machine = subprocess.Popen(
                [*boot, *command], env=own | {**environment}, stdin=pipe, stdout=pipe, stderr=log
            )
        self._machines.append(machine)
        assert machine.stdin and machine.stdout
        machine.stdout.readline()  # Its namespace exists.
        _ip(
            f"link add veth{number} type veth peer name eth0 netns {machine.pid}",
            f"link set veth{number} master bridge0 up",
        )
        os.write(machine.stdin.fileno(), b"\n")
        return machine


def _ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), env={"PATH": _PATH}, text=True, check=True)
