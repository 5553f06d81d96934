"""A loopback OpenAI-compatible server that writes each request to a file, and waits for the file of its reply.

FOLDER/MODEL/VERSION/ holds the requests that share a model's name and a system message, and so one version of a skill.
There, `system.md` is that message, `ID.prompt` is a request and `ID.reply` is its answer. The same request made again
is a new sample, with a new ID. A new server starts counting afresh, so it replays the stored replies for nothing.
"""

import hashlib
import json
import re
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Lock
from uuid import uuid4

from benchmarks.search.real.answer import write_whole
from superqode_opt.skill.document import EMPTY_SENTENCES

_EMPTY_SENTENCE = re.compile("|".join(rf"^{re.escape(each)}$" for each in EMPTY_SENTENCES), re.MULTILINE)
_HOW_TO_CALL = 'To call tools, reply with only {"tool_calls": [{"name": "...", "arguments": {...}}]}. The tools are:'


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _text(message: dict) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text", f"[{part['type']}]") for part in content)
    calls = [
        f"[called {call['function']['name']} {call['function']['arguments']}]"
        for call in message.get("tool_calls") or ()
    ]
    return "\n".join([content, *calls]).strip()


def _system(request: dict) -> str:
    """Without the empty sentence that the gate adds to a re-run, which would give each re-run a folder of its own."""
    parts = [_text(each) for each in request["messages"] if each["role"] in ("system", "developer")]
    if request.get("tools"):
        parts += [_HOW_TO_CALL, *(json.dumps(tool["function"]) for tool in request["tools"])]
    return re.sub(r"\n{3,}", "\n\n", _EMPTY_SENTENCE.sub("", "\n\n".join(parts))).strip()


def _prompt(request: dict) -> str:
    messages = [each for each in request["messages"] if each["role"] not in ("system", "developer")]
    if len(messages) == 1:
        return _text(messages[0])
    return "\n\n".join(f"[{each['role']}]\n{_text(each)}" for each in messages)


def _choice(reply: str) -> dict:
    if not re.match(r'\s*\{\s*"tool_calls"', reply):
        return {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    calls = []
    for call in json.loads(reply)["tool_calls"]:
        function = {"name": call["name"], "arguments": json.dumps(call.get("arguments", {}))}
        calls.append({"id": f"call_{uuid4().hex[:12]}", "type": "function", "function": function})
    return {"message": {"role": "assistant", "content": None, "tool_calls": calls}, "finish_reason": "tool_calls"}


class Relay(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._folder = folder
        self._samples: Counter[Path] = Counter()
        self._lock = Lock()

    def complete(self, request: dict) -> dict:
        """Tokens are counted at four bytes each."""
        if not re.fullmatch(r"\w[\w.-]*", request["model"]):
            raise ValueError("A model's name is a plain word here.")
        system = _system(request)
        prompt = _prompt(request)
        queue = self._folder / request["model"] / _digest(system)
        with self._lock:
            self._samples[queue / _digest(prompt)] += 1
            path = queue / f"{_digest(prompt)}-{self._samples[queue / _digest(prompt)]}.prompt"
            if not path.exists():
                queue.mkdir(parents=True, exist_ok=True)
                write_whole(queue / "system.md", system)
                write_whole(path, prompt)
        while not path.with_suffix(".reply").exists():
            time.sleep(0.3)
        reply = path.with_suffix(".reply").read_text(encoding="utf-8")
        sent = len(json.dumps([request["messages"], request.get("tools")], ensure_ascii=False).encode())
        usage = {"prompt_tokens": 1 + sent // 4, "completion_tokens": 1 + len(reply.encode()) // 4}
        return {"model": request["model"], "choices": [{"index": 0, **_choice(reply)}], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def do_POST(self) -> None:
        status = 200
        try:
            document = self.server.complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except (KeyError, TypeError, ValueError) as error:
            status = 400
            document = {"error": {"message": str(error)}}
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
