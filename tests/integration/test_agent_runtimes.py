"""The commands, run through the real agent CLIs against a mock of their API."""

import json
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from superqode_opt.models.agents.registry import AGENTS
from tests.support.agent_clis import KEY, loopback_only, other_processes, use_agent
from tests.support.agent_mocks import INPUT_TOKENS, AgentMock
from tests.support.agent_scripts import HOME_SKILL_FOLDERS, in_steps, load_skill, shell, write, write_skill
from tests.support.fake_api import failure

pytestmark = pytest.mark.integration
every_agent = pytest.mark.parametrize("agent", AGENTS)
RULE = "End each greeting with cheers."


def make_project(folder, agent, checks, count=1):
    policy = {"allow_write": True, "allow_shell": True}
    (folder / "harness.yaml").write_text(json.dumps({"runtime": {"backend": agent}, "execution_policy": policy}))
    tasks = [{"id": f"guest-{n}", "prompt": f"Greet guest {n} in greeting.txt."} for n in range(count)]
    (folder / "tasks.yaml").write_text(json.dumps({"checks": checks, "tasks": tasks}))
    return ["harness", "eval", "--spec", "harness.yaml", "--tasks", "tasks.yaml", "--live", "--json"]


def is_sleeping():
    return "sleep 600 " in other_processes()


def assert_all_processes_end():
    deadline = time.monotonic() + 10  # A signal takes a moment to land.
    while other_processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert other_processes() == []


@every_agent
@loopback_only
def test_the_candidate_and_not_the_live_skill_reaches_the_model_and_its_edit_passes(agent, cli, tmp_path):
    checks = [{"file_contains": "greeting.txt", "text": "hello"}, {"skill_used": True}, {"equals": "Done."}]
    command = make_project(tmp_path, agent, checks)
    folders = [*(Path.home() / folder for folder in HOME_SKILL_FOLDERS), tmp_path / AGENTS[agent].skills_folder]
    live = [write_skill(folder, "greet", "LIVE description.", "LIVE body.") for folder in folders]
    candidate = write_skill(tmp_path / "drafts", "greet", "CANDIDATE description.", "CANDIDATE body.")
    steps = in_steps(lambda turn: load_skill(agent, "greet", turn), write(agent, "greeting.txt", "hello"), "Done.")
    with AgentMock(steps) as mock:
        use_agent(agent, mock)
        settings = [*live, *Path.home().glob(".codex/config.toml")]
        before = [file.read_bytes() for file in settings]
        result = cli(*command, "--skill", candidate, cwd=tmp_path)
    assert result.code == 0, result.stdout
    (task,) = result.json["variants"][0]["tasks"]
    assert task["status"] == "passed", task
    assert task["usage"]["input_tokens"] == 3 * INPUT_TOKENS
    assert "CANDIDATE description." in mock.turns[0].text and "CANDIDATE body." in mock.turns[1].text
    assert "LIVE" not in mock.text
    assert [file.read_bytes() for file in settings] == before
    assert not (tmp_path / "greeting.txt").exists()


@every_agent
@loopback_only
def test_a_401_stops_the_run_and_shows_no_key(agent, cli, tmp_path):
    command = make_project(tmp_path, agent, [{"not_contains": "anything"}])
    with AgentMock(lambda turn: failure(401, f"Incorrect key {KEY}")) as mock:
        use_agent(agent, mock)
        result = cli(*command, cwd=tmp_path)
    assert result.code == 1
    assert f"{agent} failed (401)" in result.stdout + result.stderr
    assert KEY not in result.stdout + result.stderr


@every_agent
@loopback_only
def test_a_hang_is_an_error_and_leaves_no_process(agent, cli, tmp_path, monkeypatch):
    command = make_project(tmp_path, agent, [{"not_contains": "anything"}])
    hung = []

    def clock():
        """Time runs out once the agent's command hangs, however long a busy machine takes to get there."""
        if not hung and is_sleeping():
            hung.append(True)
        return time.monotonic() + 1_000 * len(hung)

    monkeypatch.setattr("superqode_opt.sandbox.process.time", SimpleNamespace(monotonic=clock, sleep=time.sleep))
    with AgentMock(lambda turn: shell(agent, "sh -c 'sleep 600; true'")) as mock:
        use_agent(agent, mock)
        result = cli(*command, "--timeout", "90", cwd=tmp_path)
        assert_all_processes_end()
    (task,) = result.json["variants"][0]["tasks"]
    assert hung and task["status"] == "error" and "did not finish" in task["reason"]


@loopback_only
def test_ctrl_c_leaves_no_process(spawn, tmp_path):
    command = make_project(tmp_path, "codex", [{"not_contains": "anything"}])
    with AgentMock(lambda turn: shell("codex", "sh -c 'sleep 600; true'")) as mock:
        use_agent("codex", mock)
        process = spawn(*command, cwd=tmp_path)
        while process.poll() is None and not is_sleeping():
            time.sleep(0.05)
        assert process.poll() is None, process.stderr.read()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) != 0
        assert_all_processes_end()


def model_that_follows_the_skill(turn):
    if not turn.tools:  # The proposer.
        return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "The greetings lacked it."}]})
    greeting = "hello, cheers" if RULE in turn.text else "hello"
    return in_steps(load_skill("claude", "greet", turn), write("claude", "greeting.txt", greeting), "Done.")(turn)


@loopback_only
def test_optimize_stages_a_gain_through_claude_and_resumes_after_a_usage_limit(cli, tmp_path):
    make_project(tmp_path, "claude", [{"command": "grep -q cheers greeting.txt"}], count=3)
    live = write_skill(tmp_path / ".claude/skills", "greet", "Greets guests.", "Write a short greeting.")
    before = live.read_text()
    command = ["skills", "optimize", "greet", "--harness", "harness.yaml", "--tasks", "tasks.yaml", "--live", "--json"]
    command += ["--reflection-lm", "claude", "--max-workers", "2", "--confirm-rollouts", "0"]

    def limited(turn):
        is_spent = turn.tools and RULE in turn.text
        return failure(429, "You've hit your usage limit") if is_spent else model_that_follows_the_skill(turn)

    with AgentMock(limited) as mock:
        use_agent("claude", mock)
        stopped = cli(*command, cwd=tmp_path)
        assert stopped.code == 1 and "usage limit" in stopped.stdout + stopped.stderr
        mock.handler = model_that_follows_the_skill
        mock.turns.clear()
        result = cli(*command, "--resume", "latest", cwd=tmp_path)
    report = result.json
    assert (result.code, report["baseline_score"], report["best_score"]) == (0, 0, 1)
    assert RULE in (tmp_path / report["staged_skill_path"]).read_text()
    assert live.read_text() == before
    assert all(RULE in turn.text for turn in mock.turns if turn.results), "The baseline was paid for twice."
