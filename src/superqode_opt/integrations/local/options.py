"""The settings of `local optimize`."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class LocalOptions:
    endpoint: str | None = None
    model: tuple[str, ...] = ()
    role: tuple[str, ...] = ()
    tasks: Path | None = None
    max_tokens: int = 1024
    api_key: str | None = field(default=None, repr=False)
    timeout: float | None = None
    generate: Path | None = None
    name: str | None = None
