"""Running a child process within bounds of time and memory."""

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


MAX_LINE_BYTES = 16_000_000
"""`on_line` sees only this much of a longer line."""

_CHUNK = 65_536
_POLL_SECONDS = 0.05
_DRAIN_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class ProcessResult:
    code: int
    """Negative where a signal ended the process."""
    stdout: str
    stderr: str
    timed_out: bool = False
    stopped: bool = False
    """`on_line` asked for the end."""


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
    stdout = _Kept(max_output)
    stderr = _Kept(max_output)
    lines = _Lines(on_line)
    error_lines = _Lines(on_error_line)

    def stopped() -> bool:
        return lines.stopped or error_lines.stopped

    deadline = time.monotonic() + timeout
    with process_group(args, cwd, env) as process, selectors.DefaultSelector() as selector:
        pipes = _Pipes(
            selector, process, stdin.encode(errors="replace"), (stdout.add, lines.add), (stderr.add, error_lines.add)
        )
        while process.poll() is None and not stopped() and time.monotonic() < deadline:
            if not pipes.move(_POLL_SECONDS) and not selector.get_map():
                time.sleep(0.001)
        timed_out = process.returncode is None and not stopped()
        end_group(process)
        # A process that left the group may hold a pipe open, so take what is there and wait for no end.
        deadline = time.monotonic() + _DRAIN_SECONDS
        while pipes.move(0) and time.monotonic() < deadline:
            pass
        lines.finish()
    return ProcessResult(process.returncode, stdout.text(), stderr.text(), timed_out, stopped())


def error_of_program(args: Sequence[str]) -> str:
    """The last words of a quick program that fails, and nothing for one that succeeds."""
    result = run_process(args, cwd=Path("/"), env=os.environ, timeout=60)
    if not result.code:
        return ""
    return result.stderr.strip().rpartition("\n")[2] or f"exit code {result.code}"


_Readers = Sequence[Callable[[bytes], None]]


class _Pipes:
    def __init__(
        self, selector: selectors.BaseSelector, process: Process, stdin: bytes, stdout: _Readers, stderr: _Readers
    ) -> None:
        self._selector = selector
        self._process = process
        self._unsent = memoryview(stdin)
        for pipe, readers in ((process.stdin, None), (process.stdout, stdout), (process.stderr, stderr)):
            if pipe:
                os.set_blocking(pipe.fileno(), False)
                selector.register(pipe, selectors.EVENT_READ if readers else selectors.EVENT_WRITE, readers)

    def move(self, wait: float) -> bool:
        """Write and read what the pipes allow. Says whether any was ready."""
        ready = self._selector.select(wait) if self._selector.get_map() else []
        for key, _ in ready:
            if key.data is None:
                self._write(key.fd)
            elif chunk := os.read(key.fd, _CHUNK):
                for reader in key.data:
                    reader(chunk)
            else:
                self._selector.unregister(key.fd)
        return bool(ready)

    def _write(self, fd: int) -> None:
        try:
            self._unsent = self._unsent[os.write(fd, self._unsent[:_CHUNK]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent and self._process.stdin:
            self._selector.unregister(fd)
            self._process.stdin.close()


class _Kept:
    """The head and the tail of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._data = bytearray()
        self._cut = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > 2 * self._limit:
            self._shorten()

    def _shorten(self) -> None:
        excess = max(len(self._data) - self._limit, 0)
        del self._data[self._limit // 2 : self._limit // 2 + excess]
        self._cut += excess

    def text(self) -> str:
        self._shorten()
        mark = f"\n[... {self._cut:,} bytes cut ...]\n".encode() if self._cut else b""
        return (self._data[: self._limit // 2] + mark + self._data[self._limit // 2 :]).decode(errors="replace")


class _Lines:
    def __init__(self, on_line: Callable[[str], bool] | None) -> None:
        self._on_line = on_line
        self._line = bytearray()
        self.stopped = False

    def add(self, chunk: bytes) -> None:
        if self._on_line is None:
            return
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                self._emit()
            self._line += piece[: MAX_LINE_BYTES - len(self._line)]

    def finish(self) -> None:
        if self._line:
            self._emit()

    def _emit(self) -> None:
        if self._on_line and not self.stopped:
            self.stopped = bool(self._on_line(self._line.decode(errors="replace").removesuffix("\r")))
        self._line.clear()
