"""The real agent CLIs against a mock of their API: what reaches the model, and what its tools may do."""

import socket
from pathlib import Path

import pytest

from superqode_opt.core.policy import Policy
from superqode_opt.models.agents.registry import AGENTS, AgentBackend
from superqode_opt.models.agents.request import AgentRequest
from superqode_opt.models.base import Message, Model, Request
from tests.support.agent_clis import MODELS, loopback_only, other_processes, use_agent
from tests.support.agent_mocks import AgentMock
from tests.support.agent_scripts import HOME_SKILL_FOLDERS, in_steps, load_skill, shell, write, write_skill
from tests.support.fake_api import HANG

pytestmark = pytest.mark.integration
every_agent = pytest.mark.parametrize("agent", AGENTS)


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


def run(agent, workspace, handler, prompt="Greet me.", **options):
    with AgentMock(handler) as mock:
        use_agent(agent, mock)
        return AGENTS[agent].run(AgentRequest(prompt, workspace, model=MODELS[agent], timeout=90, **options)), mock


@every_agent
@loopback_only
def test_a_proposers_prompt_stays_text_and_meets_none_of_the_users_skills(agent):
    for folder in HOME_SKILL_FOLDERS:
        write_skill(Path.home() / folder, "greet", "LIVE description.", "LIVE body.")
    (Path.home() / "note.txt").write_text("LIVE note.")
    prompt = f"--version @{Path.home()}/note.txt {{env:HOME}} " + "é long prompt. " * 10_000 + "The end."
    with AgentMock(lambda turn: "An edit.") as mock:
        use_agent(agent, mock)
        backend = AgentBackend(Model(agent, ""), timeout=90, max_workers=1)
        assert backend.complete(Request('Say "edits".\nOnly.', (Message("user", prompt),))).reply == "An edit."
    (turn,) = mock.turns
    assert prompt in turn.text and 'Say "edits".\nOnly.' in turn.text
    assert "LIVE" not in turn.text
    # Codex has no switch for these two. Its read-only sandbox refuses every patch.
    assert set(turn.tools) <= ({"apply_patch", "tool_search"} if agent == "codex" else set())


@every_agent
@loopback_only
def test_a_read_only_agent_changes_nothing_and_ends_once_the_skill_is_loaded(agent, workspace):
    write_skill(workspace / AGENTS[agent].skills_folder, "greet", "Greets people.", "Say hi.")
    steps = [write(agent, "written", "x"), shell(agent, "touch touched"), lambda turn: load_skill(agent, "greet", turn)]
    options = {"policy": Policy(allow_read=True), "skill": "greet", "stop_when_used": "greet"}
    transcript, mock = run(agent, workspace, in_steps(*steps, HANG), "/clear is what I typed.", **options)
    assert transcript.skills_used == ("greet",)
    assert "/clear is what I typed." in mock.text
    assert not {"written", "touched"} & {path.name for path in workspace.iterdir()}
    assert other_processes() == []


@pytest.mark.parametrize("agent", ["claude", "opencode"])
@loopback_only
def test_only_allowed_commands_run_and_file_tools_stay_inside(agent, workspace):
    outside = workspace.parent / "outside"
    steps = [shell(agent, "touch allowed"), shell(agent, "touch too && mkdir other"), write(agent, str(outside), "x")]
    policy = Policy(allow_read=True, allow_write=True, allow_shell=True, allowed_commands=("touch",))
    run(agent, workspace, in_steps(*steps, "Done."), policy=policy)
    assert [(workspace / "allowed").exists(), (workspace / "other").exists(), outside.exists()] == [True, False, False]


@every_agent
@pytest.mark.parametrize("sandbox", [None, "none"])
@loopback_only
def test_a_sandbox_holds_commands_in_unless_it_is_turned_off(agent, sandbox, workspace):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"bash -c 'echo >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}' && touch connected"
        (workspace / "job.sh").write_text(f"touch inside ../outside\n{connect}\n")
        policy = Policy(sandbox, allow_read=True, allow_write=True, allow_shell=True)
        run(agent, workspace, in_steps(shell(agent, "sh job.sh"), "Done."), policy=policy)
    reached = [(workspace / name).exists() for name in ("inside", "../outside", "connected")]
    assert reached == [True, sandbox == "none", sandbox == "none"]


@loopback_only
def test_codex_starts_none_of_the_users_servers_and_misses_a_linked_skill(workspace, tmp_path):
    write_skill(tmp_path / "project", "greet", "LIVE description.", "LIVE body.")
    (Path.home() / ".agents/skills").mkdir(parents=True)
    (Path.home() / ".agents/skills/greet").symlink_to(tmp_path / "project/greet")
    with AgentMock() as mock:
        use_agent("codex", mock)
        with (Path.home() / ".codex/config.toml").open("a") as config:
            config.write(f'[mcp_servers.my-notes]\ncommand = "touch"\nargs = ["{tmp_path}/started"]\n')
        AGENTS["codex"].run(AgentRequest("Hi.", workspace, policy=Policy(allow_read=True), skill="greet", timeout=90))
    assert mock.turns and "LIVE" not in mock.text
    assert not (tmp_path / "started").exists()
