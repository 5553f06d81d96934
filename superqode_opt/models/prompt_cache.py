"""Making the most of a provider's prompt cache."""

import threading
import time
from dataclasses import dataclass, field
from typing import Any

from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.models.base import Backend, Request

_LEAST_BYTES = 1_500
"""No provider caches fewer than 512 tokens."""
_LIFETIME_SECONDS = 300


def shared_prefix(request: Request) -> str | None:
    """A name for the tools and system message, which all rollouts of a candidate share. None if too short to cache."""
    texts = [request.system, *(tool.name + tool.description + tool.parameters for tool in request.tools)]
    data = "\n".join(texts).encode(errors="replace")
    return digest(data.decode()) if len(data) >= _LEAST_BYTES else None


def goes_on(request: Request) -> bool:
    """Whether a next call is likely to send this whole conversation again."""
    return bool(request.messages[-1].tool_calls)


def marked(content: str | list[dict[str, Any]], mark: object) -> list[dict[str, Any]]:
    """A message's content, with Anthropic's mark for the end of what is to be cached."""
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*blocks[:-1], {**blocks[-1], "cache_control": mark}]


@dataclass(slots=True)
class _Entry:
    used_at: float
    first_ended: threading.Event = field(default_factory=threading.Event)


class Warming:
    """Sends the first call of each prefix alone. Calls that start together would each pay to write the cache."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._entries: dict[str, _Entry] = {}
        self._lock = threading.Lock()

    def complete(self, request: Request) -> Transcript:
        prefix = shared_prefix(request)
        if prefix is None:
            return self._backend.complete(request)
        with self._lock:
            now = time.monotonic()
            entry = self._entries.get(prefix)
            first = entry is None or now - entry.used_at > _LIFETIME_SECONDS
            if first:
                self._entries[prefix] = _Entry(now)
            entry = self._entries[prefix]
            entry.used_at = now
        if not first:
            entry.first_ended.wait()
        try:
            return self._backend.complete(request)
        finally:
            entry.first_ended.set()  # After a failure too: calls that fail one at a time would drag out an outage.

    def close(self) -> None:
        self._backend.close()
