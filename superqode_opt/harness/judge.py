"""The model that grades `judge` checks, and the answers that wait for it."""

import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import CallError, FatalError, RolloutError, UnavailableError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Quote, Usage
from superqode_opt.harness.helper import Helper
from superqode_opt.models.base import Message, Request
from superqode_opt.models.replies import limit_under_a_cap
from superqode_opt.tasks.grading import Unjudged, known_results, with_rulings
from superqode_opt.tasks.judge_check import (
    INSTRUCTIONS,
    MAX_EXHIBIT_BYTES,
    CannotTellError,
    question,
    read_rulings,
    statements_of,
)
from superqode_opt.tasks.task import Task

WAITING_VERSION = 1
_WAITING_SECONDS = 7 * 24 * 3600
_TYPICAL_EXHIBIT_BYTES = 2_000


class Judge(Helper):
    instructions = INSTRUCTIONS

    def quote(self, task: Task) -> Quote | None:
        return self._quote(partial(self._request, task), _TYPICAL_EXHIBIT_BYTES, MAX_EXHIBIT_BYTES)

    def rule(self, task: Task, answer: Unjudged) -> Outcome:
        """One call. A reply that is no ruling is an error; an outage is raised, with the answer's usage."""
        paid = Usage()
        try:
            judgement = self.connection.backend().complete(self._request(task, answer.exhibit))
            paid = judgement.usage
            rulings = read_rulings(judgement, statements_of(task), answer.exhibit)
        except CallError as error:
            reason, paid = f"The judge ({self}) failed: {error}", paid + error.usage
            if not isinstance(error, RolloutError):
                stop = FatalError if isinstance(error, FatalError) else UnavailableError
                raise stop(reason, answer.outcome.usage + paid) from error
            # What is known is kept, so that a person's ruling on the rest can complete it.
            known = known_results(task, answer, error.rulings) if isinstance(error, CannotTellError) else ()
            return replace(answer.outcome, status="error", score=0.0, reason=reason, checks=known, judge_usage=paid)
        return replace(with_rulings(task, answer, rulings), judge_usage=paid)

    def _request(self, task: Task, exhibit: str) -> Request:
        limit = limit_under_a_cap(self.connection.model) if self.bounded else None
        return Request(INSTRUCTIONS, (Message("user", question(task, exhibit)),), temperature=0.0, max_tokens=limit)


@dataclass(frozen=True)
class WaitingAnswers:
    """Answers that were paid for and that the judge did not grade. A retry or a resume takes each one once."""

    root: Path

    @property
    def _folder(self) -> Path:
        return self.root / ".superqode" / f"unjudged-v{WAITING_VERSION}"

    def __bool__(self) -> bool:
        return any(self._folder.glob("*.json"))

    def keep(self, key: str, answer: Unjudged) -> None:
        with suppress(OSError, ValueError):  # Then the answer is asked for again; the judge's failure is the news.
            write_atomically(self._folder / ".gitignore", "*\n")
            text = TypeAdapter(Unjudged).dump_json(answer).decode()
            write_atomically(self._folder / f"{key}-{uuid.uuid4().hex}.json", text)

    def take(self, key: str) -> Unjudged | None:
        for path in self._folder.glob(f"{key}-*.json"):
            with suppress(OSError, ValidationError):
                data, age = path.read_bytes(), time.time() - path.stat().st_mtime
                path.unlink()  # Of several workers, only one succeeds here.
                if age < _WAITING_SECONDS:
                    return TypeAdapter(Unjudged).validate_json(data)
        return None
