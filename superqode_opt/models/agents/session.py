"""What an agent's event stream has told so far."""

import json
import re
from dataclasses import dataclass, field, replace
from typing import Any

from superqode_opt.core.text import trim
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.failures import Refusal

Event = dict[str, Any]

_RESULT_LIMIT = 20_000
_SKILL_FILE = re.compile(r"\.(?:agents|claude|opencode|pi)/skills/([^/]{1,255})/SKILL\.md")


@dataclass
class Session:
    id: str = ""
    earlier: Usage = field(default_factory=Usage)
    """Of the conversation's earlier runs, which some agents count again."""
    reply: str = ""
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    finished: bool = False
    """The agent said that its turn is over."""
    failure: Refusal | None = None
    """The provider's last refusal, unless an answer has come since. Status 0 where the agent gave none."""
    refusals: int = 0
    """How many have come in a row."""
    steps: set[str] = field(default_factory=set)
    """The ids of the model's turns that called a tool."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    skills: list[str] = field(default_factory=list)

    def call(self, call_id: str, name: str, arguments: object, step: str) -> None:
        self.steps.add(step)
        self.calls[call_id] = ToolCall(name, json.dumps(arguments, ensure_ascii=False), id=call_id)

    def result(self, call_id: str, content: object) -> ToolCall:
        text = text_of(content)
        call = self.calls[call_id] = replace(self.calls[call_id], result=trim(text, _RESULT_LIMIT))
        # An agent can load a skill by reading its file, and some have no other way. Naming the file is not enough.
        if "description:" in text:
            for name in _SKILL_FILE.findall(call.arguments):
                self.load_skill(name)
        return call

    def refuse(self, call_id: str) -> None:
        """The agent did not run this call: it has no such tool, or its rules forbid it."""
        if call_id in self.calls:
            self.calls[call_id] = replace(self.calls[call_id], refused=True)

    def load_skill(self, name: str) -> None:
        if name and name not in self.skills:
            self.skills.append(name)

    def fail(self, message: object, status: object = None) -> None:
        self.refusals = self.refusals + 1 if self.failure else 1
        self.failure = Refusal(status if isinstance(status, int) else 0, str(message))

    def transcript(self) -> Transcript:
        return Transcript(self.reply, self.usage, self.truncated, tuple(self.calls.values()), tuple(self.skills))


def text_of(content: object) -> str:
    """The text of a message's content, which is text itself or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return str(content or "")
