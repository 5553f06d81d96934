"""What the records in each agent's log say. They all come down to exchanges between a user and an agent.

A reader raises one of ODD_RECORD for a record that it does not know.
"""

import json
import re
import string
from dataclasses import dataclass, field
from typing import Any, Literal

from superqode_opt.core.policy import tool_kind

Record = dict[str, Any]
ODD_RECORD = (LookupError, TypeError, AttributeError)

CUT = " [... cut]"
_PROMPT_LIMIT = 12_000
_REPLY_LIMIT = 6_000
_CALL_LIMIT = 300
_MOST_CALLS = 20
_OF_A_KEY = string.ascii_letters + string.digits + "+/=_.-"
_PRINTING = re.compile(
    r"(?i)(?:\b|\\n)(?:cat|sed(?! +-i)|head|tail|nl|less|more|bat|awk|get-content|read_?file)\b[^&|>\n]{0,2000}"
)
_SKILL_FILE = re.compile(r"""[/\\ "']([^/\\ "']{1,255})[/\\]+SKILL\.md""")

_CLAUDE_BOOKKEEPING = re.compile(
    r"api-request.*|file-history-.*|.*-title|atis-latch|call-started|cost-state|last-prompt|mode"
    r"|permission-mode|progress|queue-operation|summary|system|tools-used"
)
_CLAUDE_INJECTED = ("<local-command-", "<ide_", "<system-reminder>", "<bash-", "<task-notification>")
_CLAUDE_COMMAND = re.compile(r"(?s)<command-name>/?(.*?)</command-name>(?:\s*<command-args>(.*)</command-args>)?")
_CLAUDE_REJECTED = "The user doesn't want to proceed with this tool use."
_CODEX_BOOKKEEPING = {"turn_context", "world_state", "compacted", "token_usage_record"}
_CODEX_SKILL = re.compile(r"<skill>\s*<name>(.*?)</name>")
_PI_BOOKKEEPING = re.compile(r"session(_info)?|\w+_change|compaction|branch_summary|custom(_message)?|label")
_PI_SKILL = re.compile(r'(?s)<skill name="([^"]+)".*?</skill>\s*')


@dataclass(slots=True)
class Exchange:
    """One message of the user's, and all that the agent did about it. Tools' results are never kept."""

    prompt: str
    command: bool = False
    """It was typed after a slash, and may have been meant for the program instead of the model."""
    follows: bool = True
    """It came after the exchange before it, and the user did not go back to an earlier message."""
    headless: bool = False
    """A script started the agent, so nobody may have read its reply."""
    reply: str = ""
    calls: list[str] = field(default_factory=list)
    skills: set[str] = field(default_factory=set)
    ending: Literal["interrupted", "failed"] | None = None
    """The user stopped the agent, or the provider gave no answer."""

    @property
    def interrupted(self) -> bool:
        """An agent that is killed leaves no note of it, only a turn without a reply."""
        return self.ending == "interrupted" or (self.ending is None and not self.reply)

    @property
    def is_local(self) -> bool:
        """It is a command that no model answered, such as /model."""
        return self.command and not (self.reply or self.calls or self.ending)

    def replied(self, text: str) -> None:
        if text.strip():
            self.reply = clip(f"{self.reply}\n\n{text}".strip(), _REPLY_LIMIT)
            self.ending = None

    def called(self, tool: str, arguments: object) -> None:
        written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        self.reply = ""
        if len(self.calls) < _MOST_CALLS:
            self.calls.append(clip(f"{tool} {written}", _CALL_LIMIT))
        if "SKILL.md" in written:
            self.skills.update(_skills_read(tool, written))

    def loaded(self, skill: str) -> None:
        self.skills.add(skill.rpartition(":")[2].lstrip("/"))  # A plugin's skill is `plugin:name`.


class LogPosition:
    """Where the reading of one log has got to."""

    def __init__(self) -> None:
        self.exchange = Exchange("")
        """The latest. What comes before the user's first message goes to one that nobody reads."""
        self.begun: list[Exchange] = []
        """Those that the caller has yet to take."""
        self.follows = True
        self._latest_id: set[str] = set()
        self._ids_since_said: set[str] = set()

    def said(self, text: str, *, command: bool = False) -> None:
        follows = self.follows and (self.exchange.follows or not self.exchange.is_local)
        self.exchange = Exchange(clip(text.strip(), _PROMPT_LIMIT), command, follows, self.exchange.headless)
        self.begun.append(self.exchange)
        self.follows = True
        self._ids_since_said = set(self._latest_id)

    def linked(self, record: Record, own: str, parent: str) -> None:
        """For a log that is a tree, by the keys of a record's id and of its parent's."""
        self.follows = parent not in record or str(record[parent]) in self._ids_since_said
        self._latest_id = {str(record[own])} if own in record else set()
        self._ids_since_said |= self._latest_id


def read_claude(record: Record, log: LogPosition) -> None:
    log.linked(record, "uuid", "parentUuid")
    if any(record.get(key) for key in ("isMeta", "isCompactSummary", "isSidechain")):
        return
    if record["type"] == "user":
        _read_claude_user(record["message"]["content"], log)
    elif record.get("isApiErrorMessage"):
        log.exchange.ending = "failed"
    elif record["type"] == "assistant":
        log.exchange.headless |= record.get("entrypoint") == "sdk-cli"
        if record["message"].get("model") != "<synthetic>":
            _read_claude_agent(record["message"]["content"], log.exchange)
    elif record["type"] == "attachment":  # What the user types while the agent works is logged only here.
        attachment = record.get("attachment") or {}
        if attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt":
            _read_claude_user(attachment["prompt"], log)
    elif not _CLAUDE_BOOKKEEPING.fullmatch(record["type"]):
        raise KeyError(record["type"])


def _read_claude_user(content: Any, log: LogPosition) -> None:
    for block in _blocks_of(content):
        if block.get("is_error") and (result := "".join(_texts_of(block["content"]))).startswith(_CLAUDE_REJECTED):
            log.exchange.ending = "interrupted"
            if words := result.partition("the user said:")[2].strip():
                log.said(words)
    text = "\n".join(text for text in _texts_of(content) if not text.startswith(_CLAUDE_INJECTED)).strip()
    if text.startswith("[Request interrupted by user"):
        log.exchange.ending = "interrupted"
    elif text.startswith("<command-") and (command := _CLAUDE_COMMAND.search(text)):
        log.said((command[2] or "").strip() or f"/{command[1]}", command=True)
        log.exchange.loaded(command[1])
    elif text:
        log.said(text)


def _read_claude_agent(content: Any, exchange: Exchange) -> None:
    exchange.replied("\n\n".join(_texts_of(content)))
    for block in _blocks_of(content):
        if block["type"] == "tool_use":
            exchange.called(block["name"], block["input"])
            if block["name"] == "Skill":
                exchange.loaded(block["input"]["skill"])


def read_codex(record: Record, log: LogPosition) -> None:
    if record["type"] == "event_msg":
        _read_codex_event(record["payload"], log)
    elif record["type"] == "response_item":
        _read_codex_item(record["payload"], log.exchange)
    elif record["type"] == "session_meta":
        log.exchange.headless |= record["payload"].get("source") == "exec"
    elif record["type"] not in _CODEX_BOOKKEEPING:
        raise KeyError(record["type"])


def _read_codex_event(event: Record, log: LogPosition) -> None:
    match event["item"]["type"] if event["type"] == "item_completed" else event["type"]:
        case "UserMessage":
            log.said("\n".join(_texts_of(event["item"]["content"])))
        case "AgentMessage":
            log.exchange.replied("\n".join(_texts_of(event["item"]["content"])))
        case "user_message":
            log.said(event["message"])
        case "agent_message":
            log.exchange.replied(event["message"])
        case "turn_aborted":
            log.exchange.ending = "interrupted"
        case "thread_rolled_back":
            log.follows = False
        case "error" | "task_complete" if event["type"] == "error" or event.get("error"):
            log.exchange.ending = "failed"


def _read_codex_item(item: Record, exchange: Exchange) -> None:
    """The messages here are mixed with injected context, so the user's words come from the events."""
    match item["type"]:
        case "function_call" | "custom_tool_call":
            exchange.called(item["name"], item.get("arguments") or item.get("input"))
        case "local_shell_call":
            exchange.called("shell", item["action"])
        case "message" if item["role"] == "user":
            for skill in filter(None, map(_CODEX_SKILL.match, _texts_of(item["content"]))):
                exchange.loaded(skill[1])


def read_opencode(message: Record, log: LogPosition) -> None:
    info = message["info"]
    parts = [part for part in message["parts"] if not part.get("synthetic")]
    if info["role"] == "user":
        if text := "\n".join(_texts_of(parts)):
            log.said(text)
        return
    for part in () if info.get("summary") else parts:
        if part["type"] == "text":
            log.exchange.replied(part["text"])
        elif part["type"] == "tool":
            arguments = part["state"].get("input") or {}
            log.exchange.called(part["tool"], arguments)
            if part["tool"] == "skill" and "name" in arguments:
                log.exchange.loaded(arguments["name"])
    if error := info.get("error"):
        log.exchange.ending = "interrupted" if error["name"] == "MessageAbortedError" else "failed"


def read_pi(record: Record, log: LogPosition) -> None:
    log.linked(record, "id", "parentId")
    if _PI_BOOKKEEPING.fullmatch(record["type"]):
        return
    message = record["message"]
    if message["role"] == "user":
        text = "\n".join(_texts_of(message["content"]))
        if skill := _PI_SKILL.match(text):
            log.said(text[skill.end() :] or f"/skill:{skill[1]}")
            log.exchange.loaded(skill[1])
        else:
            log.said(text)
    elif message["role"] == "assistant":
        log.exchange.replied("\n\n".join(_texts_of(message["content"])))
        for block in message["content"]:
            if block["type"] == "toolCall":
                log.exchange.called(block["name"], block["arguments"])
        if message.get("stopReason") in ("aborted", "error"):
            log.exchange.ending = "interrupted" if message["stopReason"] == "aborted" else "failed"


def _blocks_of(content: Any) -> Any:
    """A message's content is text itself, or a list of blocks."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _texts_of(content: Any) -> list[str]:
    return [block["text"] for block in _blocks_of(content) if block["type"].lower() in ("text", "input_text")]


def _skills_read(tool: str, arguments: str) -> list[str]:
    """A command that only names a skill's file, as `git add` does, loads nothing. Codex's `exec` wraps commands."""
    if tool_kind(tool) == "read_file":
        return _SKILL_FILE.findall(arguments)
    if tool_kind(tool) not in ("bash", "exec"):
        return []
    printing = _PRINTING.findall(arguments)
    return [name for command in printing for name in _SKILL_FILE.findall(command)]


def clip(text: str, limit: int) -> str:
    """The start of the text. It never ends within a word, since half a key would no longer be known for one."""
    kept = text if len(text) <= limit else text[:limit].rstrip(_OF_A_KEY) + CUT
    return kept.encode(errors="replace").decode()  # JSON can spell half a surrogate pair.
