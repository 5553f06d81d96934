"""Write a ready project and serve its referee on 127.0.0.1 as an OpenAI-compatible API."""

import argparse
import asyncio
import json
import signal
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.referee.world import Model, World, texts

Reply = tuple[int, dict[str, Any]]
HANG = 0  # in place of a status: never answer
TASK = '  - id: {0.id}\n    prompt: "{0.prompt}"\n    split: {0.split}\n    expect_contains: ["{0.expect_contains}"]\n'
HARNESS = """version: 1
name: referee
flavor: no_tool
model_policy:
  primary: task
  config: {provider: openai, base_url: "%s"}
agents:
  - id: main
    system_prompt: You answer tickets.
    skills: [house-style]
"""


def write_project(world: World, root: Path, base_url: str) -> None:
    skill = root / ".agents/skills/house-style/SKILL.md"
    skill.parent.mkdir(parents=True, exist_ok=True)
    skill.write_text(world.seed_skill)
    (root / "harness.yaml").write_text(HARNESS % base_url)
    (root / "eval-tasks.yaml").write_text("tasks:\n" + "".join(map(TASK.format, world.tasks)))


def error(status: int, message: str) -> Reply:
    return status, {"error": {"message": message, "type": HTTPStatus(status).name.lower()}}


@dataclass
class Faults:
    kind: int | str | None = None
    share: float = 1.0
    after: int = 0
    count: float = float("inf")
    retry_after: float = 1

    def __post_init__(self) -> None:
        if self.kind is not None and str(self.kind) not in ("401", "429", "500", "hang"):
            raise ValueError("kind must be 401, 429, 500 or hang")
        if not 0 <= self.share <= 1 or min(self.after, self.count, self.retry_after) < 0:
            raise ValueError("share must be in [0, 1]; after, count and retry_after at least 0")
        self._rng, self._seen = Random(0), 0

    def strikes(self) -> bool:
        self._seen += 1
        due = self.kind is not None and 0 < self._seen - self.after <= self.count
        return due and self._rng.random() < self.share


class Server:
    def __init__(self, world: World, latency: float) -> None:
        self.model, self.latency, self.faults = Model(world), latency, Faults()
        self.active = self.peak = self.faulted = 0

    async def chat(self, request: dict[str, Any]) -> Reply:
        name, messages = request["model"], request["messages"]
        if not name.endswith(("task", "reflector")):
            return error(404, "the model name must end in 'task' or 'reflector'")
        if request.get("stream"):
            return error(400, "streaming is not supported")
        if self.faults.strikes():
            self.faulted += 1
            kind = str(self.faults.kind)
            return (HANG, {}) if kind == "hang" else error(int(kind), "injected fault")
        text = (self.model.answer if name.endswith("task") else self.model.reflect)(messages)
        self.active += 1
        self.peak = max(self.peak, self.active)
        await asyncio.sleep(self.latency)
        self.active -= 1
        sent, got = sum(map(len, texts(messages))) // 4 + 1, len(text) // 4 + 1
        message = {"role": "assistant", "content": text}
        return 200, {
            "id": "chatcmpl-referee",
            "object": "chat.completion",
            "created": 0,
            "model": name,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": sent, "completion_tokens": got, "total_tokens": sent + got},
        }

    async def route(self, method: str, path: str, body: bytes) -> Reply:
        try:
            match method, path.partition("?")[0]:
                case "POST", "/v1/chat/completions":
                    return await self.chat(json.loads(body))
                case "GET", "/v1/models":
                    card = {"object": "model", "created": 0, "owned_by": "referee"}
                    return 200, {"object": "list", "data": [{"id": m, **card} for m in ("task", "reflector")]}
                case "GET", "/stats" | "/v1/stats":
                    return 200, self.model.stats() | {"peak_concurrency": self.peak, "faults": self.faulted}
                case "POST", "/truth" | "/v1/truth":
                    return 200, self.model.world.truth(body.decode())._asdict()
                case "POST", "/faults" | "/v1/faults":
                    self.faults = Faults(**json.loads(body))
                    return 200, {"ok": True}
        except (ValueError, TypeError, KeyError, AttributeError) as exc:
            return error(400, f"bad request: {exc!r}")
        return error(404, f"no route {method} {path}")

    async def connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one keep-alive connection (asyncio sets TCP_NODELAY on it)."""
        with suppress(OSError, EOFError, ValueError, asyncio.LimitOverrunError, asyncio.CancelledError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
                method, path, version = start.split()
                headers = {k: v.strip() for k, _, v in (line.lower().partition(":") for line in lines)}
                if headers.get("expect") == "100-continue":
                    writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                chunked = "transfer-encoding" in headers
                status, reply = error(411, "send Content-Length") if chunked else await self.route(method, path, body)
                if status == HANG:
                    await reader.read()  # until the client gives up
                    break
                data = json.dumps(reply).encode()
                head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: application/json\r\n"
                head += f"Retry-After: {self.faults.retry_after}\r\n" if status == 429 else ""
                writer.write(f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data)
                await writer.drain()
                if chunked or version == "HTTP/1.0" or headers.get("connection") == "close":
                    break
        writer.close()


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--write", type=Path, required=True, metavar="DIR")
    defaults = {"port": 0, "noise": 0.05, "latency_ms": 0.0, "held_in": 60, "held_out": 40, "max_seconds": 3600.0}
    for flag, default in defaults.items():
        parser.add_argument("--" + flag.replace("_", "-"), type=type(default), default=default, help=f"({default:g})")
    args = parser.parse_args()
    if not 0 <= args.noise <= 1 or min(args.held_in, args.held_out, args.latency_ms) < 0:
        parser.error("--noise must be in [0, 1]; counts and latency at least 0")
    world = World(args.seed, args.noise, args.held_in, args.held_out)
    server, stop, loop = Server(world, args.latency_ms / 1000), asyncio.Event(), asyncio.get_running_loop()
    listener = await asyncio.start_server(server.connection, "127.0.0.1", args.port, backlog=4096)
    base_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    write_project(world, args.write, base_url)
    loop.call_later(args.max_seconds, stop.set)
    for signum in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signum, stop.set)
    print(base_url, flush=True)
    await stop.wait()
    listener.close()


if __name__ == "__main__":
    asyncio.run(main())
