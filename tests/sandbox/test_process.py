import fcntl
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from superqode_opt.core.errors import CancelledError
from superqode_opt.sandbox.process import end_all_processes, run_process
from superqode_opt.sandbox.workspace import PREFIX, fresh_workspace, remove_abandoned, workspaces_folder

# The lock is free again only when the child that holds it has ended.
HOLD = (
    f"{sys.executable} -Sc \"import fcntl, os, time; f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX); "
    "os.environ.get('DETACH') and os.setsid(); open('held', 'w'); time.sleep(60)\" & "
    "while [ ! -e held ]; do sleep 0.01; done; "
)


def run(script, folder, timeout=30, env=(), **options):
    return run_process(["sh", "-c", script], cwd=folder, env={**os.environ, **dict(env)}, timeout=timeout, **options)


def soon(test):
    deadline = time.monotonic() + 20
    while not test() and time.monotonic() < deadline:
        time.sleep(0.01)
    return test()


def has_ended(folder):
    with (folder / "lock").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def test_large_input_and_output_keep_head_and_tail(tmp_path):
    lines = []
    text = "first\n" + "x" * 3_000_000 + "\nlast"
    result = run("cat; echo e >&2; exit 3", tmp_path, stdin=text, max_output=12, on_line=lines.append)
    assert (result.code, result.stderr, result.stdout) == (3, "e\n", "first\n\n[... 2,999,999 bytes cut ...]\nx\nlast")
    assert lines == text.split("\n")
    assert run("true", tmp_path, stdin=text).code == 0


def test_a_child_that_keeps_the_pipe_is_ended_and_not_waited_for(tmp_path):
    result = run(HOLD + "echo over", tmp_path)
    assert (result.stdout, result.timed_out) == ("over\n", False)
    assert soon(lambda: has_ended(tmp_path))


def test_a_timeout_ends_a_process_that_ignores_sigterm(tmp_path):
    assert run("trap '' TERM; sleep 60", tmp_path, timeout=0.1).timed_out


def test_stopping_ends_descendants_in_other_groups(tmp_path):
    result = run(HOLD + "echo stop; wait", tmp_path, env={"DETACH": "1"}, on_line=lambda line: line == "stop")
    assert (result.stopped, result.timed_out) == (True, False)
    assert soon(lambda: has_ended(tmp_path))


def test_a_process_that_is_ended_from_outside_gives_no_result(tmp_path):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, HOLD + "wait", tmp_path)
        assert soon((tmp_path / "held").exists)
        end_all_processes()
        with pytest.raises(CancelledError):
            running.result()
    assert soon(lambda: has_ended(tmp_path))


PROGRAM = """
import os, pathlib, sys, threading, time
from superqode_opt.sandbox.process import run_process
from superqode_opt.sandbox.workspace import fresh_workspace
def work():
    with fresh_workspace(pathlib.Path.cwd()):
        run_process(["sh", "-c", sys.argv[1]], cwd=".", env=os.environ, timeout=60)
threading.Thread(target=work, daemon=True).start()
time.sleep(60)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_program(tmp_path, number):
    def sweep():
        for folder in tmp_path.glob(f"{PREFIX}*"):
            os.utime(folder, (0, 0))
        remove_abandoned(tmp_path)
        return list(tmp_path.glob(f"{PREFIX}*"))

    with subprocess.Popen([sys.executable, "-c", PROGRAM, HOLD + "wait"], cwd=tmp_path) as program:
        try:
            assert soon((tmp_path / "held").exists)
            assert sweep()
        finally:
            program.send_signal(number)
    assert soon(lambda: has_ended(tmp_path))
    assert (list(tmp_path.glob(f"{PREFIX}*")) if number == signal.SIGINT else sweep()) == []


def test_a_workspace_is_outside_the_project_and_always_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    assert not workspaces_folder(tmp_path).is_relative_to(tmp_path)
    with fresh_workspace(tmp_path) as workspace:
        assert run(f"mkdir -p {'a/' * 1200} b/c; chmod 0 b", workspace).code == 0
    assert list(tmp_path.iterdir()) == []
