"""From a rollout to its outcome. Each result is filed under a key, so that only a new or changed check is run."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.core.transcript import ToolCall, Transcript, Utterance, labelled
from superqode_opt.tasks.check_ids import check_ids
from superqode_opt.tasks.json_check import JsonSchema
from superqode_opt.tasks.judge_check import Judged, Prefer
from superqode_opt.tasks.task import Attempt, Check, Fingerprints, Mark, Task
from superqode_opt.tasks.text_checks import Contains, Equals, NotContains, NotRegex, Regex
from superqode_opt.tasks.tool_checks import TOOL_CHECKS
from superqode_opt.tasks.validity import shortfall, why_void
from superqode_opt.tasks.workspace_checks import Command, SkillNotUsed, SkillUsed

CUT_OFF = "the reply was cut off by the token limit"
_ON_LOADING = (SkillUsed.kind, SkillNotUsed.kind)
_OUTPUT_CHARACTERS = 20_000
_TRACE_CHARACTERS = 6_000
_READ_THE_TRANSCRIPT = (
    Contains,
    NotContains,
    Regex,
    NotRegex,
    Equals,
    JsonSchema,
    SkillUsed,
    Judged,
    Prefer,
    *TOOL_CHECKS,
)


@dataclass(frozen=True, slots=True)
class KeyedCheck:
    check: Check
    mark: Mark
    key: str
    """Changes with all that can change the check's result on one rollout."""

    @property
    def needs_the_workspace(self) -> bool:
        """A plug-in may look anywhere."""
        return not isinstance(self.check, _READ_THE_TRANSCRIPT)


def keyed_checks(task: Task, judge: str = "") -> list[KeyedCheck]:
    """In the order of `task.checks`. `judge` is the fingerprint of what grades the statements."""
    fingerprints = Fingerprints()
    commands_before = ""
    found = []
    for check, mark in task.marked_checks:
        if isinstance(check, Judged):
            tested = digest(judge, check.kind, check.statement, check.context or "")
        elif isinstance(check, _READ_THE_TRANSCRIPT):
            tested = fingerprints.of_check(check)
        else:  # One command may build what a later check reads.
            tested = digest(fingerprints.of_check(check), commands_before)
        if isinstance(check, Command):
            commands_before = tested
        found.append(KeyedCheck(check, mark, digest(tested, str(mark.turn))))
    return found


def run_checks(checks: Iterable[KeyedCheck], attempt: Attempt) -> tuple[dict[str, CheckResult], dict[str, str]]:
    """Gives the results by key and, for the first check that cannot grade, the reason. Statements are left out."""
    results: dict[str, CheckResult] = {}
    for each in checks:
        if isinstance(each.check, Judged):
            continue
        try:
            results[each.key] = _result_of(each, attempt)
        except RolloutError as error:
            return results, {each.key: str(error)}
    return results, {}


def _result_of(keyed: KeyedCheck, attempt: Attempt) -> CheckResult:
    check = keyed.check
    turn = keyed.mark.turn
    if turn is None:
        return _run(check, attempt)
    so_far = _up_to_reply(turn, attempt.transcript)
    if so_far is None:
        return CheckResult(check.kind, False, f"the conversation ended before reply {turn + 1}", check.hint)
    result = _run(check, replace(attempt, transcript=so_far))
    if result.passed:
        return result
    return replace(result, reason=f"at reply {turn + 1}, {_reason_alone(result)}")


def _up_to_reply(turn: int, transcript: Transcript) -> Transcript | None:
    """An `expect` check reads its own reply, and the tool calls so far."""
    replies = [said for said in transcript.conversation if said.role == "assistant" and not said.given]
    if not replies:
        replies = [Utterance("assistant", transcript.reply, transcript.tool_calls)]
    if turn >= len(replies):
        return None
    earlier = [replace(call, said="") for said in replies[:turn] for call in said.tool_calls]
    calls = (*earlier, *replies[turn].tool_calls)
    return replace(transcript, reply=replies[turn].content, tool_calls=calls, conversation=())


def _run(check: Check, attempt: Attempt) -> CheckResult:
    try:
        return check.run(attempt)
    except (RolloutError, BudgetError, CancelledError, FatalError):
        raise  # The last three concern the whole run, and go on up to stop it.
    except Exception as error:
        raise RolloutError(f"the {check.kind} check crashed: {type(error).__name__}: {one_line(str(error))}") from error


def outcome_of(task: Task, rollout: Rollout, checks: Sequence[KeyedCheck]) -> Outcome:
    """A check that could not grade makes the outcome an error, never a wrong answer."""
    outcome = _ungraded(task, rollout)
    if rollout.error:
        return replace(outcome, reason=rollout.error)
    known = {}
    for place, each in enumerate(checks):
        if each.key in rollout.grades:
            known[place] = replace(rollout.grades[each.key], key=each.key)
    results = _named(task, known)
    if problem := why_void(task, rollout, results):
        return replace(outcome, reason=problem)
    if len(known) == len(checks):
        return _scored(outcome, results)
    faulty = next(each for each in checks if each.key in rollout.faults)
    outcome = replace(outcome, reason=rollout.faults[faulty.key], ungraded=True)
    if isinstance(faulty.check, Judged):  # What is known is kept, so that a person's ruling can complete it.
        return replace(outcome, checks=results)
    return outcome


def _ungraded(task: Task, rollout: Rollout) -> Outcome:
    transcript = rollout.transcript
    return Outcome(
        task.id,
        "error",
        0.0,
        output=trim(transcript.reply, _OUTPUT_CHARACTERS),
        trace=_trace_of(rollout),
        usage=transcript.usage,
        cut_off=transcript.truncated,
        conversation=tuple(map(_abridged, transcript.conversation)),
        loaded=transcript.skills_used,
        undescribed=transcript.undescribed,
        seen=rollout.seen,
        mended=rollout.mended,
        finished=not transcript.out_of_turns,
        model=transcript.model,
        seconds=rollout.seconds,
        work=rollout.work,
    )


def _named(task: Task, results: Mapping[int, CheckResult]) -> tuple[CheckResult, ...]:
    """The results at these places, each with the id and the weight that its check has today."""
    ids = check_ids(task)
    marked = task.marked_checks
    named = []
    for place, result in sorted(results.items()):
        check, mark = marked[place]
        if isinstance(check, Judged):
            result = replace(result, hint=check.hint)
        named.append(replace(result, id=ids[place], weight=mark.weight))
    return tuple(named)


def _scored(outcome: Outcome, results: tuple[CheckResult, ...]) -> Outcome:
    only_asks_what_loads = bool(results) and all(result.kind in _ON_LOADING for result in results)
    fault = None if only_asks_what_loads else shortfall(outcome)
    if fault:  # Every check is lost, so that a task which was failing another one shows the break too.
        results = tuple(_lost(result, fault) for result in results)
        if not results:
            return replace(outcome, status="failed", reason=fault)
    if all(result.passed for result in results):
        return replace(outcome, status="passed", score=1.0, reason="", checks=results)
    reasons = []
    if outcome.cut_off:
        reasons.append(CUT_OFF)
    if fault:
        reasons.append(fault)
    failures = [result for result in results if not result.passed]
    failures.sort(key=lambda result: result.kind == Judged.kind)  # What is certain comes before a model's opinion.
    reasons += map(_reason, failures)
    counted = [result for result in results if result.kind != Prefer.kind]
    earned = math.fsum(result.weight for result in counted if result.passed)
    score = earned / math.fsum(result.weight for result in counted)
    return replace(outcome, status="failed", score=score, reason="; ".join(dict.fromkeys(reasons)), checks=results)


def _lost(result: CheckResult, fault: str) -> CheckResult:
    """It loses its key too, so that the store never takes it for the check's own result."""
    if result.passed:
        return replace(result, passed=False, reason=fault, detail="", key="")
    return result


def _reason_alone(result: CheckResult) -> str:
    return result.reason or f"the {result.kind} check failed"


def _reason(result: CheckResult) -> str:
    if result.detail:
        return f"{_reason_alone(result)}. {result.detail}"
    return _reason_alone(result)


def results_by_place(task: Task, outcome: Outcome) -> dict[int, CheckResult]:
    """An error may lack some. Older records have no ids, and hold all or none."""
    places = {name: place for place, name in enumerate(check_ids(task))}
    return {places.get(result.id, number): result for number, result in enumerate(outcome.checks)}


def overruled(task: Task, outcome: Outcome, place: int, passed: bool, why: str) -> Outcome:
    """With a person's ruling on one statement. An error stays one until every check has a result."""
    check = task.checks[place]
    known = results_by_place(task, outcome)
    if not isinstance(check, Judged):
        return outcome
    if place in known and known[place].passed == passed and not known[place].unsure:
        known[place] = replace(known[place], key="")  # The judge is not asked again about what a person has settled.
        return replace(outcome, checks=_named(task, known))
    if passed:
        known[place] = CheckResult(check.kind, True, detail=f"A person ruled: {why}")
    else:
        reason = f"expected (a person's ruling): {one_line(check.statement, 400).rstrip('.')}. {why}"
        known[place] = CheckResult(check.kind, False, reason)
    results = _named(task, known)
    if len(results) < len(task.checks):
        return replace(outcome, checks=results)
    return _scored(outcome, results)


def _trace_of(rollout: Rollout) -> str:
    """A line for each message of a conversation and each tool call, and one for the files that changed."""
    transcript = rollout.transcript
    lines: list[str] = []
    if not transcript.conversation:
        lines += map(_call_line, transcript.tool_calls)
    for speaker, said in labelled(transcript.conversation):
        lines += map(_call_line, said.tool_calls)
        lines.append(f"{speaker}: {trim(' '.join(said.content.split()), 600)}")
    if rollout.files:
        lines.append(f"Files: {listing([f'{file.path} ({file.status})' for file in rollout.files])}")
    return trim("\n".join(lines), _TRACE_CHARACTERS)


def _call_line(call: ToolCall) -> str:
    return f"{call.name} {one_line(call.arguments, 200)} -> {trim(' '.join(call.result.split()), 200)}"


def _abridged(said: Utterance) -> Utterance:
    calls = []
    for call in said.tool_calls:
        calls.append(ToolCall(call.name, trim(call.arguments, 500), trim(call.result, 500), refused=call.refused))
    return replace(said, tool_calls=tuple(calls))
