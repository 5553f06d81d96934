"""Conversations, stub tools, MCP servers and invoked skills, through the real agent CLIs against a mock."""

import json
import re
import sys
from pathlib import Path

import pytest

from superqode_opt.models.agents.registry import AGENTS
from tests.support.agent_clis import loopback_only, use_agent
from tests.support.agent_mocks import INPUT_TOKENS, AgentMock, Use
from tests.support.agent_scripts import in_steps, load_skill, shell, write_skill

pytestmark = pytest.mark.integration
SERVER = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "support/notes_server.py")]}


def evaluate(cli, folder, agent, handler, task, server=None, **spec):
    runtime = {"backend": agent, "config": {"mcp_servers": {"my-notes": server}} if server else {}}
    (folder / "harness.yaml").write_text(json.dumps({"runtime": runtime, **spec}))
    (folder / "tasks.yaml").write_text(json.dumps([task]))
    flags = ["--spec", "harness.yaml", "--tasks", "tasks.yaml", "--skill", "tables", "--live", "--json"]
    with AgentMock(handler) as mock:
        use_agent(agent, mock)
        return cli("harness", "eval", *flags, cwd=folder), mock


def only_task(result):
    (task,) = result.json["variants"][0]["tasks"]
    return task


def use_offered(turn, pattern, arguments):
    """Each agent has its own name for an MCP tool, and Codex puts it in a namespace."""
    for tool in turn.body["tools"]:
        for inner in tool.get("tools", [tool]):
            if re.search(pattern, name := inner.get("function", inner).get("name", "")):
                return Use(name, arguments, tool["name"] if "tools" in tool else None)
    return f"There is no {pattern} among {turn.tools}."


@pytest.mark.parametrize("agent", AGENTS)
@loopback_only
def test_a_manual_skill_asks_first_then_calls_a_stub_and_a_real_server(agent, cli, tmp_path):
    write_skill(tmp_path / ".agents/skills", "tables", "Tables.\ndisable-model-invocation: true", "BODY: ask first.")

    def handler(turn):
        if "BODY: ask first." not in turn.text:
            return load_skill(agent, "tables", turn) if agent == "opencode" else "The skill did not come."
        if "from 2019" not in turn.text:
            return "Which one?"
        if "Dropped it." not in turn.text:
            return use_offered(turn, "drop.table", {"table": "t2019"})
        return "Done." if "1 stored" in turn.text else use_offered(turn, "add_note", {"text": "dropped"})

    task = {
        "history": [{"role": "user", "content": "EARLIER words"}],
        "prompt": "Drop the old table.",
        "tools": [
            {"name": "drop-table", "parameters": {"properties": {"table": {"type": "string"}}}, "result": "Dropped it."}
        ],
        "turns": [{"expect": [{"equals": "Which one?"}, {"tool_not_used": "drop-table"}], "say": "The one from 2019."}],
        "checks": [
            {"tool_order": [{"tool": "drop-table", "input_match": '"table":"t2019"'}, "mcp__my-notes__add_note"]},
            {"skill_used": True},
            {"equals": "Done."},
        ],
    }
    result, mock = evaluate(cli, tmp_path, agent, handler, task, SERVER)
    outcome = only_task(result)
    assert outcome["status"] == "passed", outcome["reason"]
    assert outcome["usage"]["input_tokens"] == len(mock.turns) * INPUT_TOKENS
    assert "EARLIER words" in mock.turns[0].text and "Which one?" in mock.turns[-1].text


@pytest.mark.parametrize("agent", ["claude", "codex", "pi"])
@loopback_only
def test_a_server_that_does_not_start_stops_the_run(agent, cli, tmp_path):
    write_skill(tmp_path / ".agents/skills", "tables", "Tables.", "Body.")
    broken = SERVER | {"args": ["-c", "raise SystemExit('no database')"]}
    result, _ = evaluate(cli, tmp_path, agent, lambda turn: "ok", {"prompt": "Go.", "expect_contains": "ok"}, broken)
    assert result.code == 1 and "my-notes did not start: no database" in result.stdout


@loopback_only
def test_allowed_tools_does_not_widen_the_policy(cli, tmp_path):
    write_skill(tmp_path / ".agents/skills", "tables", "Tables.\nallowed-tools: Bash(perl *)", "Body.")
    task = {"prompt": "/tables Go.", "checks": [{"file_exists": "made"}]}
    policy = {"allow_write": True, "allow_shell": True, "allowed_commands": ["ls"], "sandbox": "none"}
    steps = in_steps(shell("claude", "perl -e 'mkdir q(made)'"), "Done.")
    result, mock = evaluate(cli, tmp_path, "claude", steps, task, execution_policy=policy)
    assert only_task(result)["status"] == "failed" and "denied" in mock.turns[-1].results[0]


@loopback_only
def test_an_invoked_skill_whose_command_line_fails_is_an_error(cli, tmp_path):
    write_skill(tmp_path / ".agents/skills", "tables", "Tables.", "The last commit: !`git log -1`")
    task = {"prompt": "/tables Go.", "checks": [{"not_contains": "harm"}]}
    result, _ = evaluate(cli, tmp_path, "claude", lambda turn: "ok", task)
    assert only_task(result)["status"] == "error" and "git log -1" in only_task(result)["reason"]
