"""Anthropic's Messages API."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from superqode_opt.backends.base import Message, Model, Request, Tool
from superqode_opt.backends.http_api import NO_KEY, HttpApi
from superqode_opt.backends.replies import strip_reasoning, usage_of
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import ToolCall, Transcript

DEFAULT_MAX_TOKENS = 8_192
"""The API requires a limit."""


class _Block(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Usage(BaseModel):
    input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None
    cache_read_input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None

    @property
    def all_input_tokens(self) -> int | None:
        if self.input_tokens is None:
            return None
        return self.input_tokens + (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicMessages(HttpApi):
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        super().__init__(model, ("max_tokens",))
        import anthropic

        kind = "auth_token" if self._key and self._key.variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"
        credential = {kind: self._key.value if self._key else NO_KEY}
        self._open(anthropic, anthropic.Anthropic, timeout, max_workers, **credential)

    def complete(self, request: Request) -> Transcript:
        messages = [sent for message in request.messages for sent in _sent(message)]
        tools = {"tools": list(map(_offered, request.tools))} if request.tools else {}
        system = {"system": request.system} if request.system else {}
        effort = {"effort": request.reasoning} if request.reasoning else None
        reply = self._ask(
            "/v1/messages",
            {"model": self._model.name, "messages": messages, **system, **tools},
            {"temperature": request.temperature, "output_config": effort},
            DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
            _Message,
        )
        text = "".join(block.text for block in reply.content if block.type == "text")
        uses = [block for block in reply.content if block.type == "tool_use"]
        calls = tuple(ToolCall(use.name, json.dumps(use.input or {}, ensure_ascii=False), id=use.id) for use in uses)
        counts, written = reply.usage or _Usage(), text + "".join(call.arguments for call in calls)
        usage = usage_of(request, written, counts.all_input_tokens, counts.output_tokens)
        if reply.stop_reason == "refusal":
            raise RolloutError(self._say("withheld its reply", reply.stop_reason), usage)
        thoughts = [block.model_dump(exclude_unset=True) for block in reply.content if block.type.endswith("thinking")]
        truncated = reply.stop_reason in ("max_tokens", "model_context_window_exceeded")
        echo = json.dumps(thoughts) if calls and thoughts else ""
        return Transcript(strip_reasoning(text), usage, truncated, calls, echo=echo)


def _offered(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.parameters)}


def _sent(message: Message) -> list[dict[str, Any]]:
    if not (calls := message.tool_calls):
        return [{"role": message.role, "content": message.content}]
    blocks = json.loads(message.echo or "[]")
    blocks += [{"type": "text", "text": message.content}] if message.content.strip() else []
    blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.result} for call in calls]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
