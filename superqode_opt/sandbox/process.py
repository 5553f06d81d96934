"""Child processes, which stay within bounds of time and memory, and never outlive the work that started them."""

import atexit
import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, cast

from superqode_opt.core.errors import CancelledError, InputError

Process = subprocess.Popen[bytes]

MAX_LINE_BYTES = 16_000_000
"""`on_line` sees only this much of a longer line."""
_CHUNK = 65_536
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.5
_GRACE_SECONDS = 1
# Its stdin closes when this program dies, so it covers SIGTERM and SIGKILL alike, from any thread, with no handler.
_GUARD = f'read _; kill -s TERM -- "-$1" || exit; sleep {_GRACE_SECONDS}; kill -s KILL -- "-$1"'

_lock = threading.Lock()
_running: set[Process] = set()


@dataclass(frozen=True, slots=True)
class ProcessResult:
    code: int
    """Negative where a signal ended the process."""
    stdout: str
    stderr: str
    timed_out: bool = False
    stopped: bool = False
    """`on_line` asked for the end."""


class Activity:
    """The work in flight of one thing that starts processes. Any thread may use it."""

    def __init__(self) -> None:
        self.closed = False
        self._jobs: list[None] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Activity, ()

    def require_open(self) -> None:
        if self.closed:  # A worker that outlives a stopped run must not start an agent and spend.
            raise CancelledError("The run was stopped.")

    @contextmanager
    def at_work(self) -> Iterator[None]:
        self._jobs.append(None)
        try:
            yield
        finally:
            self._jobs.pop()

    def close(self) -> None:
        """With work in flight, the whole run is being stopped. One that is idle must not end the work of another."""
        self.closed = True
        if self._jobs:
            end_all_processes()


def is_posix() -> bool:
    return hasattr(os, "killpg")


def require_posix() -> None:
    if not is_posix():
        raise InputError("Shell commands, evaluators and agent CLIs need Linux or macOS. On Windows, use WSL.")


def run_process(
    args: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str = "",
    timeout: float,
    on_line: Callable[[str], bool] | None = None,
    on_error_line: Callable[[str], bool] | None = None,
    max_output: int = 1_000_000,
) -> ProcessResult:
    """Run a program in its own process group, which is always ended afterwards.

    `on_line` sees each line of stdout without its line end, and stops the process by returning True.
    `on_error_line` does so for stderr. Of each stream, the first and last `max_output / 2` bytes are kept.
    Raises OSError if the program cannot be started, and CancelledError if `end_all_processes` ended it.
    """
    stdout = _Stream(max_output, on_line)
    stderr = _Stream(max_output, on_error_line)
    deadline = time.monotonic() + timeout
    with _process_group(args, cwd, env, stdin) as process, selectors.DefaultSelector() as pipes:
        pipes.register(cast(Any, process.stdout), selectors.EVENT_READ, stdout)
        pipes.register(cast(Any, process.stderr), selectors.EVENT_READ, stderr)
        while process.poll() is None and not (stdout.stopped or stderr.stopped) and time.monotonic() < deadline:
            if not _read_ready(pipes, _POLL_SECONDS) and not pipes.get_map():
                time.sleep(0.001)
        timed_out = process.returncode is None and not (stdout.stopped or stderr.stopped)
        _end_groups(process)
        # A process that left the group may hold a pipe open, so take what is there and wait for no end.
        deadline = time.monotonic() + _DRAIN_SECONDS
        while _read_ready(pipes, 0) and time.monotonic() < deadline:
            pass
        texts = (stdout.finish(), stderr.finish())
    return ProcessResult(process.returncode, *texts, timed_out, stdout.stopped or stderr.stopped)


def error_of_program(args: Sequence[str]) -> str:
    """The last words of a quick program that fails, and nothing for one that succeeds."""
    result = run_process(args, cwd=Path("/"), env=os.environ, timeout=60)
    if not result.code:
        return ""
    return result.stderr.strip().rpartition("\n")[2] or f"exit code {result.code}"


@atexit.register
def end_all_processes() -> None:
    """End every child that runs now. Whoever waits for one gets a CancelledError, never a result."""
    with _lock:
        processes = list(_running)
        _running.clear()
    if processes:
        _end_groups(*processes)


@contextmanager
def _process_group(args: Sequence[str], cwd: Path, env: Mapping[str, str], stdin: str) -> Iterator[Process]:
    """A child that is ended with its descendants on leaving. Raises CancelledError if it was ended early."""
    require_posix()
    pipe = subprocess.PIPE
    with ExitStack() as cleanup:
        given = cleanup.enter_context(TemporaryFile())  # Unlike a pipe, it takes any prompt with nobody reading.
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        with _lock:
            process = subprocess.Popen(
                args, cwd=cwd, env=env, stdin=given, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
            )
            _running.add(process)
        cleanup.enter_context(process)
        try:
            quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            command = ["/bin/sh", "-c", _GUARD, "guard", str(process.pid)]
            guard = subprocess.Popen(
                command, env={"PATH": os.defpath}, cwd="/", stdin=pipe, start_new_session=True, **quiet
            )
            cleanup.callback(cleanup.enter_context(guard).kill)
            yield process
        finally:
            _end_groups(process)
            with _lock:
                cancelled = process not in _running
                _running.discard(process)
    if cancelled:
        raise CancelledError("The run was stopped.")


def _end_groups(*processes: Process) -> None:
    """Ask those that still run to stop, then kill whatever is left of their groups."""
    alive = [process for process in processes if process.poll() is None]
    groups = {process.pid for process in processes}
    if alive:
        import psutil

        for process in alive:
            with suppress(psutil.Error):
                for descendant in psutil.Process(process.pid).children(recursive=True):
                    with suppress(OSError):  # Agents give each of their commands a group of its own.
                        groups.add(os.getpgid(descendant.pid))
        groups -= {0, os.getpgrp()}
        _signal(groups, signal.SIGTERM)
    try:
        with suppress(subprocess.TimeoutExpired):
            for process in alive:
                process.wait(_GRACE_SECONDS)
    finally:
        _signal(groups, signal.SIGKILL)


def _signal(groups: set[int], number: int) -> None:
    for group in groups:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _read_ready(pipes: selectors.BaseSelector, wait: float) -> bool:
    """Read what the pipes hold, and say whether any was ready."""
    ready = pipes.select(wait) if pipes.get_map() else []
    for key, _ in ready:
        if chunk := os.read(key.fd, _CHUNK):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fd)
    return bool(ready)


class _Stream:
    """Keeps the head and the tail of what a process prints, and passes each line on."""

    def __init__(self, limit: int, on_line: Callable[[str], bool] | None) -> None:
        self._limit = limit
        self._on_line = on_line
        self._kept = bytearray()
        self._cut = 0
        self._line = bytearray()
        self.stopped = False

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > 2 * self._limit:
            self._shorten()
        for index, piece in enumerate(chunk.split(b"\n") if self._on_line else ()):
            if index:
                self._end_line()
            self._line += piece[: MAX_LINE_BYTES - len(self._line)]

    def finish(self) -> str:
        if self._line:
            self._end_line()
        self._shorten()
        if self._cut:
            self._kept[self._limit // 2 : self._limit // 2] = f"\n[... {self._cut:,} bytes cut ...]\n".encode()
        return self._kept.decode(errors="replace")

    def _shorten(self) -> None:
        excess = max(len(self._kept) - self._limit, 0)
        del self._kept[self._limit // 2 : self._limit // 2 + excess]
        self._cut += excess

    def _end_line(self) -> None:
        if self._on_line and not self.stopped:
            self.stopped = bool(self._on_line(self._line.decode(errors="replace").removesuffix("\r")))
        self._line.clear()
