"""The model that grades `judge` checks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from superqode_opt.core.errors import CallError, FatalError, RolloutError, UnavailableError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import Quote, Usage
from superqode_opt.harness.helper import Helper
from superqode_opt.models.base import Message, Request
from superqode_opt.models.replies import limit_under_a_cap
from superqode_opt.tasks.grading import KeyedCheck
from superqode_opt.tasks.judge_check import (
    INSTRUCTIONS,
    MAX_EXHIBIT_BYTES,
    CannotTellError,
    Judged,
    as_asked,
    exhibit_of,
    question,
    read_rulings,
    statements_of,
)
from superqode_opt.tasks.task import Attempt, Task

_TYPICAL_EXHIBIT_BYTES = 2_000


class Judge(Helper):
    instructions = INSTRUCTIONS

    def quote(self, task: Task) -> Quote | None:
        request = partial(self._request, task, statements_of(task))
        return self._quote(request, _TYPICAL_EXHIBIT_BYTES, MAX_EXHIBIT_BYTES)

    def rule(
        self, task: Task, checks: Sequence[KeyedCheck], rollout: Rollout, skill: str | None
    ) -> tuple[Rollout, Usage]:
        """Grades these statements in one call. A reply that is no ruling is a fault; an outage is raised."""
        statements = {each.key: as_asked(each.check, each.mark) for each in checks if isinstance(each.check, Judged)}
        asked = list(statements.values())
        exhibit = exhibit_of(Attempt(rollout.transcript, changes=rollout.files, skill=skill))
        paid = Usage()
        rulings: Sequence[CheckResult | None] = [None] * len(asked)
        reason = ""
        try:
            judgement = self.connection.backend().complete(self._request(task, asked, exhibit))
            paid = judgement.usage
            rulings = read_rulings(judgement, asked, exhibit)
        except CallError as error:
            reason = f"The judge ({self}) failed: {error}"
            paid += error.usage
            if isinstance(error, FatalError):
                raise FatalError(reason, paid) from error
            if not isinstance(error, RolloutError):
                raise UnavailableError(reason, paid) from error
            if isinstance(error, CannotTellError):
                rulings = error.rulings
        grades = {key: ruling for key, ruling in zip(statements, rulings, strict=True) if ruling}
        faults = {key: reason for key in statements if key not in grades}
        return replace(rollout, grades={**rollout.grades, **grades}, faults=faults), paid

    def _request(self, task: Task, statements: Sequence[Judged], exhibit: str) -> Request:
        request = Request(INSTRUCTIONS, (Message("user", question(task, statements, exhibit)),), temperature=0.0)
        if self.bounded:
            return replace(request, max_tokens=limit_under_a_cap(self.connection.model))
        return request
