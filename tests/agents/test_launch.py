"""How the agents are started. tests/integration shows that the real ones obey."""

import json
import os
import threading
import time
from pathlib import Path

import pytest

from superqode_opt.core.errors import CancelledError, FatalError
from superqode_opt.core.policy import Policy
from superqode_opt.models.agents.registry import AGENTS, AgentBackend
from superqode_opt.models.agents.request import Access, AgentRequest
from superqode_opt.models.base import Message, Model, Request
from tests.support.agent_scripts import write_skill

OPEN = Policy(allow_read=True, allow_write=True, allow_shell=True, allow_network=True)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_proposer_gets_its_prompt_on_stdin_in_an_empty_folder(agent, replay, tmp_path):
    seen = f'cat >{tmp_path}/stdin; ls -A >{tmp_path}/files; printf "%s\\n" "$PWD" "$HOME" "$@" >{tmp_path}/start'
    replay(agent, "work", before=seen)
    prompt = "--help $(touch x) " + "é" * 300_000
    backend = AgentBackend(Model(agent, ""), timeout=30, max_workers=1)
    assert backend.complete(Request("s" * 200_000, (Message("user", prompt),))).reply == "All done."
    folder, home, *arguments = (tmp_path / "start").read_text().splitlines()
    assert (tmp_path / "stdin").read_text().endswith(prompt)
    assert (tmp_path / "files").read_text() == ""
    assert (Path(folder).exists(), home) == (False, os.environ["HOME"])
    assert not any(argument.startswith("--model") for argument in arguments)


def test_closing_the_backend_ends_a_waiting_call(stand_in, tmp_path):
    stand_in("pi", f"touch {tmp_path}/started; sleep 60")
    backend = AgentBackend(Model("pi", ""), timeout=30, max_workers=1)

    def close_once_started():
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        backend.close()

    threading.Thread(target=close_once_started, daemon=True).start()
    with pytest.raises(CancelledError):
        backend.complete(Request("", (Message("user", "hi"),)))


def test_the_specs_tools_narrow_the_policy_and_never_widen_it(workspace):
    assert AgentRequest("", workspace, policy=OPEN).access == Access(True, True, True, True)
    assert AgentRequest("", workspace, policy=OPEN, tools=("grep", "Bash")).access == Access(True, False, True, False)
    assert not AgentRequest("", workspace, tools=("bash", "write_file")).access.any


@pytest.mark.parametrize("agent", ["codex", "pi"])
def test_a_list_of_commands_that_cannot_be_kept_to_is_refused(agent, replay, workspace):
    replay(agent, "work", before="touch ran")
    with pytest.raises(FatalError, match="allowed_commands"):
        AGENTS[agent].run(AgentRequest("", workspace, policy=Policy(allow_shell=True, allowed_commands=("ls",))))
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("agent", ["opencode", "pi"])
def test_a_shell_that_cannot_be_confined_is_refused_unless_the_sandbox_is_off(agent, replay, stand_in, workspace):
    replay(agent, "work", before="touch ran")
    stand_in("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    with pytest.raises(FatalError, match=r"No permissions.*--sandbox none"):
        AGENTS[agent].run(AgentRequest("", workspace, policy=OPEN))
    assert not (workspace / "ran").exists()
    assert AGENTS[agent].run(AgentRequest("", workspace, policy=Policy("none", allow_shell=True))).reply == "All done."


def test_claude_keeps_the_users_login_settings_and_no_others(workspace, tmp_path):
    users = {"apiKeyHelper": "helper", "env": {"AWS_REGION": "x"}, "permissions": {"allow": ["Bash"]}, "hooks": {}}
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/settings.json").write_text(json.dumps(users), encoding="utf-8-sig")
    launch = AGENTS["claude"].launch(AgentRequest("", workspace), tmp_path)
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert (settings["apiKeyHelper"], launch.variables["AWS_REGION"]) == ("helper", "x")
    assert (settings["permissions"], "hooks" in settings) == ({"allow": []}, False)


def test_opencode_renames_only_the_workspaces_copy_of_a_shared_name(workspace, tmp_path):
    live = write_skill(Path.home() / ".config/opencode/skill/team", "greet", "Live.", "Live.")
    linked = workspace / ".opencode/skills/greet/SKILL.md"
    linked.parent.mkdir(parents=True)
    linked.symlink_to(live)
    other = write_skill(workspace / ".opencode/skills", "other", "Other.", "Other.")
    for _ in range(2):  # A chain starts the agent again in the same workspace.
        AGENTS["opencode"].launch(AgentRequest("", workspace), tmp_path)
    names = [file.read_text().splitlines()[1] for file in (live, linked, other)]
    assert names == ["name: greet", 'name: "greet-in-workspace"', "name: other"]


def test_opencode_fills_in_the_users_templates_and_not_ours(workspace, tmp_path):
    os.environ["OPENCODE_CONFIG_CONTENT"] = '{"model": "{env:MODEL}"}'
    request = AgentRequest(
        "", workspace, policy=Policy("none", allow_shell=True, allowed_commands=("echo {env:HOME}",))
    )
    text = AGENTS["opencode"].launch(request, tmp_path).variables["OPENCODE_CONFIG_CONTENT"]
    assert "{env:MODEL}" in text and "{env:HOME}" not in text
    assert json.loads(text)["agent"]["superqode-opt"]["permission"]["bash"] == {"echo {env:HOME} *": "allow"}
