"""The questions that a shrink asks the proposer's model. Each answer is tested before it is believed."""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.experiment.metered_model import MeteredModel, ModelBudgetError
from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.lines import plain
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.tasks.task import Task

_BATCH_CHARACTERS = 12_000
"""Of passages in one prompt, so that the reply fits a usual limit on output."""
_SHOWN_TASKS = 40

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Claim:
    """What the model says of a passage that no task needs."""

    passage: Passage
    repeats: Passage | None
    task_id: str
    opposite: str
    """An instruction to do otherwise, under which that task should fail."""


@dataclass(frozen=True)
class Editor:
    model: MeteredModel

    def claims(self, passages: Sequence[Passage], needed: Sequence[Passage], tasks: Sequence[Task]) -> Iterator[Claim]:
        shown = [
            (task.id, one_line(task.prompt, 300), one_line("; ".join(_checks_of(task)), 400))
            for task in tasks[:: -(-len(tasks) // _SHOWN_TASKS) or 1]
        ]
        for batch in _batches(passages):
            listed = [*batch, *needed]
            for at, item in self._ask("unneeded", listed, len(batch), tasks=shown):
                other = _place(item.get("repeats"), len(listed))
                repeats = None if other in (None, at) else listed[other or 0]
                yield Claim(listed[at], repeats, _text(item.get("task")), _text(item.get("opposite")))

    def shorter(self, passages: Sequence[Passage]) -> dict[Passage, str]:
        return {
            batch[at]: item["text"].encode(errors="replace").decode()
            for batch in _batches(passages)
            for at, item in self._ask("shorter", batch, len(batch))
            if isinstance(item.get("text"), str)
        }

    def faithful(self, wordings: Mapping[Passage, str]) -> set[Passage]:
        """Those whose other wording says all that they do. A call of its own, so that no writer marks its own work."""
        return {
            batch[at]
            for batch in _batches(list(wordings))
            for at, item in self._ask("faithful", batch, len(batch), others=[plain(wordings[each]) for each in batch])
            if _says_same(item)
        }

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
        environment = Environment(
            loader=PackageLoader("superqode_opt.search"), undefined=StrictUndefined, trim_blocks=True
        )
        shown = [(_headings(each), plain(each.text).rstrip()) for each in passages]
        prompt = environment.get_template(f"shrink/{question}.md.j2").render(
            passages=shown, asked=asked, tag=digest(repr((shown, values)))[:6], **values
        )
        try:
            items = _entries(self.model.ask(prompt).reply)
        except ModelBudgetError as error:
            _log.warning("%s", error)
            return []
        if items is None:
            _log.warning("A reply of the proposer was not the JSON that it was asked for, so it was not used.")
        return [(at, item) for item in items or () if (at := _place(item.get("passage"), asked)) is not None]


def _checks_of(task: Task) -> list[str]:
    return [*rules_of(task), *task.expected_phrases] or [repr(check) for check in task.checks]


def _headings(passage: Passage) -> str:
    return one_line(" > ".join(heading.text.strip() for heading in passage.headings), 200)


def _says_same(item: Mapping[str, object]) -> bool:
    return _text(item.get("same")).lower() in ("true", "yes")


def _batches(passages: Sequence[Passage]) -> list[list[Passage]]:
    batches: list[list[Passage]] = []
    room = 0
    for passage in passages:
        if (room := room - len(passage.text)) < 0:
            batches.append([])
            room = _BATCH_CHARACTERS - len(passage.text)
        batches[-1].append(passage)
    return batches


def _entries(reply: str) -> list[dict[str, Any]] | None:
    # A model may quote the format, or think aloud, before it answers.
    for start in reversed(list(re.finditer(r'"passages"\s*:\s*(?=\[)', reply))):
        with suppress(ValueError, RecursionError):
            items, _ = json.JSONDecoder(strict=False).raw_decode(reply, start.end())
            return [item for item in items if isinstance(item, dict)]
    return None


def _place(number: object, count: int) -> int | None:
    digits = re.fullmatch(r"\d{1,6}", _text(number))
    return int(digits[0]) - 1 if digits and 1 <= int(digits[0]) <= count else None


def _text(value: object) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode().strip()
