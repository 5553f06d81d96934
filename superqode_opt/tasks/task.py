"""Tasks, the paths that they name, and the check seam."""

import dataclasses
import hashlib
import json
import os
import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, repeat
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any, Literal, Protocol

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.rollout import WorkFile
from superqode_opt.core.text import listing, printable
from superqode_opt.core.transcript import Transcript, Utterance
from superqode_opt.sandbox.shell import Shell

_LONGEST = 80


_STARTER = "still has the TODO text from `init`. Write a real task in its place, or run `tasks draft`."

_PROMPT = "TODO: a request that the skill should handle"
_EXPECTED = "TODO: words that only a good reply holds"

PLACEHOLDER = f"""\
  - id: placeholder
    split: held-in
    prompt: "{_PROMPT}"
    expect_contains: "{_EXPECTED}"
"""


@dataclass(frozen=True, slots=True)
class PlayedUser:
    goal: str
    max_turns: int
    """The most messages that the user sends, with the prompt."""


@dataclass(frozen=True, slots=True)
class Stub:
    """A tool that does nothing, and gives a set result."""

    name: str
    description: str = ""
    parameters: str = '{"type": "object", "properties": {}}'
    """A JSON Schema, as JSON text."""
    result: str = "Done."
    cases: tuple[tuple[dict[str, str], str], ...] = field(default=(), repr=False, hash=False)
    """Other results, each with the values that a call's input must have for it."""

    def result_for(self, arguments: dict[str, Any]) -> str:
        for wanted, result in self.cases:
            if all(str(arguments.get(key)) == value for key, value in wanted.items()):
                return result
        return self.result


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


def check_ids(task: Task) -> list[str]:
    """In the order of `task.checks`. Of checks that test the same, the second ends in `#2`."""
    seen: Counter[str] = Counter()
    ids = []
    for check, mark in task.marked_checks:
        name = mark.id or (label_of(check) if mark.turn is None else f"reply {mark.turn + 1}: {label_of(check)}")
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


def label_of(check: Check) -> str:
    """What the check tests, such as `contains "DONE"`."""
    whole = printable(" ".join([check.kind, *_settings(check), *(f"with {name}" for name in sorted(own_files(check)))]))
    return whole if len(whole) <= _LONGEST else f"{whole[: _LONGEST - 12]}... [{digest(whole)[:6]}]"


def _settings(check: object) -> Iterator[str]:
    if not dataclasses.is_dataclass(check):
        yield repr(check)
        return
    for number, option in enumerate(each for each in dataclasses.fields(check) if each.init and each.repr):
        value = getattr(check, option.name)
        if number == 0:
            yield _shown(value)
        elif option.name != "hint" and value != option.default:
            yield option.name if value is True else f"{option.name}={_shown(value)}"


def _shown(value: object) -> str:
    return (
        f'"{value}"'.replace("\n", "\\n")
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=_plain)
    )


def _plain(value: object) -> object:
    """A set's order differs from one process to the next."""
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)


def with_copies(file: TaskFile, models: Iterable[str]) -> TaskFile:
    copies = (replace(task, id=id_on(task.id, model), model=model) for model in models for task in file.tasks)
    return replace(file, tasks=(*file.tasks, *copies))


def original_id(task_id: str, model: str) -> str:
    """Of the task in the file, for the id of its copy on that model."""
    return task_id.removesuffix(id_on("", model)) if model else task_id


def and_their_copies(task_ids: Collection[str], tasks: Sequence[Task]) -> tuple[str, ...]:
    originals = {task.id: original_id(task.id, task.model) for task in tasks}
    shown = {originals.get(task_id, task_id) for task_id in task_ids}
    return tuple(dict.fromkeys((*task_ids, *(each for each, original in originals.items() if original in shown))))


def by_model(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    """The first model's are under ""."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.model, []).append(task)
    return groups


def twins_among(tasks: Sequence[Task], twins: Mapping[str, str]) -> dict[str, str]:
    """`twins` for one model's tasks alone. Among all the models' tasks, every copy is its original's twin."""
    firsts: dict[str, str] = {}
    in_order = sorted(tasks, key=lambda task: task.split == "held-out")
    found = {task.id: firsts.setdefault(twins.get(task.id, task.id), task.id) for task in in_order}
    return {task_id: first for task_id, first in found.items() if first != task_id}


def id_on(task_id: str, model: str) -> str:
    return f"{task_id} on {model}"


def tasks_in(file: TaskFile, split: Split | Literal["all"]) -> tuple[Task, ...]:
    if not (tasks := file.in_split(split)):
        raise InputError.at(file.path, None, f"has no {split} task. Give some tasks `split: {split}`.")
    return tasks


def require_checks(file: TaskFile, tasks: tuple[Task, ...]) -> None:
    if unchecked := [task.id for task in tasks if not task.checks]:
        problem = "no check, so any reply passes and a gate would mean nothing. Add `expect_contains` or `checks`."
        raise InputError.at(file.path, f"task {listing(unchecked)}", problem)
    if starters := [task.id for task in tasks if is_placeholder(task)]:
        raise InputError.at(file.path, f"task {listing(starters)}", _STARTER)


def starter_warnings(tasks: Sequence[Task]) -> list[str]:
    """For a job that gates nothing, and so may run the starter task."""
    return [f"Task {task.id} {_STARTER}" for task in tasks if is_placeholder(task)]


def is_placeholder(task: Task) -> bool:
    return task.prompt == _PROMPT or _EXPECTED in task.expected_phrases


def without_placeholder(text: str, newline: str) -> str:
    """The file with its placeholder turned into a comment, unless the user has changed or added to that task."""
    block = PLACEHOLDER.replace("\n", newline)
    before, found, after = text.partition(newline + block)
    following = next((line for line in after.splitlines() if line.strip() and not line.lstrip().startswith("#")), "")
    if not found or following.startswith("   "):
        return text
    return before + newline + textwrap.indent(textwrap.dedent(PLACEHOLDER), "  # ").replace("\n", newline) + after
