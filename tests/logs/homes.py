"""Putting the recorded logs where their agent would have written them."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
HOME = "/home/user"
"""Stands for the home folder in a recording. The project was its `project`."""
PLANTED = "sk-proj-" + "Planted0Key1" * 3


def install_logs(agent, project):
    """Into the test's own home, as if they were written in `project`. Gives the files."""
    folder = {
        "claude": f".claude/projects/{re.sub('[^a-zA-Z0-9]', '-', str(project))}",
        "codex": ".codex/sessions/2026/12/26",
        "opencode": ".local/share/opencode",
        "pi": f".pi/agent/sessions/--{str(project)[1:].replace('/', '-')}--",
    }
    (place := Path.home() / folder[agent]).mkdir(parents=True, exist_ok=True)
    files = []
    for recorded in sorted((RECORDED / agent).glob("*.sql" if agent == "opencode" else "*.jsonl")):
        text = recorded.read_text().replace(f"{HOME}/project", str(project)).replace("PLANTED-KEY", PLANTED)
        if agent == "opencode":
            files.append(place / "opencode.db")
            with closing(sqlite3.connect(files[-1])) as database:
                database.executescript(f"BEGIN; {text} COMMIT; PRAGMA journal_mode=WAL;")
        else:
            files.append(place / f"{project.name}-{recorded.name}")
            files[-1].write_text(text)
    return files
