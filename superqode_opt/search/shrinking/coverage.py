"""Telling needed, redundant and untested passages apart."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import text_of, values_under
from superqode_opt.experiment.metered_model import MeteredModel, ModelBudgetError
from superqode_opt.search.engine import Scorer
from superqode_opt.search.shrinking.ablation import Ablation
from superqode_opt.search.shrinking.cuts import Situations, rules_of, stated_by_checks
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.links import points_to_a_file
from superqode_opt.skill.passages import Outline, Passage, Worth, gist, is_firm, lost_in, sentences
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.task import Task

_BATCH_CHARACTERS = 12_000
"""Of passages in one prompt, so that the reply fits a usual limit on output."""
_SHOWN_TASKS = 40

UNTESTED = Worth("untested", "No task bears on it.")
_UNSETTLED = Worth("untested", "The rollouts did not settle whether a task needs it.")
_PROTECTED = Worth("untested", "It is in a keep block, so it was never left out.")
_LOCKED = Worth("untested", "Its file may not be edited, so it was never left out.")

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
    """The questions that a shrink asks the proposer's model. Each answer is tested before it is believed."""

    model: MeteredModel

    def claims(
        self, passages: Sequence[Passage], needed: Sequence[Passage], tasks: Sequence[Task]
    ) -> Iterator[PassageClaim]:
        step = max(1, math.ceil(len(tasks) / _SHOWN_TASKS))
        shown = [(task.id, one_line(task.prompt, 300), one_line(_checks_of(task), 400)) for task in tasks[::step]]
        for passage, entry in self._ask("unneeded", passages, needed, tasks=shown):
            yield PassageClaim(passage, entry["repeats"], _text(entry.get("task")), _text(entry.get("opposite")))

    def shorter(self, passages: Sequence[Passage]) -> dict[Passage, str]:
        entries = self._ask("shorter", passages)
        return {passage: text_of(entry["text"]) for passage, entry in entries if isinstance(entry.get("text"), str)}

    def faithful(self, wordings: Mapping[Passage, str]) -> set[Passage]:
        """Those whose other wording says all that they do. A call of its own, so that no writer marks its own work."""
        return self._agreed("faithful", wordings)

    def repeated(self, pairs: Mapping[Passage, Passage], outline: Outline) -> set[Passage]:
        """Those that add nothing to their other passage, when each of the two is read in its place."""
        before = {later: one_line(earlier.text, 200) for earlier, later in pairwise(outline.passages)}
        return self._agreed("repeated", pairs, before=before)

    def _agreed(self, question: str, others: Mapping[Passage, object], **values: object) -> set[Passage]:
        entries = self._ask(question, list(others), beside=(), others=others, **values)
        return {passage for passage, entry in entries if _text(entry.get("same")).lower() in ("true", "yes")}

    def _ask(
        self, question: str, passages: Sequence[Passage], beside: Sequence[Passage] = (), **values: object
    ) -> Iterator[tuple[Passage, dict[str, Any]]]:
        """The replies' entries for `passages`. An entry's `repeats` is made the passage that it names, or None."""
        for batch in _batches(passages):
            listed = [*batch, *beside]
            tag = digest(repr((listed, list(map(_headings, listed)), values)))[:6]
            template = _TEMPLATES.get_template(f"shrink/{question}.md.j2")
            prompt = template.render(passages=listed, asked=len(batch), tag=tag, under=_headings, plain=plain, **values)
            numbered = {str(number): passage for number, passage in enumerate(listed, start=1)}
            for entry in self._entries(prompt):
                passage = numbered.get(_text(entry.get("passage")))
                if passage and passage in batch:
                    yield passage, entry | {"repeats": numbered.get(_text(entry.get("repeats")))}

    def _entries(self, prompt: str) -> list[dict[str, Any]]:
        try:
            reply = self.model.ask(prompt).reply
        except ModelBudgetError as error:
            _log.warning("%s", error)
            return []
        for items, _ in values_under("passages", reply):
            if isinstance(items, list):
                return [item for item in items if isinstance(item, dict)]
        _log.warning("A reply of the proposer was not the JSON that it was asked for, so it was not used.")
        return []


def _checks_of(task: Task) -> str:
    return "; ".join([*rules_of(task), *task.expected_phrases] or map(repr, task.checks))


def _headings(passage: Passage) -> str:
    return one_line(" > ".join(heading.text.strip() for heading in passage.headings), 200)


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


def _text(value: object) -> str:
    return text_of(value).strip()


class Coverage:
    """Measures when it is made. A passage is redundant only on evidence, and untested wherever that is lacking."""

    def __init__(
        self, outline: Outline, files: Sequence[str], scorer: Scorer, tasks: Sequence[Task], editor: Editor | None
    ) -> None:
        """Only the passages of `files` are ever left out."""
        self.outline = outline
        self._scorer = scorer
        self._situations = Situations(outline)
        self.removable = [each for each in outline.passages if each.file in files and not each.protected]
        self._fixed = set(outline.passages) - set(self.removable)
        self.ablation = Ablation(outline, self.removable, scorer, tasks)
        self.ablation.find_needed()
        self._near_failing = self.ablation.near_failing_tasks()
        self._redundant: dict[Passage, Worth] = {}
        self._relied_on: set[Passage] = set()
        """Those that stand in for a redundant one, and so may not go themselves."""

        passing = [task for task in tasks if self.ablation.passes(task.id)]
        self._accept_what_a_check_states(passing)
        for passage, original in self._situations.pasted_twice().items():
            self._said_twice(passage, original)
        if editor:
            shown = [task for task in passing if task.split == "held-in"]
            claims = list(editor.claims(self._undecided(), list(self.ablation.needed), shown)) if shown else []
            self._accept_repeats(claims, editor)
            with suppress(BudgetError):
                self._accept_what_a_task_notices(claims)

    def worth(self, passage: Passage) -> Worth:
        if passage.protected:
            return _PROTECTED
        if passage in self._fixed:
            return _LOCKED
        if needing := self.ablation.needed.get(passage):
            return Worth("needed", "Tasks do worse without it.", tuple(dict.fromkeys(needing)))
        is_unsettled = passage in self.ablation.unsettled
        if is_unsettled and not self.ablation.out_of_budget:
            return _UNSETTLED  # Whatever its words say, the version that the tasks held on has it.
        if passage in self._redundant:
            return self._redundant[passage]
        if failing := self._near_failing.get(passage):
            return Worth("untested", "The tasks that seem to be about it fail even with it.", tuple(failing))
        if is_unsettled:
            return _UNSETTLED
        return UNTESTED

    @property
    def worths(self) -> Mapping[Passage, Worth]:
        return {passage: self.worth(passage) for passage in self.outline.passages}

    @property
    def notes(self) -> Iterator[str]:
        ablation = self.ablation
        if ablation.out_of_budget:
            yield "The budget ran out, so some passages are not weighed. Raise --max-metric-calls or --max-rollouts."
        elif not ablation.holding:
            yield "No task passes a check, so none can show what a passage is worth. Try `skills optimize` first."
        elif not ablation.kept and not self._fixed:
            yield "The tasks pass without the skill's body, so they cannot tell what may go. Write harder ones."

    def _undecided(self) -> list[Passage]:
        """Those that may yet prove redundant. A pointer never does: all that its file holds would go with it."""
        found = []
        for passage in self.removable:
            if passage in self.ablation.unsettled or self.worth(passage).status != "untested":
                continue
            if not points_to_a_file(passage.text, passage.file, self.outline.snapshot):
                found.append(passage)
        return found

    def _accept_what_a_check_states(self, passing: Sequence[Task]) -> None:
        stated = stated_by_checks(self.outline, passing)
        for passage in self._undecided():
            if passage in stated:
                why = "A check states it word for word, and its task passes without it."
                self._redundant[passage] = Worth("redundant", why, stated[passage])

    def _said_twice(self, passage: Passage, other: Passage) -> None:
        why = f"It is also said at line {other.start + 1}."
        self._redundant[passage] = Worth("redundant", why, self.worth(other).tasks)
        self._relied_on.add(other)

    def _accept_repeats(self, claims: Sequence[PassageClaim], editor: Editor) -> None:
        """The other passage must apply wherever this one does, and a reading of both in place must agree."""
        claimed = {claim.passage: claim.repeats for claim in claims}
        copies: defaultdict[str, list[Passage]] = defaultdict(list)
        for passage in self.outline.passages:
            if passage not in self._redundant:
                copies[gist(passage.text)].append(passage)
        pairs = {}
        for passage in self._undecided():
            for other in (*copies[gist(passage.text)], claimed.get(passage)):
                if other and self._situations.covers(other, passage) and not lost_in(passage.text, other.text):
                    pairs[passage] = other
                    break
        agreed = editor.repeated(pairs, self.outline)
        stand_ins = set()
        for passage, other in reversed(pairs.items()):
            if passage in agreed and passage not in stand_ins and other not in self._redundant:
                self._said_twice(passage, other)
                stand_ins.add(other)

    def _accept_what_a_task_notices(self, claims: Sequence[PassageClaim]) -> None:
        """A task exercises a passage if it passes without it, and fails twice when told the opposite."""
        ablation = self.ablation
        undecided = set(self._undecided()) - self._relied_on
        room = max(0, self._scorer.remaining - len(ablation.holding)) // 2
        versions: dict[PassageClaim, Candidate] = {}
        for claim in claims:
            if claim.passage in undecided and len(versions) < room and (version := self._with_opposite(claim)):
                versions[claim] = version
        noticed = list(versions)
        for _ in range(2):
            results = ablation.held_on([(versions[claim].snapshot, claim.task_id) for claim in noticed])
            noticed = [claim for claim, held in zip(noticed, results, strict=True) if held is False]
        for claim in noticed:
            why = "Its task passes without it, and fails when told the opposite."
            self._redundant[claim.passage] = Worth("redundant", why, (claim.task_id,))

    def _with_opposite(self, claim: PassageClaim) -> Candidate | None:
        """The needed passages and the opposite of this one, if that is a test of all of it and may run."""
        passage = claim.passage
        # One failing task shows that one thing is checked, where a firm rule or a longer passage may say several.
        if is_firm(passage.text) or len(sentences(passage.text)) > 1 or not claim.opposite:
            return None
        if claim.task_id not in self.ablation.holding or not self.ablation.passes(claim.task_id):
            return None
        kept = self.ablation.kept | {passage}
        rest = self.outline.without([each for each in self.removable if each not in kept])
        version = rest.plus([Edit(passage.start, passage.end, claim.opposite + "\n", file=passage.file)])
        if not self._scorer.admits(version.snapshot):
            return None
        return version
