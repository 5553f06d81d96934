"""`--executor dask` on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.cluster.project import agent, scorecard, write_project
from tests.pipeline.project import without_rollout_names
from tests.support.fake_api import HANG, FakeApi

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=4, processes=False, **options) as started:
        yield started


@pytest.fixture
def on_cluster(cluster):
    return ["--executor", "dask", "--scheduler", cluster.scheduler_address]


@pytest.fixture
def api(monkeypatch):
    with FakeApi(agent) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def command(tmp_path):
    return [*write_project(tmp_path, 6), "--sandbox", "none"]


def runs(cluster):
    return [value for key, value in dict(cluster.scheduler.task_metadata).items() if key.startswith("superqode")]


def test_files_travel_once_and_what_is_withheld_never(cli, tmp_path, command, api, cluster, on_cluster):
    held = {}

    def watching(call):
        (run,) = runs(cluster)
        held.update(run["data"])
        return agent(call)

    local = cli(*command, cwd=tmp_path).json
    api.handler = watching
    assert scorecard(cli(*command, *on_cluster, cwd=tmp_path).json) == scorecard(local)
    assert [task["status"] for task in scorecard(local)] == ["passed", "passed", "failed"] * 2
    sent = b"".join(held.values())
    assert (sent.count(b"echo tool ran"), sent.count(b"grep -q input"), sent.count(b"SECRET")) == (1, 1, 0)

    deadline = time.monotonic() + 10
    while runs(cluster) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not runs(cluster)
    assert not [name for worker in cluster.workers.values() for name in worker.plugins if name.startswith("superqode")]


def test_with_no_address_a_local_cluster_runs_a_projects_script(spawn, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/agent.sh").write_text('echo "$0"; cat\n')
    (tmp_path / "harness.yaml").write_text("runtime: {backend: command, config: {command: [sh, bin/agent.sh]}}")
    checks = f"[{{contains: hello}}, {{not_contains: ' {tmp_path}'}}, {{regex: 'superqode-opt-rollout-.*agent.sh'}}]"
    (tmp_path / "tasks.yaml").write_text(f"[{{prompt: hello, checks: {checks}}}]")
    flags = ["--spec", "harness.yaml", "--tasks", "tasks.yaml", "--executor", "dask", "--max-workers", 1]
    process = spawn("harness", "eval", *flags, "--live", "--json", cwd=tmp_path)
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0 and '"passed": 1' in stdout, stdout + stderr
    assert "distributed" not in stderr


def stuck(api):
    """An event that is set once the model has been asked, which never answers."""
    asked = threading.Event()
    api.handler = lambda call: asked.set() or HANG
    return asked


@pytest.mark.integration
def test_ctrl_c_ends_a_local_cluster_in_silence(spawn, tmp_path, command, api):
    asked = stuck(api)
    process = spawn(*command, "--executor", "dask", "--max-workers", 1, cwd=tmp_path, start_new_session=True)
    assert asked.wait(120)
    os.killpg(process.pid, signal.SIGINT)
    _, stderr = process.communicate(timeout=30)  # The pipes close only once the workers have ended too.
    assert process.returncode == 1 and stderr.endswith("Stopped.\n") and "Traceback" not in stderr


@pytest.mark.integration
def test_a_lost_scheduler_is_one_error(spawn, tmp_path, command, api):
    serve = (
        "import distributed, time; cluster = distributed.LocalCluster(n_workers=1, processes=False, protocol='tcp', "
        "host='127.0.0.1', dashboard_address='127.0.0.1:0'); print(cluster.scheduler_address); time.sleep(200)"
    )
    asked, environment = stuck(api), os.environ | {"TMPDIR": str(tmp_path.parent)}
    with subprocess.Popen([sys.executable, "-uc", serve], stdout=subprocess.PIPE, text=True, env=environment) as other:
        address = other.stdout.readline().strip()
        process = spawn(*command, "--executor", "dask", "--scheduler", address, cwd=tmp_path)
        asked.wait(120)
        other.kill()
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1 and f"{address} was lost" in stderr and "Traceback" not in stderr, stderr


def test_a_judge_runs_on_the_workers(cli, tmp_path, api, on_cluster):
    api.handler = lambda call: "no ruling" if call.model == "judge" else "hello"
    (tmp_path / "tasks.yaml").write_text("[{prompt: hi, checks: [{judge: It greets.}]}]")
    flags = ["--tasks", "tasks.yaml", "--model", "openai/m", "--judge-lm", "judge", "--live", "--json"]
    (task,) = scorecard(cli("harness", "eval", *flags, *on_cluster, cwd=tmp_path).json)
    assert task["status"] == "error" and "The judge (openai/judge) failed" in task["reason"]
    api.handler = lambda call: '{"rulings": [{"statement": 1, "holds": true}]}'
    (task,) = scorecard(cli("harness", "eval", *flags, *on_cluster, cwd=tmp_path).json)
    assert (task["status"], [call.model for call in api.calls]) == ("passed", ["m", "judge", "judge"])


def test_kept_work_is_checked_again_and_compared_on_the_workers(cli, tmp_path, api, on_cluster):
    choice = '{"choices": [{"better": "%s"}]}'
    api.handler = lambda call: choice % "AB"[call.prompt.index("Say yes") > call.prompt.index("<work-B")]
    for name, body in (("old.md", "Say no."), ("new.md", "Say yes.")):
        (tmp_path / name).write_text(f"---\nname: s\ndescription: A skill.\n---\n{body}\n")
    runtime = {"backend": "command", "config": {"command": ["sh", "-c", "tail -n 1 $SUPERQODE_SKILL_FILE > out"]}}
    (tmp_path / "h.json").write_text(json.dumps({"runtime": runtime}))
    flags = ["--tasks", "t.json", "--judge-lm", "openai/judge", "--live", "--json", *on_cluster]

    def run(checks, *words):
        (tmp_path / "t.json").write_text(json.dumps([{"prompt": "Go.", "checks": checks}]))
        return cli(*words, *flags, cwd=tmp_path).json

    evaluate = ("harness", "eval", "--spec", "h.json", "--skill", "old.md", "--regrade")
    assert run([{"file_exists": "out"}], *evaluate)["total_rollouts"] == 1
    again = run([{"file_contains": "out", "text": "Say no"}], *evaluate)
    assert (again["status"], again["total_rollouts"]) == ("passed", 0)
    check = ("skillopt", "check", "--harness", "h.json", "--baseline", "old.md", "--candidate", "new.md")
    assert run([{"prefer": "The more willing one."}], *check)["ok"]
    assert len(api.calls) == 2


def test_an_optimization_gives_the_same_result_within_max_workers(cli, referee, on_cluster):
    served = referee(held_in=12, held_out=6, latency_ms=5)
    command = ["skills", "optimize", "house-style", "--harness", "harness.yaml", "--tasks", "eval-tasks.yaml"]
    command += ["--reflection-lm", "reflector", "--max-workers", 3, "--max-metric-calls", 60, "--live", "--json"]
    remote = cli(*command, *on_cluster, cwd=served.root).json
    assert served.stats()["rollouts"] == remote["total_rollouts"] and served.stats()["peak_concurrency"] <= 3
    local = cli(*command, cwd=referee(held_in=12, held_out=6).root).json
    remote, local = without_rollout_names([remote, local])
    assert remote["edits"] and all(remote[key] == local[key] for key in ("edits", "best_score", "total_rollouts"))


def test_each_version_of_a_spec_takes_its_files_along(tmp_path, api, cluster):
    from superqode_opt.core.progress import Monitor
    from superqode_opt.experiment.arm import Arm
    from superqode_opt.experiment.options import RunOptions
    from superqode_opt.harness.spec.artifact import SpecRunner
    from superqode_opt.jobs.measuring import schedule
    from superqode_opt.skill.snapshot import Snapshot
    from superqode_opt.tasks.task import Task

    (tmp_path / "RULES.md").write_text("Obey.")
    api.handler = lambda call: call.system or "nothing"
    plain = "model_policy: {primary: openai/m}\n"
    texts = [plain, plain + "context: {instruction_files: [RULES.md]}", plain.replace("openai", "openai-compatible")]
    options = RunOptions(root=tmp_path, executor="dask", scheduler=cluster.scheduler_address)
    runner, tasks = SpecRunner(tmp_path / "h.yaml", plain, options), [Task("t", "hi")]
    arms = [Arm(runner, Snapshot(text)) for text in texts]
    measured = schedule("", options, [], scored=dict.fromkeys(arms, tasks)).run(Monitor())
    outcomes = [card.typical("t") for card in measured.cards.values()]
    assert [outcome.output for outcome in outcomes] == ["nothing", "Obey.", ""]
    assert outcomes[2].status == "error" and "has no server" in outcomes[2].reason


def test_a_scheduler_needs_the_dask_executor(cli, tmp_path, command, api):
    result = cli(*command, "--scheduler", "tcp://127.0.0.1:1", cwd=tmp_path)
    assert result.code == 1 and "--executor dask" in result.stderr and not api.calls


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "tls://127.0.0.1:{port}", "nonsense://a", "127.0.0.1:x"])
def test_a_scheduler_that_cannot_be_reached(cli, tmp_path, command, closed_url, monkeypatch, address):
    monkeypatch.setattr("superqode_opt.extras.dask.executor.CONNECT_SECONDS", 0.2)
    address = address.format(port=closed_url.rpartition(":")[2])
    result = cli(*command, "--executor", "dask", "--scheduler", address, cwd=tmp_path)
    assert result.code == 1 and f"--scheduler {address} cannot be reached" in result.stderr


def test_a_client_of_another_version_is_refused(spawn, tmp_path, command, api, on_cluster):
    (info := tmp_path / "older/superqode_opt-0.0.1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: superqode-opt\nVersion: 0.0.1\n")
    process = spawn(*command, *on_cluster, cwd=tmp_path, env={"PYTHONPATH": str(info.parent)})
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1 and "this client has superqode-opt 0.0.1" in stderr and not api.calls
