"""Anthropic's Messages API."""

import json
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Attachment, ToolCall, Transcript
from superqode_opt.models.base import Message, Request, Tool, cut_by_ollama, cut_to_a_context, strip_reasoning, thinks
from superqode_opt.models.connect import goes_on, marked, shared_prefix
from superqode_opt.models.http_api import Counts, HttpApi, Json
from superqode_opt.models.providers import at_openai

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


class _responses_Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: str = ""
    refusal: str = ""


class _Item(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    content: list[_responses_Part] | None = None
    phase: str | None = None
    encrypted_content: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: str = ""


class _Incomplete(BaseModel):
    reason: str | None = None


class _Response(BaseModel):
    output: list[_Item]
    status: str | None = None
    incomplete_details: _Incomplete | None = None


class OpenAIResponses(HttpApi):
    path = "/responses"

    def _limit_names(self) -> tuple[str, ...]:
        return ("max_output_tokens",)

    def _optional(self, request: Request) -> Json:
        prefix = shared_prefix(request)
        return {
            "temperature": request.temperature,
            "reasoning": {"effort": request.reasoning} if request.reasoning else None,
            "include": ["reasoning.encrypted_content"] if request.tools else None,
            "prompt_cache_key": prefix,
            # From gpt-5.6 on, a prefix is found again only where it ends at a breakpoint. Older models refuse one.
            "prompt_cache_breakpoint": {"mode": "explicit"} if prefix else None,
        }

    def _body(self, request: Request, parameters: Json) -> Json:
        body = {"model": self._model.name, "store": False, **parameters}
        system: Json = {"type": "input_text", "text": request.system}
        if mark := body.pop("prompt_cache_breakpoint", None):
            system["prompt_cache_breakpoint"] = mark
        body["input"] = [{"role": "system", "content": [system]}] if request.system else []
        body["input"] += [item for message in request.messages for item in _responses_sent(message)]
        if request.tools:
            body["tools"] = list(map(_responses_offered, request.tools))
        return body

    def _read(self, request: Request, data: Json, counts: Counts) -> Transcript:
        response = _Response.model_validate(data)
        messages = [item for item in response.output if item.type == "message"]
        answers = [item for item in messages if item.phase != "commentary"] or messages
        text = "".join(part.text or part.refusal for item in answers for part in item.content or ())
        asked = [item for item in response.output if item.type == "function_call"]
        calls = tuple(ToolCall(item.name, item.arguments or "{}", id=item.call_id) for item in asked)
        usage = counts.usage(request, text + "".join(call.arguments for call in calls))
        ending = (response.incomplete_details and response.incomplete_details.reason) or response.status
        if ending not in ("completed", "max_output_tokens") and (ending or not (text or calls)):
            raise self._unfinished(ending, usage)
        echo = json.dumps(_to_send_back(response.output)) if request.tools else ""
        return Transcript(strip_reasoning(text), usage, ending == "max_output_tokens", calls, echo=echo)


def _to_send_back(output: list[_Item]) -> list[Json]:
    """The server looks an id up unless its item carries its own reasoning, and it has stored nothing to find."""
    return [
        item.model_dump(exclude_unset=True, exclude={"status"} if item.type == "reasoning" else {"id", "status"})
        for item in output
        if item.type != "reasoning" or item.encrypted_content or item.content
    ]


def _responses_offered(tool: Tool) -> Json:
    # Strict is the default here, and would make every optional argument a required one.
    schema = json.loads(tool.parameters)
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": schema,
        "strict": False,
    }


def _responses_attached(file: Attachment) -> Json:
    if file.medium == "image":
        return {"type": "input_image", "image_url": file.url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": file.url}


def _responses_sent(message: Message) -> list[Json]:
    if message.attachments:
        text = {"type": "input_text", "text": message.content}
        return [{"role": "user", "content": [*map(_responses_attached, message.attachments), text]}]
    calls = message.tool_calls
    items: list[Any] = json.loads(message.echo or "[]")
    if not items:
        items += [{"role": message.role, "content": message.content}] if message.content or not calls else []
        items += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
    return [*items, *({"type": "function_call_output", "call_id": call.id, "output": call.result} for call in calls)]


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


class _anthropic_Message(BaseModel):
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
        messages = [sent for message in request.messages for sent in _anthropic_sent(message)]
        body = {"model": self._model.name, "messages": messages, **parameters}
        mark = body.pop("cache_control", None)  # It goes on blocks, since Bedrock refuses it at the top.
        if request.system:
            body["system"] = marked(request.system, mark) if mark else request.system
        if mark and goes_on(request):
            messages[-1]["content"] = marked(messages[-1]["content"], mark)
        if request.tools:
            body["tools"] = list(map(_anthropic_offered, request.tools))
        return body

    def _read(self, request: Request, data: Json, counts: Counts) -> Transcript:
        reply = _anthropic_Message.model_validate(data)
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


def _anthropic_offered(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.parameters)}


def _anthropic_attached(file: Attachment) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    return {"type": "image" if file.medium == "image" else "document", "source": source}


def _anthropic_sent(message: Message) -> list[Json]:
    if message.attachments:
        return [
            {
                "role": "user",
                "content": [*map(_anthropic_attached, message.attachments), {"type": "text", "text": message.content}],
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
