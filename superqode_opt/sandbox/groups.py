"""Process groups that never outlive the work that they were started for."""

import atexit
import os
import signal
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from superqode_opt.core.errors import CancelledError, InputError

Process = subprocess.Popen[bytes]

_GRACE_SECONDS = 1
# Its stdin closes when this program dies, so it covers SIGTERM and SIGKILL alike, from any thread, with no handler.
_GUARD = f'read _; kill -s TERM -- "-$1" || exit; sleep {_GRACE_SECONDS}; kill -s KILL -- "-$1"'

_lock = threading.Lock()
_running: set[Process] = set()


def is_posix() -> bool:
    return hasattr(os, "killpg")


def require_posix() -> None:
    if not is_posix():
        raise InputError("Shell commands, evaluators and agent CLIs need Linux or macOS. On Windows, use WSL.")


@contextmanager
def process_group(args: Sequence[str], cwd: Path, env: Mapping[str, str]) -> Iterator[Process]:
    """A child with three pipes, ended with its descendants on leaving. Raises CancelledError if it was ended early."""
    require_posix()
    pipe = subprocess.PIPE
    with ExitStack() as cleanup:
        with _lock:
            process = subprocess.Popen(
                args, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
            _running.add(process)
        cleanup.enter_context(process)
        try:
            guard = cleanup.enter_context(_start_guard(process.pid))
            cleanup.callback(guard.kill)
            yield process
        finally:
            end_group(process)
            with _lock:
                cancelled = process not in _running
                _running.discard(process)
    if cancelled:
        raise CancelledError("The run was stopped.")


def _start_guard(group: int) -> Process:
    return subprocess.Popen(
        ["/bin/sh", "-c", _GUARD, "guard", str(group)],
        env={"PATH": os.defpath},
        cwd="/",
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def end_group(*processes: Process) -> None:
    """Ask those that still run to stop, then kill whatever is left of their groups."""
    alive = [process for process in processes if process.poll() is None]
    groups = {process.pid for process in processes}
    if alive:
        groups |= _groups_below([process.pid for process in alive])
        _signal(groups, signal.SIGTERM)
    try:
        with suppress(subprocess.TimeoutExpired):
            for process in alive:
                process.wait(_GRACE_SECONDS)
    finally:
        _signal(groups, signal.SIGKILL)


@atexit.register
def end_all_processes() -> None:
    """End every child that runs now. Whoever waits for one gets a CancelledError, never a result."""
    with _lock:
        processes = list(_running)
        _running.clear()
    if processes:
        end_group(*processes)


def _signal(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _groups_below(parents: list[int]) -> set[int]:
    """The groups of all descendants: agents give each of their commands its own."""
    import psutil

    descendants = []
    for parent in parents:
        with suppress(psutil.Error):
            descendants += psutil.Process(parent).children(recursive=True)
    groups = set()
    for descendant in descendants:
        with suppress(ProcessLookupError, PermissionError):
            groups.add(os.getpgid(descendant.pid))
    return groups - {0, os.getpgrp()}
