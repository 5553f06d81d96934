"""From an attempt to its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.tasks.judge_check import Judged, exhibit_of
from superqode_opt.tasks.task import Attempt, Check, ResultWithOutput, Task

CUT_OFF = "the reply was cut off by the token limit"
OUT_OF_TURNS = "the agent reached its iteration limit"
_TRACE_CHARACTERS = 6_000


@dataclass(frozen=True, slots=True)
class Unjudged:
    """A rollout that lacks only the judge's rulings, and no longer needs its workspace."""

    outcome: Outcome
    """On the other checks."""
    exhibit: str
    limits: tuple[str, ...]


def grade(task: Task, attempt: Attempt) -> Outcome:
    """Run every check. One that cannot grade makes the outcome an error, never a wrong answer."""
    transcript = attempt.transcript
    blank = Outcome(task.id, "error", 0.0, "", transcript.reply, trace=trace_of(attempt), usage=transcript.usage)
    try:
        results = [_run(check, attempt) for check in task.checks]
    except RolloutError as error:
        return replace(blank, reason=str(error))
    return _scored(blank, results, [*_limits(attempt), *_failures(results)])


def grade_all_but_statements(task: Task, attempt: Attempt) -> Unjudged:
    others = tuple(check for check in task.checks if not isinstance(check, Judged))
    exhibit = exhibit_of(attempt) if len(others) < len(task.checks) else ""
    return Unjudged(grade(replace(task, checks=others), attempt), exhibit, _limits(attempt))


def with_rulings(task: Task, answer: Unjudged, rulings: Sequence[CheckResult]) -> Outcome:
    ruled, others = iter(rulings), iter(answer.outcome.checks)
    results = [next(ruled if isinstance(check, Judged) else others) for check in task.checks]
    earlier = [answer.outcome.reason] if answer.outcome.reason else answer.limits
    return _scored(answer.outcome, results, [*earlier, *_failures(rulings)])


def _scored(outcome: Outcome, results: Sequence[CheckResult], reasons: Sequence[str]) -> Outcome:
    passes = sum(result.passed for result in results)
    return replace(
        outcome,
        status="passed" if passes == len(results) else "failed",
        score=passes / len(results) if results else 1.0,
        reason="" if passes == len(results) else "; ".join(dict.fromkeys(reasons)),
        checks=tuple(CheckResult(result.kind, result.passed, result.reason, result.hint) for result in results),
    )


def _limits(attempt: Attempt) -> tuple[str, ...]:
    return (CUT_OFF,) * attempt.transcript.truncated + (OUT_OF_TURNS,) * attempt.transcript.out_of_turns


def _failures(results: Sequence[CheckResult]) -> list[str]:
    return [_reason(result) for result in results if not result.passed]


def _reason(result: CheckResult) -> str:
    reason = result.reason or f"the {result.kind} check failed"
    return f"{reason}. {result.output}" if isinstance(result, ResultWithOutput) else reason


def trace_of(attempt: Attempt) -> str:
    """A line for each tool call, and one for the files that changed."""
    calls = attempt.transcript.tool_calls
    lines = [
        f"{call.name} {one_line(call.arguments, 200)} -> {trim(' '.join(call.result.split()), 200)}" for call in calls
    ]
    if attempt.changes:
        lines.append(f"Files: {listing([f'{change.path} ({change.status})' for change in attempt.changes])}")
    return trim("\n".join(lines), _TRACE_CHARACTERS)


def _run(check: Check, attempt: Attempt) -> CheckResult:
    try:
        return check.run(attempt)
    except (RolloutError, BudgetError, CancelledError, FatalError):
        raise  # The last three concern the whole run, and go on up to stop it.
    except Exception as error:
        raise RolloutError(f"the {check.kind} check crashed: {type(error).__name__}: {one_line(str(error))}") from error
