"""What an agent's event stream has told so far."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from superqode_opt.core.text import trim
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Model
from superqode_opt.models.failures import Refusal
from superqode_opt.models.prices import with_cost

Event = dict[str, Any]

_RESULT_LIMIT = 20_000
_SKILL_FILE = re.compile(r"\.(?:agents|claude|opencode|pi)/skills/([^/*]{1,255})/SKILL\.md")
_NAME_LINE = re.compile(r"""\bname: *["']?([\w.-]+)""")
_SANDBOX_ERROR = re.compile(r"(?:Exit code \d+\s+)?(bwrap: .*)")


@dataclass
class Session:
    asked: Model
    """The agent, with the model and the price that the spec gives."""
    installed: Collection[str] = ()
    """The workspace's skills."""
    earlier: Usage = field(default_factory=Usage)
    """Of the conversation's earlier runs, which some agents count again."""
    id: str = ""
    model: str = ""
    """The one that answered."""
    reply: str = ""
    answers: list[str] = field(default_factory=list)
    """Messages to the user that came before the reply, and are part of it."""
    counted: Usage = field(default_factory=Usage)
    """Of the model's calls, as they came. It is all there is for a run that is ended early."""
    total: Usage | None = None
    """The agent's own sum, at the end."""
    truncated: bool = False
    finished: bool = False
    """The agent said that its turn is over."""
    out_of_money: bool = False
    failure: Refusal | None = None
    """The provider's last refusal, unless an answer has come since. Status 0 where the agent gave none."""
    refusals: int = 0
    """How many have come in a row."""
    sandbox_error: str = ""
    turns: set[str] = field(default_factory=set)
    """The ids of the model's turns."""
    steps: set[str] = field(default_factory=set)
    """Those of them that called a tool."""
    calls: dict[str, ToolCall] = field(default_factory=dict)
    skills: list[str] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        total = self.total
        if total is None or (total.cost is None and self.counted.input_tokens >= total.input_tokens):
            return self.counted  # Single calls show which of them had a long context's price.
        return self._priced(total)

    def count(self, usage: Usage) -> None:
        self.counted += self._priced(usage)

    def _priced(self, usage: Usage) -> Usage:
        """An agent's cost is no bill. It comes from the agent's own table, which the spec's price outranks."""
        if self.asked.price:
            usage = replace(usage, cost=None)
        usage = with_cost(replace(self.asked, name=self.model or self.asked.name), usage)
        return with_cost(self.asked, usage) if usage.cost is None else usage

    def call(self, call_id: str, name: str, arguments: object, step: str | None) -> None:
        """What was taken for the reply so far turns out to be a remark on the way."""
        if step is not None:
            self.steps.add(step)
        self.calls[call_id] = ToolCall(name, json.dumps(arguments, ensure_ascii=False), id=call_id, said=self.reply)
        self.reply = ""

    def result(self, call_id: str, content: object) -> ToolCall:
        text = text_of(content)
        call = replace(self.calls[call_id], result=trim(text, _RESULT_LIMIT))
        self.calls[call_id] = call
        if (found := _SANDBOX_ERROR.match(text)) and "bwrap" not in call.arguments:
            self.sandbox_error = found[1]
        for name in self._skills_read(call.arguments, text):
            self.load_skill(name)
        return call

    def _skills_read(self, arguments: str, text: str) -> list[str]:
        """An agent can load a skill by reading its file, and some have no other way. Naming the file is not enough."""
        if "SKILL.md" not in arguments or "description:" not in text:
            return []
        if by_path := _SKILL_FILE.findall(arguments):
            return by_path
        # The path may start in another folder. Several unnamed files at once are a listing, and no choice.
        shown = [name for name in dict.fromkeys(_NAME_LINE.findall(text)) if name in self.installed]
        return [name for name in shown if len(shown) == 1 or name in arguments]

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
        reply = "\n\n".join(filter(None, (*self.answers, self.reply)))
        calls = tuple(self.calls.values())
        return Transcript(reply, self.usage, self.truncated, calls, tuple(self.skills), model=self.model)


def text_of(content: object) -> str:
    """The text of a message's content, which is text itself or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return str(content or "")
