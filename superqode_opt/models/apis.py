"""The three APIs that model servers speak: how each words a request, and how its reply is read."""

import json
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from superqode_opt.core.transcript import Attachment, ToolCall, Transcript
from superqode_opt.models.base import Message, Request, Tool, strip_reasoning, thinks
from superqode_opt.models.http_api import HttpApi, Json, UnusableReplyError
from superqode_opt.models.providers import at_openai

_OLLAMA_PORT = 11434
_LEAST_REAL_COUNT = 64
"""Below it, a count of tokens is a proxy's placeholder."""
_TOKEN_AT_LEAST = re.compile(r"\w{1,12}|[^\w\s]+")
_CUT_OFF = ("length", "max_tokens", "model_length")
# Servers have many words for a good ending too, such as `eos`, so it is the bad ones that are listed.
_UNFINISHED = ("error", "abort", "cancel", "insufficient", "timeout", "filter", "safety", "recitation", "malformed")
_REASONING_KEYS = ("reasoning_content", "reasoning_details")
"""DeepSeek, Kimi and OpenRouter refuse a turn that comes back without its reasoning."""
_ANTHROPIC_ENDINGS = ("end_turn", "stop_sequence", "tool_use", "max_tokens", "refusal")
# Anthropic requires a limit. Every model that thinks takes the higher one.
_ANTHROPIC_LIMIT = 8_192
_ANTHROPIC_THINKING_LIMIT = 32_000


class OpenAIChat(HttpApi):
    """OpenAI's Chat Completions, which Ollama, LM Studio, vLLM and most gateways speak too."""

    path = "/chat/completions"

    def _names_of_the_limit(self) -> list[str]:
        if at_openai(self._model) or self._model.provider == "azure":
            return ["max_completion_tokens", "max_tokens"]
        return ["max_tokens", "max_completion_tokens"]  # Others may ignore the newer name, and so lose the limit.

    def _optional(self, request: Request) -> Json:
        optional: Json = {"temperature": request.temperature, "reasoning_effort": request.reasoning}
        if self._model.provider == "openrouter" and self._model.name.startswith("anthropic/"):
            optional["cache_control"] = _cache_mark(request)
        return optional

    def _body(self, request: Request, parameters: Json) -> Json:
        body = dict(parameters)
        if self._model.provider == "vertex" and "/" not in self._model.name:
            body["model"] = f"google/{self._model.name}"
        mark = body.pop("cache_control", None)
        body["messages"] = _marked_at_the_end(self._messages(request), request, mark)
        if request.system:
            body["messages"].insert(0, {"role": "system", "content": _marked(request.system, mark)})
        return body

    def _tool(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.parameters)}
        return {"type": "function", "function": function}

    def _attachment(self, file: Attachment) -> Json:
        if file.medium == "image":
            return {"type": "image_url", "image_url": {"url": file.url}}
        return {"type": "file", "file": {"filename": file.name, "file_data": file.url}}

    def _message(self, message: Message) -> list[Json]:
        echo = json.loads(message.echo or "{}")
        said = {"role": message.role, "content": message.content, **echo.get("reasoning", {})}
        results = []
        for call in message.tool_calls:
            sent = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            if signature := echo.get("signatures", {}).get(call.id):
                sent["extra_content"] = signature
            said.setdefault("tool_calls", []).append(sent)
            results.append({"role": "tool", "tool_call_id": call.id, "content": call.result})
        return [said, *results]

    def _read(self, request: Request, data: Json, prompt_tokens: int) -> Transcript:
        choice = data["choices"][0]
        message = choice["message"]
        content = message.get("content") or message.get("refusal")
        if isinstance(content, list):
            content = _text_of_blocks(content)
        calls = []
        signatures = {}  # Gemini signs its reasoning.
        for number, asked in enumerate(message.get("tool_calls") or ()):
            arguments = asked["function"].get("arguments") or {}
            if not isinstance(arguments, str):  # It is text by the API, but some servers send the object.
                arguments = json.dumps(arguments)
            call_id = _text(asked.get("id")) or f"call_{len(request.messages)}_{number}"
            calls.append(ToolCall(_text(asked["function"]["name"]), arguments, id=call_id))
            signatures[call_id] = asked.get("extra_content")
        ending = _text(choice.get("finish_reason"))
        is_missing = not (content or calls) and ending.lower() in ("", "tool_calls")  # It may fail to parse a call.
        if is_missing or any(word in ending.lower() for word in _UNFINISHED):
            raise _unfinished(ending)
        if self._was_cut(request, prompt_tokens):
            fix = "raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama)"
            raise UnusableReplyError(f"cut the prompt to {prompt_tokens:,} tokens", fix)
        reasoning = {key: message[key] for key in _REASONING_KEYS if message.get(key) is not None}
        echo = json.dumps({"reasoning": reasoning, "signatures": signatures, "prompt_tokens": prompt_tokens})
        return Transcript(_text(content), truncated=ending.lower() in _CUT_OFF, tool_calls=tuple(calls), echo=echo)

    def _was_cut(self, request: Request, prompt_tokens: int) -> bool:
        """A low count alone proves nothing: servers leave out cached tokens, or report a constant."""
        fills_a_usual_context = any(abs(prompt_tokens - 2**power) <= 8 for power in range(10, 21))
        if fills_a_usual_context and prompt_tokens < 0.95 * _fewest_tokens(request.texts):
            return True
        at_ollama = self._model.provider == "ollama" or urlsplit(self._url).port == _OLLAMA_PORT
        if not at_ollama or prompt_tokens < _LEAST_REAL_COUNT:
            return False
        # Ollama counts cached tokens too, and drops the oldest messages until a chat fits, so a cut has any size.
        last = request.messages[-1]
        if earlier_tokens := json.loads(last.echo or "{}").get("prompt_tokens"):
            added = [last.content, *(call.result for call in last.tool_calls)]
            return prompt_tokens <= int(earlier_tokens) + 0.75 * _fewest_tokens(added)
        return prompt_tokens < 0.75 * _fewest_tokens(request.texts)


class OpenAIResponses(HttpApi):
    """OpenAI's Responses, with nothing stored on the server."""

    path = "/responses"
    text_type = "input_text"

    def _names_of_the_limit(self) -> list[str]:
        return ["max_output_tokens"]

    def _optional(self, request: Request) -> Json:
        optional: Json = {"temperature": request.temperature}
        if request.reasoning:
            optional["reasoning"] = {"effort": request.reasoning}
        if request.tools:
            optional["include"] = ["reasoning.encrypted_content"]
        if prefix := request.shared_prefix:
            optional["prompt_cache_key"] = prefix
            # From gpt-5.6 on, a prefix is found again only where it ends at a breakpoint. Older models refuse one.
            optional["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return optional

    def _body(self, request: Request, parameters: Json) -> Json:
        body: Json = {"store": False, "input": self._messages(request), **parameters}
        system: Json = {"type": "input_text", "text": request.system}
        if mark := body.pop("prompt_cache_breakpoint", None):
            system["prompt_cache_breakpoint"] = mark
        if request.system:
            body["input"].insert(0, {"role": "system", "content": [system]})
        return body

    def _tool(self, tool: Tool) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": json.loads(tool.parameters)}
        return {"type": "function", **function, "strict": False}  # Or every optional argument would be required.

    def _attachment(self, file: Attachment) -> Json:
        if file.medium == "image":
            return {"type": "input_image", "image_url": file.url, "detail": "auto"}
        return {"type": "input_file", "filename": file.name, "file_data": file.url}

    def _message(self, message: Message) -> list[Json]:
        items: list[Json] = []
        results = []
        if message.content or not message.tool_calls:
            items.append({"role": message.role, "content": message.content})
        for call in message.tool_calls:
            items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments})
            results.append({"type": "function_call_output", "call_id": call.id, "output": call.result})
        return [*(json.loads(message.echo or "[]") or items), *results]

    def _read(self, request: Request, data: Json, prompt_tokens: int) -> Transcript:
        messages = _of_type("message", data["output"])
        text = ""
        for answer in [item for item in messages if item.get("phase") != "commentary"] or messages:
            text += "".join(_text(part.get("text") or part.get("refusal")) for part in answer.get("content") or ())
        calls = tuple(
            ToolCall(_text(item["name"]), _text(item.get("arguments")) or "{}", id=_text(item.get("call_id")))
            for item in _of_type("function_call", data["output"])
        )
        ending = _text((data.get("incomplete_details") or {}).get("reason") or data.get("status"))
        if ending not in ("completed", "max_output_tokens") and (ending or not (text or calls)):
            raise _unfinished(ending)
        # The server looks an id up unless its item carries its own reasoning, and it has stored nothing to find.
        echo = []
        for item in data["output"]:
            item.pop("status", None)
            if item["type"] != "reasoning":
                item.pop("id", None)
            if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content"):
                echo.append(item)
        return Transcript(text, truncated=ending == "max_output_tokens", tool_calls=calls, echo=json.dumps(echo))


class AnthropicMessages(HttpApi):
    """Anthropic's Messages, which Bedrock, Vertex and Foundry speak for Claude too."""

    path = "/v1/messages"

    def _names_of_the_limit(self) -> list[str]:
        return ["max_tokens"]

    def _optional(self, request: Request) -> Json:
        optional: Json = {"temperature": request.temperature, "cache_control": _cache_mark(request)}
        # An effort alone does not make a model think, and `none` is no effort of Anthropic's.
        if request.reasoning == "none":
            optional["thinking"] = {"type": "disabled"}
        elif request.reasoning:
            optional["thinking"] = {"type": "adaptive"}
            optional["output_config"] = {"effort": request.reasoning}
        return optional

    def _limit(self, request: Request) -> int:
        default = _ANTHROPIC_THINKING_LIMIT if thinks(self._model, request.reasoning) else _ANTHROPIC_LIMIT
        return request.max_tokens or default

    def _body(self, request: Request, parameters: Json) -> Json:
        body = dict(parameters)
        mark = body.pop("cache_control", None)  # It goes on blocks, since Bedrock refuses it at the top.
        body["messages"] = _marked_at_the_end(self._messages(request), request, mark)
        if request.system:
            body["system"] = _marked(request.system, mark)
        return body

    def _tool(self, tool: Tool) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": json.loads(tool.parameters)}

    def _attachment(self, file: Attachment) -> Json:
        source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
        return {"type": "image" if file.medium == "image" else "document", "source": source}

    def _message(self, message: Message) -> list[Json]:
        echo = json.loads(message.echo or "[]")
        if not message.tool_calls:
            return [{"role": message.role, "content": echo or message.content}]
        blocks: list[Json] = []
        results = []
        if message.content.strip():
            blocks.append({"type": "text", "text": message.content})
        for call in message.tool_calls:
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": json.loads(call.arguments)})
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": call.result})
        return [{"role": "assistant", "content": echo or blocks}, {"role": "user", "content": results}]

    def _read(self, request: Request, data: Json, prompt_tokens: int) -> Transcript:
        blocks = data["content"]
        text = _text_of_blocks(blocks)
        calls = tuple(
            ToolCall(_text(use["name"]), json.dumps(use.get("input") or {}, ensure_ascii=False), id=_text(use["id"]))
            for use in _of_type("tool_use", blocks)
        )
        ending = _text(data.get("stop_reason"))
        if ending not in _ANTHROPIC_ENDINGS and (ending or not (text or calls)):
            raise _unfinished(ending)
        if ending == "refusal":  # It is the model's answer, and a task may want just that.
            return Transcript(strip_reasoning(text) or "[The model refused to answer.]")
        # Thinking must come back where it stood among the other blocks, and blank text may not come back.
        echo = ""
        if any(block["type"].endswith("thinking") for block in blocks):
            echo = json.dumps([block for block in blocks if block["type"] != "text" or block["text"].strip()])
        return Transcript(text, truncated=ending == "max_tokens", tool_calls=calls, echo=echo)


APIS: dict[str, type[HttpApi]] = {"chat": OpenAIChat, "responses": OpenAIResponses, "messages": AnthropicMessages}


def _cache_mark(request: Request) -> Json | None:
    """After a call of tools, the next request is likely to send this whole conversation again."""
    if request.shared_prefix or request.messages[-1].tool_calls:
        return {"type": "ephemeral"}
    return None


def _marked(content: str | list[Json], mark: Json | None) -> str | list[Json]:
    """A message's content, with Anthropic's mark for the end of what is to be cached."""
    if not mark or not content:
        return content
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], {**blocks[-1], "cache_control": mark}]


def _marked_at_the_end(messages: list[Json], request: Request, mark: Json | None) -> list[Json]:
    if request.messages[-1].tool_calls:
        messages[-1]["content"] = _marked(messages[-1]["content"], mark)
    return messages


def _text(value: object) -> str:
    if not isinstance(value, str | None):
        raise TypeError
    return value or ""


def _of_type(kind: str, items: object) -> list[Json]:
    if not isinstance(items, list):
        raise TypeError
    return [item for item in items if item["type"] == kind]


def _text_of_blocks(blocks: object) -> str:
    return "".join(_text(block.get("text")) for block in _of_type("text", blocks))


def _unfinished(ending: str) -> UnusableReplyError:
    return UnusableReplyError("did not finish its reply", ending or "it is empty, with no reason given")


def _fewest_tokens(texts: Iterable[str]) -> float:
    text = "\n".join(texts)
    return min(len(text) / 4, len(_TOKEN_AT_LEAST.findall(text)))
