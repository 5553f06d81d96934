"""From an attempt to its outcome."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.core.transcript import ToolCall, Utterance, labelled
from superqode_opt.tasks.check_ids import check_ids
from superqode_opt.tasks.judge_check import Judged, exhibit_of
from superqode_opt.tasks.task import Attempt, Check, Mark, ResultWithOutput, Task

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


def check_turn(task: Task, turn: int, attempt: Attempt) -> dict[int, CheckResult]:
    """The results of the checks that are due after this reply, by their places. Raises RolloutError."""
    attempt = replace(attempt, transcript=replace(attempt.transcript, conversation=()))  # They name their reply.
    return {
        place: _of_reply(turn, _run(check, attempt))
        for place, (check, mark) in enumerate(task.marked_checks)
        if mark.turn == turn and not isinstance(check, Judged)
    }


def grade_all_but_statements(
    task: Task, attempt: Attempt, earlier: Mapping[int, CheckResult] | None = None
) -> Unjudged:
    """A check that cannot grade makes the outcome an error, never a wrong answer.

    `earlier` holds what `check_turn` gave in the course of a conversation.
    """
    places = [place for place, check in enumerate(task.checks) if not isinstance(check, Judged)]
    exhibit = exhibit_of(attempt) if len(places) < len(task.checks) else ""
    return Unjudged(_graded(task, attempt, places, earlier or {}), exhibit, _limits(attempt))


def _graded(task: Task, attempt: Attempt, places: Sequence[int], earlier: Mapping[int, CheckResult]) -> Outcome:
    transcript, marked = attempt.transcript, task.marked_checks
    blank = Outcome(task.id, "error", 0.0, "", transcript.reply, trace=trace_of(attempt), usage=transcript.usage)
    blank = replace(blank, conversation=tuple(map(_for_the_record, transcript.conversation)))
    try:
        results = [earlier.get(place) or _at_the_end(*marked[place], attempt) for place in places]
    except RolloutError as error:
        return replace(blank, reason=str(error))
    graded = replace(blank, cut_off=transcript.truncated)
    return _scored(graded, _named(task, places, results), [*_limits(attempt), *_failures(results)])


def _at_the_end(check: Check, mark: Mark, attempt: Attempt) -> CheckResult:
    if mark.turn is None:
        return _run(check, attempt)
    return CheckResult(check.kind, False, f"the conversation ended before reply {mark.turn + 1}", check.hint)


def _of_reply(turn: int, result: CheckResult) -> CheckResult:
    return result if result.passed else replace(result, reason=f"at reply {turn + 1}, {_reason_alone(result)}")


def _named(task: Task, places: Sequence[int], results: Sequence[CheckResult]) -> list[CheckResult]:
    ids, marked = check_ids(task), task.marked_checks
    return [
        CheckResult(result.kind, result.passed, result.reason, result.hint, ids[place], marked[place][1].weight)
        for place, result in zip(places, results, strict=True)
    ]


def with_rulings(task: Task, answer: Unjudged, rulings: Sequence[CheckResult]) -> Outcome:
    ruled, others = iter(rulings), iter(answer.outcome.checks)
    results = [next(ruled if isinstance(check, Judged) else others) for check in task.checks]
    earlier = [answer.outcome.reason] if answer.outcome.reason else answer.limits
    return _scored(answer.outcome, _named(task, range(len(results)), results), [*earlier, *_failures(rulings)])


def known_results(task: Task, answer: Unjudged, rulings: Sequence[CheckResult | None]) -> tuple[CheckResult, ...]:
    """The results of all checks but the statements that have no ruling."""
    ruled, others = iter(rulings), iter(answer.outcome.checks)
    results = [next(ruled) if isinstance(check, Judged) else next(others) for check in task.checks]
    known = {place: result for place, result in enumerate(results) if result}
    return tuple(_named(task, list(known), list(known.values())))


def results_by_place(task: Task, outcome: Outcome) -> dict[int, CheckResult]:
    """An error may lack some. Older records have no ids, and hold all or none."""
    places = {name: place for place, name in enumerate(check_ids(task))}
    return {places.get(result.id, number): result for number, result in enumerate(outcome.checks)}


def overruled(task: Task, outcome: Outcome, place: int, passed: bool, why: str) -> Outcome:
    """With a person's ruling on one statement. An error stays one until every check has a result."""
    check, known = task.checks[place], results_by_place(task, outcome)
    if not isinstance(check, Judged) or (place in known and known[place].passed == passed):
        return outcome
    reason = "" if passed else f"expected (a person's ruling): {one_line(check.statement, 400).rstrip('.')}. {why}"
    known[place] = CheckResult(check.kind, passed, reason, check.hint)
    results = _named(task, sorted(known), [known[each] for each in sorted(known)])
    if len(results) < len(task.checks):
        return replace(outcome, checks=tuple(results))
    return _scored(outcome, results, _failures(results))


def _scored(outcome: Outcome, results: Sequence[CheckResult], reasons: Sequence[str]) -> Outcome:
    passed = all(result.passed for result in results)
    earned = math.fsum(result.weight for result in results if result.passed)
    return replace(
        outcome,
        status="passed" if passed else "failed",
        score=1.0 if passed else earned / math.fsum(result.weight for result in results),
        reason="" if passed else "; ".join(dict.fromkeys(reasons)),
        checks=tuple(results),
    )


def _limits(attempt: Attempt) -> tuple[str, ...]:
    return (CUT_OFF,) * attempt.transcript.truncated + (OUT_OF_TURNS,) * attempt.transcript.out_of_turns


def _failures(results: Sequence[CheckResult]) -> list[str]:
    return [_reason(result) for result in results if not result.passed]


def _reason_alone(result: CheckResult) -> str:
    return result.reason or f"the {result.kind} check failed"


def _reason(result: CheckResult) -> str:
    reason = _reason_alone(result)
    return f"{reason}. {result.output}" if isinstance(result, ResultWithOutput) else reason


def trace_of(attempt: Attempt) -> str:
    """A line for each message of a conversation and each tool call, and one for the files that changed."""
    transcript = attempt.transcript
    lines = [] if transcript.conversation else list(map(_call_line, transcript.tool_calls))
    for speaker, said in labelled(transcript.conversation):
        lines += [*map(_call_line, said.tool_calls), f"{speaker}: {trim(' '.join(said.content.split()), 600)}"]
    if attempt.changes:
        lines.append(f"Files: {listing([f'{change.path} ({change.status})' for change in attempt.changes])}")
    return trim("\n".join(lines), _TRACE_CHARACTERS)


def _call_line(call: ToolCall) -> str:
    return f"{call.name} {one_line(call.arguments, 200)} -> {trim(' '.join(call.result.split()), 200)}"


def _for_the_record(said: Utterance) -> Utterance:
    calls = (ToolCall(c.name, trim(c.arguments, 500), trim(c.result, 500), refused=c.refused) for c in said.tool_calls)
    return replace(said, tool_calls=tuple(calls))


def _run(check: Check, attempt: Attempt) -> CheckResult:
    try:
        return check.run(attempt)
    except (RolloutError, BudgetError, CancelledError, FatalError):
        raise  # The last three concern the whole run, and go on up to stop it.
    except Exception as error:
        raise RolloutError(f"the {check.kind} check crashed: {type(error).__name__}: {one_line(str(error))}") from error
