"""The checks that a model grades: statements about one rollout, and preferences between two."""

from dataclasses import dataclass, field, replace
from typing import ClassVar

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import one_line
from superqode_opt.tasks.task import Attempt, Mark, Task
from superqode_opt.tasks.text_checks import required


@dataclass(frozen=True, slots=True)
class Judged:
    """The model of --judge-lm finds that this statement holds for the replies, the steps and the changed files."""

    kind: ClassVar[str] = "judge"
    statement: str
    context: str | None = field(
        default=None, metadata={"description": "For the judge alone, such as what a good answer looks like."}
    )
    hint: str | None = None

    def __post_init__(self) -> None:
        required(self.statement)

    def run(self, attempt: Attempt) -> CheckResult:
        raise RolloutError("a judge check needs a judge. Give --judge-lm.")

    def ruled(self, holds: bool | None, why: str) -> CheckResult:
        """None is "cannot tell", which earns nothing and leaves the other checks as they are."""
        detail = f"The judge: {one_line(why, 500) or 'gave no reason'}"
        statement = one_line(self.statement, 400).rstrip(".")
        if holds is None:
            reason = f"the judge cannot tell whether this holds: {statement}"
            return CheckResult(self.kind, False, reason, detail=detail, unsure=True)
        if holds:
            return CheckResult(self.kind, True, detail=detail)
        return CheckResult(self.kind, False, f"expected (model-graded): {statement}", detail=detail)


@dataclass(frozen=True, slots=True)
class Prefer:
    """The model of --judge-lm says which side's work is better in this respect. One rollout alone always passes."""

    kind: ClassVar[str] = "prefer"
    criterion: str
    hint: str | None = None

    def __post_init__(self) -> None:
        required(self.criterion)

    def run(self, attempt: Attempt) -> CheckResult:
        return CheckResult(self.kind, True, hint=self.hint)


def statements_of(task: Task) -> list[Judged]:
    return [as_asked(check, mark) for check, mark in task.marked_checks if isinstance(check, Judged)]


def as_asked(check: Judged, mark: Mark) -> Judged:
    """A statement under `expect` says which part of the conversation it is about."""
    if mark.turn is None:
        return check
    return replace(check, statement=f"Up to and in reply {mark.turn + 1}: {check.statement}")


def criteria_of(task: Task) -> list[tuple[str, float]]:
    """What each `prefer` check asks, with its weight."""
    criteria = []
    for check, mark in task.marked_checks:
        if isinstance(check, Prefer):
            where = "" if mark.turn is None else f"Up to and in reply {mark.turn + 1}: "
            criteria.append((where + check.criterion, mark.weight))
    return criteria


def needs_a_judge(task: Task) -> bool:
    return any(isinstance(check, Judged | Prefer) for check in task.checks)
