"""pi's logs."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from superqode_opt.extras.logs.exchanges import Called, Event, Loaded, Replied, Said, Signal
from superqode_opt.extras.logs.lines import LineFormat, Record, home_of, texts_of

_BOOKKEEPING = re.compile(r"session(_info)?|\w+_change|compaction|branch_summary|custom(_message)?|label")
_SKILL = re.compile(r'<skill name="([^"]+)".*?</skill>\s*', re.DOTALL)
_ENDINGS = {"aborted": Signal.INTERRUPTED, "error": Signal.FAILED}


def _candidates(project: Path) -> Iterator[Path]:
    if folder := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        return Path(folder).expanduser().rglob("*.jsonl")
    name = re.sub(r"[/\\:]", "-", str(project).lstrip("/"))
    return home_of("PI_CODING_AGENT_DIR", ".pi/agent").glob(f"sessions/--{glob.escape(name)}*/*.jsonl")


def _read(record: Record) -> Iterator[Event]:
    if record["type"] != "message":
        if not _BOOKKEEPING.fullmatch(record["type"]):
            yield Signal.UNKNOWN
    elif (message := record["message"])["role"] == "user":
        text = "\n".join(texts_of(message["content"]))
        if skill := _SKILL.match(text):
            yield from (Said(text[skill.end() :] or f"/skill:{skill[1]}"), Loaded(skill[1]))
        else:
            yield Said(text)
    elif message["role"] == "assistant":
        yield from map(Replied, texts_of(message["content"]))
        yield from (
            Called(each["name"], each["arguments"]) for each in message["content"] if each["type"] == "toolCall"
        )
        if ending := _ENDINGS.get(message.get("stopReason")):
            yield ending


PI = LineFormat(
    _candidates, lambda record: record.get("type") == "session" and record.get("cwd"), _read, ("id", "parentId")
)
