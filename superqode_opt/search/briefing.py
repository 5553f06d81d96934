"""What the proposer is told of the tasks and of its earlier edits, within one budget of characters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import trim
from superqode_opt.tasks.task import Task

SHOWN_CHARACTERS = 30_000
_FEWEST_FAILURES = 3
"""They are cut to fit. Any other case is shown whole or not at all."""
_PARTS = ("prompt", "output", "reason", "trace", "expected", "bill", "work")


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
class Attempt:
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
    rejections: Sequence[Attempt] = ()
    accepted: Sequence[Attempt] = ()
    repairing: bool = False
    """Only the broken tasks matter now."""
    limit: int = SHOWN_CHARACTERS
    """The longest that a part of a case is."""
    aim: Literal["score", "cost", "time", "preference"] = "score"
    """With any but the first, the `failures` are work that may pass, and that is to be bettered."""

    def fitted(self) -> "Briefing":
        """Failures get up to two thirds of the room. Next come the last rejected edit's losses, and then passes."""
        room = SHOWN_CHARACTERS * 2 // 3
        limit = _part_limit(self.failures[:_FEWEST_FAILURES], room)
        cut = [case.cut(limit) for case in self.failures[:_FEWEST_FAILURES]]
        rest = [*self.failures[_FEWEST_FAILURES:], *self.more_failures]
        failures = cut + _first_that_fit(rest, room - _size(cut))
        room = SHOWN_CHARACTERS - _size(failures)
        rejections = [replace(each, lost=()) for each in self.rejections[-12:]]
        if self.rejections and (lost := self.rejections[-1].lost):
            first = lost[0].cut(_part_limit(lost[:1], room // 2))
            lost = (first, *_first_that_fit(lost[1:], room // 2 - first.size))
            rejections[-1], room = replace(rejections[-1], lost=lost), room - _size(lost)
        count = len(self.failures)
        passes = _first_that_fit(self.passes, room)
        return replace(
            self,
            failures=failures[:count],
            more_failures=failures[count:],
            passes=passes,
            rejections=rejections,
            accepted=self.accepted[-12:],
            limit=limit,
        )


def failed_hints(outcome: Outcome) -> tuple[str, ...]:
    return tuple(dict.fromkeys(check.hint for check in outcome.checks if check.hint and not check.passed))


def _size(cases: Iterable[Case]) -> int:
    return sum(case.size for case in cases)


def _first_that_fit(cases: Sequence[Case], room: int) -> list[Case]:
    return [case for case in cases if (room := room - case.size) >= 0]


def _part_limit(cases: Sequence[Case], room: int) -> int:
    """The highest limit under which all the parts fit: the short ones stay whole, and the long ones share the rest."""
    sizes = sorted(len(getattr(case, part)) for case in cases for part in _PARTS)
    for done, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - done)):
            return share
        room -= size
    return SHOWN_CHARACTERS
