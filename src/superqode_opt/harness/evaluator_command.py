"""From `--evaluator` to a line for the shell. No candidate's text or path ever becomes part of that line."""

import os
import re
import shlex
import shutil

from superqode_opt.core.errors import InputError

_SHELL_SYNTAX = re.compile(r"[|&;<>()`#\n]")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_FINDS_THE_CANDIDATE = re.compile(r"\$\{?([1@*]|GEPA_CANDIDATE)")
_ASSIGNMENT = re.compile(r"\w+=")
_TAKE_NO_FILE = {"echo", "printf", "exit", "kill", "sleep", ":"}
_PREFIXES = {"exec", "command", "eval", "time", "!", "."}


def shell_line(command: str, *, append_path: bool) -> str:
    """With `append_path`, a plain command that does not name the candidate gets `"$1"` as its last argument."""
    line = command.strip()
    if os.path.isfile(line):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        line = shlex.quote(os.path.join(".", line))  # noqa: PTH118 (Path drops the leading dot)
    program = _program(line)
    if append_path and program and program not in _TAKE_NO_FILE and not _FINDS_THE_CANDIDATE.search(line):
        return f'{line} "$1"'
    return line


def require_runnable(line: str) -> None:
    """A mistyped command is bad input, and must not be recorded as a candidate's score."""
    if not line:
        raise InputError("--evaluator is empty. Give a command that prints a score.")
    program = _program(line)
    if not program or program in _TAKE_NO_FILE | _PREFIXES or shutil.which(program):
        return
    if re.search(r"[$~*?]", program) or re.search(r"\bPATH=", line):  # Only the shell can tell.
        return
    if os.path.isfile(program):  # noqa: PTH113
        raise InputError(
            f"--evaluator: {program} cannot be run. Make it executable and start its path with ./, "
            "or put its interpreter first, as in `python3 score.py`."
        )
    raise InputError(f"--evaluator: there is no program {program}. Check its path.")


def _program(line: str) -> str | None:
    """What a plain command runs. None for a pipe, a list or a redirection."""
    if _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        return None
    try:
        return next((word for word in shlex.split(line) if not _ASSIGNMENT.match(word)), None)
    except ValueError:
        raise InputError("--evaluator has a quote that is not closed. Close it.") from None
