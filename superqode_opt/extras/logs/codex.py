"""Codex's logs."""

import re
from collections.abc import Iterator
from pathlib import Path

from superqode_opt.extras.logs.exchanges import Called, Event, Loaded, Replied, Said, Signal
from superqode_opt.extras.logs.lines import LineFormat, Record, home_of, texts_of

_BOOKKEEPING = {"session_meta", "turn_context", "world_state", "compacted", "token_usage_record"}
_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>")


def _candidates(project: Path) -> Iterator[Path]:
    """They are filed by date, so only a file's first line tells whose it is."""
    for folder in ("sessions", "archived_sessions"):
        yield from home_of("CODEX_HOME", ".codex").glob(f"{folder}/**/*.jsonl*")


def _folder_of(record: Record) -> object:
    if record.get("type") != "session_meta" or not isinstance(meta := record.get("payload"), dict):
        return None
    # A subagent's "user" is the agent that started it, so its log belongs to no project.
    return "" if "subagent" in str(meta.get("source")) else meta.get("cwd")


def _read(record: Record) -> Iterator[Event]:
    if record["type"] == "event_msg":
        yield from _read_event(record["payload"])
    elif record["type"] == "response_item":
        yield from _read_item(record["payload"])
    elif record["type"] == "session_meta" and record["payload"].get("source") == "exec":
        yield Signal.HEADLESS
    elif record["type"] not in _BOOKKEEPING:
        yield Signal.UNKNOWN


def _read_event(event: Record) -> Iterator[Event]:
    match event["item"]["type"] if event["type"] == "item_completed" else event["type"]:
        case "UserMessage":
            yield Said("\n".join(texts_of(event["item"]["content"])))
        case "AgentMessage":
            yield Replied("\n".join(texts_of(event["item"]["content"])))
        case "user_message":
            yield Said(event["message"])
        case "agent_message":
            yield Replied(event["message"])
        case "turn_aborted":
            yield Signal.INTERRUPTED
        case "thread_rolled_back":
            yield Signal.REWOUND
        case "error" | "task_complete" if event["type"] == "error" or event.get("error"):
            yield Signal.FAILED


def _read_item(item: Record) -> Iterator[Event]:
    """The messages here are mixed with injected context, so the user's words come from the events."""
    match item["type"]:
        case "function_call" | "custom_tool_call":
            yield Called(item["name"], item.get("arguments") or item.get("input"))
        case "local_shell_call":
            yield Called("shell", item["action"])
        case "message" if item["role"] == "user":
            yield from (Loaded(skill[1]) for text in texts_of(item["content"]) if (skill := _SKILL.match(text)))


CODEX = LineFormat(_candidates, _folder_of, _read)
