"""A scriptable loopback server that streams the three APIs which agent CLIs speak.

with AgentMock(lambda turn: "done" if turn.results else Use("Bash", {"command": "ls"})) as mock:
    ...  # mock.url serves Anthropic Messages, OpenAI Responses and OpenAI Chat Completions

A handler returns the reply's text, a `Use` of a tool, `failure(401)` or `HANG`.
"""

import json
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from tests.support.fake_api import HANG, Raw, failure
from tests.support.loopback import LoopbackServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 7
"""What every answer reports."""


@dataclass(frozen=True)
class Use:
    tool: str
    arguments: dict | str
    """Text is for a free-form tool of the Responses API, such as `apply_patch`."""
    namespace: str | None = None


@dataclass(frozen=True)
class Turn:
    """One request for the model's next step."""

    body: dict

    @property
    def text(self):
        """Every string in the request."""
        return "\n".join(_strings(self.body))

    @property
    def tools(self):
        return [tool.get("function", tool).get("name", tool.get("type")) for tool in self.body.get("tools") or []]

    @property
    def results(self):
        """What each tool call so far gave back."""
        items = self.body.get("input") or self.body["messages"]
        blocks = [block for item in items if isinstance(item.get("content"), list) for block in item["content"]]
        return [
            "\n".join(_strings(part.get("output", part.get("content"))))
            for part in items + blocks
            if part.get("role") == "tool" or part.get("type", "").endswith(("tool_result", "_call_output"))
        ]


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _messages(reply, model, call_id):
    if isinstance(reply, Use):
        block = {"type": "tool_use", "id": call_id, "name": reply.tool, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}, "tool_use"
    else:
        block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}, "end_turn"
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": model, "content": []}
    return [
        {"type": "message_start", "message": message | {"usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def _responses(reply, model, call_id):
    if isinstance(reply, str):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    elif isinstance(reply.arguments, str):
        item = {"type": "custom_tool_call", "call_id": call_id, "name": reply.tool, "input": reply.arguments}
    else:
        arguments = json.dumps(reply.arguments)
        item = {"type": "function_call", "call_id": call_id, "name": reply.tool, "arguments": arguments}
        item |= {"namespace": reply.namespace} if reply.namespace else {}
    response = {"id": f"resp_{call_id}", "model": model}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "output_index": 0, "item": item | {"id": f"item_{call_id}"}},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def _chat(reply, model, call_id):
    if isinstance(reply, Use):
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        delta, stop = (
            {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]},
            "tool_calls",
        )
    else:
        delta, stop = {"content": reply}, "stop"
    chunk = {"id": f"chat_{call_id}", "object": "chat.completion.chunk", "created": 0, "model": model}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": stop}], "usage": usage},
    ]


_APIS = {"/v1/messages": _messages, "/v1/responses": _responses, "/v1/chat/completions": _chat}


class AgentMock(LoopbackServer):
    def __init__(self, handler=lambda turn: "ok"):
        super().__init__(_Connection)
        self.handler = handler
        self.turns = []

    @property
    def text(self):
        """All that has reached the model."""
        return "\n".join(turn.text for turn in self.turns)


class _Connection(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._refuse(failure(404, "no such route"))

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        api = _APIS.get(urlsplit(self.path).path)
        if api is None:
            return self.do_GET()
        turn = Turn(json.loads(data))
        self.server.turns.append(turn)
        reply = self.server.handler(turn)
        if reply is HANG:
            return self.server.stopping.wait()
        if isinstance(reply, Raw):
            return self._refuse(reply)
        events = api(reply, turn.body["model"], f"call_{len(self.server.turns)}")
        frames = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(frames, events, strict=True))
        return self._send(200, "text/event-stream", stream + ("data: [DONE]\n\n" if api is _chat else ""), {})

    def _refuse(self, reply):
        self._send(reply.status, "application/json", json.dumps(reply.body), reply.headers)

    def _send(self, status, kind, text, headers):
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(text.encode()), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
