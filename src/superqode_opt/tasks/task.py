"""Tasks, and the check seam."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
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


def task_fingerprint(task: Task) -> str:
    """Changes with all that can change the task's outcome: its prompt, its checks and the contents of its files."""
    return Fingerprints().of(task)


class Fingerprints:
    """The fingerprints of many tasks at one moment; a check or a file that they share is read once."""

    def __init__(self) -> None:
        self._checks: dict[int, tuple[str, Check]] = {}
        self._sources: dict[Path, str] = {}

    def of(self, task: Task) -> str:
        files = [f"{name}:{self._source(source)}" for name, source in sorted(task.files.items())]
        return digest(task.prompt, *map(self._check, task.checks), *files)

    def _check(self, check: Check) -> str:
        if id(check) not in self._checks:
            self._checks[id(check)] = (digest(repr(check)), check)
        return self._checks[id(check)][0]

    def _source(self, source: Path) -> str:
        if source not in self._sources:
            try:
                paths = [source, *sorted(source.rglob("*"))]
                self._sources[source] = digest(*(f"{path.relative_to(source)}:{_contents(path)}" for path in paths))
            except OSError as error:
                raise InputError.at(error.filename or source, None, f"cannot be read ({error.strerror}).") from None
        return self._sources[source]


def _contents(path: Path) -> str:
    if not path.is_file():
        return "folder" if path.is_dir() else "missing"
    with path.open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}:{os.access(path, os.X_OK)}"
