"""From a model's checks for some moments to tasks that the log itself bears out."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import count
from typing import Any

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import Transcript, objects_with
from superqode_opt.extras.logs.exchanges import CUT
from superqode_opt.extras.logs.moments import Moment, conversation_of
from superqode_opt.tasks.drafts import REPLY_CHECKS, TAG, Draft, Drafts, Dropped
from superqode_opt.tasks.schema import MIN_TASKS_TO_SPLIT, hashed_split
from superqode_opt.tasks.task import Attempt, Check, Split, Task

_ON_THE_TEXT = set(REPLY_CHECKS) - {"judge"}


class LogDrafts(Drafts):
    def __init__(
        self,
        moments: Sequence[Moment],
        existing: Sequence[Task],
        file_checks: Sequence[Check],
        kinds: Collection[str],
        heldout_fraction: float,
    ) -> None:
        super().__init__(len(moments), existing, file_checks, kinds)
        self._moments = {moment.id: moment for moment in moments}
        self._answers: dict[str, dict[str, Any]] = {}
        self._fraction = heldout_fraction
        self._earlier_tasks = len(existing)
        self._sides = {conversation_of(task.id): task.split for task in existing}

    @property
    def unanswered(self) -> list[Dropped]:
        left = (moment for moment in self._moments.values() if moment.id not in self._answers)
        return [Dropped("invalid", moment.prompt, "the model gave no answer for it") for moment in left]

    def take(self, reply: str) -> None:
        for answer in objects_with("moment", reply):
            moment = self._moments.get(str(answer["moment"]))
            if moment and self._answers.setdefault(moment.id, answer) is answer:
                self._take_answer(moment, answer)

    def entries(self, heldout_fraction: float | None) -> list[dict[str, Any]]:
        """The tasks of one conversation share a side, with those of earlier imports too."""
        sides = self._sides_by_conversation()
        entries = []
        for draft in self.kept:
            moment = self._moments[draft.task.id]
            side = sides[conversation_of(draft.task.id)]
            entry: dict[str, Any] = {"id": moment.id, "split": side}
            if heldout_fraction is None:  # The file splits by id, so the id is chosen to fall on that side.
                ids = (f"{moment.id}-{number}" for number in count(1))
                entry = {"id": next(each for each in ids if hashed_split(each, self._fraction) == side)}
            entries.append({**entry, **draft.entry, "tags": [TAG, "from-log", self._role(moment)]})
        return entries

    def _take_answer(self, moment: Moment, answer: dict[str, Any]) -> None:
        if answer.get("outcome") == "skip":
            why = one_line(str(answer.get("why") or "it tests nothing of the skill"), 200)
            self.dropped.append(Dropped("skipped", moment.prompt, why))
            return
        before = len(self.kept)
        task = {key: answer.get(key) for key in ("checks", "reference", "tools", "turns")}
        if answer.get("needs_history") is not False:
            pairs = (zip(("user", "assistant"), exchange, strict=True) for exchange in moment.history)
            task["history"] = [{"role": role, "content": text} for pair in pairs for role, text in pair]
        super().take(json.dumps({"id": moment.id, "prompt": answer.get("prompt") or moment.prompt, **task}))
        if len(self.kept) > before and (problem := self._against_the_log(self.kept[-1], moment)):
            self.dropped.append(Dropped("weak", self.kept.pop().task.prompt, problem))

    def _against_the_log(self, draft: Draft, moment: Moment) -> str | None:
        """A guard must pass on the reply that the user took, and any other task must fail on the one they did not."""
        if not moment.reply or moment.reply.endswith(CUT) or draft.task.turns:
            return None
        checks = [check for check in draft.task.checks if check.kind in _ON_THE_TEXT]
        try:
            passes = all(check.run(Attempt(Transcript(moment.reply))).passed for check in checks)
        except RolloutError as error:
            return str(error)
        if self._role(moment) == "guard":
            return None if passes else "the reply that the user accepted fails it"
        return "the reply that the user corrected passes it" if passes and checks == [*draft.task.checks] else None

    def _role(self, moment: Moment) -> str:
        outcome = self._answers[moment.id].get("outcome")
        if outcome == "good" or (moment.kind == "accepted" and outcome != "wrong"):
            return "guard"
        return "corrected" if moment.kind == "accepted" else moment.kind

    def _sides_by_conversation(self) -> dict[str | None, Split]:
        """Of a few tasks none is held out: it would prove little, and its correction could teach the search nothing."""
        are_enough = self._earlier_tasks + len(self.kept) >= MIN_TASKS_TO_SPLIT
        sides = dict(self._sides)
        total = 0
        held_out = 0
        for conversation, size in Counter(conversation_of(draft.task.id) for draft in self.kept).items():
            total += size
            has_room = are_enough and total > size and held_out + size <= round(total * self._fraction)
            if sides.setdefault(conversation, "held-out" if has_room else "held-in") == "held-out":
                held_out += size
        return sides
