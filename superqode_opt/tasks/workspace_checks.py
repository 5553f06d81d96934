"""Checks on what an agent did: to its files, and with its skills."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import ClassVar

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import listing, one_line, skill_key, trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.sandbox.changes import inside
from superqode_opt.sandbox.process import ProcessResult
from superqode_opt.sandbox.viewing import UnreadableError, is_document, text_of
from superqode_opt.sandbox.workspace import copy_into
from superqode_opt.tasks.task import Attempt, Task, placed_file, workspace_path
from superqode_opt.tasks.text_checks import Contains, Regex, result
from superqode_opt.tasks.tool_checks import TOOL_CHECKS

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
    if _file_name(by) in set(map(_file_name, made)) and not covers(brought, by):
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


def _file_name(path: str) -> str:
    return PurePosixPath(path).name


MAX_CHECKED_BYTES = 20 * MEGABYTE
_USUAL_TIMEOUT = 300
_MARKUP = re.compile(r"\\(\W|_)|\*+")
_SHOWN_OUTPUT = 1_500
_WORDS = {"true": True, "yes": True, "false": False, "no": False}


def _required(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty, so the check tests nothing. Give it a value, or remove it.")
    return text.strip()


def _path_or_glob(text: str) -> str:
    path = workspace_path(_required(text))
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


def _workspace(attempt: Attempt) -> Path:
    if attempt.workspace is None:
        raise RolloutError("this check needs a workspace. Use a harness with `flavor: coding`.")
    return attempt.workspace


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
        _required(self.command)
        if not self.timeout > 0:
            raise ValueError("needs a timeout above 0 seconds.")

    @property
    def own_files(self) -> dict[str, Path]:
        return {name: Path(source) for name, source in self.files.items()}

    def located(self, folder: Path) -> "Command":
        """With its files found from the task file's folder."""
        files: dict[str, Path] = {}
        for name, source in self.files.items():
            files |= placed_file(name, source, folder, files)
        return replace(self, files={name: str(source) for name, source in files.items()})

    def run(self, attempt: Attempt) -> CheckResult:
        if attempt.shell is None:
            raise RolloutError("a command check needs a workspace. Use a harness with `flavor: coding`.")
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


@dataclass(frozen=True, slots=True)
class FileExists:
    """The workspace holds this file or folder, or one that matches this glob."""

    kind: ClassVar[str] = "file_exists"
    path: str
    hint: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", _path_or_glob(self.path))

    def run(self, attempt: Attempt) -> CheckResult:
        found = any(True for _ in _matching(_workspace(attempt), self.path))
        return result(self, found, f"expected {self.path} to exist")


@dataclass(frozen=True, slots=True)
class FileCreated(FileExists):
    """The agent added this file, or one that matches this glob."""

    kind: ClassVar[str] = "file_created"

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
        _required(self.text)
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
        if self.regex:
            found = Regex(self.text, self.ignore_case).run(Attempt(Transcript(text)))
        else:  # The marks keep the file's outer whitespace, which is dropped from a reply.
            found = Contains(self.text, self.ignore_case).run(Attempt(Transcript(f"\0{text}\0")))
        return result(self, found.passed, found.reason.replace("expected", f"expected {self.path}", 1))


@dataclass(frozen=True, slots=True)
class SkillUsed:
    """true or false: whether the agent loads the skill under test. Or the name of a skill that it loads."""

    kind: ClassVar[str] = "skill_used"
    value: bool | str
    hint: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.value, str):
            text = _required(self.value)
            object.__setattr__(self, "value", _WORDS.get(text.lower(), text))

    @property
    def expected(self) -> bool:
        return self.value is not False

    def subject(self, under_test: str | None) -> str | None:
        return self.value if isinstance(self.value, str) else under_test

    def run(self, attempt: Attempt) -> CheckResult:
        name = self.subject(attempt.skill)
        if name is None:
            raise RolloutError(f"{self.kind}: true or false needs a skill under test. Give --skill, or name one.")
        used = any(same_skill(name, loaded) for loaded in attempt.transcript.skills_used)
        reason = f"expected the agent {'to' if self.expected else 'not to'} load the skill {name}"
        if self.expected and not used:
            reason += f", and it loaded {listing(attempt.transcript.skills_used) or 'none'}"
        return result(self, used == self.expected, reason)


@dataclass(frozen=True, slots=True)
class SkillNotUsed(SkillUsed):
    """The name of a skill that the agent does not load, or true for the skill under test."""

    kind: ClassVar[str] = "skill_not_used"

    @property
    def expected(self) -> bool:
        return self.value is False


@dataclass(frozen=True, slots=True)
class SkillChosen(SkillUsed):
    """Whether the named skill is the first that the agent loads. That is its choice, and the rollout ends there."""

    wanted: bool = True
    meant_for: str | None = None
    """The skill whose query this is, where that is another."""

    @property
    def expected(self) -> bool:
        return self.wanted

    def run(self, attempt: Attempt) -> CheckResult:
        first = replace(attempt.transcript, skills_used=attempt.transcript.skills_used[:1])
        found = SkillUsed.run(self, replace(attempt, transcript=first))
        if found.passed or self.meant_for is None:
            return found
        return replace(found, reason=f"{found.reason}, since the query is for {self.meant_for}")


def wanted_by(task: Task) -> str | None:
    """The skill that a library's query is for. None for a near miss."""
    return next((str(check.value) for check in task.checks if isinstance(check, SkillChosen) and check.wanted), None)


def same_skill(one: str, other: str) -> bool:
    return skill_key(one) == skill_key(other)


WORKSPACE_CHECKS = (Command, FileExists, FileCreated, FileContains, *TOOL_CHECKS, SkillUsed, SkillNotUsed)
