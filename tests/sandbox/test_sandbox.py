"""Each limit is shown beside the same command without the sandbox, on this test's own files and listener."""

import os
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from superqode_opt.core.policy import Policy
from superqode_opt.sandbox.shell import Shell, sandbox_problem
from superqode_opt.sandbox.workspace import fresh_workspace

pytestmark = pytest.mark.integration


@pytest.fixture
def run(tmp_path):
    with fresh_workspace(tmp_path) as workspace:
        policy = Policy(allow_write=True)
        yield lambda command, **keys: Shell(workspace, replace(policy, **keys), (tmp_path / "project",)).run(
            command, 30
        )


def test_only_the_workspace_is_written(run, tmp_path):
    assert sandbox_problem(Policy(), tmp_path) is None
    assert run("echo hi > a; cat a").stdout == "hi\n"
    assert run("echo hi > b", allow_write=False).code != 0
    outside = tmp_path / "outside"
    command = f"echo x > {outside}; echo x > ../../outside; ln -sf {outside} link; echo x > link"
    run(command)
    assert not outside.exists()
    run(command, sandbox="none")
    assert outside.exists()
    assert run("test -w /usr || test -w /etc || test -w /").code == 1


def test_no_task_file_and_no_key_is_read(run, tmp_path, monkeypatch):
    project = tmp_path / "project"
    files = [project / "tasks.yaml", project / ".venv/credentials", Path.home() / ".key"]
    for folder in ("bin", "lib", ".venv/bin", ".venv/lib"):
        (project / folder).mkdir(parents=True)
    for file in files:
        file.write_text("hush\n")
    (project / ".venv/bin/tool").write_text("#!/bin/sh\necho tool")
    (project / ".venv/bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project}:{project}/bin:{project}/.venv/bin:{Path.home()}:{os.environ['PATH']}")
    command = f"tool; cat {' '.join(map(str, files))} 2>/dev/null"
    assert run(command, sandbox="none").stdout == "tool\n" + "hush\n" * 3
    assert run(command).stdout == "tool\n"
    seen = run("env; cat /proc/[0-9]*/environ").stdout
    assert "PATH=" in seen and os.environ["OPENAI_API_KEY"] not in seen


def test_no_connection_unless_allowed(run):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        command = f"python3 -c 'import socket; socket.create_connection({listener.getsockname()!r})'"
        command = command.replace("'127.0.0.1'", '"127.0.0.1"')
        assert "ConnectionRefusedError" in run(command).stdout
        with pytest.raises(BlockingIOError):
            listener.accept()
        assert run(command, allow_network=True).code == 0
        listener.accept()[0].close()


def test_a_detached_child_ends_with_its_command(run):
    assert run("setsid flock lock sh -c 'touch held; sleep 60' & until [ -e held ]; do sleep 0.01; done").code == 0
    assert run("flock -n lock true").code == 0
