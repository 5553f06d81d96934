"""Tasks, and the check seam."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.transcript import Transcript

Split = Literal["held-in", "held-out"]


@dataclass(frozen=True, slots=True)
class Attempt:
    """What a check may look at."""

    transcript: Transcript
    workspace: Path | None = None


class Check(Protocol):
    """One assertion on a rollout. Its `repr` states all that it tests, and it can be pickled."""

    @property
    def kind(self) -> str: ...

    @property
    def hint(self) -> str | None: ...

    def run(self, attempt: Attempt) -> CheckResult:
        """Raises RolloutError where the attempt cannot be graded."""


@dataclass(frozen=True, slots=True)
class Task:
    id: str
    prompt: str
    checks: tuple[Check, ...] = ()
    split: Split = "held-in"
    reference: str | None = None
    tags: tuple[str, ...] = ()
    files: Mapping[str, Path] = field(default_factory=dict)
    """For each path in the workspace, its source."""
    expected_phrases: tuple[str, ...] = ()
    """The literal texts that its checks look for."""


@dataclass(frozen=True, slots=True)
class TaskFile:
    path: Path
    tasks: tuple[Task, ...]
    fingerprint: str
    """Changes when a task, a check or a split does."""
    variants: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()

    def in_split(self, split: Split | Literal["all"]) -> tuple[Task, ...]:
        return tuple(task for task in self.tasks if split in ("all", task.split))
