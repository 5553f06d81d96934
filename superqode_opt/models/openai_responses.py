"""OpenAI's Responses API, with nothing stored on the server."""

import json
from typing import Any

from pydantic import BaseModel, ConfigDict

from superqode_opt.core.transcript import Attachment, ToolCall, Transcript
from superqode_opt.models.base import Message, Request, Tool
from superqode_opt.models.counts import Counts
from superqode_opt.models.http_api import HttpApi, Json
from superqode_opt.models.prompt_cache import shared_prefix
from superqode_opt.models.replies import strip_reasoning


class _Part(BaseModel):
    model_config = ConfigDict(extra="allow")

    text: str = ""
    refusal: str = ""


class _Item(BaseModel):
    model_config = ConfigDict(extra="allow")

    type: str
    content: list[_Part] | None = None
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
        body["input"] += [item for message in request.messages for item in _sent(message)]
        if request.tools:
            body["tools"] = list(map(_offered, request.tools))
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


def _offered(tool: Tool) -> Json:
    # Strict is the default here, and would make every optional argument a required one.
    schema = json.loads(tool.parameters)
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": schema,
        "strict": False,
    }


def _attached(file: Attachment) -> Json:
    if file.medium == "image":
        return {"type": "input_image", "image_url": file.url, "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": file.url}


def _sent(message: Message) -> list[Json]:
    if message.attachments:
        text = {"type": "input_text", "text": message.content}
        return [{"role": "user", "content": [*map(_attached, message.attachments), text]}]
    calls = message.tool_calls
    items: list[Any] = json.loads(message.echo or "[]")
    if not items:
        items += [{"role": message.role, "content": message.content}] if message.content or not calls else []
        items += [{"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in calls]
    return [*items, *({"type": "function_call_output", "call_id": call.id, "output": call.result} for call in calls)]
