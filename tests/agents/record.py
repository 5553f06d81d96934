"""Records streams/ from the real agent CLIs against the mock: `python -m tests.agents.record [AGENT...]`.

Run it when a pinned version in scripts/install-integration.sh changes.
"""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.policy import Policy
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest
from superqode_opt.sandbox.process import run_process
from tests.support.agent_clis import KEY, MODELS, REPOSITORY, is_isolated, isolated, use_agent
from tests.support.agent_mocks import AgentMock, Use
from tests.support.agent_scripts import in_steps, load_skill, shell, write, write_skill
from tests.support.fake_api import Raw, failure

STREAMS = Path(__file__).parent / "streams"
LIMIT = {"error": {"type": "usage_limit_reached", "message": "The usage limit has been reached"}}
ADVICE = re.compile(r'(No such tool available: \w+|has been denied)(?:[^"\\]|\\.)*')
"""Claude Code follows a refusal with advice to the model, which is not ours to publish and which no parser reads."""


def scenarios(agent):
    steps = [lambda turn: load_skill(agent, "greet", turn), write(agent, "out.txt", "hi"), shell(agent, "cat out.txt")]
    return {
        "work": in_steps(*steps, "All done."),
        "refused": in_steps(steps[1], shell(agent, "touch out.txt"), _failing_call(agent), "All done."),
        "bad-key": lambda turn: failure(401, f"Incorrect key {KEY}"),
        "unknown-model": lambda turn: failure(404, "The model `x` does not exist", code="model_not_found"),
        "usage-limit": lambda turn: Raw(LIMIT, 429, {"Retry-After": "0"}),
        "outage": lambda turn: failure(503, "down", retry_after=0),
        "too-long": lambda turn: failure(400, "prompt is too long: context length exceeded"),
    }


def _failing_call(agent):
    return Use("read", {"path": "missing"}) if agent == "pi" else shell(agent, "ls missing")


def _policy(agent, name):
    if name != "refused":
        return Policy(allow_read=True, allow_write=True, allow_shell=True)
    if agent in ("codex", "pi"):  # They take no list of commands.
        return Policy(allow_read=True)
    return Policy(allow_read=True, allow_shell=True, allowed_commands=("ls",))


def record(agent, name, handler):
    results = []

    def run_to_the_end(*args, **options):
        results.append(run_process(*args, **options | {"on_line": None}))
        return results[0]

    with TemporaryDirectory() as folder, AgentMock(handler) as mock:
        workspace = Path(folder)
        write_skill(workspace / AGENTS[agent].skills_folder, "greet", "Greets people.", "Say hi.")
        use_agent(agent, mock)
        policy = _policy(agent, name)
        with patch("superqode_opt.models.agents.agent.run_process", run_to_the_end), suppress(SuperqodeOptError):
            AGENTS[agent].run(AgentRequest("Greet me.", workspace, model=MODELS[agent], policy=policy, timeout=60))
    text = "".join(
        f"{json.dumps(json.loads(line, object_hook=_without_prompt))}\n" for line in results[0].stdout.splitlines()
    )
    for path, stand_in in {
        workspace: "/workspace",
        str(workspace)[1:]: "workspace",
        Path.home(): "/home/user",
        REPOSITORY: "/project",
    }.items():
        text = text.replace(str(path), stand_in)
    text = ADVICE.sub(r"\1", text)
    (STREAMS / agent).mkdir(parents=True, exist_ok=True)
    (STREAMS / agent / f"{name}.exit{results[0].code}.jsonl").write_text(text)


def _without_prompt(part):
    """pi streams its own system prompt, which is not ours to publish and which no parser reads."""
    return {"role": "system"} if part.get("role") == "system" else part


def main(agents):
    if not is_isolated():
        with TemporaryDirectory() as home:
            variables = {"HOME": home, "PATH": os.defpath + ":/usr/sbin:/sbin"}
            command = isolated(sys.executable, "-m", "tests.agents.record", *agents)
            sys.exit(subprocess.run(command, cwd=REPOSITORY, env=variables).returncode)
    for agent in agents or AGENTS:
        for old in STREAMS.glob(f"{agent}/*"):
            old.unlink()
        for name, handler in scenarios(agent).items():
            record(agent, name, handler)


if __name__ == "__main__":
    main(sys.argv[1:])
