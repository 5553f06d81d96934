"""From a rollout to its outcome. Each result is filed under a key, so that only a new or changed check is run."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath

from superqode_opt.core.errors import BudgetError, CancelledError, FatalError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult, Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.core.transcript import ToolCall, Transcript, Utterance, labelled
from superqode_opt.tasks.judge_check import Judged, Prefer
from superqode_opt.tasks.task import Attempt, Check, Fingerprints, Mark, Task, check_ids
from superqode_opt.tasks.text_checks import ON_THE_REPLY
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, SkillNotUsed, SkillUsed
from superqode_opt.tasks.workspace_checks import Command

CUT_OFF = "the reply was cut off by the token limit"
OUT_OF_TURNS = "the agent reached its iteration limit"
_ON_LOADING = (SkillUsed.kind, SkillNotUsed.kind)
_OUTPUT_CHARACTERS = 20_000
_TRACE_CHARACTERS = 6_000
_SCRIPT_ENDINGS = {"", ".py", ".sh", ".bash", ".zsh", ".ps1", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".r"}
_MISSING_MODULE = re.compile(r"No module named '([\w-]+)'|Cannot find (?:module|package) '(\w[\w-]*|@[\w/-]+)'")
_USUAL_OWN_MODULES = {"solution", "answer", "main", "app", "src", "lib", "index", "utils"}
_AS_TYPED = r"""\b(?:{})["']?[ \t]*:[ \t]*\S[^\r\n]{{0,40}}"""
_A_PROMPT = re.compile(_AS_TYPED.format("prompt|question|query|input"))
_A_CHECK = re.compile(_AS_TYPED.format(r"expect\w*|assert\w*|judge|contains|regex|equals|command|file_\w+"))
_MOST_PIECES = 200
_READ_THE_TRANSCRIPT = (*ON_THE_REPLY, *TOOL_CHECKS, SkillUsed, Judged, Prefer)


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
    if problem := _why_void(task, rollout, results):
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
    fault = None if only_asks_what_loads else _shortfall(outcome)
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
    for result in failures:
        reasons.append(f"{_reason_alone(result)}. {result.detail}" if result.detail else _reason_alone(result))
    counted = [result for result in results if result.kind != Prefer.kind]
    earned = math.fsum(result.weight for result in counted if result.passed)
    score = earned / (math.fsum(result.weight for result in counted) or 1)
    return replace(outcome, status="failed", score=score, reason="; ".join(dict.fromkeys(reasons)), checks=results)


def _lost(result: CheckResult, fault: str) -> CheckResult:
    """It loses its key too, so that the store never takes it for the check's own result."""
    if result.passed:
        return replace(result, passed=False, reason=fault, detail="", key="")
    return result


def _reason_alone(result: CheckResult) -> str:
    return result.reason or f"the {result.kind} check failed"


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


def _shortfall(outcome: Outcome) -> str | None:
    """Why it fails whatever its checks found. A skill may keep notes in its folder, so only its code counts."""
    if not outcome.finished:
        return OUT_OF_TURNS
    scripts = [path for path in outcome.mended if PurePosixPath(path).suffix.lower() in _SCRIPT_ENDINGS]
    if scripts:
        return f"the agent had to change the skill's own {listing(scripts)}"
    return None


def _why_void(task: Task, rollout: Rollout, results: tuple[CheckResult, ...]) -> str | None:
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
