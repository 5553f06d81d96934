"""A colon command, run as a child process: it can neither freeze the screen nor take it down."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.progress import LINK_VARIABLE, Progress

KEPT_LINES = 5000
_LONGEST_LINE = 4000
"""In characters. A longer one is shown as several."""
_GRACE_SECONDS = 5.0


class Child:
    """Threads gather what the command says, and the screen takes it at its own pace."""

    def __init__(self, arguments: Sequence[str], folder: Path) -> None:
        self.cancelled = False
        self.exit_code: int | None = None
        """Set once all the output has been gathered."""
        self.lines: deque[str] = deque(maxlen=KEPT_LINES)
        self.progress: deque[Progress] = deque()
        self._link, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                # -P keeps the project's own modules from shadowing ours.
                [sys.executable, "-P", "-u", "-m", "superqode_opt", *arguments],
                cwd=folder,
                env={**os.environ, LINK_VARIABLE: str(theirs.fileno()), "PYTHONIOENCODING": "utf-8:backslashreplace"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._reader = threading.Thread(target=self._read_output, daemon=True)
        self._reader.start()
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def cancel(self) -> None:
        """The command takes a hang-up as Ctrl-C, however early it comes. A second call kills it."""
        if self.cancelled:
            self._kill()
        self.cancelled = True
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_WR)

    def end(self) -> None:
        """Returns once the command is gone."""
        if self._process.poll() is None:
            if not self.cancelled:
                self.cancel()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)
            self._kill()
            self._process.wait()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)

    def _read_output(self) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                self.lines.append(line.removesuffix("\n"))

    def _follow(self) -> None:
        with self._link, self._link.makefile("rb") as events, suppress(ConnectionError):
            for line in events:
                if line.endswith(b"\n"):
                    self.progress.append(Progress.from_line(line))
        code = self._process.wait()
        if self.cancelled:
            self._kill()
        self._reader.join(1.0)  # A browser that the command opened may hold the pipe for hours.
        self.exit_code = code
