"""A person's rulings on judge checks. The journal keeps what the judge said, and these are laid over it."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.tasks.grading import overruled
from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class Ruling:
    task: str
    check: int
    """Among the task's checks, from 1."""
    statement: str
    side: Literal["baseline", "candidate"]
    passed: bool
    why: str
    judge: str | None
    judge_passed: bool | None
    """What the judge said of most of these answers. None where it gave no ruling."""
    created: datetime
    arm: str
    """The side, as the journal names it."""
    answers: tuple[str, ...]
    """Those that the side had given. A later, different answer is the judge's to grade."""
    shared: tuple[str, ...] = ()
    """Those of them that the other side gave too. The rest are covered whichever text led to them."""

    def covers(self, arm: str, outcome: Outcome) -> bool:
        if outcome.task_id != self.task or not was_judged(outcome):
            return False
        for answer in (answer_of(outcome), _words_of(outcome)):
            if answer in self.answers:
                return arm == self.arm or answer not in self.shared
        return False


def answer_of(outcome: Outcome) -> str:
    """Two rollouts may say the same and write different files."""
    return outcome.work or _words_of(outcome)


def _words_of(outcome: Outcome) -> str:
    """All that is known of the work in an earlier release's journal."""
    return digest(outcome.output, outcome.trace)


def was_judged(outcome: Outcome) -> bool:
    """False for an error that came before there was an answer to judge."""
    return outcome.judge_usage is not None


def under_rulings(rulings: Iterable[Ruling], arm: str, task: Task, outcome: Outcome) -> Outcome:
    for ruling in rulings:
        if ruling.covers(arm, outcome):
            outcome = overruled(task, outcome, ruling.check - 1, ruling.passed, ruling.why)
    return outcome
