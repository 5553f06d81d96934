"""Times a dry `tasks import` on made-up logs of 200 MB, and fails if one takes 150 MB of memory."""

import json
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.timing import timed

LOG_BYTES = 200_000_000
MOST_MEGABYTES = 150
RESULT_BYTES = {"short turns": 100, "20 kB tool results": 20_000, "7 MB tool results": 7_000_000}
SKILL = "---\nname: notes\ndescription: Writes notes.\n---\nBe brief.\n"


def turns(result_bytes: int) -> Iterator[tuple[str, list[dict[str, object]]]]:
    """Every request loads the skill and is corrected, which is the most that a reader can be made to keep."""
    for number in count():
        yield "user", [{"type": "text", "text": f"Write note {number}."}]
        yield "assistant", [{"type": "tool_use", "name": "Skill", "input": {"skill": "notes"}}]
        yield "user", [{"type": "tool_result", "content": "line\n" * (result_bytes // 6)}]
        yield "assistant", [{"type": "text", "text": f"Note {number}."}]
        yield "user", [{"type": "text", "text": "No, shorter."}]
        yield "assistant", [{"type": "text", "text": "Done."}]


def write_claude(path: Path, result_bytes: int) -> None:
    with path.open("wb") as file:
        for number, (role, content) in enumerate(turns(result_bytes)):
            links = {"uuid": f"{number:036}", "parentUuid": f"{number - 1:036}"}
            file.write(
                json.dumps({"type": role, "cwd": "/", **links, "message": {"content": content}}).encode() + b"\n"
            )
            if file.tell() >= LOG_BYTES:
                return


def write_opencode(path: Path, result_bytes: int) -> None:
    state = {"input": {"name": "notes"}, "output": "x" * result_bytes}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE session (id, directory, parent_id, title, time_created);"
            "CREATE TABLE message (id, session_id, time_created, data); CREATE TABLE part (id, message_id, data);"
            "CREATE INDEX parts ON part (message_id, id); INSERT INTO session VALUES (1, '/', NULL, '', 0);"
        )
        for number, (role, (part,)) in zip(range(6 * LOG_BYTES // result_bytes), turns(0), strict=False):
            stored = {"type": "tool", "tool": "skill", "state": state} if part["type"] == "tool_use" else part
            database.execute("INSERT INTO message VALUES (?, 1, ?, ?)", (number, number, json.dumps({"role": role})))
            database.execute("INSERT INTO part VALUES (?, ?, ?)", (number, number, json.dumps(stored)))


def main() -> int:
    cases = [("Claude Code", write_claude, shape) for shape in RESULT_BYTES]
    cases.append(("OpenCode", write_opencode, "20 kB tool results"))
    print("| log | size | moments | CPU time | peak memory |\n| --- | --: | --: | --: | --: |")
    peaks = []
    for agent, write, shape in cases:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "notes.md").write_text(SKILL)
            write(folder / "log", RESULT_BYTES[shape])
            words = ["tasks", "import", "notes.md", "log", "--model", "openai/any", "--json"]
            timing = timed([sys.executable, "-m", "superqode_opt", *words], folder)
            size, moments = (folder / "log").stat().st_size / 1e6, sum(json.loads(timing.printed)["found"].values())
        peaks.append(timing.mebibytes * 2**20 / 1e6)
        print(f"| {agent}, {shape} | {size:.0f} MB | {moments:,} | {timing.cpu_seconds:.1f} s | {peaks[-1]:.0f} MB |")
    return int(max(peaks) >= MOST_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
