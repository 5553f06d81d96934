"""A scriptable loopback server that speaks OpenAI's Chat Completions and Responses, and Anthropic's Messages.

with FakeApi(lambda call: call.prompt.upper()) as api:
    model = Model("openai", "any", base_url=api.url)  # the same URL serves "anthropic"

A handler returns the reply's text, an `Answer`, a `Raw` response such as `failure(429)`, `DROP` or `HANG`.
"""

import json
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from tests.support.loopback import LoopbackServer

DROP = object()
"""Close the connection without a response."""
HANG = object()
"""Send nothing until the server stops."""


@dataclass(frozen=True)
class Call:
    number: int
    """From 0, in order of arrival."""
    path: str
    headers: dict
    """With names in lower case."""
    body: dict

    @property
    def model(self):
        return self.body.get("model", "")

    @property
    def system(self):
        inline = [message["content"] for message in self.messages if message.get("role") == "system"]
        system = self.body.get("system") or next(iter(inline), "")
        return system if isinstance(system, str) else "".join(block["text"] for block in system)

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def prompt(self):
        return self.messages[-1]["content"]


@dataclass(frozen=True)
class Answer:
    """A model's reply, sent in the shape of the API that was called."""

    text: str
    truncated: bool = False
    input_tokens: int = 10
    output_tokens: int = 5

    def body(self, call):
        if urlsplit(call.path).path.endswith(("/messages", "/invoke", ":rawPredict")):
            return {
                "type": "message",
                "role": "assistant",
                "model": call.model,
                "content": [{"type": "text", "text": self.text}],
                "stop_reason": "max_tokens" if self.truncated else "end_turn",
                "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
            }
        if urlsplit(call.path).path.endswith("/responses"):
            said = [{"type": "output_text", "text": self.text, "annotations": []}]
            return {
                "model": call.model,
                "status": "incomplete" if self.truncated else "completed",
                "incomplete_details": {"reason": "max_output_tokens"} if self.truncated else None,
                "error": None,
                "output": [{"type": "message", "id": f"msg_{call.number}", "role": "assistant", "content": said}],
                "usage": {"input_tokens": self.input_tokens, "output_tokens": self.output_tokens},
            }
        message = {"role": "assistant", "content": self.text}
        return {
            "object": "chat.completion",
            "model": call.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "length" if self.truncated else "stop"}],
            "usage": {"prompt_tokens": self.input_tokens, "completion_tokens": self.output_tokens},
        }


@dataclass(frozen=True)
class Raw:
    body: object
    """Bytes are sent as they are, and anything else as JSON."""
    status: int = 200
    headers: dict = field(default_factory=dict)
    padding_seconds: float = 0.0
    """For this long, white space trickles out ahead of the body, as a gateway sends it to keep a connection open."""


def failure(status, message="it failed", *, code=None, retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Raw({"type": "error", "error": {"message": message, "code": code}}, status, headers)


def in_turn(*replies):
    """A handler that gives each reply once, and the last one from then on."""
    return lambda call: replies[min(call.number, len(replies) - 1)]


class FakeApi(LoopbackServer):
    request_queue_size = 256

    def __init__(self, handler=lambda call: "ok", *, any_path=False):
        super().__init__(_Connection)
        self.any_path = any_path
        self.handler = handler
        self.calls = []
        self._lock = threading.Lock()

    def record(self, path, headers, body):
        with self._lock:
            self.calls.append(Call(len(self.calls), path, headers, body))
            return self.calls[-1]


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        call = self.server.record(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        known = urlsplit(self.path).path in ("/v1/chat/completions", "/v1/responses", "/v1/messages")
        reply = self.server.handler(call) if known or self.server.any_path else failure(404, f"no route {self.path}")
        if reply is HANG:
            self.server.stopping.wait()
        if reply is HANG or reply is DROP:
            self.close_connection = True
            return
        if isinstance(reply, str):
            reply = Answer(reply)
        self._send(Raw(reply.body(call)) if isinstance(reply, Answer) else reply)

    def _send(self, reply):
        data = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        spaces = round(reply.padding_seconds / 0.02)
        headers = {"Content-Type": "application/json", "Content-Length": spaces + len(data), **reply.headers}
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(spaces):
            self.wfile.write(b" ")
            self.server.stopping.wait(0.02)
        self.wfile.write(data)

    def log_message(self, *_):
        pass
