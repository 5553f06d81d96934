"""Anthropic's Messages API."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict

from superqode_opt.core.transcript import Attachment, ToolCall, Transcript
from superqode_opt.models.base import Message, Request, Tool
from superqode_opt.models.counts import Counts
from superqode_opt.models.http_api import HttpApi, Json
from superqode_opt.models.prompt_cache import goes_on, marked, shared_prefix
from superqode_opt.models.replies import strip_reasoning, thinks

# The API requires a limit. Every model that thinks takes the higher one.
_DEFAULT_LIMIT = 8_192
_DEFAULT_THINKING_LIMIT = 32_000
_FINISHED = ("end_turn", "stop_sequence", "tool_use", "max_tokens", "refusal")
_REFUSED = "[The model refused to answer.]"


class _Block(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None


class AnthropicMessages(HttpApi):
    path = "/v1/messages"

    def _limit_names(self) -> tuple[str, ...]:
        return ("max_tokens",)

    def _limit(self, request: Request) -> int:
        default = _DEFAULT_THINKING_LIMIT if thinks(self._model, request.reasoning) else _DEFAULT_LIMIT
        return request.max_tokens or default

    def _optional(self, request: Request) -> Json:
        # An effort alone does not make a model think, and `none` is no effort of Anthropic's.
        reasoning: Json = {}
        if request.reasoning == "none":
            reasoning = {"thinking": {"type": "disabled"}}
        elif request.reasoning:
            reasoning = {"thinking": {"type": "adaptive"}, "output_config": {"effort": request.reasoning}}
        return {
            "temperature": request.temperature,
            **reasoning,
            "cache_control": {"type": "ephemeral"} if shared_prefix(request) or goes_on(request) else None,
        }

    def _body(self, request: Request, parameters: Json) -> Json:
        messages = [sent for message in request.messages for sent in _sent(message)]
        body = {"model": self._model.name, "messages": messages, **parameters}
        mark = body.pop("cache_control", None)  # It goes on blocks, since Bedrock refuses it at the top.
        if request.system:
            body["system"] = marked(request.system, mark) if mark else request.system
        if mark and goes_on(request):
            messages[-1]["content"] = marked(messages[-1]["content"], mark)
        if request.tools:
            body["tools"] = list(map(_offered, request.tools))
        return body

    def _read(self, request: Request, data: Json, counts: Counts) -> Transcript:
        reply = _Message.model_validate(data)
        text = "".join(block.text for block in reply.content if block.type == "text")
        uses = [block for block in reply.content if block.type == "tool_use"]
        calls = tuple(ToolCall(use.name, json.dumps(use.input or {}, ensure_ascii=False), id=use.id) for use in uses)
        usage = counts.usage(request, text + "".join(call.arguments for call in calls))
        if reply.stop_reason not in _FINISHED and (reply.stop_reason or not (text or calls)):
            raise self._unfinished(reply.stop_reason, usage)
        if reply.stop_reason == "refusal":  # It is the model's answer, and a task may want just that.
            return Transcript(strip_reasoning(text) or _REFUSED, usage)
        # Thinking must come back where it stood among the other blocks, and blank text may not come back.
        blocks = [b.model_dump(exclude_unset=True) for b in reply.content if b.type != "text" or b.text.strip()]
        echo = json.dumps(blocks) if request.tools and any(b.type.endswith("thinking") for b in reply.content) else ""
        return Transcript(strip_reasoning(text), usage, reply.stop_reason == "max_tokens", calls, echo=echo)


def _offered(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.parameters)}


def _attached(file: Attachment) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    return {"type": "image" if file.medium == "image" else "document", "source": source}


def _sent(message: Message) -> list[Json]:
    if message.attachments:
        return [
            {
                "role": "user",
                "content": [*map(_attached, message.attachments), {"type": "text", "text": message.content}],
            }
        ]
    blocks = json.loads(message.echo or "[]")
    if not (calls := message.tool_calls):
        return [{"role": message.role, "content": blocks or message.content}]
    if not blocks:
        blocks += [{"type": "text", "text": message.content}] if message.content.strip() else []
        blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)} for c in calls]
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.result} for call in calls]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
