"""Claude Code's logs."""

import re
from collections.abc import Iterator
from pathlib import Path

from superqode_opt.extras.logs.exchanges import Called, Event, Loaded, Replied, Said, Signal
from superqode_opt.extras.logs.lines import LineFormat, Record, home_of, texts_of

_BOOKKEEPING = re.compile(
    r"api-request.*|file-history-.*|.*-title|atis-latch|call-started|cost-state|last-prompt|mode"
    r"|permission-mode|progress|queue-operation|summary|system|tools-used"
)
_INJECTED = ("<local-command-", "<ide_", "<system-reminder>", "<bash-", "<task-notification>")
_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:\s*<command-args>(.*)</command-args>)?", re.DOTALL)
_REJECTED = "The user doesn't want to proceed with this tool use."


def _candidates(project: Path) -> Iterator[Path]:
    name = re.sub("[^a-zA-Z0-9]", "-", str(project))[:200]
    return home_of("CLAUDE_CONFIG_DIR", ".claude").glob(f"projects/{name}*/*.jsonl")


def _read(record: Record) -> Iterator[Event]:
    if any(record.get(key) for key in ("isMeta", "isCompactSummary", "isSidechain")):
        return
    if record["type"] == "user":
        yield from _read_user(record["message"]["content"])
    elif record.get("isApiErrorMessage"):
        yield Signal.FAILED
    elif record["type"] == "assistant":
        yield from _read_assistant(record["message"])
        if record.get("entrypoint") == "sdk-cli":
            yield Signal.HEADLESS
    elif record["type"] == "attachment":
        yield from _read_attachment(record.get("attachment") or {})
    elif not _BOOKKEEPING.fullmatch(record["type"]):
        yield Signal.UNKNOWN


def _read_user(content: str | list[Record]) -> Iterator[Event]:
    for block in () if isinstance(content, str) else content:
        if block.get("is_error") and (result := "".join(texts_of(block["content"]))).startswith(_REJECTED):
            yield Signal.INTERRUPTED
            if words := result.partition("the user said:")[2].strip():
                yield Said(words)
    text = "\n".join(text for text in texts_of(content) if not text.startswith(_INJECTED)).strip()
    if text.startswith("[Request interrupted by user"):
        yield Signal.INTERRUPTED
    elif text.startswith("<command-") and (command := _COMMAND.search(text)):
        yield Said((command[2] or "").strip() or f"/{command[1]}", command=True)
        yield Loaded(command[1])
    elif text:
        yield Said(text)


def _read_attachment(attachment: Record) -> Iterator[Event]:
    """What the user types while the agent works is logged only here."""
    if attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
        yield from _read_user(attachment["prompt"])


def _read_assistant(message: Record) -> Iterator[Event]:
    if message.get("model") == "<synthetic>":
        return
    yield from map(Replied, texts_of(message["content"]))
    for block in () if isinstance(message["content"], str) else message["content"]:
        if block["type"] == "tool_use":
            yield Called(block["name"], block["input"])
            if block["name"] == "Skill":
                yield Loaded(block["input"]["skill"])


CLAUDE = LineFormat(
    _candidates, lambda record: "message" in record and record.get("cwd"), _read, ("uuid", "parentUuid")
)
