"""The questions that a shrink asks the proposer's model. Each answer is tested before it is believed."""

import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import text_of, values_under
from superqode_opt.experiment.metered_model import MeteredModel, ModelBudgetError
from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.task import Task

_BATCH_CHARACTERS = 12_000
"""Of passages in one prompt, so that the reply fits a usual limit on output."""
_SHOWN_TASKS = 40

_TEMPLATES = Environment(loader=PackageLoader("superqode_opt.search"), undefined=StrictUndefined, trim_blocks=True)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PassageClaim:
    """What the model says of a passage that no task needs."""

    passage: Passage
    repeats: Passage | None
    task_id: str
    opposite: str
    """An instruction to do otherwise, under which that task should fail."""


@dataclass(frozen=True)
class Editor:
    model: MeteredModel

    def claims(
        self, passages: Sequence[Passage], needed: Sequence[Passage], tasks: Sequence[Task]
    ) -> Iterator[PassageClaim]:
        step = max(1, math.ceil(len(tasks) / _SHOWN_TASKS))
        shown = [(task.id, one_line(task.prompt, 300), one_line(_checks_of(task), 400)) for task in tasks[::step]]
        for batch in _batches(passages):
            listed = [*batch, *needed]
            for at, item in self._ask("unneeded", listed, len(batch), tasks=shown):
                other = _place(item.get("repeats"), len(listed))
                repeats = None
                if other is not None and other != at:
                    repeats = listed[other]
                yield PassageClaim(listed[at], repeats, _text(item.get("task")), _text(item.get("opposite")))

    def shorter(self, passages: Sequence[Passage]) -> dict[Passage, str]:
        wordings = {}
        for batch in _batches(passages):
            for at, item in self._ask("shorter", batch, len(batch)):
                if isinstance(item.get("text"), str):
                    wordings[batch[at]] = text_of(item["text"])
        return wordings

    def faithful(self, wordings: Mapping[Passage, str]) -> set[Passage]:
        """Those whose other wording says all that they do. A call of its own, so that no writer marks its own work."""
        found = set()
        for batch in _batches(list(wordings)):
            others = [plain(wordings[each]) for each in batch]
            for at, item in self._ask("faithful", batch, len(batch), others=others):
                if _says_same(item):
                    found.add(batch[at])
        return found

    def repeated(self, pairs: Mapping[Passage, Passage], outline: Outline) -> set[Passage]:
        """Those that add nothing to their other passage, when each of the two is read in its place."""
        before = {later: one_line(earlier.text, 200) for earlier, later in pairwise(outline.passages)}
        found = set()
        for batch in _batches(list(pairs)):
            others = [pairs[passage] for passage in batch]
            shown = [(_headings(each), before.get(each, ""), plain(each.text).rstrip()) for each in others]
            leading = [before.get(each, "") for each in batch]
            for at, item in self._ask("repeated", batch, len(batch), others=shown, before=leading):
                if _says_same(item):
                    found.add(batch[at])
        return found

    def _ask(
        self, question: str, passages: Sequence[Passage], asked: int, **values: object
    ) -> list[tuple[int, dict[str, Any]]]:
        """The reply's entries for the first `asked` passages, each with its passage's place."""
        shown = [(_headings(each), plain(each.text).rstrip()) for each in passages]
        prompt = _TEMPLATES.get_template(f"shrink/{question}.md.j2").render(
            passages=shown, asked=asked, tag=digest(repr((shown, values)))[:6], **values
        )
        try:
            items = _entries(self.model.ask(prompt).reply)
        except ModelBudgetError as error:
            _log.warning("%s", error)
            return []
        if items is None:
            _log.warning("A reply of the proposer was not the JSON that it was asked for, so it was not used.")
            return []
        return [(at, item) for item in items if (at := _place(item.get("passage"), asked)) is not None]


def _checks_of(task: Task) -> str:
    return "; ".join([*rules_of(task), *task.expected_phrases] or map(repr, task.checks))


def _headings(passage: Passage) -> str:
    return one_line(" > ".join(heading.text.strip() for heading in passage.headings), 200)


def _says_same(item: Mapping[str, object]) -> bool:
    return _text(item.get("same")).lower() in ("true", "yes")


def _batches(passages: Sequence[Passage]) -> list[list[Passage]]:
    batches: list[list[Passage]] = []
    room = 0
    for passage in passages:
        room -= len(passage.text)
        if room < 0:
            batches.append([])
            room = _BATCH_CHARACTERS - len(passage.text)
        batches[-1].append(passage)
    return batches


def _entries(reply: str) -> list[dict[str, Any]] | None:
    for items, _ in values_under("passages", reply):
        if isinstance(items, list):
            return [item for item in items if isinstance(item, dict)]
    return None


def _place(number: object, count: int) -> int | None:
    """Where the passage with that number stands in a list of `count`."""
    digits = _text(number)
    if re.fullmatch(r"\d{1,6}", digits) and 1 <= int(digits) <= count:
        return int(digits) - 1
    return None


def _text(value: object) -> str:
    return text_of(value).strip()
