"""From `--evaluator` to a line for the shell. No candidate's text or path ever becomes part of that line."""

import os
import re
import shlex
import shutil
from pathlib import Path

from superqode_opt.core.errors import InputError

_SHELL_SYNTAX = re.compile(r"[|&;<>()`#\n]")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_FINDS_THE_CANDIDATE = re.compile(r"\$\{?([1@*]|GEPA_CANDIDATE)")
_ASSIGNMENT = re.compile(r"\w+=")
_TAKE_NO_FILE = {"echo", "printf", "exit", "kill", "sleep", ":"}
_PREFIXES = {"exec", "command", "eval", "time", "!", "."}
_NESTING = re.compile(r"[(){}`#]|<<")
_SIMPLE_COMMAND = re.compile(r"(?:[<>]&|[^|&;\n])+")
_AFTER_A_PIPE = re.compile(r"(?<!\|)\|\s*\Z")
_RUNS_A_SCRIPT = re.compile(r"\s*(\w+=\S*\s+)*(\.\.?/|(\S*/)?((ba|da|z)?sh|python[\d.]*|node|ruby|perl)\s+[^-\s<>])")
_READS_AN_ARGUMENT = re.compile(rb"\$\{?1|argv", re.IGNORECASE)
_SCRIPT_BYTES = 100_000


def shell_line(command: str, *, append_path: bool) -> str:
    """With `append_path`, a line that does not name the candidate gets `"$1"`: after a plain command, or its script."""
    line = command.strip()
    if os.path.isfile(line):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        line = shlex.quote(os.path.join(".", line))  # noqa: PTH118 (Path drops the leading dot)
    program = _program(line)
    if not append_path or program in _TAKE_NO_FILE or _FINDS_THE_CANDIDATE.search(line):
        return line
    end = len(line) if program else _end_of_only_script(line)
    return line if end is None else f'{line[:end]} "$1"{line[end:]}'


def path_warnings(command: str, *, append_path: bool) -> tuple[str, ...]:
    """Where a script may wait for a `$1` that it does not get, and so score every text alike."""
    line = shell_line(command, append_path=append_path)
    if _FINDS_THE_CANDIDATE.search(line):
        return ()
    doubtful = _program(line) is None if append_path else any(map(_wants_an_argument, line.split()))
    advice = 'Write "$1" where the path belongs, unless the script reads GEPA_CANDIDATE_FILE.'
    return (f"--evaluator does not pass the candidate's path on to its script. {advice}",) if doubtful else ()


def script_versions(command: str) -> list[str]:
    """For each file that the command names, a mark that changes when it is edited."""
    words = (word.strip("'\"") for word in (command.strip(), *command.split()))
    return [f"{word}:{Path(word).stat().st_mtime_ns}" for word in words if os.path.isfile(word)]  # noqa: PTH113


def _wants_an_argument(word: str) -> bool:
    if not (os.path.isfile(word) and os.access(word, os.R_OK)):  # noqa: PTH113
        return False
    with Path(word).open("rb") as file:
        script = file.read(_SCRIPT_BYTES)
    return b"\0" not in script and b"GEPA_CANDIDATE" not in script and bool(_READS_AN_ARGUMENT.search(script))


def _end_of_only_script(line: str) -> int | None:
    """In a pipe, a list or a redirection. None unless exactly one of its commands, filters aside, runs a script."""
    masked = _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), line)
    ends = [
        part.start() + len(part[0].rstrip())
        for part in _SIMPLE_COMMAND.finditer(masked)
        if _RUNS_A_SCRIPT.match(part[0]) and not _AFTER_A_PIPE.search(masked[: part.start()])
    ]
    return ends[0] if len(ends) == 1 and not _NESTING.search(masked) else None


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
