"""A loopback OpenAI-compatible server that keeps every reply in FOLDER, so that a run replays for nothing.

python -m benchmarks.search.real.server FOLDER [--port N] [--llama URL]

The model `labels-yes-no` is SmolLM3-3B, held to those one-token labels. The model `line` is free to write one line,
which is too slow for `model.py`: it takes `--llama`, the address of llama.cpp's server running SmolLM3-3B.
The model `proposer-NAME` is whoever answers the queue NAME with `answer.py`.
"""

import argparse
import hashlib
import json
import re
import time
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Condition, Lock, Thread
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.search.real.answer import write_whole
from benchmarks.search.real.routing import PREFIX, SUFFIX

CORES = 2
BATCH = 16
GATHER_SECONDS = 0.05
MOST_TOKENS = 40


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Rollouts:
    """Answers each prompt once. Waiting messages of one system prompt go through the model together."""

    def __init__(self, folder: Path) -> None:
        from benchmarks.search.real.model import Classifier

        self._classifier, self._folder = Classifier(), folder
        self._waiting: dict[tuple[str, tuple[str, ...]], list[tuple[str, Future[str]]]] = {}
        self._asked: dict[Path, Future[str]] = {}
        self._changed = Condition()
        folder.mkdir(parents=True, exist_ok=True)
        for _ in range(CORES):
            Thread(target=self._work, daemon=True).start()

    def answer(self, system: str, message: str, labels: tuple[str, ...]) -> str:
        self._classifier.label_tokens(labels)
        path = self._folder / _digest(json.dumps([system, message, labels]))
        with self._changed:
            if path.exists():
                return path.read_text(encoding="utf-8")
            if path not in self._asked:
                self._asked[path] = Future()
                self._waiting.setdefault((system, labels), []).append((message, self._asked[path]))
                self._changed.notify()
            future = self._asked[path]
        try:
            write_whole(path, future.result())
        finally:
            with self._changed:
                self._asked.pop(path, None)
        return future.result()

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
            time.sleep(GATHER_SECONDS)
            with self._changed:
                if not self._waiting:
                    continue
                system, labels = key = next(iter(self._waiting))
                waiting = self._waiting.pop(key)
                if waiting[BATCH:]:
                    self._waiting[key] = waiting[BATCH:]
            messages, futures = zip(*waiting[:BATCH], strict=True)
            started = time.thread_time()
            try:
                replies = self._replies(system, messages, labels)
            except Exception as error:
                for future in futures:
                    future.set_exception(error)
                continue
            for future, reply in zip(futures, replies, strict=True):
                future.set_result(reply)
            seconds = time.thread_time() - started
            print(f"{len(replies)} rollouts, {seconds:.2f} CPU s, system {_digest(system)[:8]}", flush=True)

    def _replies(self, system: str, messages: tuple[str, ...], labels: tuple[str, ...]) -> list[str]:
        return [labels[index] for index in self._classifier.logits(system, messages, labels).argmax(1).tolist()]


class Lines:
    """Answers each prompt once, greedily, and one at a time, so that llama.cpp keeps the skill's prefix cached."""

    def __init__(self, folder: Path, llama: str) -> None:
        self._folder = folder
        self._llama = llama
        self._lock = Lock()
        folder.mkdir(parents=True, exist_ok=True)

    def answer(self, system: str, message: str, labels: tuple[str, ...]) -> str:
        if labels:
            raise ValueError("With --llama the model is line.")
        path = self._folder / _digest(json.dumps([system, message]))
        with self._lock:
            if not path.exists():
                write_whole(path, self._line(system, message))
        return path.read_text(encoding="utf-8")

    def _line(self, system: str, message: str) -> str:
        prompt = PREFIX.format(system) + SUFFIX.format(message)
        body = json.dumps({"prompt": prompt, "temperature": 0, "n_predict": MOST_TOKENS, "stop": ["\n"]})
        request = Request(f"{self._llama}/completion", body.encode(), {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["content"].strip()


def proposal(queue: Path, prompt: str) -> str:
    queue.mkdir(exist_ok=True)
    reply = queue / f"{_digest(prompt)}.reply"
    if not reply.with_suffix(".prompt").exists():
        write_whole(reply.with_suffix(".prompt"), prompt)
    while not reply.exists():
        time.sleep(0.2)
    return reply.read_text(encoding="utf-8")


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, folder: Path, port: int, llama: str | None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder = folder
        self.rollouts = Lines(folder / "rollouts", llama) if llama else Rollouts(folder / "rollouts")

    def reply(self, model: str, messages: list[dict[str, str]]) -> str:
        if queue := re.fullmatch(r"proposer-([\w-]+)", model):
            return proposal(self.folder / queue[1], "\n\n".join(message["content"] for message in messages))
        kind, *labels = model.split("-")
        if not (labels if kind == "labels" else model == "line" and isinstance(self.rollouts, Lines)):
            raise ValueError("The model is labels-A-B-..., proposer-QUEUE or, with --llama, line.")
        if [message["role"] for message in messages] not in (["user"], ["system", "user"]):
            raise ValueError("Send one user message, after at most one system message.")
        *system, user = (message["content"].strip() for message in messages)
        return self.rollouts.answer("".join(system), user, tuple(labels))


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": self.server.reply(request["model"], request["messages"])}
            status, document = 200, {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        except (KeyError, ValueError) as error:
            status, document = 400, {"error": {"message": str(error)}}
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--llama", metavar="URL")
    options = parser.parse_args()
    with _Server(options.folder, options.port, options.llama) as server:
        write_whole(options.folder / "url", f"http://127.0.0.1:{server.server_port}/v1")
        server.serve_forever()


if __name__ == "__main__":
    main()
