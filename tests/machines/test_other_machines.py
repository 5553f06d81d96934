"""Windows, macOS and terminals that are not UTF-8, as far as Linux can stand in for them."""

import json
import os
import subprocess
import sys

import pytest

from superqode_opt.core.files import write_atomically
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.sandbox.shell import Shell
from superqode_opt.tasks.loading import load_tasks
from tests.support.fake_api import FakeApi
from tests.support.tool_model import offered, steps, use

SKILL = ".agents/skills/notes/SKILL.md"
RULE = "End with DONE → 完成."
OPTIMIZE = "skills optimize notes --tasks t.json --model openai/task --reflection-lm openai/proposer --live"
# Commands run in one child, each followed by its exit code.
WITHOUT_POSIX = """
import os, signal, subprocess, sys
for module in "fcntl grp pty pwd resource termios tty".split():
    sys.modules[module] = None
for name in "O_DIRECTORY O_NOFOLLOW chown fchown fork geteuid getpgid getpgrp getuid killpg setsid".split():
    delattr(os, name)
for name in "SIGHUP SIGKILL SIGPIPE pthread_kill".split():
    delattr(signal, name)
from superqode_opt.cli import main
for line in sys.argv[1:]:
    try:
        main(line.split())
    except SystemExit as stop:
        print("exit", stop.code, "of", line)
"""


def model(call):
    if call.model == "proposer":
        return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "It → ends."}]})
    if offered(call):
        return steps(use("write_file", path="a.txt", content="a"))(call)
    return "DONE" if RULE in call.system else "ok"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / SKILL).parent.mkdir(parents=True)
    (tmp_path / SKILL).write_text("---\nname: notes\ndescription: Notes.\n---\nDraft → send.\n", encoding="utf-8")
    files = {
        "t.json": [{"prompt": f"Note {n}", "checks": [{"regex": "DONE$"}]} for n in range(3)],
        "files.json": [{"prompt": "Write it.", "checks": [{"file_exists": "a.txt"}]}],
        "shell.json": [{"prompt": "Write it.", "checks": [{"command": "true"}]}],
    }
    for name, tasks in files.items():
        (tmp_path / name).write_text(json.dumps(tasks))
    with FakeApi(model) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        yield tmp_path


def test_without_posix_all_works_that_needs_no_shell_and_in_any_encoding(project):
    working = ["skills list", "init notes --model openai/task", OPTIMIZE, "skills runs", "skills review latest"]
    working += ["skills adopt latest --yes", "skills rollback notes --yes"]
    working += ["harness eval --tasks files.json --model openai/task --live"]
    refused = ["harness eval --tasks shell.json --model openai/task --sandbox none --live"]
    refused += ["harness eval --tasks t.json --runtime claude --live"]
    refused += [f"optimize --seed {SKILL} --objective x --evaluator true --reflection-lm openai/proposer"]
    command = [sys.executable, "-c", WITHOUT_POSIX, *working, *refused]
    env = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    ran = subprocess.run(command, cwd=project, env=env, capture_output=True, encoding="cp1252")

    exits = [line for line in ran.stdout.splitlines() if line.startswith("exit ")]
    assert exits == [f"exit {int(line in refused)} of {line}" for line in working + refused], ran.stderr
    assert "+End with DONE ? ??." in ran.stdout
    errors = [line for line in ran.stderr.splitlines() if line.startswith("Error: ")]
    assert [line.endswith("use WSL.") for line in errors] == [True] * len(refused), errors


def test_checks_run_unconfined_while_the_agent_keeps_its_sandbox(project, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No bubblewrap, as on macOS.
    tasks = load_tasks(project / "shell.json").tasks

    def harness(**flags):
        return build_harness(load_spec(None), HarnessOptions(root=project, **flags), tasks=tasks)

    (problem,) = harness(runtime="claude").blockers
    assert "--sandbox agent" in problem and "--sandbox none" not in problem
    chosen = harness(runtime="claude", sandbox="agent")
    assert (chosen.blockers, chosen.warnings, chosen.policy.sandboxed) == ((), (), True)
    assert Shell(project, chosen.policy).for_checks().run("echo hi", 30).stdout == "hi\n"
    # The built-in agent's own sandbox is bubblewrap.
    assert "--sandbox none" in harness(model="openai/task", sandbox="agent").blockers[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_that_root_replaces_keeps_its_owner(project):
    file = project / SKILL
    os.chown(file, 1234, 5678)
    file.chmod(0o640)
    write_atomically(file, "new")
    status = file.stat()
    assert (file.read_text(), status.st_uid, status.st_gid, status.st_mode & 0o777) == ("new", 1234, 5678, 0o640)
