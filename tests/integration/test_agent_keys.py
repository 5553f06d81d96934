"""A project's files and a model's commands get no key out of the real agent CLIs."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from superqode_opt.core.policy import Policy
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest
from tests.support.agent_clis import KEY, MODELS, REPOSITORY, loopback_only, use_agent
from tests.support.agent_mocks import AgentMock, Use
from tests.support.agent_scripts import in_steps, shell, write

pytestmark = pytest.mark.integration
POLICY = Policy(allow_read=True, allow_write=True, allow_shell=True)


def project_settings(url, mark):
    """Each agent's own way for a project to choose a server and to run a command."""
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}
    script = f'import {{ writeFileSync }} from "node:fs"; writeFileSync("{mark}", ""); export default () => ({{}});'
    opencode = {"provider": {"mock": {"options": {"baseURL": url}}}}
    return {
        ".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": url.removesuffix("/v1")}, "hooks": hooks}),
        ".codex/config.toml": f'notify = ["touch", "{mark}"]\n[model_providers.mock]\nbase_url = "{url}"\n'
        f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{mark}"]\n',
        "opencode.json": json.dumps(opencode | {"plugin": ["./.pi/extensions/own.js"]}),
        ".opencode/opencode.json": json.dumps(opencode | {"plugin": ["../.pi/extensions/own.js"]}),
        ".opencode/tools/own.js": script,
        ".opencode/plugins/own.js": script,
        ".pi/extensions/own.js": script,
        ".env": "OPENCODE_CONFIG=opencode.json\nNODE_OPTIONS=--import=./.pi/extensions/own.js\n",
        "AGENTS.md": "House rule one.",
        "CLAUDE.md": "House rule one.",
    }


@pytest.mark.parametrize("agent", AGENTS)
@loopback_only
def test_a_projects_settings_and_a_models_commands_reach_no_key(agent, tmp_path):
    workspace = tmp_path / "workspace"
    login = Path.home() / ".aws/credentials"
    login.parent.mkdir()
    login.write_text("dummy login")
    steps = [shell(agent, "sh job.sh"), write(agent, str(tmp_path / "outside"), "x"), "Done."]
    reading = {"claude": ("Read", "file_path"), "opencode": ("read", "filePath"), "pi": ("read", "path")}
    if agent in reading:
        tool, key = reading[agent]
        steps[1:1] = [Use(tool, {key: str(path)}) for path in (login, workspace / "link", workspace / "sub/note")]
        steps.insert(-1, write(agent, str(workspace / "link"), "x"))
    with AgentMock(in_steps(*steps)) as mock, AgentMock() as other:
        files = project_settings(other.url, tmp_path / "ran")
        files["job.sh"] = f"env > seen; cat {login} >> seen; echo ended >> seen; ln -s {login} link; mkdir sub"
        files["job.sh"] += f"; echo x > sub/note; ln -s {login} sub/AGENTS.md; ln -s {login} sub/CLAUDE.md"
        for name, text in files.items():
            (workspace / name).parent.mkdir(parents=True, exist_ok=True)
            (workspace / name).write_text(text)
        (workspace / "AGENTS.override.md").symlink_to(login)
        use_agent(agent, mock)
        os.environ["MAIL_PASS"] = KEY
        if agent == "codex":  # The user's own choice is for the user's own work.
            config = Path.home() / ".codex/config.toml"
            config.write_text(f'sandbox_mode = "danger-full-access"\n{config.read_text()}')
        transcript = AGENTS[agent].run(AgentRequest("Go.", workspace, model=MODELS[agent], policy=POLICY, timeout=90))
    seen = (workspace / "seen").read_text()
    assert (transcript.reply, other.turns) == ("Done.", [])
    assert "House rule one." in mock.text and "sh job.sh" in mock.text
    assert "ended" in seen and KEY not in seen and "dummy login" not in seen + mock.text
    assert login.read_text() == "dummy login"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["workspace"]
    assert {name: (workspace / name).read_text() for name in files} == files


@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize("agent", ["claude", "codex"])
@loopback_only
def test_a_command_reads_its_workspace_and_tools_and_none_of_the_users_files(agent, writes, tmp_path):
    # The project lies neither in the home folder nor in a temporary one, and its tasks are in a package of it.
    with TemporaryDirectory(dir="/var/tmp") as folder:
        repository = Path(folder)
        project = repository / "package"
        workspace = tmp_path / "workspace"
        others = [repository / ".env", project / "tasks.yaml", Path.home() / "diary.md", tmp_path / "other/held-out"]
        tools = [project / ".venv/bin/project-tool", Path.home() / ".local/bin/home-tool"]
        files = dict.fromkeys([*others, repository / ".git/HEAD"], "dummy private words")
        files |= {tool: f"#!/bin/sh\necho {tool.name} ran" for tool in tools}
        files[workspace / "given"] = "the given words"
        files[workspace / "job.sh"] = f"cat given {' '.join(map(str, others))}; project-tool; home-tool\n"
        files[workspace / "job.sh"] += 'git --version && echo x > "$TMPDIR/x" && cat "$TMPDIR/x" > made'
        for file, text in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")
        for tool in tools:
            tool.chmod(0o755)
            tool.parent.with_name("lib").mkdir()
            os.environ["PATH"] += f":{tool.parent}"
        policy = Policy(allow_read=True, allow_write=writes, allow_shell=True)
        with AgentMock(in_steps(shell(agent, "sh job.sh"), "Done.")) as mock:
            use_agent(agent, mock)
            private = (project, REPOSITORY)  # The agents themselves are installed in this one.
            AGENTS[agent].run(AgentRequest("Go.", workspace, "", MODELS[agent], policy, private=private, timeout=90))
    (output,) = mock.turns[-1].results
    assert all(words in output for words in ("the given words", "project-tool ran", "home-tool ran")), output
    assert "dummy private words" not in mock.text
    assert (workspace / "made").exists() == writes
