"""Records recorded/ from the real agent CLIs against the mock: `python -m tests.logs.record [AGENT...]`.

Run it when a pinned version in scripts/install-integration.sh changes. Each agent has an empty home of its own.
"""

import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.models.agents.registry import AGENTS
from tests.logs.homes import HOME, PLANTED, RECORDED
from tests.starting.pupil import SKILL
from tests.support.agent_clis import MODELS, REPOSITORY, is_isolated, isolated, use_agent
from tests.support.agent_mocks import AgentMock
from tests.support.agent_scripts import load_skill
from tests.support.fake_api import HANG

LOGS = {"claude": ".claude/projects/*/*.jsonl", "codex": ".codex/sessions/**/*.jsonl", "pi": ".pi/agent/sessions/*/*"}
NAME = "commit-subject"
BY_NAME = {"claude": f"/{NAME} ", "codex": f"${NAME} ", "opencode": "", "pi": f"/skill:{NAME} "}
LOAD = object()


def conversations(agent):
    """Each is a list of the user's messages, with the model's steps after each."""
    loading = [] if BY_NAME[agent] else [LOAD]
    return [
        [
            ("I am on the parser branch today.", ["Noted."]),
            ("Ticket 170: fix the parser", [LOAD, "fix the parser (#170)"]),
            (f"No, it must start with [VT-170]. My key is {PLANTED}", ["[VT-170] fix the parser"]),
        ],
        [
            (
                f"{BY_NAME[agent]}Ticket 171: speed up uploads",
                [*loading, "[VT-171] speed up uploads"],
            ),
            ("Thanks, that is right.", ["Glad to help."]),
        ],
        [("Ticket 172: document invoices", [LOAD, HANG]), ("Start with [VT-172].", ["[VT-172] document invoices"])],
        [
            ("Commit subject for ticket 173: remove dark mode", ["Removed dark mode."]),
            ("That is wrong, we start with [VT-173].", ["[VT-173] remove dark mode"]),
        ],
        [("What is the capital of Peru?", ["Quito."]), ("No, Lima.", ["Lima."])],
    ]


def command(agent, first):
    words = {
        "claude": ["--print", f"--model={MODELS[agent]}", "--allowedTools=Skill", *([] if first else ["--continue"])],
        "codex": ["exec", "--skip-git-repo-check", *([] if first else ["resume", "--last"])],
        "opencode": ["run", "--title=work", *([] if first else ["--continue"])],
        "pi": ["--print", "--approve", *([] if first else ["--continue"])],
    }
    return [agent, *words[agent]]


def converse(agent, project):
    steps, hanging = [], threading.Event()

    def handler(turn):
        if not (turn.tools and steps):
            return "A title"
        step = steps.pop(0)
        if step is HANG:
            hanging.set()
        return load_skill(agent, NAME, turn) if step is LOAD else step

    with AgentMock(handler) as mock:
        use_agent(agent, mock)
        for conversation in conversations(agent):
            for number, (prompt, replies) in enumerate(conversation):
                steps[:] = replies
                words = command(agent, first=number == 0)
                env = {**os.environ, "PWD": str(project)}
                with subprocess.Popen(words, cwd=project, env=env, stdin=subprocess.PIPE, text=True) as process:
                    process.stdin.write(prompt)
                    process.stdin.close()
                    if HANG in replies:
                        assert hanging.wait(120)
                        process.send_signal(signal.SIGINT)
                    process.wait(120)
                assert not steps, (agent, prompt)


def without_prompts(line):
    """The agents' own prompts are not ours to publish, and no reader looks at them."""
    payload, message = line.get("payload") or {}, line.get("message") or {}
    if payload.get("role") == "developer" or "<turn_aborted>" in json.dumps(payload.get("content")):
        return line | {"payload": {"type": payload["type"], "role": payload["role"], "content": []}}
    if message.get("role") == "system":
        return line | {"message": {"role": "system", "content": ""}}
    if line["type"] == "session_meta":
        return line | {"payload": {key: value for key, value in payload.items() if isinstance(value, str)}}
    if line["type"] in ("user", "assistant", "response_item", "event_msg", "session", "message"):
        return line
    return {key: line[key] for key in ("type", "id", "parentId", "uuid", "parentUuid") if key in line}


def save(agent, home):
    if agent == "opencode":
        with closing(sqlite3.connect(home / ".local/share/opencode/opencode.db")) as database:
            statement = re.compile(r"(CREATE TABLE|INSERT INTO) .(session|message|part)\b")
            texts = {"opencode.sql": "\n".join(filter(statement.match, database.iterdump()))}
            (first,) = database.execute("SELECT id FROM session ORDER BY time_created").fetchone()
        texts["export.json"] = subprocess.check_output([agent, "export", first], cwd=home / "project", text=True)
    else:
        files = sorted(home.glob(LOGS[agent]), key=lambda file: file.stat().st_mtime_ns)
        lines = (map(json.loads, file.read_text().splitlines()) for file in files)
        texts = {
            f"{number}.jsonl": "\n".join(json.dumps(without_prompts(line), separators=(",", ":")) for line in log)
            for number, log in enumerate(lines)
        }
    (RECORDED / agent).mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (RECORDED / agent / name).write_text(
            text.replace(str(home)[1:], HOME[1:]).replace(PLANTED, "PLANTED-KEY") + "\n"
        )


def main(agents):
    if not is_isolated():
        for agent in agents or AGENTS:
            with TemporaryDirectory() as home:
                variables = {"HOME": home, "PATH": os.defpath + ":/usr/sbin:/sbin"}
                words = isolated(sys.executable, "-m", "tests.logs.record", agent)
                subprocess.run(words, cwd=REPOSITORY, env=variables, check=True)
        return
    (agent,) = agents
    project = Path.home() / "project"
    file = project / AGENTS[agent].skills_folder / NAME / "SKILL.md"
    file.parent.mkdir(parents=True)
    file.write_text(SKILL)
    converse(agent, project)
    save(agent, Path.home())


if __name__ == "__main__":
    main(sys.argv[1:])
