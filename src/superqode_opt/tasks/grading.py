"""From an attempt to its outcome."""

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.text import one_line
from superqode_opt.tasks.task import Attempt, Check, Task

CUT_OFF = "the reply was cut off by the token limit"


def grade(task: Task, attempt: Attempt) -> Outcome:
    """Run every check. One that cannot grade makes the outcome an error, never a wrong answer."""
    transcript = attempt.transcript
    try:
        results = tuple(_run(check, attempt) for check in task.checks)
    except RolloutError as error:
        return Outcome(task.id, "error", 0.0, str(error), transcript.reply, usage=transcript.usage)
    failures = [result.reason or f"the {result.kind} check failed" for result in results if not result.passed]
    reasons = [CUT_OFF, *failures] if failures and transcript.truncated else failures
    return Outcome(
        task_id=task.id,
        status="failed" if failures else "passed",
        score=(len(results) - len(failures)) / len(results) if results else 1.0,
        reason="; ".join(dict.fromkeys(reasons)),
        output=transcript.reply,
        checks=results,
        usage=transcript.usage,
    )


def _run(check: Check, attempt: Attempt) -> CheckResult:
    try:
        return check.run(attempt)
    except (RolloutError, BudgetError, CancelledError, FatalError):
        raise  # The last three concern the whole run, and go on up to stop it.
    except Exception as error:
        raise RolloutError(f"the {check.kind} check crashed: {type(error).__name__}: {one_line(str(error))}") from error
