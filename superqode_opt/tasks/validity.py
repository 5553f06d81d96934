"""What the checks cannot see: a rollout that shows nothing about the skill, and one that passed without finishing."""

import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath

from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import listing
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.workspace_checks import Command

OUT_OF_TURNS = "the agent reached its iteration limit"

_SCRIPT_ENDINGS = {"", ".py", ".sh", ".bash", ".zsh", ".ps1", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".r"}
_MISSING_MODULE = re.compile(r"No module named '([\w-]+)'|Cannot find (?:module|package) '(\w[\w-]*|@[\w/-]+)'")
_USUAL_OWN_MODULES = {"solution", "answer", "main", "app", "src", "lib", "index", "utils"}
_AS_TYPED = r"""\b(?:{})["']?[ \t]*:[ \t]*\S[^\r\n]{{0,40}}"""
_A_PROMPT = re.compile(_AS_TYPED.format("prompt|question|query|input"))
_A_CHECK = re.compile(_AS_TYPED.format(r"expect\w*|assert\w*|judge|contains|regex|equals|command|file_\w+"))
_MOST_PIECES = 200


def shortfall(outcome: Outcome) -> str | None:
    """Why it fails whatever its checks found. A skill may keep notes in its folder, so only its code counts."""
    if not outcome.finished:
        return OUT_OF_TURNS
    scripts = [path for path in outcome.mended if PurePosixPath(path).suffix.lower() in _SCRIPT_ENDINGS]
    if scripts:
        return f"the agent had to change the skill's own {listing(scripts)}"
    return None


def why_void(task: Task, rollout: Rollout, results: tuple[CheckResult, ...]) -> str | None:
    """Why its grades say nothing, which makes it an error."""
    if task.withheld.task_file and _has_read(task.withheld.task_file, task, rollout):
        return (
            f"the agent read {task.withheld.task_file.name}, which holds the checks. "
            "Run it in the sandbox, and keep copies of that file out of its workspace."
        )
    for result in results:
        if result.kind == Command.kind and not result.passed and (module := _missing_module(result, task, rollout)):
            return (
                f"a command check cannot run, since the module {module} is not installed. Install it where the "
                "checks run or, if the agent is meant to write it, name it in the prompt or in a hint."
            )
    return None


def _missing_module(result: CheckResult, task: Task, rollout: Rollout) -> str | None:
    """One that the agent was not asked for, and did not itself import, move or delete."""
    found = _MISSING_MODULE.search(result.detail)
    if found is None:
        return None
    module = found[1] or found[2]
    named = re.compile(rf"(?<![\w-]){re.escape(module)}(?![\w-])", re.IGNORECASE)
    asked = (task.prompt, *task.turns, *task.files, *(repr(check) for check in task.checks))
    done = (f"{file.path} {file.text or ''}" for file in rollout.files)
    if module in _USUAL_OWN_MODULES or any(map(named.search, (*asked, *done))):
        return None
    return module


def _has_read(file: Path, task: Task, rollout: Rollout) -> bool:
    """Told by what a tool gave back, since a search or a wildcard names no file."""
    for call in rollout.transcript.tool_calls:
        if str(file) in call.arguments and task.prompt[:40] in call.result:
            return True
        if all(_quotes(file, pattern, call.result, task) for pattern in (_A_PROMPT, _A_CHECK)):
            return True
    return False


def _quotes(file: Path, pattern: re.Pattern[str], result: str, task: Task) -> bool:
    """Whether the result holds a key with its value just as the file has them."""
    pieces = [piece for piece in pattern.findall(result)[:_MOST_PIECES] if piece not in task.prompt]
    with suppress(OSError):
        return any(piece in _text_of(file, file.stat().st_mtime_ns) for piece in pieces)
    return False


@lru_cache(maxsize=2)
def _text_of(file: Path, _version: int) -> str:
    return file.read_text(encoding="utf-8", errors="replace")
