"""OpenAI's Chat Completions API, which Ollama, LM Studio, vLLM and most gateways speak too."""

import json
import os
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, NonNegativeInt

from superqode_opt.backends.base import Message, Model, Request, Tool
from superqode_opt.backends.http_api import NO_KEY, HttpApi
from superqode_opt.backends.replies import strip_reasoning, usage_of, was_cut
from superqode_opt.backends.servers import require_url
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import ToolCall, Transcript


class _Part(BaseModel):
    type: str
    text: str = ""


class _Function(BaseModel):
    name: str
    arguments: str | dict[str, Any] | None = None
    """Text, by the API. Some servers send the object, or nothing."""


class _ToolCall(BaseModel):
    id: str | None = None
    function: _Function
    extra_content: Any = None
    """Gemini's signature of its reasoning."""

    def parsed(self, default_id: str) -> ToolCall:
        given = self.function.arguments or {}
        return ToolCall(
            self.function.name, given if isinstance(given, str) else json.dumps(given), id=self.id or default_id
        )


class _Message(BaseModel):
    tool_calls: list[_ToolCall] | None = None
    content: str | list[_Part] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or self.refusal or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class OpenAIChat(HttpApi):
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        # Other servers may ignore the newer name without a word, which would lose the limit.
        names = ("max_tokens", "max_completion_tokens")
        at_openai = f".{urlsplit(require_url(model)).hostname}".endswith(".api.openai.com")
        super().__init__(model, names[::-1] if at_openai else names)
        import openai

        key = self._key.value if self._key else NO_KEY
        headers: dict[str, object] = {}
        if model.provider != "openai":
            headers = dict.fromkeys(_openai_account_headers(), openai.omit) | {"Authorization": f"Bearer {key}"}
        self._open(openai, openai.OpenAI, timeout, max_workers, api_key=key, admin_api_key="", default_headers=headers)

    def complete(self, request: Request) -> Transcript:
        messages: list[dict[str, Any]] = [{"role": "system", "content": request.system}] if request.system else []
        messages += [sent for message in request.messages for sent in _sent(message)]
        tools = {"tools": list(map(_offered, request.tools))} if request.tools else {}
        completion = self._ask(
            "/chat/completions",
            {"model": self._model.name, "messages": messages, **tools},
            {"temperature": request.temperature, "reasoning_effort": request.reasoning},
            request.max_tokens,
            _Completion,
        )
        choice, counts = completion.choices[0], completion.usage or _Usage()
        text, asked = choice.message.text, choice.message.tool_calls or []
        calls = tuple(call.parsed(f"call_{len(messages)}_{index}") for index, call in enumerate(asked))
        written = text + "".join(call.arguments for call in calls)
        usage = usage_of(request, written, counts.prompt_tokens, counts.completion_tokens)
        if choice.finish_reason in ("content_filter", "error"):
            raise RolloutError(self._say("withheld its reply", choice.finish_reason), usage)
        if counts.prompt_tokens and was_cut(request, counts.prompt_tokens):
            fix = "raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama)"
            raise RolloutError(self._say(f"cut the prompt to {counts.prompt_tokens:,} tokens", fix), usage)
        extras = {call.id: raw.extra_content for call, raw in zip(calls, asked, strict=True) if raw.extra_content}
        truncated = choice.finish_reason == "length"
        return Transcript(strip_reasoning(text), usage, truncated, calls, echo=json.dumps(extras) if extras else "")


def _offered(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.parameters)}
    return {"type": "function", "function": function}


def _sent(message: Message) -> list[dict[str, Any]]:
    if not message.tool_calls:
        return [{"role": message.role, "content": message.content}]
    extras = json.loads(message.echo or "{}")
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | ({"extra_content": extras[call.id]} if call.id in extras else {})
        for call in message.tool_calls
    ]
    results = [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in message.tool_calls]
    return [{"role": "assistant", "content": message.content, "tool_calls": calls}, *results]


def _openai_account_headers() -> list[str]:
    """The headers that the SDK fills from OPENAI_* variables, which are not for other providers' eyes."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    return ["OpenAI-Organization", "OpenAI-Project", *(n for n in custom if n and n.lower() != "authorization")]
