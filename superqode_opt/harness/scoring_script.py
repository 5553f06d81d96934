"""A user's scoring command, as a runner. No candidate's text or path ever becomes part of its line for the shell."""

import json
import math
import os
import re
import shlex
import shutil
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.options import EVALUATOR_TIMEOUT
from superqode_opt.harness.runner import Runner
from superqode_opt.sandbox.process import Activity, ProcessResult, run_process
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import MAX_VARIABLE_BYTES
from superqode_opt.tasks.task import Task

KEPT_DIAGNOSTICS = 8_000
"""Characters."""

_MAX_OUTPUT_BYTES = 8_000_000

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

_NUMBER = re.compile(r"[-+]?((\d++\.?\d*+|\.\d++)(e[-+]?\d++)?|nan|inf|infinity)", re.IGNORECASE)
# Not any label: in `errors: 3`, higher is not better.
_SCORE_LABEL = re.compile(r"\A[\w -]{0,40}(score|accuracy|reward|fitness)\s*[:=]\s*", re.IGNORECASE)
_NO_SCORE = 'printed no score. End stdout with a number on its own line, or with {"score": 0.85}'


class EvaluatorScript(Runner):
    """Runs the command in the current folder, with the user's environment, once for each rollout.

    `file_name` names the candidate's temporary file, whose suffix a script may need. GEPA_ITERATION numbers the
    candidates in the order of their first run, from `first_iteration`.
    """

    def __init__(
        self,
        command: str,
        *,
        file_name: str = "candidate.txt",
        timeout: float = EVALUATOR_TIMEOUT,
        append_path: bool = False,
        first_iteration: int = 0,
    ) -> None:
        self._line = shell_line(command, append_path=append_path)
        self._file_name = Path(file_name).name
        self._timeout = timeout
        self._first_iteration = first_iteration
        self._cwd = Path.cwd()
        self._lock = threading.Lock()
        self._iterations: dict[str, int] = {}
        self._activity = Activity()

    @property
    def fingerprint(self) -> str:
        """It cannot see into the files that the command reads."""
        return digest(self._line, self._file_name, str(self._cwd), str(self._timeout))

    @property
    def runs_project_code(self) -> bool:
        return True

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote:
        """What an evaluator spends is not ours to see."""
        return PriceQuote()

    def open(self) -> None:
        require_runnable(self._line)
        self._activity.closed = False

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        with self._lock:
            iteration = self._iterations.setdefault(snapshot.digest, self._first_iteration + len(self._iterations))
        data = snapshot.text.encode(errors="replace")
        env = dict(os.environ, GEPA_EXAMPLE=os.fsdecode(task.prompt.encode()), GEPA_ITERATION=str(iteration))
        env.pop("GEPA_CANDIDATE", None)
        if len(data) <= MAX_VARIABLE_BYTES and b"\0" not in data:
            env["GEPA_CANDIDATE"] = os.fsdecode(data)
        with (
            self._activity.at_work(),
            TemporaryDirectory(prefix="superqode-opt-", ignore_cleanup_errors=True) as folder,
        ):
            self._activity.require_open()
            file = Path(folder, self._file_name)
            file.write_bytes(data)
            env["GEPA_CANDIDATE_FILE"] = str(file)
            command = ["/bin/sh", "-c", self._line, "evaluator", str(file)]
            result = run_process(command, cwd=self._cwd, env=env, timeout=self._timeout, max_output=_MAX_OUTPUT_BYTES)
        score, reason = _read(result, self._timeout)
        # Without the folder's random name, equal failures have equal reasons.
        reason = trim(hide_credentials(reason.replace(folder + os.sep, "")), KEPT_DIAGNOSTICS)
        if score is None:
            return Rollout(Transcript(""), error=reason)
        return Rollout(Transcript(reason), score=score)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        """On an open scale nothing passes, so a run that gave a score is `failed`."""
        if rollout.score is None:
            return Outcome(task.id, "error", 0.0, rollout.error)
        return Outcome(task.id, "failed", rollout.score, rollout.transcript.reply)

    def close(self) -> None:
        self._activity.close()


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


def _read(result: ProcessResult, timeout: float) -> tuple[float | None, str]:
    """The score with its diagnostics, or None with what went wrong."""
    stdout = result.stdout.removeprefix("\ufeff").replace("\r\n", "\n").strip()
    written, diagnostics = _split(stdout)
    if result.timed_out:
        problem = f"timed out after {timeout:g} s"
    elif result.code:
        problem = f"exited with code {result.code}" if result.code > 0 else f"was ended by signal {-result.code}"
    elif not _NUMBER.fullmatch(written):
        problem = _NO_SCORE
    elif not math.isfinite(float(written)):
        problem = f"gave the score {float(written)}, which is not a finite number"
    else:
        return float(written), _joined(diagnostics, _labelled("stderr", result.stderr))
    return None, _joined(f"The evaluator {problem}.", result.stderr, _labelled("stdout", stdout))


def _split(stdout: str) -> tuple[str, str]:
    """The score as written, and the diagnostics. A JSON object, on one line or several, may follow log lines."""
    lines = f"\n{stdout}"
    for start in (0, lines.rfind("\n{")):
        try:
            document = json.loads(lines[start:])
        except (ValueError, RecursionError):
            continue
        if isinstance(document, dict) and "score" in document:
            score, diagnostics = document.pop("score"), document.pop("diagnostics", None)
            return str(score).strip(), _joined(_as_text(diagnostics), _as_text(document), lines[:start])
    before, _, last = stdout.rpartition("\n")
    return _SCORE_LABEL.sub("", last.strip()), before


def _as_text(value: object) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_plain(item)}" for key, item in value.items())
    return "" if value is None else _plain(value)


def _plain(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # JSON can spell a lone surrogate; no file can hold one.


def _labelled(label: str, text: str) -> str:
    return f"{label}: {text.strip()}" if text.strip() else ""


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, map(str.strip, parts)))
