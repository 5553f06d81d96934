"""Real workspaces: `setup`, and a copied repository."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.core.policy import Policy
from superqode_opt.sandbox.shell import sandbox_problem
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks
from tests.harness.test_workspaces import script


def commit(root, message):
    for words in (["init"], ["add", "--all"], ["commit", "-m", message]):
        who = ["-c", "user.name=Real Person", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *who, *words], cwd=root, check=True, capture_output=True)


def test_setup_runs_once_for_each_fixture_and_rollouts_share_no_files(coding, tmp_path):
    coding.write("a.txt", "a")
    coding.write("b.txt", "b")
    tasks = [{"prompt": f"p{n}", "files": {"in": f"{name}.txt"}} for n, name in enumerate("aaab")]
    tasks.append({"prompt": "own", "files": {"in": "a.txt"}, "setup": "printf + >> out"})
    file = coding.write("tasks.json", json.dumps({"setup": f"cp in out; echo >> {tmp_path}/count", "tasks": tasks}))
    harness = script(coding, "cat out; echo spoilt > out")
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda task: harness.run(Snapshot(), task), load_tasks(file).tasks * 2)
    assert [outcome.output for outcome in outcomes] == ["a", "a", "a", "b", "a+"] * 2
    assert (tmp_path / "count").read_text() == "\n" * 3


def test_what_setup_installed_points_into_the_copy(coding):
    setup = """printf '#!/bin/sh\\ncat %s/data' "$PWD" > tool; chmod +x tool; ln -s "$PWD/data" link; echo old > data"""
    outcome = script(coding, "echo new > data; ./tool; cat link").run(Snapshot(), coding.task(setup=setup))
    assert outcome.output.split() == ["new", "new"]


@pytest.mark.parametrize(
    ("setup", "reason"),
    [("echo no such package; exit 3", "exited 3: no such package"), ({"command": "sleep 9", "timeout": 0.1}, "finish")],
)
def test_a_failed_setup_is_an_error_and_calls_no_model(coding, setup, reason):
    outcome = coding.harness().run(Snapshot(), coding.task(setup=setup))
    assert outcome.status == "error" and reason in outcome.reason and not coding.api.calls


@pytest.mark.parametrize(("network", "status"), [(False, "error"), (True, "passed")])
def test_setup_is_confined_and_alone_gets_the_network(coding, tmp_path, network, status):
    if problem := sandbox_problem(Policy(), tmp_path):
        pytest.skip(problem)
    connect = f"(exec 3<>/dev/tcp/{coding.api.url.split('/')[2].replace(':', '/')})"
    setup = {"command": f"! cat {coding.root}/harness.yaml && {connect}", "network": network}
    task = coding.task({"command": f"! {connect}"}, setup=setup)
    assert script(coding, "true", execution_policy={}).run(Snapshot(), task).status == status


@pytest.mark.parametrize(("setup", "problem"), [({"comand": "x"}, 'Did you mean "command"'), (["a", "b"], "setup")])
def test_a_mistyped_setup_is_refused(coding, setup, problem):
    with pytest.raises(InputError, match=problem):
        coding.task(setup=setup)


def test_a_harness_without_a_workspace_refuses_a_setup(coding):
    assert "no workspace to set up" in coding.harness(flavor="no_tool", tasks=[coding.task(setup="true")]).blockers[0]


@pytest.mark.parametrize("as_working_dir", [True, False])
def test_a_copied_repository_has_one_commit_and_no_answers(coding, as_working_dir):
    coding.write("answer.txt", "ZEBRA")
    coding.write("src/a.py", "a")
    commit(coding.root, "The answer is ZEBRA")
    (coding.root / "answer.txt").unlink()
    coding.write("change.txt", "b")
    files = {"src/a.py": "change.txt"} | ({} if as_working_dir else {".": "."})
    steps = (
        "git status --short; git commit -qam Mine; git log --format=%s; git log -p --all | grep -c 'ZEBR[A]\\|Rea[l]'"
    )
    harness = script(coding, f"{steps}; true", options={"working_dir": coding.root} if as_working_dir else {})
    outcome = harness.run(Snapshot(coding.skill_text()), coding.task(files=files))
    assert outcome.output.strip().splitlines() == ["M src/a.py", "Mine", "Initial commit", "0"]


def test_setup_needs_no_spec_and_is_exported(coding, cli):
    tasks = {
        "setup": {"command": "npm ci", "network": True},
        "tasks": [{"prompt": "p", "setup": "echo b >> f", "expect_contains": "x"}],
    }
    file = coding.write("tasks.json", json.dumps(tasks))
    words = ("--tasks", "tasks.json", "--model", "openai/m")
    planned = cli("harness", "eval", *words, cwd=coding.root)
    assert "built-in agent" in planned.stderr and "in the setup `npm ci`" in planned.stdout + planned.stderr
    assert cli("skillopt", "export", "fix", *words[:2], "--project", "out", cwd=coding.root).code == 0
    exported = load_tasks(coding.root / "out/eval-tasks.yaml").tasks[0]
    assert exported.setup == load_tasks(file).tasks[0].setup and len(exported.setup) == 2
