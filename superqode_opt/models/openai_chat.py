"""OpenAI's Chat Completions API, which Ollama, LM Studio, vLLM and most gateways speak too."""

import json
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Attachment, ToolCall, Transcript
from superqode_opt.models.base import Message, Request, Tool
from superqode_opt.models.counts import Counts
from superqode_opt.models.http_api import HttpApi, Json
from superqode_opt.models.prompt_cache import goes_on, marked, shared_prefix
from superqode_opt.models.replies import cut_by_ollama, cut_to_a_context, strip_reasoning
from superqode_opt.models.servers import at_openai

_OLLAMA_PORT = 11434
_CUT_OFF = ("length", "max_tokens", "model_length")
# Servers have many words for a good ending too, such as `eos`, so it is the bad ones that are listed.
_UNFINISHED = ("error", "abort", "cancel", "insufficient", "timeout", "filter", "safety", "recitation", "malformed")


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
    reasoning_content: Any = None
    """DeepSeek and Kimi refuse a turn that comes back without it."""
    reasoning_details: Any = None
    """OpenRouter's form of the same."""

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or self.refusal or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


class _Echo(BaseModel):
    reasoning: Json = {}
    signatures: Json = {}
    """By the id of the call."""
    prompt_tokens: int = 0


class OpenAIChat(HttpApi):
    path = "/chat/completions"

    def _limit_names(self) -> tuple[str, ...]:
        if at_openai(self._model) or self._model.provider == "azure":
            return ("max_completion_tokens", "max_tokens")
        return ("max_tokens", "max_completion_tokens")  # Others may ignore the newer name, and so lose the limit.

    def _optional(self, request: Request) -> Json:
        optional: Json = {"temperature": request.temperature, "reasoning_effort": request.reasoning}
        caches_on_request = self._model.provider == "openrouter" and self._model.name.startswith("anthropic/")
        if caches_on_request and (shared_prefix(request) or goes_on(request)):
            optional["cache_control"] = {"type": "ephemeral"}
        return optional

    def _body(self, request: Request, parameters: Json) -> Json:
        name = self._model.name
        if self._model.provider == "vertex" and "/" not in name:
            name = f"google/{name}"
        messages: list[Json] = [{"role": "system", "content": request.system}] if request.system else []
        for message in request.messages:
            messages += _sent(message)
        body = {"model": name, "messages": messages, **parameters}
        mark = body.pop("cache_control", None)
        if mark and request.system:
            messages[0]["content"] = marked(request.system, mark)
        if mark and goes_on(request) and messages[-1]["content"]:
            messages[-1]["content"] = marked(messages[-1]["content"], mark)
        if request.tools:
            body["tools"] = list(map(_offered, request.tools))
        return body

    def _read(self, request: Request, data: Json, counts: Counts) -> Transcript:
        choice = _Completion.model_validate(data).choices[0]
        text = choice.message.text
        asked = choice.message.tool_calls or []
        calls = tuple(call.parsed(f"call_{len(request.messages)}_{index}") for index, call in enumerate(asked))
        usage = counts.usage(request, text + "".join(call.arguments for call in calls))
        ending = (choice.finish_reason or "").lower()
        missing = not (text or calls) and ending in ("", "tool_calls")  # A server may fail to parse the model's call.
        if missing or any(word in ending for word in _UNFINISHED):
            raise self._unfinished(choice.finish_reason, usage)
        if self._was_cut(request, counts.all_input):
            fix = "raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama)"
            raise RolloutError(self._say(f"cut the prompt to {counts.all_input:,} tokens", fix), usage)
        echo = _Echo(
            reasoning=choice.message.model_dump(include={"reasoning_content", "reasoning_details"}, exclude_none=True),
            signatures={
                call.id: raw.extra_content for call, raw in zip(calls, asked, strict=True) if raw.extra_content
            },
            prompt_tokens=counts.all_input,
        )
        kept = echo.model_dump_json(exclude_defaults=True) if request.tools else ""
        return Transcript(strip_reasoning(text), usage, ending in _CUT_OFF, calls, echo=kept)

    def _was_cut(self, request: Request, prompt_tokens: int) -> bool:
        if cut_to_a_context(request, prompt_tokens):
            return True
        at_ollama = self._model.provider == "ollama" or urlsplit(self._url).port == _OLLAMA_PORT
        return at_ollama and cut_by_ollama(request, prompt_tokens, _echo_of(request.messages[-1]).prompt_tokens)


def _offered(tool: Tool) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.parameters)}
    return {"type": "function", "function": function}


def _echo_of(message: Message) -> _Echo:
    return _Echo.model_validate_json(message.echo or "{}")


def _attached(file: Attachment) -> Json:
    if file.medium == "image":
        return {"type": "image_url", "image_url": {"url": file.url}}
    return {"type": "file", "file": {"filename": file.name, "file_data": file.url}}


def _sent(message: Message) -> list[Json]:
    if message.attachments:
        return [
            {
                "role": "user",
                "content": [*map(_attached, message.attachments), {"type": "text", "text": message.content}],
            }
        ]
    echo = _echo_of(message)
    said = {"role": message.role, "content": message.content, **echo.reasoning}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | ({"extra_content": echo.signatures[call.id]} if call.id in echo.signatures else {})
        for call in message.tool_calls
    ]
    results = [{"role": "tool", "tool_call_id": call.id, "content": call.result} for call in message.tool_calls]
    return [{**said, "tool_calls": calls}, *results] if calls else [said]
