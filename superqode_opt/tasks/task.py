"""A task with its parts, the seam for checks, and the names and fingerprints that tell them apart."""

import hashlib
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import chain, repeat
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Annotated, Any, Literal, Protocol

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.fitting import Form, MisfitError, blaming
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.rollout import WorkFile
from superqode_opt.core.text import listing, printable
from superqode_opt.core.transcript import Transcript, Utterance
from superqode_opt.sandbox.shell import Shell

Split = Literal["held-in", "held-out"]

MAX_TURNS = 50
CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_LONGEST_LABEL = 80
# A Chinese or Japanese character counts as a word, and so does a symbol: `2+2` is not `2*2`.
_WORD = re.compile(r"""[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s.,;:!?'"`\u2018-\u201d\u3001\u3002]""")

_STARTER = "still has the TODO text from `init`. Write a real task in its place, or run `tasks draft`."
_PROMPT = "TODO: a request that the skill should handle"
_EXPECTED = "TODO: words that only a good reply holds"
PLACEHOLDER = f"""\
  - id: placeholder
    split: held-in
    prompt: "{_PROMPT}"
    expect_contains: "{_EXPECTED}"
"""


def filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty. Write the text, or remove the item.")
    return text


class PlayedUser(Form):
    """A user whom the model of --user-lm plays."""

    goal: Annotated[str, AfterValidator(filled)] = Field(description="What the user wants, unseen by the assistant.")
    max_turns: int = Field(5, ge=2, le=MAX_TURNS, description="The most messages that the user sends, with the prompt.")


class StubCase(Form):
    """The result of some calls of a stub."""

    input: dict[str, str] = Field(description="The values that the call's input must have.")
    result: str


def _tool_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,48}", name.strip()):
        raise ValueError("must be 1 to 48 letters, digits, `_` or `-`, as providers require. Rename the tool.")
    return name.strip()


def _schema_as_text(schema: Any) -> str:
    schema = schema or {"type": "object"}
    is_a_schema = isinstance(schema, dict) and ("type" in schema or "properties" in schema)
    if not is_a_schema or schema.get("type", "object") != "object":
        raise ValueError("must be the JSON Schema of an object, as in `{properties: {table: {type: string}}}`.")
    return json.dumps({"type": "object", "properties": {}} | schema)


class Stub(Form):
    """A tool that does nothing, and gives a set result."""

    name: Annotated[str, AfterValidator(_tool_name)]
    description: str = Field("", description="What the model is told about the tool.")
    parameters: Annotated[str, BeforeValidator(_schema_as_text), WithJsonSchema({"type": "object"})] = Field(
        _schema_as_text({}), description="A JSON Schema of the tool's input."
    )
    result: str = Field("Done.", description="What a call returns.")
    cases: tuple[StubCase, ...] = Field((), repr=False, description="Other results. The first that fits is given.")

    def result_for(self, arguments: dict[str, Any]) -> str:
        for case in self.cases:
            if all(str(arguments.get(key)) == value for key, value in case.input.items()):
                return case.result
        return self.result


class SetupStep(Form):
    """A command that prepares the workspace before the agent starts."""

    command: str = Field(description="A shell line. It runs in the sandbox, once for each distinct set of files.")
    network: bool = Field(default=False, description="Whether it may use the network, as to install packages.")
    timeout: float = Field(default=600.0, gt=0, description="In seconds.")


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
    """One assertion on a rollout. It is a dataclass that can be pickled, and its `repr` states all that it tests."""

    @property
    def kind(self) -> str: ...

    @property
    def hint(self) -> str | None: ...

    def run(self, attempt: Attempt) -> CheckResult:
        """Raises RolloutError where the attempt cannot be graded."""


def own_files(check: Check) -> Mapping[str, Path]:
    """What the check puts into the workspace after the agent has ended."""
    return getattr(check, "own_files", {})


@dataclass(frozen=True, slots=True)
class Mark:
    """How a check counts in its task."""

    id: str = ""
    """As the author gave it."""
    weight: float = 1.0
    turn: int | None = None
    """The reply after which the check runs, from 0; None for the end of the conversation."""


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
    def expected_phrases(self) -> tuple[str, ...]:
        """The literal texts that its checks look for."""
        phrases = chain.from_iterable(getattr(check, "expected_phrases", ()) for check in self.checks)
        return tuple(dict.fromkeys(phrases))

    @property
    def most_replies(self) -> int:
        return self.user.max_turns if self.user else 1 + len(self.turns)

    @property
    def sources(self) -> tuple[Path, ...]:
        """Every file and folder that it needs."""
        return (*self.files.values(), *(source for check in self.checks for source in own_files(check).values()))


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


def tasks_in(file: TaskFile, split: Split | Literal["all"]) -> tuple[Task, ...]:
    if not (tasks := file.in_split(split)):
        raise InputError.at(file.path, None, f"has no {split} task. Give some tasks `split: {split}`.")
    return tasks


def require_checks(file: TaskFile, tasks: Sequence[Task]) -> None:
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


def placed_files(written: Mapping[str, str], folder: Path) -> dict[str, Path]:
    """The `files` of a task or a check, found from the task file's folder. Raises MisfitError."""
    files: dict[str, Path] = {}
    for name, source in written.items():
        with blaming("files", name):
            if workspace_path(name) in files:
                raise ValueError("is the same path as an earlier one. Keep one of the two.")
        if not source.strip() or CONTROL.search(source):
            raise MisfitError(("files", name), "needs the path of a file or a folder, not contents.")
        files[workspace_path(name)] = folder / source.replace("\\", "/")
    return files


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


def prompt_words(task: Task) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", task.prompt).casefold())


def question_of(task: Task) -> str:
    """Equal for tasks that ask just the same, letter case, spacing and punctuation aside."""
    setting = (task.history, task.turns, task.user, task.tools, sorted(task.files.items()))
    return digest(*prompt_words(task), repr(setting))


def twins(tasks: Sequence[Task]) -> dict[str, str]:
    """For each task that asks just what another does, the id of the first of them, with the held-in ones first.

    Near repeats are left out: a template's tasks may well be told apart by a word.
    """
    return twins_among(tasks, {task.id: question_of(task) for task in tasks})


def twins_among(tasks: Sequence[Task], groups: Mapping[str, str]) -> dict[str, str]:
    """The same for tasks whose groups are known, such as one model's share of all the `twins`."""
    firsts: dict[str, str] = {}
    found = {}
    for task in sorted(tasks, key=lambda task: task.split == "held-out"):
        first = firsts.setdefault(groups.get(task.id, task.id), task.id)
        if first != task.id:
            found[task.id] = first
    return found


def check_ids(task: Task) -> list[str]:
    """A name for each check, which stays when they are reordered. Of two that test the same, one ends in `#2`."""
    seen: Counter[str] = Counter()
    ids = []
    for check, mark in task.marked_checks:
        where = "" if mark.turn is None else f"reply {mark.turn + 1}: "
        name = mark.id or where + label_of(check)
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


def label_of(check: Any) -> str:
    """What the check tests, such as `contains "DONE"`."""
    given = [each for each in fields(check) if each.init and each.repr]
    parts = [check.kind, *(_shown(getattr(check, first.name)) for first in given[:1])]
    for option in given[1:]:
        value = getattr(check, option.name)
        if option.name != "hint" and value != option.default:
            parts.append(option.name if value is True else f"{option.name}={_shown(value)}")
    parts += [f"with {name}" for name in sorted(own_files(check))]
    whole = printable(" ".join(parts))
    if len(whole) <= _LONGEST_LABEL:
        return whole
    return f"{whole[: _LONGEST_LABEL - 12]}... [{digest(whole)[:6]}]"


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f'"{value}"'.replace("\n", "\\n")
    if isinstance(value, set | frozenset):  # Its order differs from one process to the next.
        value = sorted(map(str, value))
    return json.dumps(value, ensure_ascii=False, default=str)


def with_copies(file: TaskFile, models: Iterable[str]) -> TaskFile:
    """For `--also-model`, each task gets a copy on each other model, so one search and one gate cover them all."""
    copies = (replace(task, id=id_on(task.id, model), model=model) for model in models for task in file.tasks)
    return replace(file, tasks=(*file.tasks, *copies))


def id_on(task_id: str, model: str) -> str:
    return f"{task_id} on {model}"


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
