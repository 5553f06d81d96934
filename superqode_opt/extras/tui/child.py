"""A colon command and its output. It is a child process, so it can neither freeze the screen nor take it down."""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text
from textual.events import Resize
from textual.widgets import RichLog

from superqode_opt.core.progress import LINK_VARIABLE, Progress
from superqode_opt.extras.tui.texts import BAD, DIFF_COLOURS, DOUBTFUL, GOOD, heading, plain, rendered
from superqode_opt.views.blocks import Block, Fields, Heading

_KEPT_LINES = 5000
_LONGEST_LINE = 4000
"""In characters. A longer one is shown as several."""
_GRACE_SECONDS = 5.0
_LINES_A_TICK = 200
_WELCOME: list[Block] = [
    Heading("Improve a skill, and prove whether it helped."),
    Fields([(":skills list", "The skills in this project."), (":help", "Every command and key.")]),
]


class Child:
    """Threads gather what the command says, and the screen takes it at its own pace."""

    def __init__(self, arguments: Sequence[str], folder: Path) -> None:
        self.cancelled = False
        self.exit_code: int | None = None
        """Set once all the output has been gathered."""
        self.lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._progress: Progress | None = None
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

    @property
    def state(self) -> str:
        if self.cancelled:
            return "stopping; Ctrl+C again kills it"
        if self._progress:
            return f"{self._progress.activity}  {self._progress.figures}"
        return "running"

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
                    self._progress = Progress.from_line(line)
        code = self._process.wait()
        if self.cancelled:
            self._kill()
        self._reader.join(1.0)  # A browser that the command opened may hold the pipe for hours.
        self.exit_code = code


class Output(RichLog):
    """Wraps anew when its width changes, and follows the end unless the user has scrolled up."""

    def __init__(self) -> None:
        super().__init__(wrap=True, min_width=1, max_lines=_KEPT_LINES, auto_scroll=False)
        self.border_title = "Output"
        self._entries: deque[RenderableType] = deque([rendered(_WELCOME)], maxlen=_KEPT_LINES)
        self._wrapped_to = 0
        self._in_diff = False

    def on_resize(self, event: Resize) -> None:
        width = self.scrollable_content_region.width
        if width > 0 and width != self._wrapped_to:
            self._wrapped_to = width
            self.clear()
            for entry in self._entries:
                self.write(entry, width=width)

    def begin(self, line: str) -> None:
        self._in_diff = False
        self._add(heading(f"\n:{line}"))
        self.anchor()

    def printed(self, lines: Iterable[str]) -> None:
        for line in lines:
            self._in_diff = line.startswith(("--- a/", "@@ -")) or (self._in_diff and line[:1] in tuple("+- \\"))
            style = {"Error": BAD, "Warning": DOUBTFUL, "Advice": "bold"}.get(line.partition(": ")[0], "")
            if self._in_diff:
                style = DIFF_COLOURS.get(line[:1], "dim")
            self._add(plain(line, style))

    def follow(self, child: Child) -> bool:
        """Shows some of what the command has said. True once it has ended and all is shown."""
        code = child.exit_code  # Read first: once it is set, nothing more is added.
        self.printed(child.lines.popleft() for _ in range(min(_LINES_A_TICK, len(child.lines))))
        if code is None or child.lines:
            return False
        self._add(_ending(code, cancelled=child.cancelled))
        return True

    def empty(self) -> None:
        self._entries.clear()
        self.clear()

    def _add(self, entry: Text) -> None:
        self._entries.append(entry)
        if self._wrapped_to:
            self.write(entry, width=self._wrapped_to)


def _ending(code: int, *, cancelled: bool) -> Text:
    if code == 0:
        return plain("✓ done", GOOD)
    if cancelled:
        return plain("■ stopped", DOUBTFUL)
    if code < 0:
        return plain(f"✗ ended by signal {-code}", BAD)
    return plain(f"✗ {'the gate said no' if code == 2 else 'failed'} (exit {code})", BAD)
