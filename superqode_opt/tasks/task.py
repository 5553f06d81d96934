"""Tasks, the paths that they name, and the check seam."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Literal, Protocol

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.rollout import WorkFile
from superqode_opt.core.text import listing
from superqode_opt.core.transcript import Transcript, Utterance
from superqode_opt.sandbox.shell import Shell
from superqode_opt.tasks.conversation import PlayedUser, Stub

Split = Literal["held-in", "held-out"]

CONTROL = re.compile(r"[\x00-\x1f\x7f]")


@dataclass(frozen=True, slots=True)
class Attempt:
    """What a check may look at."""

    transcript: Transcript
    workspace: Path | None = None
    shell: Shell | None = None
    """Runs commands in the workspace, under the harness's sandbox."""
    changes: tuple[WorkFile, ...] = ()
    """The files that the agent added, modified or deleted."""
    skill: str | None = None
    """The name of the skill under test."""


@dataclass(frozen=True, slots=True)
class Withheld:
    """The real paths that a task file's workspaces do not get along with a folder."""

    task_file: Path | None = None
    answers: frozenset[Path] = frozenset()
    """The task file, and the checks' own files."""
    from_projects: frozenset[Path] = frozenset()
    """For the working folder and the skills' folders: those, and the files that only held-out tasks use."""


class Check(Protocol):
    """One assertion on a rollout. Its `repr` states all that it tests, and it can be pickled."""

    @property
    def kind(self) -> str: ...

    @property
    def hint(self) -> str | None: ...

    def run(self, attempt: Attempt) -> CheckResult:
        """Raises RolloutError where the attempt cannot be graded."""


@dataclass(frozen=True, slots=True)
class Mark:
    """How a check counts in its task."""

    id: str = ""
    """As the author gave it."""
    weight: float = 1.0
    turn: int | None = None
    """The reply after which the check runs, from 0; None for the end of the conversation."""


@dataclass(frozen=True, slots=True)
class SetupStep:
    """A command that prepares the workspace before the agent starts."""

    command: str
    network: bool
    timeout: float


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
    withheld: Withheld = field(default=Withheld(), repr=False, compare=False)
    marks: tuple[Mark, ...] = ()
    """One for each of the first checks; the others have the default. `checks` holds those of `expect` too."""
    turns: tuple[str, ...] = ()
    """The user's later messages."""
    history: tuple[Utterance, ...] = ()
    user: PlayedUser | None = None
    tools: tuple[Stub, ...] = ()
    setup: tuple[SetupStep, ...] = ()
    """The task file's, and then its own."""
    model: str = field(default="", repr=False)
    """For a copy of a task that runs on an `--also-model`, that model."""

    @property
    def marked_checks(self) -> list[tuple[Check, Mark]]:
        return list(zip(self.checks, chain(self.marks, repeat(Mark())), strict=False))

    @property
    def most_replies(self) -> int:
        return self.user.max_turns if self.user else 1 + len(self.turns)

    @property
    def sources(self) -> tuple[Path, ...]:
        """Every file and folder that it needs."""
        return (*self.files.values(), *(source for check in self.checks for source in own_files(check).values()))


def own_files(check: Check) -> Mapping[str, Path]:
    """What the check puts into the workspace after the agent has ended."""
    return getattr(check, "own_files", {})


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
    """Changes with all that can change the task's outcome: its messages, tools, checks and files' contents."""
    return Fingerprints().of(task)


class Fingerprints:
    """The fingerprints of many tasks at one moment; a check or a file that they share is read once."""

    def __init__(self) -> None:
        self._checks: dict[int, tuple[str, Check]] = {}
        self._sources: dict[Path, str] = {}

    def of(self, task: Task) -> str:
        parts = [task.prompt, *map(self.of_check, task.checks), *self._files(task.files)]
        if any(more := (task.marks, task.turns, task.history, task.user, task.tools)):
            parts.append(repr(more))
        parts += [repr(stub.cases) for stub in task.tools if stub.cases]
        parts += map(repr, task.setup)
        return digest(*parts)

    def _files(self, files: Mapping[str, Path]) -> list[str]:
        return [f"{name}:{self._source(source)}" for name, source in sorted(files.items())]

    def of_check(self, check: Check) -> str:
        if id(check) not in self._checks:
            self._checks[id(check)] = (digest(repr(check), *self._files(own_files(check))), check)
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


def missing_inputs(tasks: Iterable[Task]) -> Iterator[str]:
    """One message, if any: a plan warns with it, and a live run stops with it."""
    sources = dict.fromkeys(source for task in tasks for source in task.sources)
    if missing := [str(source) for source in sources if not os.path.exists(source)]:  # noqa: PTH110 (never raises)
        yield f"Missing input files: {listing(missing)}. Paths under `files` start at the task file's folder."


def workspace_path(name: str) -> str:
    """Raises ValueError with a message for the user."""
    target = PurePosixPath(name.replace("\\", "/"))
    if PureWindowsPath(name).anchor or ".." in target.parts or CONTROL.search(name):
        raise ValueError(f'"{name}" is not in the workspace. Use a relative path without `..`.')
    return str(target)


def placed_file(name: str, source: str, folder: Path, earlier: Mapping[str, object]) -> dict[str, Path]:
    """One entry of `files`."""
    target = workspace_path(name)
    if target in earlier:
        raise ValueError(f'"{name}" is the same path as an earlier one. Keep one of the two.')
    if not source.strip() or CONTROL.search(source):
        raise ValueError(f'"{name}" needs the path of a file or a folder, not contents.')
    return {target: folder / source.replace("\\", "/")}
