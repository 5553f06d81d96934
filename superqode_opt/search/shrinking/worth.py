"""What a passage is worth to the tasks."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["needed", "redundant", "untested"]


@dataclass(frozen=True)
class Worth:
    status: Status
    why: str
    tasks: tuple[str, ...] = ()
    """Those that need it, or that exercise it."""
