"""The built-in agent's tools. A mistake in a call is an answer to the model, never an error of the rollout."""

import json
import os
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import has_loaded, same_skill, trim
from superqode_opt.core.transcript import ToolCall
from superqode_opt.harness.runtimes.base import Assignment, Installed
from superqode_opt.models.base import Tool
from superqode_opt.sandbox.shell import MAX_COMMAND_BYTES
from superqode_opt.sandbox.workspace import inside, is_clutter, walk
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.skill import skill_body

COMMAND_SECONDS = 120.0
_SEARCH_SECONDS = 5.0
_RESULT_CHARACTERS = 12_000
_EXTRA_RESULT_CHARACTERS = 40_000
_MOST_FILE_BYTES = 5 * MEGABYTE
_OPERATORS = {";", "&", "&&", "|", "||", "<", ">", ">>", "2>&1"}


def _tool(name: str, description: str, /, *required: str, **optional: str) -> Tool:
    properties = {key: {"type": kind} for key, kind in (dict.fromkeys(required, "string") | optional).items()}
    return Tool(name, description, json.dumps({"type": "object", "properties": properties, "required": required}))


TOOLS = {
    tool.name: tool
    for tool in (
        _tool("read_file", "Read a text file, from its start or from the line `offset`.", "path", offset="integer"),
        _tool("list_files", "List the files under a folder, or those that match a glob.", path="string", glob="string"),
        _tool("search", "Find the lines that match a regular expression.", "pattern", path="string"),
        _tool("write_file", "Create or replace a file.", "path", "content"),
        _tool("edit_file", "Replace `old`, which must occur once in the file, with `new`.", "path", "old", "new"),
        _tool("bash", "Run a shell command, and get its output and exit code.", "command"),
        _tool("load_skill", "Read the instructions of a listed skill.", "name"),
    )
}

PERMISSIONS = {
    **dict.fromkeys(("read_file", "list_files", "search"), "allow_read"),
    **dict.fromkeys(("write_file", "edit_file"), "allow_write"),
    "bash": "allow_shell",
}
"""The key of `execution_policy` that each tool needs."""


Offered = tuple[Tool, Callable[[dict[str, Any]], str]]
"""A stub or a tool of an MCP server, with what answers its calls."""


def granted_tools(policy: Policy, listed: Sequence[str] | None) -> tuple[str, ...]:
    """Those that the policy allows, and that the spec lists if it lists any."""
    allowed = (name for name, key in PERMISSIONS.items() if getattr(policy, key))
    return tuple(name for name in allowed if listed is None or name in map(tool_kind, listed))


class _RefusedError(Exception):
    """The call never reaches a tool."""


class Toolbox:
    """The tools of one agent in one rollout."""

    def __init__(self, assignment: Assignment, names: tuple[str, ...], extra: Iterable[Offered] = ()) -> None:
        """One of `extra` takes the place of a built-in tool of its name."""
        self._assignment = assignment
        self._extra = {tool.name: (tool, answer) for tool, answer in extra}
        own = (TOOLS[name] for name in names if name not in self._extra)
        self.tools = (*own, *(tool for tool, _ in self._extra.values()))
        self.skills_used: tuple[str, ...] = ()

    @property
    def _workspace(self) -> Path:
        return self._assignment.site.workspace

    @property
    def has_answer(self) -> bool:
        return has_loaded(self._assignment.stop_when_used, self.skills_used)

    def answer(self, calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
        return tuple(self._answered(call) for call in calls if not self.has_answer)

    def _answered(self, call: ToolCall) -> ToolCall:
        try:
            return replace(call, result=self._call(call).encode(errors="replace").decode() or "(nothing)")
        except _RefusedError as error:
            return replace(call, result=f"Error: {error}", refused=True)

    def _call(self, call: ToolCall) -> str:
        if call.name not in (names := [tool.name for tool in self.tools]):
            raise _RefusedError(f"there is no such tool. Use one of: {', '.join(names)}.")
        try:
            if call.name in self._extra:
                if not isinstance(arguments := json.loads(call.arguments), dict):
                    raise ValueError("the call's input must be a JSON object.")
                return trim(self._extra[call.name][1](arguments), _EXTRA_RESULT_CHARACTERS)
            result: str = getattr(self, f"_{call.name}")(**_arguments(call))
        except OSError as error:
            return f"Error: {error.strerror}."
        except (ValueError, RecursionError) as error:
            return f"Error: {error}"
        return result if call.name == "load_skill" else trim(result, _RESULT_CHARACTERS)

    def _path(self, name: str) -> Path:
        if path := inside(self._workspace, name):
            return path
        raise ValueError("that path leads out of the working folder.")

    def _file(self, name: str) -> Path:
        path = self._path(name)
        if path.exists() and not path.is_file():  # Opening a named pipe would hang.
            raise ValueError("that is not a regular file.")
        return path

    def _text(self, name: str, errors: str = "replace") -> str:
        path = self._file(name)
        if path.stat().st_size > _MOST_FILE_BYTES or b"\0" in (data := path.read_bytes()):
            raise ValueError(f"that file is binary, or over {_MOST_FILE_BYTES // MEGABYTE} MB.")
        return data.decode(errors=errors)

    def _files(self, name: str) -> Iterator[str]:
        """Skills are left out, so that one is loaded for its description and not by chance."""
        path = self._path(name)
        skills = {str(each.file.parent) for each in self._assignment.skills}
        if path.is_file():
            yield name
            return
        for _, entry in walk(path, lambda entry: is_clutter(entry) or entry.path in skills):
            if not entry.is_dir(follow_symlinks=False):
                yield os.path.relpath(entry.path, self._workspace)

    def note_skill(self, name: str) -> None:
        self.skills_used = tuple(dict.fromkeys((*self.skills_used, name)))

    def _read_file(self, path: str, offset: str = "1") -> str:
        first = max(int(offset), 1)
        text = self._text(path).split("\n", first - 1)[-1]
        for each in self._assignment.skills:
            if each.file == self._path(path):
                self.note_skill(each.skill.name)
        if len(text) <= _RESULT_CHARACTERS:
            return text
        shown = text[: _RESULT_CHARACTERS - 100]
        following = first + max(shown.count("\n"), 1)
        return f"{shown}\n[cut: go on with offset {following}]"

    def _list_files(self, path: str = ".", glob: str = "*") -> str:
        pattern = glob.replace("**/", "*") or "*"
        names = (name for name in self._files(path) if fnmatch(name, pattern) or fnmatch(Path(name).name, pattern))
        return "\n".join(sorted(names))

    def _search(self, pattern: str, path: str = ".") -> str:
        import regex

        found = ""
        deadline = time.monotonic() + _SEARCH_SECONDS
        try:
            compiled = regex.compile(pattern)
            for name in self._files(path):
                lines = []
                with suppress(OSError, ValueError):
                    lines = self._text(name).replace("\r\n", "\n").split("\n")
                for number, line in enumerate(lines, 1):
                    if compiled.search(line, timeout=max(deadline - time.monotonic(), 0), concurrent=True):
                        found += f"{name}:{number}: {line[:300]}\n"
                    if len(found) > _RESULT_CHARACTERS:
                        return f"{found}[there may be more]"
        except (regex.error, TimeoutError) as error:
            raise ValueError(f"the search failed ({error}).") from None
        return found

    def _write_file(self, path: str, content: str) -> str:
        file = self._file(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode(errors="surrogateescape"))
        return "Written."

    def _edit_file(self, path: str, old: str, new: str) -> str:
        text = self._text(path, errors="surrogateescape")
        if "\r\n" in text and "\r" not in old + new:
            old = old.replace("\n", "\r\n")
            new = new.replace("\n", "\r\n")
        if (count := text.count(old)) != 1:
            raise ValueError(f"`old` occurs {count} times in the file, and must occur once.")
        return self._write_file(path, text.replace(old, new))

    def _bash(self, command: str) -> str:
        shell = self._assignment.site
        if len(command.encode()) > MAX_COMMAND_BYTES:
            raise ValueError("that command is too long.")
        if shell.policy.allowed_commands:
            command = _allowed(command, shell.policy.allowed_commands)
        ran = shell.run(command, min(COMMAND_SECONDS, self._assignment.seconds_left()))
        self._assignment.seconds_left()
        for each in self._assignment.skills:
            if _shows(each, command, ran.stdout):
                self.note_skill(each.skill.name)
        return ran.stdout + (f"\n[ended after {COMMAND_SECONDS:g} s]" if ran.timed_out else f"\n[exit {ran.code}]")

    def _load_skill(self, name: str) -> str:
        for each in self._assignment.skills:
            if same_skill(each.skill.name, name) and not is_manual_only(each.skill.text):
                self.note_skill(each.skill.name)
                return instructions_of(each, self._assignment)
        raise ValueError("no listed skill has that name.")


def instructions_of(installed: Installed, assignment: Assignment) -> str:
    folder = installed.file.parent.relative_to(assignment.shell.workspace if assignment.shell else "")
    return f"{skill_body(installed.skill.text)}\n[This skill's files are in {folder}]"


def _shows(installed: Installed, command: str, output: str) -> bool:
    """Whether a command printed the skill's instructions: their start if it names the skill's folder, else all."""
    body = skill_body(installed.skill.text).replace("\r\n", "\n").strip()
    named = f"{installed.file.parent.name}/{installed.file.name}" in command
    shown = body.partition("\n")[0] if named else body
    return bool(shown) and installed.file.name in command and shown in output.replace("\r\n", "\n")


def _arguments(call: ToolCall) -> dict[str, str]:
    schema = json.loads(TOOLS[call.name].parameters)
    given = json.loads(call.arguments)
    known = {key: given.get(key) for key in schema["properties"]} if isinstance(given, dict) else {}
    values = {key: str(value) for key, value in known.items() if isinstance(value, str | int | float)}
    if missing := [key for key in schema["required"] if key not in values]:
        raise ValueError(f"the call needs text for: {', '.join(missing)}.")
    return values


def _allowed(command: str, starts: tuple[str, ...]) -> str:
    """With each word quoted, so that nothing can ride along behind an allowed start."""
    words = shlex.split(command)
    if _OPERATORS & set(words) or not any(words[: len(start)] == start for start in map(shlex.split, starts)):
        raise _RefusedError(f"give one command, with no pipes or redirection, that starts with: {', '.join(starts)}.")
    return shlex.join(words)
