"""The program on a real pseudo-terminal, on pipes, and with a reader that has left."""

import os
import pty
import re
import socket
from contextlib import suppress

import pytest

from superqode_opt.core.progress import LINK_VARIABLE, Progress
from tests.support.fake_api import FakeApi, failure
from tests.tui.driver import OPTIMIZE


def last_picture(stream):
    """The lines that a terminal is left showing, for the few controls that a progress bar uses."""
    lines, row = [""], 0
    for piece in re.findall(r"\x1b\[[0-9;?]*[A-Za-z]|[^\x1b]", stream):
        if piece == "\n":
            row += 1
            lines += [""] * (row == len(lines))
        elif piece == "\x1b[1A":
            row -= 1
        elif piece == "\x1b[2K":
            lines[row] = ""
        elif piece[0] not in "\x1b\r":
            lines[row] += piece
    return lines


def test_with_no_terminal_the_tui_says_so(cli):
    result = cli("tui")
    assert (result.code, result.stdout) == (1, "")
    assert "needs a terminal" in result.stderr


def test_a_warning_does_not_garble_the_bar_which_is_gone_before_the_results(spawn, tmp_path):
    def refuse_temperature(call):
        return failure(400, "temperature is unsupported") if call.number and "temperature" in call.body else "ok"

    (tmp_path / "tasks.yaml").write_text(
        "tasks:\n" + "".join(f"  - {{id: t{n}, prompt: p{n}, expect_contains: ok}}\n" for n in range(4))
    )
    ours, theirs = pty.openpty()
    with FakeApi(refuse_temperature) as api:
        policy = f"{{primary: m, temperature: 0.5, config: {{provider: openai, base_url: '{api.url}'}}}}"
        (tmp_path / "spec.yaml").write_text(f"model_policy: {policy}\n")
        command = "harness eval --spec spec.yaml --tasks tasks.yaml --max-workers 1 --live"
        environment = {"TERM": "xterm", "NO_COLOR": "1"}
        process = spawn(*command.split(), cwd=tmp_path, env=environment, stdout=theirs, stderr=theirs)
        os.close(theirs)
        stream = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                stream += chunk
    assert process.wait() == 0
    assert b"/4 rollouts" in stream
    assert not re.search(rb"\x1b\[[0-9;]*m", stream)
    picture = last_picture(stream.decode())
    assert any(line.startswith("Warning: ") and "temperature" in line for line in picture)
    assert not any("/4 rollouts" in line for line in picture)


@pytest.mark.parametrize("command", ["", "skills optimize --help", "skills runs", "skills adopt none --json"])
def test_a_closed_pipe_is_quiet(command, spawn, tmp_path):
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.shutdown(socket.SHUT_WR)  # Unlike closing a pipe, this holds even if a forked process has a copy.
        process = spawn(*command.split(), cwd=tmp_path, stdout=writer.fileno())
        stderr = process.communicate()[1]
    assert process.returncode == 1
    assert not re.search("pipe|Traceback|Exception", stderr)


def test_a_run_stops_when_its_tui_is_killed(spawn, referee):
    served = referee(held_in=20, held_out=10)
    served.faults(kind="hang", after=3)
    ours, theirs = socket.socketpair()
    with theirs:
        link = {LINK_VARIABLE: str(theirs.fileno())}
        process = spawn(*OPTIMIZE.split(), cwd=served.root, env=link, pass_fds=[theirs.fileno()])
    with ours, ours.makefile("rb") as events:
        next(line for line in events if Progress.from_line(line).spent == 3)
    assert "--resume" in process.communicate(timeout=30)[1]
