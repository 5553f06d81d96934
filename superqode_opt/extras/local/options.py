"""The settings of `local optimize`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.core.settings import setting
from superqode_opt.harness.options import MODEL_CALL_TIMEOUT

Role = Literal["planner", "implementer", "reviewer", "utility"]


@dataclass(frozen=True, kw_only=True)
class LocalOptions:
    endpoint: str | None = setting(None, "An OpenAI-compatible server.", metavar="URL", shown="the usual local ports")
    model: tuple[str, ...] = setting((), "A model to measure.", metavar="NAME", shown="all")
    role: tuple[Role, ...] = setting((), "A role.", shown="all")
    tasks: Path | None = setting(None, "Your own tasks, tagged by role.", shown="built-in probes")
    max_tokens: int | None = setting(None, "The limit of one reply.", shown="the server's", least=1)
    api_key: str | None = setting(None, "The server's key. It is never written to a file.", metavar="KEY", secret=True)
    timeout: float | None = setting(None, "For one model call.", metavar="SECONDS", shown=MODEL_CALL_TIMEOUT, above=0)
    generate: Path | None = setting(None, "Write a new harness that gives each role its best model.")
    name: str | None = setting(None, "The generated harness's name.", metavar="NAME", shown="the file's")
