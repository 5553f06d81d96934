"""Running with no network but loopback. Linux only."""

import socket
from pathlib import Path

_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
# The shell stays as process 1, to collect orphans.
_INSIDE = ["sh", "-c", 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && "$@"; exit', "sh"]


def isolated(*command: str) -> list[str]:
    """The command, in namespaces with no network but loopback and no process but its own."""
    return [*_UNSHARE, *_INSIDE, *command]


def is_isolated() -> bool:
    """Whether this process was started by `isolated`, and has made no network since."""
    first = Path("/proc/1/cmdline").read_text().split("\0")
    return first[: len(_INSIDE)] == _INSIDE and [name for _, name in socket.if_nameindex()] == ["lo"]
