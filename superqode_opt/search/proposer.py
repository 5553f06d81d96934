"""Asking a model for edits: what it is told, within one budget of characters, and reading what it replies."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError
from jinja2.sandbox import SandboxedEnvironment

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, digest, read_plain
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import dollars, one_line, plural, trim
from superqode_opt.core.transcript import ToolCall, Transcript, text_of, values_under
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change, Op, changes_between
from superqode_opt.skill.folder import folder_path
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import BOM
from superqode_opt.tasks.task import Task

_SHOWN_CHARACTERS = 30_000
_FEWEST_FAILURES = 3
"""They are cut to fit. Any other case is shown whole or not at all."""
_PARTS = ("prompt", "output", "reason", "trace", "expected", "bill", "work")
_MOST_STEPS = 40
_ARGUMENT_CHARACTERS = 160

_EDITS_START = re.compile(r'"edits"\s*:\s*(?=\[)|(?=\[\s*\{\s*"op")')
_FENCED = re.compile(r"(?ms)^(`{3,}|~{3,})[^\n]*\n(.*)^\1[ \t]*$")
_ONE_BLOCK = re.compile(r"(?ms)^(`{3,}|~{3,})[^\n]*\n(.*?)^\1[ \t]*$")
_TAGGED = re.compile(r"(?s)<(text-\w+)>\n(.*)</\1>")
_MOST_EDITS = 6
_MOST_ATTEMPTS = 12


@dataclass(frozen=True, slots=True)
class Case:
    """One rollout."""

    prompt: str
    output: str
    reason: str
    trace: str = ""
    hints: tuple[str, ...] = ()
    score: float = 0.0
    expected: str = ""
    """The task's reference, or else the phrases that its checks look for."""
    broken: bool = False
    """The original text did better on it."""
    tools: tuple[str, ...] = ()
    """Those that the task itself offers."""
    bill: str = ""
    """Where its money and its time went, if the aim is to save one of them."""
    work: str = ""
    """The files that it made, if the aim is a preference."""
    criteria: tuple[str, ...] = ()
    """What the task's `prefer` checks ask."""

    @classmethod
    def of(cls, task: Task, outcome: Outcome, *, broken: bool = False) -> "Case":
        expected = task.reference or ", ".join(task.expected_phrases)
        hints = failed_hints(outcome)
        texts = (task.prompt, outcome.output, outcome.reason, outcome.trace)
        return cls(*texts, hints, outcome.score, expected, broken, tuple(stub.name for stub in task.tools))

    @property
    def size(self) -> int:
        return sum(len(getattr(self, part)) for part in _PARTS) + sum(map(len, self.hints)) + 100

    def cut(self, limit: int) -> "Case":
        parts = {part: trim(getattr(self, part), limit) for part in _PARTS}
        return replace(self, **parts)  # type: ignore[arg-type]


@dataclass(frozen=True, slots=True)
class EarlierChange:
    """An earlier change, and what became of it."""

    change: str
    reason: str
    lost: tuple[Case, ...] = ()

    @property
    def broke(self) -> Case | None:
        return self.lost[0] if self.lost else None


@dataclass(frozen=True)
class Briefing:
    failures: Sequence[Case]
    more_failures: Sequence[Case] = ()
    passes: Sequence[Case] = ()
    rejections: Sequence[EarlierChange] = ()
    accepted: Sequence[EarlierChange] = ()
    repairing: bool = False
    """Only the broken tasks matter now."""
    limit: int = _SHOWN_CHARACTERS
    """The longest that a part of a case is."""
    aim: Literal["score", "cost", "time", "preference"] = "score"
    """With any but the first, the `failures` are work that may pass, and that is to be bettered."""

    def fitted(self) -> "Briefing":
        """Failures get up to two thirds of the room. Next come the last rejected edit's losses, and then passes."""
        room = _SHOWN_CHARACTERS * 2 // 3
        limit = _part_limit(self.failures[:_FEWEST_FAILURES], room)
        failures = _fitted([*self.failures, *self.more_failures], room, min(len(self.failures), _FEWEST_FAILURES))
        room = _SHOWN_CHARACTERS - _size(failures)
        rejections = [replace(earlier, lost=()) for earlier in self.rejections[-_MOST_ATTEMPTS:]]
        if rejections:
            lost = _fitted(self.rejections[-1].lost, room // 2, 1)
            rejections[-1] = replace(rejections[-1], lost=tuple(lost))
            room -= _size(lost)
        return replace(
            self,
            failures=failures[: len(self.failures)],
            more_failures=failures[len(self.failures) :],
            passes=_fitted(self.passes, room, 0),
            rejections=rejections,
            accepted=self.accepted[-_MOST_ATTEMPTS:],
            limit=limit,
        )


def failed_hints(outcome: Outcome) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check.hint for check in outcome.checks if check.hint and not check.passed))


def _size(cases: Iterable[Case]) -> int:
    return sum(case.size for case in cases)


def _fitted(cases: Sequence[Case], room: int, fewest: int) -> list[Case]:
    """The first `fewest`, cut to fit, and as many more as fit whole."""
    limit = _part_limit(cases[:fewest], room)
    shown = [case.cut(limit) for case in cases[:fewest]]
    room -= _size(shown)
    for case in cases[fewest:]:
        room -= case.size
        if room < 0:
            break
        shown.append(case)
    return shown


def _part_limit(cases: Sequence[Case], room: int) -> int:
    """The highest limit under which all the parts fit: the short ones stay whole, and the long ones share the rest."""
    sizes = sorted(len(getattr(case, part)) for case in cases for part in _PARTS)
    for done, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return _SHOWN_CHARACTERS


def bill_of(outcome: Outcome, transcript: Transcript | None) -> str:
    """Without the whole transcript, which the store may have cleared, it has only the totals."""
    usage = outcome.usage
    price = "" if usage.cost is None else f"{dollars(usage.cost)} and "
    lines = [
        f"It took {price}{outcome.seconds:,.0f} s, in {plural(usage.calls, 'model call')} that read "
        f"{usage.input_tokens:,} tokens and wrote {usage.output_tokens:,}."
    ]
    if transcript:
        calls = transcript.tool_calls
        lines += _steps(calls)
        lines.append(f"The final answer is {plural(estimate_tokens(transcript.reply), 'token')} long.")
    return "\n".join(lines)


def _steps(calls: Sequence[ToolCall]) -> list[str]:
    """The dearest, in the order in which they were made. What a step adds is read again at each later one."""
    added = [estimate_tokens(call.said + call.arguments + call.result) for call in calls]
    weights = [tokens * (len(calls) - place) for place, tokens in enumerate(added)]
    dearest = set(sorted(range(len(calls)), key=weights.__getitem__, reverse=True)[:_MOST_STEPS])
    made: Counter[tuple[str, str]] = Counter()
    lines = []
    for place, call in enumerate(calls):
        made[call.name, call.arguments] += 1
        if place not in dearest:
            continue
        line = (
            f"Step {place + 1}: {call.name} {one_line(call.arguments, _ARGUMENT_CHARACTERS)} wrote "
            f"{estimate_tokens(call.said + call.arguments):,} tokens and got {estimate_tokens(call.result):,} back, "
            f"which is {weights[place] / max(1, sum(weights)):.0%} of what the steps made the model read."
        )
        if call.refused:
            line += " It was refused."
        if made[call.name, call.arguments] > 1:
            line += " It repeats an earlier step."
        lines.append(line)
    if len(calls) > len(dearest):
        lines.append(f"There were {plural(len(calls) - len(dearest), 'smaller step')} besides.")
    return lines


class ReplyError(ValueError):
    """The reply holds no proposal."""


@dataclass(frozen=True, slots=True)
class Proposal:
    fixes: Mapping[Change, tuple[int, ...]]
    """Its changes, each with the failures that it is meant for, numbered from 1 as in the prompt."""
    diagnosis: str = ""
    """Why it has no change."""


def read_reply(transcript: Transcript, shown: str) -> Proposal:
    """The edits in the reply or, where it is the whole text rewritten, the changes that this makes."""
    reply = _finished(transcript)
    for items, _ in values_under("edits", reply, ("op",)):
        if isinstance(items, list):
            with suppress(ValueError):
                return Proposal(dict(map(_change_and_fixes, items)), "" if items else _diagnosis(reply))
    # A rewrite keeps at least half of the lines. Anything else is prose, or a fragment.
    text = _whole_text(reply, shown)
    if text is not None and 2 * len(_lines(shown) & _lines(text)) >= len(_lines(shown)):
        return Proposal(dict.fromkeys(changes_between(shown, text, "From the proposer's rewrite."), ()))
    if _EDITS_START.search(reply):
        raise ReplyError("its edits are not valid JSON of the form asked for")
    raise ReplyError("it holds no edits")


def read_rewrite(transcript: Transcript, shown: str) -> str:
    """The whole new text: what the reply fences off, or else all of it."""
    reply = text_of(_finished(transcript))
    text = _whole_text(reply, shown)
    if text is None:
        text = reply.strip("\n") + "\n"
    if not text.strip():
        raise ReplyError("it is empty")
    return text


def _finished(transcript: Transcript) -> str:
    if transcript.truncated:
        raise ReplyError("the reply was cut off by the token limit")
    return transcript.reply.replace("\r\n", "\n")


def _whole_text(reply: str, shown: str) -> str | None:
    """What the reply wraps in tags or fences, or all of it where it starts with a line of the text."""
    if tagged := _TAGGED.search(reply):
        return tagged[2]
    opening = reply.strip().partition("\n")[0].strip()
    if opening in _lines(shown) and not opening.startswith(("```", "~~~")):
        return reply.strip("\n") + "\n"
    outer = _FENCED.search(reply)
    if outer is None:
        return None
    if _FENCED.search(shown):
        return outer[2]
    # The text has no fences of its own, so several are separate blocks: the text, and remarks about it.
    return max((block[2] for block in _ONE_BLOCK.finditer(reply)), key=len)


def _lines(text: str) -> set[str]:
    return {line.strip() for line in text.split("\n")} - {""}


def _diagnosis(reply: str) -> str:
    for diagnosis, _ in values_under("diagnosis", reply):
        if isinstance(diagnosis, str):
            return one_line(text_of(diagnosis), 1000)
    return ""


def _change_and_fixes(item: Any) -> tuple[Change, tuple[int, ...]]:
    if not isinstance(item, dict):
        raise ValueError("an edit is an object")
    op: Any = re.sub(r"[- ]", "_", str(item.get("op", "")).strip().lower())
    text, anchor, why = (text_of(item.get(key)) for key in ("text", "anchor", "why"))
    if op not in get_args(Op) or (op in ("append", "insert_after", "create") and not text.strip()):
        raise ValueError("not an edit")
    fixes = tuple(int(number) for number in re.findall(r"\d{1,4}", str(item.get("fixes", ""))))
    return Change(op, text, anchor, why.strip(), file=folder_path(text_of(item.get("file")))), fixes


class PromptTemplate:
    """The built-in prompt or the user's. Either is tried out at once, so that a fault in it costs nothing."""

    def __init__(self, path: Path | None = None, *, rewrites: bool = False) -> None:
        self._path = path or Path(__file__).parent / "templates" / ("rewriter.md.j2" if rewrites else "proposer.md.j2")
        self.source = read_plain(self._path, MEGABYTE)
        try:
            environment = SandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True)
            self._template = environment.from_string(self.source)
        except TemplateSyntaxError as error:
            raise InputError.at(self._path, f"line {error.lineno}", f"is not valid Jinja: {error.message}") from None
        case = Case("prompt", "output", "reason", "trace", ("hint",), 0.0, "expected", broken=True)
        earlier = EarlierChange("change", "reason", (case,))
        self.render("a text.", "text", Briefing([case], [case], [case], [earlier], [earlier]), "folder", "tools")

    def render(self, brief: str, text: str, briefing: Briefing, folder: str = "", tools: str = "") -> str:
        try:
            return self._template.render(
                brief=brief,
                text=text.rstrip("\n"),
                folder=folder,
                tools=tools,
                # Derived from the quoted texts, so none of them can hold it and close its own tag.
                tag=digest(text, folder, repr(briefing))[:6],
                max_edits=max(1, min(len(briefing.failures), _MOST_EDITS)),
                **vars(briefing),
            )
        except (TemplateError, TypeError) as error:
            raise InputError.at(self._path, None, f"{error}. docs/search.md lists the template's variables.") from None


@dataclass(frozen=True)
class Proposer:
    artifact: Artifact
    model: MeteredModel
    template: PromptTemplate
    tools: str = ""
    """What the agent can do, in a sentence."""
    asked_for: dict[str, None] = field(default_factory=dict)
    """The files that its edits named, whether or not they may be edited."""

    def propose(self, parent: Candidate, briefing: Briefing) -> Proposal:
        """Raises ReplyError where the reply is cut off or holds no proposal."""
        shown = self.artifact.view(parent.text)
        folder = self.artifact.view_folder(parent.snapshot, "\n".join(case.trace for case in briefing.failures))
        proposal = read_reply(self._ask(parent, shown, briefing, folder), shown)
        self.asked_for.update(dict.fromkeys(change.file for change in proposal.fixes))
        return proposal

    def rewrite(self, parent: Candidate, briefing: Briefing) -> str:
        """A whole new text, with the baseline's line ends and BOM. Raises ReplyError."""
        shown = self.artifact.view(parent.text)
        baseline = parent.baseline.text
        text = read_rewrite(self._ask(parent, shown, briefing), shown)
        if baseline and not baseline.endswith("\n"):
            text = text.removesuffix("\n")
        return (BOM if baseline.startswith(BOM) else "") + text.replace("\n", parent.newline())

    def _ask(self, parent: Candidate, shown: str, briefing: Briefing, folder: str = "") -> Transcript:
        brief = self.artifact.brief + self.artifact.room_left(parent.snapshot)
        return self.model.ask(self.template.render(brief, shown, briefing, folder, self.tools))
