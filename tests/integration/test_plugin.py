"""The real Claude Code and Codex install this repository as a plugin, and do the whole job with its skill."""

import json
import os
import re
import subprocess
import tomllib
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from superqode_opt.extras.loop.steps import AGENT_SKILL
from tests.support.agent_clis import loopback_only, use_agent
from tests.support.agent_mocks import AgentMock, Use
from tests.support.agent_scripts import load_skill, shell, write_skill
from tests.support.docs import ROOT, as_repository, shell_blocks
from tests.support.fake_api import FakeApi
from tests.support.loopback import LoopbackServer

RULE = "End with DONE."
REQUEST = "Improve my skill, please."
UNATTENDED = {
    "claude": ["claude", "-p", "--allowedTools=Bash,Skill", "--", REQUEST],
    "codex": ["codex", "exec", "--skip-git-repo-check", "--sandbox=danger-full-access", REQUEST],
}


class GitConnection(BaseHTTPRequestHandler):
    """Neither agent takes a `file://` URL, so git serves the repository over HTTP."""

    def do_GET(self):
        path, _, query = self.path.removeprefix("/v1").partition("?")
        request = {
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.check_output(["git", "http-backend"], input=body, env=os.environ | request)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def run(command, cwd):
    done = subprocess.run(command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def model(call):
    if '"edits"' in call.system + call.prompt:
        return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "Replies must end so."}]})
    return "DONE" if RULE in call.system else "ok"


def test_the_plugin_has_the_packages_version_and_lies_where_its_skill_says():
    plugin = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())
    assert plugin["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    skill = ROOT / plugin["skills"] / "superqode-opt"
    assert "four folders above" in (skill / "SKILL.md").read_text() and skill.parents[3] == ROOT


@pytest.mark.integration
@pytest.mark.parametrize("agent", UNATTENDED)
@loopback_only
def test_the_agent_installs_the_plugin_and_its_skill_does_the_whole_job(agent, tmp_path):
    """The agent's model is a script, which runs the skill's commands in order, and then one rollout in the agent."""
    project = tmp_path / "project"
    live = write_skill(project / ".agents/skills", "my-skill", "Write notes.", "Be brief.")
    tasks = [{"prompt": f"note {number}", "expect_contains": "DONE"} for number in range(12)]
    for folder in ("tasks", "harness"):
        (project / folder).mkdir()
    (project / "tasks/my-skill.yaml").write_text(json.dumps({"tasks": tasks}))
    (project / "one.yaml").write_text("- {prompt: hello, expect_contains: from within}")
    commands = shell_blocks(AGENT_SKILL, "The whole job")
    commands.append(f"superqode-opt harness eval --tasks one.yaml --runtime {agent} --live --json > within.json")
    agents_model = following(agent, commands)
    with AgentMock(agents_model) as mock, FakeApi(model) as api, LoopbackServer(GitConnection) as git:
        # The search runs on a plain model, which takes seconds. `init` keeps this harness.
        spec = {"model_policy": {"primary": "openai-compatible/m", "config": {"base_url": api.url}}}
        (project / "harness/my-skill.yaml").write_text(json.dumps(spec))
        use_agent(agent, mock, plugins=True)
        git.folder = as_repository(tmp_path / "superqode-opt.git").parent
        for line in "".join(shell_blocks("docs/install.md", "Inside your agent")).splitlines():
            if line.startswith(agent):
                run(line.replace("URL", f"{git.url}/superqode-opt.git").split(), project)
        assert "superqode-opt@superqode-opt" in run([agent, "plugin", "list"], project)
        run(UNATTENDED[agent], project)

    # The skill has the agent install the program from the plugin's folder.
    (skill,) = Path.home().glob(f".{agent}/plugins/cache/**/data/skills/superqode-opt")
    needed = [ROOT / "pyproject.toml", ROOT / "README.md", *(ROOT / "superqode_opt/data/demo").iterdir()]
    assert [file for file in needed if not (skill.parents[3] / file.relative_to(ROOT)).is_file()] == []

    turns = [turn for turn in mock.turns if REQUEST in turn.text]
    assert "## The whole job" not in turns[0].text and "## The whole job" in turns[-1].text
    shown = "\n".join(turns[-1].results[1:])
    assert "exit code 0" in shown and live.read_text().endswith(f"{RULE}\n"), shown
    (task,) = json.loads((project / "within.json").read_text())["variants"][0]["tasks"]
    assert task["status"] == "passed", task


def following(agent, commands):
    """A model that loads the skill, and then runs the commands one after the other."""
    left = list(commands)

    def next_step(turn):
        if REQUEST not in turn.text:
            return "from within"
        if not turn.results:
            return load_skill(agent, "superqode-opt:superqode-opt" if agent == "claude" else "superqode-opt", turn)
        # Codex hands back a command that is still running. Only the run itself may be left so.
        running = re.search(r"Process running with session ID (\d+)", turn.results[-1])
        if running and not (left and "grep" in left[0]):
            return Use("write_stdin", {"session_id": int(running[1]), "chars": ""})
        if not left:
            return "Done."
        command = left.pop(0)
        use = shell(agent, command)
        if "> .superqode/run.log" in command:
            use.arguments.update({"run_in_background": True} if agent == "claude" else {"yield_time_ms": 250})
        return use

    return next_step
