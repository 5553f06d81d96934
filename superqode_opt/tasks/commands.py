"""Telling a command check that cannot run from one that fails."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath

from superqode_opt.sandbox.process import ProcessResult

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
