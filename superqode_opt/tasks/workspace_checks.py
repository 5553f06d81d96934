"""Checks on an agent's workspace: a command, which may fail or be unable to run at all, and the files."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from posixpath import basename
from typing import ClassVar

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import one_line, trim
from superqode_opt.sandbox.process import ProcessResult
from superqode_opt.sandbox.viewing import UnreadableError, is_document, text_of
from superqode_opt.sandbox.workspace import copy_into, inside
from superqode_opt.tasks.task import Attempt, placed_files, workspace_path
from superqode_opt.tasks.text_checks import Contains, Regex, required, result

MAX_CHECKED_BYTES = 20 * MEGABYTE
_USUAL_TIMEOUT = 300
_SHOWN_OUTPUT = 1_500
_NO_WORKSPACE = "this check needs a workspace. Use a harness with `flavor: coding`."
_MARKUP = re.compile(r"\\(\W|_)|\*+")
_CANNOT_RUN = (126, 127)
_WORD = re.compile(r"""[^\s;&|()<>='"`]+""")
_COMPLAINT = re.compile(
    r"^(?P<by>[^:\n]+): (?:(?:line )?\d+: )?(?P<name>[^:\n]+): "
    r"(?P<why>(?:command )?not found|No such file|Permission denied|Is a directory|cannot execute|.*bad interpreter)",
    re.MULTILINE,
)
# Any other module may be one that the agent was asked to write.
_PYTHON_TOOLS = "pytest|nose2|tox|nox|coverage|mypy|pyright|ruff|flake8|pylint|black|isort|bandit|pip"
_NO_PYTHON_TOOL = re.compile(rf"^\S*python[\d.]*: No module named ({_PYTHON_TOOLS})$", re.MULTILINE)
_QUOTED = re.compile("['\u2018](.+)['\u2019]")


@dataclass(frozen=True, slots=True)
class Command:
    """This shell command exits 0 in the workspace, once the agent has ended."""

    kind: ClassVar[str] = "command"
    command: str
    files: dict[str, str] = field(
        default_factory=dict,
        repr=False,
        hash=False,
        metadata={"description": "For each workspace path, a file or folder that arrives only for this check."},
    )
    timeout: float = field(default=_USUAL_TIMEOUT, metadata={"description": "Seconds, after which the check fails."})
    hint: str | None = None

    def __post_init__(self) -> None:
        required(self.command)
        if not self.timeout > 0:
            raise ValueError("needs a timeout above 0 seconds.")

    @property
    def own_files(self) -> dict[str, Path]:
        return {name: Path(source) for name, source in self.files.items()}

    def located(self, folder: Path) -> "Command":
        """With its files found from the task file's folder."""
        files = placed_files(self.files, folder)
        return replace(self, files={name: str(source) for name, source in files.items()})

    def run(self, attempt: Attempt) -> CheckResult:
        if attempt.shell is None:
            raise RolloutError(_NO_WORKSPACE)
        for name, source in self.own_files.items():
            copy_into(_workspace(attempt), name, source)
        ran = attempt.shell.run(self.command, self.timeout)
        shown = one_line(self.command, 200)
        if ran.timed_out:
            # Neither the agent's work nor a limit of the author's is then to blame.
            if not attempt.changes and self.timeout == _USUAL_TIMEOUT:
                fix = "Give it a `timeout` of its own: a longer one if it is only slow, a shorter one to fail a hang."
                raise RolloutError(f"`{shown}` did not end in {self.timeout:g} s, though no file changed. {fix}")
            return result(self, False, f"expected `{shown}` to end within {self.timeout:g} s")
        if program := missing_program(self.command, ran, [change.path for change in attempt.changes], self.files):
            cause = "is not installed, is not executable, or is outside the sandbox"
            raise RolloutError(f"`{shown}` cannot run: {one_line(program)} {cause}.")
        if ran.code == 0:
            return result(self, True, "")
        output = f"It exited {ran.code}:\n{trim(ran.stdout.strip(), _SHOWN_OUTPUT) or '(no output)'}"
        return CheckResult(self.kind, False, f"expected `{shown}` to succeed", self.hint, detail=output)


def missing_program(command: str, ran: ProcessResult, made: Collection[str], brought: Collection[str]) -> str | None:
    """What kept the command from running, unless it is the agent's fault. The agent `made` and the check `brought`."""
    complaints = list(_COMPLAINT.finditer(ran.stdout))
    words = _WORD.findall(command)
    if (tool := _NO_PYTHON_TOOL.search(ran.stdout)) and tool[1] in words and "||" not in command:
        return tool[1]
    if ran.code not in _CANNOT_RUN:
        # `!`, a pipe and `;` hide the exit code. With `||`, the author has planned for a missing program.
        if "||" in command:
            return None
        unknown = (c["name"] for c in complaints if c["why"] == "command not found" and c["by"].endswith("/bash"))
        return next((name for name in unknown if name in words), None)
    if complaints:
        return _not_the_agent_s(complaints[-1], made, brought)
    if any(word.startswith("./") and not covers(brought, word) for word in words):
        return None
    return "a program that it calls"


def _not_the_agent_s(complaint: re.Match[str], made: Collection[str], brought: Collection[str]) -> str | None:
    """The program that a shell could not run, unless the agent's own script named it or the agent was to write it."""
    by, name, why = complaint.groups()
    if basename(by) in map(basename, made) and not covers(brought, by):
        return None
    if quoted := _QUOTED.search(name):  # As `env` and `timeout` report a program.
        name = quoted[1]
    is_path = "/" in name or not (quoted or why.endswith("not found"))
    if is_path and not name.startswith(("/", "../")) and not covers(brought, name):
        return None
    return name


def files_beside(command: str, folder: Path) -> Iterator[str]:
    """The command's words that name a file in this folder."""
    for word in dict.fromkeys(_WORD.findall(command)):
        if (folder / word).is_relative_to(folder) and os.path.isfile(folder / word):  # noqa: PTH113 (never raises)
            yield word


def covers(places: Collection[str], name: str) -> bool:
    """Whether the name is one of these workspace paths, or lies under one."""
    return any(PurePosixPath(name).is_relative_to(place) for place in places)


@dataclass(frozen=True, slots=True)
class FileExists:
    """The workspace holds this file or folder, or one that matches this glob."""

    kind: ClassVar[str] = "file_exists"
    path: str
    hint: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _path_or_glob(self.path))

    def run(self, attempt: Attempt) -> CheckResult:
        found = any(_matching(_workspace(attempt), self.path))
        return result(self, found, f"expected {self.path} to exist")


class FileCreated(FileExists):
    """The agent added this file, or one that matches this glob."""

    kind = "file_created"

    def run(self, attempt: Attempt) -> CheckResult:
        workspace = _workspace(attempt)
        added = {workspace / change.path for change in attempt.changes if change.status == "added"}
        found = not added.isdisjoint([workspace / self.path, *workspace.glob(self.path)])
        return result(self, found, f"expected the agent to create {self.path}")


@dataclass(frozen=True, slots=True)
class FileContains:
    """This file of the workspace, or one that matches this glob, holds `text`. A document is read as text."""

    kind: ClassVar[str] = "file_contains"
    path: str
    text: str = field(metadata={"description": "What the file must hold."})
    ignore_case: bool = False
    hint: str | None = None
    regex: bool = field(default=False, metadata={"description": "`text` is a regular expression."})

    def __post_init__(self) -> None:
        required(self.text)
        if self.regex:
            Regex(self.text, self.ignore_case)
        object.__setattr__(self, "path", _path_or_glob(self.path))

    @property
    def expected_phrases(self) -> tuple[str, ...]:
        return () if self.regex else (self.text,)

    def run(self, attempt: Attempt) -> CheckResult:
        found = result(self, False, f"expected {self.path} to exist")
        for path in _matching(_workspace(attempt), self.path):
            if path.is_file() and (found := self._in_file(path)).passed:
                break
        return found

    def _in_file(self, path: Path) -> CheckResult:
        if path.stat().st_size > MAX_CHECKED_BYTES:
            raise RolloutError(f"{self.path} is over the limit of {MAX_CHECKED_BYTES // MEGABYTE} MB for a check.")
        data = path.read_bytes()
        try:
            text = text_of(path.name, data) or data.decode(errors="replace")
        except UnreadableError as error:
            return CheckResult(self.kind, False, f"expected {self.path} to open", self.hint, detail=str(error))
        if is_document(path.name, data):  # Bold words and escapes in its text would break a phrase up.
            text += "\n" + _MARKUP.sub(r"\1", text)
        if self.regex:  # A pattern reads a file as it reads a reply.
            text = text.replace("\r\n", "\n").strip()
        check = (Regex if self.regex else Contains)(self.text, self.ignore_case)
        return result(self, check.matches(text), f"expected {self.path} {check.expectation}")


def _workspace(attempt: Attempt) -> Path:
    if attempt.workspace is None:
        raise RolloutError(_NO_WORKSPACE)
    return attempt.workspace


def _path_or_glob(text: str) -> str:
    path = workspace_path(required(text))
    if any("**" in part and part != "**" for part in path.split("/")):
        raise ValueError("has `**` inside a name. Write it as in `**/*.txt`.")
    return path


def _matching(workspace: Path, pattern: str) -> Iterator[Path]:
    """What is there of that name, or matches that glob. A glob is not about the installed skills, unless it says so."""
    names = [workspace / pattern]
    if "*" in pattern or "?" in pattern:
        found = sorted(workspace.glob(pattern))
        names += [path for path in found if "skills" in pattern or not _is_installed(path.relative_to(workspace))]
    for name in names:
        path = inside(workspace, str(name))
        if path and path.exists():
            yield path


def _is_installed(path: Path) -> bool:
    return path.parts[1:2] == ("skills",) and path.parts[0].startswith(".")


WORKSPACE_CHECKS = (Command, FileExists, FileCreated, FileContains)
