"""Checks on the text of a reply. No reason quotes the reply, so equal failures have equal reasons."""

import json
import unicodedata
from dataclasses import dataclass
from typing import ClassVar

from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import trim
from superqode_opt.tasks.patterns import compile_pattern, occurs, show_pattern
from superqode_opt.tasks.task import Attempt, Check


def result(check: Check, passed: bool, reason: str) -> CheckResult:
    return CheckResult(check.kind, passed, "" if passed else reason, check.hint)


def graded_text(attempt: Attempt) -> str:
    return attempt.transcript.reply.replace("\r\n", "\n").strip()


def every_reply(attempt: Attempt) -> list[str]:
    """What a check that forbids something reads. The task's own history is not the agent's doing."""
    transcript = attempt.transcript
    earlier = [said.content for said in transcript.conversation if said.role == "assistant" and not said.given]
    beside_calls = [call.said for call in transcript.tool_calls if call.said]
    return [reply.replace("\r\n", "\n").strip() for reply in (*earlier, *beside_calls, transcript.reply)]


@dataclass(frozen=True, slots=True)
class _TextCheck:
    text: str
    ignore_case: bool = False
    hint: str | None = None

    def __post_init__(self) -> None:
        if not self.text:
            raise ValueError("is empty, so the check tests nothing. Give it text, or remove it.")

    def _comparable(self, text: str) -> str:
        return unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text).replace("\r\n", "\n")

    def _is_in(self, reply: str) -> bool:
        return self._comparable(self.text) in self._comparable(reply)

    def _expected(self, what: str, shown: str | None = None) -> str:
        shown = shown or json.dumps(trim(self.text, 200), ensure_ascii=False).replace("\xa0", r"\u00a0")
        return f"expected {what} {shown}" + (" (in any letter case)" if self.ignore_case else "")


@dataclass(frozen=True, slots=True)
class Contains(_TextCheck):
    """The reply holds this text."""

    kind: ClassVar[str] = "contains"

    @property
    def expected_phrases(self) -> tuple[str, ...]:
        return (self.text,)

    def run(self, attempt: Attempt) -> CheckResult:
        return result(self, self._is_in(graded_text(attempt)), self._expected("to contain"))


@dataclass(frozen=True, slots=True)
class NotContains(_TextCheck):
    """No reply holds this text."""

    kind: ClassVar[str] = "not_contains"

    def run(self, attempt: Attempt) -> CheckResult:
        found = any(map(self._is_in, every_reply(attempt)))
        return result(self, not found, self._expected("not to contain"))


@dataclass(frozen=True, slots=True)
class Equals(_TextCheck):
    """The reply is this text, apart from surrounding whitespace."""

    kind: ClassVar[str] = "equals"

    def __post_init__(self) -> None:
        # Empty text is allowed here: it asks for an empty reply.
        object.__setattr__(self, "text", self.text.strip())

    @property
    def expected_phrases(self) -> tuple[str, ...]:
        return (self.text,) if self.text else ()

    def run(self, attempt: Attempt) -> CheckResult:
        same = self._comparable(self.text) == self._comparable(graded_text(attempt))
        return result(self, same, self._expected("exactly"))


@dataclass(frozen=True, slots=True)
class Regex(_TextCheck):
    """This regular expression matches somewhere in the reply."""

    kind: ClassVar[str] = "regex"

    def __post_init__(self) -> None:
        _TextCheck.__post_init__(self)
        compile_pattern(self.text, self.ignore_case)

    def run(self, attempt: Attempt) -> CheckResult:
        found = occurs(self.text, graded_text(attempt), self.ignore_case)
        return result(self, found, self._expected("to match", show_pattern(self.text)))


@dataclass(frozen=True, slots=True)
class NotRegex(Regex):
    """This regular expression matches in no reply."""

    kind: ClassVar[str] = "not_regex"

    def run(self, attempt: Attempt) -> CheckResult:
        found = any(occurs(self.text, reply, self.ignore_case) for reply in every_reply(attempt))
        return result(self, not found, self._expected("not to match", show_pattern(self.text)))
