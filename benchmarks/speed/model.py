"""A simulated model that repeats its prompt after a fixed wait, over OpenAI's Chat Completions."""

import asyncio
import json
import threading
from contextlib import suppress
from typing import Any


class EchoModel:
    """Serves from a thread of this process, which is otherwise idle while a runner is timed."""

    def __init__(self, latency: float, host: str = "127.0.0.1") -> None:
        self._latency = latency
        self.forget()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._connection, host, 0, backlog=1024))
        self.url = f"http://{host}:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def forget(self) -> None:
        self.prompts: list[str] = []
        self.most_at_once = self._at_once = 0

    async def _connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError):
            while True:
                start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").lower().split("\r\n")
                headers = dict(line.partition(":")[::2] for line in lines)
                body = await reader.readexactly(int(headers.get("content-length", 0)))
                known = start.startswith("post /v1/chat/completions")
                kind, data = await self._answer(json.loads(body)) if known else ("application/json", "{}")
                head = f"HTTP/1.1 {'200 OK' if known else '404 Not Found'}\r\nContent-Type: {kind}\r\n"
                writer.write(f"{head}Content-Length: {len(data)}\r\n\r\n{data}".encode())
        writer.close()

    async def _answer(self, request: dict[str, Any]) -> tuple[str, str]:
        content = request["messages"][-1]["content"]
        prompt = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
        self.prompts.append(prompt)
        self._at_once += 1
        self.most_at_once = max(self.most_at_once, self._at_once)
        await asyncio.sleep(self._latency)
        self._at_once -= 1
        usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
        reply = {"id": "echo", "created": 0, "model": request["model"], "usage": usage}
        choice, message = {"index": 0, "finish_reason": "stop"}, {"role": "assistant", "content": prompt}
        if request.get("stream"):
            chunk = reply | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
            return "text/event-stream", f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        whole = reply | {"object": "chat.completion", "choices": [choice | {"message": message}]}
        return "application/json", json.dumps(whole)
