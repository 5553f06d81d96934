"""What is wrong with a task as it is written. Nothing here calls a model, or runs a command or a plug-in."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.text import listing, one_line
from superqode_opt.core.transcript import Transcript
from superqode_opt.tasks.json_check import JsonSchema
from superqode_opt.tasks.task import Attempt, Check, Task
from superqode_opt.tasks.text_checks import Contains, Equals, NotContains, Regex
from superqode_opt.tasks.tool_checks import TOOL_CHECKS
from superqode_opt.tasks.usable import is_placeholder
from superqode_opt.tasks.workspace_checks import FileExists

FlawKind = Literal[
    "placeholder",
    "no_check",
    "missing_file",
    "slow_check",
    "contradiction",
    "reference_fails",
    "empty_passes",
    "echo_passes",
]

_ON_THE_REPLY = (Contains, NotContains, Equals, Regex, JsonSchema)


@dataclass(frozen=True, slots=True)
class Flaw:
    kind: FlawKind
    detail: str = ""


def flaws_of(task: Task) -> list[Flaw]:
    if is_placeholder(task):
        return [Flaw("placeholder")]
    missing = [str(source) for source in task.sources if not os.path.exists(source)]  # noqa: PTH110 (never raises)
    found = [Flaw("missing_file", listing(missing))] if missing else []
    if not task.checks:
        return [*found, Flaw("no_check")]
    try:
        return [*found, *_unfair(task), *_weak(task)]
    except RolloutError as error:
        return [*found, Flaw("slow_check", str(error))]


def _unfair(task: Task) -> Iterator[Flaw]:
    checks = [check for check, mark in task.marked_checks if isinstance(check, _ON_THE_REPLY) and mark.turn is None]
    if contradiction := next(_contradictions(checks), None):
        yield Flaw("contradiction", contradiction)
    elif task.reference and (reason := _first_failure(checks, task.reference)):
        yield Flaw("reference_fails", reason)


def _contradictions(checks: Sequence[Check]) -> Iterator[str]:
    bans = [check for check in checks if isinstance(check, NotContains)]
    for check in checks:
        if isinstance(check, Equals | Contains):
            # Where the check takes any letter case, only another that does so too can rule its text out.
            rivals = checks if isinstance(check, Equals) else bans
            binding = [rival for rival in rivals if not check.ignore_case or getattr(rival, "ignore_case", False)]
            if reason := _first_failure(binding, check.text):
                yield f'needs "{one_line(check.text, 60)}", but {reason}'


def _weak(task: Task) -> Iterator[Flaw]:
    """A task is weak only if all its checks are: `not_contains` beside a demanding check is fine."""
    checks = [check for check in task.checks if not _met_by_doing_nothing(check, task)]
    # `equals` allows one reply, so an empty or an unchanged one is what its author wants.
    if any(isinstance(check, Equals) or not isinstance(check, _ON_THE_REPLY) for check in checks):
        return
    if not _first_failure(checks, ""):
        yield Flaw("empty_passes")
    elif not _first_failure(checks, task.prompt):
        yield Flaw("echo_passes")


def _met_by_doing_nothing(check: Check, task: Task) -> bool:
    if isinstance(check, TOOL_CHECKS):
        return not check.needs_a_call
    return type(check) is FileExists and check.path in task.files


def _first_failure(checks: Sequence[Check], reply: str) -> str | None:
    attempt = Attempt(Transcript(reply))
    return next((result.reason for check in checks if not (result := check.run(attempt)).passed), None)
