import json
import os
import resource
import signal
import threading
from concurrent.futures import Future

import pytest

from tests.pipeline.project import behave, result_of
from tests.support.fake_api import HANG, failure

WORKERS = 3


def hang_from(project, count):
    """Answer `count` more calls, then none. The event is set when the first one hangs."""
    start, reached = len(project.api.calls), threading.Event()

    def handler(call):
        if call.number - start < count:
            return behave(call)
        reached.set()
        return HANG

    project.api.handler = handler
    return reached


def stop_after(project, count):
    start = len(project.api.calls)
    project.api.handler = lambda call: behave(call) if call.number - start < count else failure(401)


def mend(project):
    project.api.handler = behave
    project.api.calls.clear()


def kill_at(project, fork, point, *flags):
    """As that call arrives, the other workers' replies are on their way or just in."""
    child = Future()

    def handler(call):
        if call.number == point:
            os.kill(child.result(30), signal.SIGKILL)
        return behave(call)

    project.api.handler = handler
    child.set_result(fork.start(project.arguments("--max-workers", WORKERS, *flags), project.root))
    assert fork.wait() == -signal.SIGKILL


def test_a_kill_at_eight_points_loses_only_the_calls_in_flight(project, fork):
    project.write_tasks(held_in=2, held_out=2)
    expected = result_of(project.optimize("--output", "whole"))
    total = len(project.api.calls)
    for point in (eighth * (total - 1) // 7 for eighth in range(8)):
        mend(project)
        kill_at(project, fork, point, "--output", f"run-{point}")
        assert result_of(project.resume(run=f"run-{point}")) == expected
        assert total <= len(project.api.calls) <= total + WORKERS


def test_the_same_command_after_a_kill_pays_for_nothing_twice(project, fork):
    expected = result_of(project.optimize())
    total = len(project.api.calls)
    mend(project)
    kill_at(project, fork, total // 2)
    assert result_of(project.optimize()) == expected
    assert total <= len(project.api.calls) <= total + WORKERS

    mend(project)
    assert "unfinished run" not in project.optimize().stderr
    assert len(project.api.calls) == total, "a finished run is drawn afresh"


@pytest.mark.parametrize("flags", [("--force",), ("--seed", 4)])
def test_another_command_after_a_kill_starts_anew(project, fork, flags):
    kill_at(project, fork, 8)
    mend(project)
    assert project.optimize(*flags).code == 0
    assert len(list(project.root.rglob("journal.jsonl"))) == 2


def test_a_torn_last_line_is_made_again_from_the_store(project):
    expected = result_of(project.optimize())
    project.journal.write_bytes(project.journal.read_bytes()[:-9])
    mend(project)
    for _ in range(2):
        assert result_of(project.resume()) == expected and not project.api.calls


def test_a_noisy_run_is_retraced_with_no_new_call(cli, referee):
    served = referee(noise=0.1, held_in=20, held_out=10)
    inputs = ("house-style", "--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--reflection-lm", "reflector")
    first = cli("skills", "optimize", *inputs, "--use-merge", "--live", "--json", cwd=served.root)
    stats = served.stats()
    assert (first.json["total_rollouts"], first.json["spend"]["proposer"]["calls"]) == (
        stats["rollouts"],
        stats["reflections"],
    )
    again = cli("skills", "optimize", "--resume", "latest", "--live", "--json", "--max-workers", 2, cwd=served.root)
    assert result_of(again) == result_of(first) and served.stats() == stats


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_whose_requests_hang(project, spawn, stop):
    reached = hang_from(project, 6)
    process = spawn(*project.arguments(), cwd=project.root)
    assert reached.wait(60)
    process.send_signal(stop)
    stdout, stderr = process.communicate(timeout=8)
    assert process.returncode and "Traceback" not in stderr
    mend(project)
    assert process.returncode == 1 and json.loads(stdout)["ok"] is False
    assert project.follow(stderr).json["verdict"] == "improved"


def test_a_full_disk_stops_the_run_and_it_goes_on_later(project, spawn):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (6000, 6000))

    before = project.skill.read_bytes()
    process = spawn(*project.arguments(), cwd=project.root, env={"PYTHONDONTWRITEBYTECODE": "1"}, preexec_fn=small_disk)
    _, stderr = process.communicate(timeout=60)
    assert process.returncode == 1 and "File too large" in stderr and "Traceback" not in stderr
    assert project.journal.read_bytes().endswith(b"}\n") and project.skill.read_bytes() == before
    assert project.follow(stderr).json["verdict"] == "improved"


@pytest.mark.parametrize("name", ["skill", "tasks", "harness spec", "proposer template"])
def test_a_changed_input_is_named(project, name):
    template = project.root / "ask.j2"
    template.write_text("{{ text }}")
    stop_after(project, 0)
    project.optimize("--proposer-template", "ask.j2")
    {
        "skill": lambda: project.skill.write_text(project.skill.read_text() + "More.\n"),
        "tasks": lambda: project.write_tasks(held_out=4),
        "harness spec": lambda: project.write_spec(max_tokens=77),
        "proposer template": lambda: template.write_text("Mend: {{ text }}"),
    }[name]()
    mend(project)
    run = project.resume()
    assert run.code == 1 and f"cannot be resumed: the {name} changed" in run.stderr and not project.rollouts


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--seed", 4), "with --seed 0"),
        (("--use-merge",), "without --use-merge"),
        (("--max-reflection-cost", 1), "without --max-reflection-cost"),
        (("--output", "elsewhere"), "Leave --output out"),
    ],
)
def test_a_flag_that_would_change_the_search_is_refused(project, flags, message):
    stop_after(project, 0)
    project.optimize()
    run = project.resume(*flags)
    assert run.code == 1 and message in run.stderr


def test_the_first_command_again_with_resume_goes_on(project):
    stop_after(project, 12)
    assert project.optimize("--output", "out", "--seed", 5).code == 1
    mend(project)
    assert project.optimize("--output", "out", "--seed", 5, "--resume", "out").json["verdict"] == "improved"


def test_two_runs_at_once_keep_apart(project, spawn):
    reached = hang_from(project, 0)
    spawn(*project.arguments("--max-workers", 1, "--output", "busy"), cwd=project.root)
    assert reached.wait(60)
    project.api.handler, header = behave, project.journal.read_bytes()
    for run in (project.resume(run="busy"), project.optimize("--output", "busy", "--force")):
        assert run.code == 1 and "still going" in run.stderr
    assert project.optimize().json["verdict"] == "improved"
    assert (project.root / "busy/journal.jsonl").read_bytes() == header


@pytest.mark.parametrize("output", [".", "..", "style"])
def test_force_leaves_a_folder_that_is_not_a_run_alone(project, output):
    before = sorted(project.root.rglob("*"))
    run = project.optimize("--output", output, "--force")
    assert run.code == 1 and "left alone" in run.stderr
    assert sorted(project.root.rglob("*")) == before and not project.api.calls


def test_force_replaces_an_earlier_run_and_nothing_beside_it(project):
    project.optimize("--output", "out")
    (project.root / "out/notes.txt").write_text("mine")
    assert "--force" in project.optimize("--output", "out").stderr
    assert project.optimize("--output", "out", "--force", "--max-metric-calls", 0).json["verdict"] == "unchanged"
    assert (project.root / "out/notes.txt").read_text() == "mine"
    assert (project.root / "out/staged/best_skill.md").read_text() == project.skill.read_text()
