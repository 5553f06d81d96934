"""From an attempt to its outcome."""

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.tasks.task import Attempt, Check, ResultWithOutput, Task

CUT_OFF = "the reply was cut off by the token limit"
OUT_OF_TURNS = "the agent reached its iteration limit"
_TRACE_CHARACTERS = 6_000


def grade(task: Task, attempt: Attempt) -> Outcome:
    """Run every check. One that cannot grade makes the outcome an error, never a wrong answer."""
    transcript, trace = attempt.transcript, trace_of(attempt)
    try:
        results = tuple(_run(check, attempt) for check in task.checks)
    except RolloutError as error:
        return Outcome(task.id, "error", 0.0, str(error), transcript.reply, trace=trace, usage=transcript.usage)
    failures = [_reason(result) for result in results if not result.passed]
    limits = [CUT_OFF] * transcript.truncated + [OUT_OF_TURNS] * transcript.out_of_turns
    return Outcome(
        task_id=task.id,
        status="failed" if failures else "passed",
        score=(len(results) - len(failures)) / len(results) if results else 1.0,
        reason="; ".join(dict.fromkeys([*limits, *failures])) if failures else "",
        output=transcript.reply,
        checks=tuple(CheckResult(result.kind, result.passed, result.reason, result.hint) for result in results),
        trace=trace,
        usage=transcript.usage,
    )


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
