"""Which cuts are safe going by the text alone. Like words prove nothing, so few are."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from superqode_opt.skill.passages import Outline, Passage, SkillHeading, gist, is_firm, is_kept_in, sentences
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task

_BULLET = re.compile(r"\A\ufeff?\s*[-*+]\s")
_STEP = re.compile(r"(?i)\A\ufeff?\s*(?:\d+[.)]\s|[-*+]\s+\[[ x]\]|[-*+\s]*step\b)")
_PROCEDURE = re.compile(r"(?i)\b(?:steps?|procedure|process|workflow|checklist|in (?:this )?order)\b")


def rules_of(task: Task) -> list[str]:
    """What its checks say in words."""
    hints = [check.hint for check in task.checks if check.hint]
    return hints + [check.statement for check in statements_of(task)]


class Situations:
    """Where each passage applies: in its file, under its headings and after the paragraph that leads up to it."""

    def __init__(self, outline: Outline) -> None:
        self._sections: defaultdict[tuple[str, tuple[SkillHeading, ...]], list[Passage]] = defaultdict(list)
        for passage in outline.passages:
            self._sections[passage.file, passage.headings].append(passage)
        self._leads: dict[Passage, Passage | None] = {}
        for section in self._sections.values():
            lead = None
            for passage in section:
                self._leads[passage] = lead
                if not _BULLET.match(passage.text):
                    lead = passage

    def covers(self, other: Passage, passage: Passage) -> bool:
        """Whether `other` applies wherever `passage` does. A step applies at its own moment, so none covers another."""
        if other is passage or other.file != passage.file or _is_a_step(other) or _is_a_step(passage):
            return False
        if other.headings == passage.headings and self._leads[passage] in (other, self._leads[other]):
            return True
        is_broader = other.headings == passage.headings[: len(other.headings)]
        return is_broader and self._leads[other] is None and other.start < passage.start

    def pasted_twice(self) -> dict[Passage, Passage]:
        """The passages of each block that comes again straight after itself, with their originals.

        A copy with anything else in between may mean "and now do it again".
        """
        originals: dict[Passage, Passage] = {}
        for section in self._sections.values():
            left: list[Passage] = []
            said: list[str] = []
            for passage in section:
                left.append(passage)
                said.append(gist(passage.text))
                size = _repeated_ending(said)
                if size and not any(map(_is_a_step, left[-2 * size :])):
                    originals.update(zip(left[-size:], left[-2 * size : -size], strict=True))
                    del left[-size:], said[-size:]
        return originals


def _is_a_step(passage: Passage) -> bool:
    headings = (heading.text for heading in passage.headings if heading.level > 1)
    return bool(_STEP.match(passage.text)) or any(map(_PROCEDURE.search, headings))


def _repeated_ending(said: list[str]) -> int:
    """The length of the block that the list ends with twice, or 0."""
    try:
        size = said[-2::-1].index(said[-1]) + 1
    except ValueError:
        return 0
    if said[-size:] == said[-2 * size : -size]:
        return size
    return 0


def stated_by_checks(outline: Outline, tasks: Iterable[Task]) -> dict[Passage, tuple[str, ...]]:
    """The passages that a check gives word for word, with its tasks.

    Words that stand in two places are left out, since nothing tells which of the two a check means.
    """
    stating: defaultdict[str, list[str]] = defaultdict(list)
    for task in tasks:
        for rule in {gist(each).casefold() for each in rules_of(task)}:
            stating[rule].append(task.id)
    pasted = Situations(outline).pasted_twice()
    said = {passage: gist(passage.text).casefold() for passage in outline.passages if passage not in pasted}
    places = Counter(said.values())
    return {passage: tuple(stating[text]) for passage, text in said.items() if text in stating and places[text] == 1}


def untested_cuts(
    baseline: Snapshot, candidate: Snapshot, tasks: Sequence[Task], *, gained: bool = False
) -> list[Passage]:
    """The passages that the candidate drops in whole or in part, with nothing to test that. Firm rules come first.

    `gained` says that the candidate is proved better. Where its only change is one cut, that tests the cut.
    """
    outline = Outline(baseline)
    after = Outline(candidate).passages
    pasted = Situations(outline).pasted_twice()
    # A bare heading is a passage, and stops being one when it gets a body.
    headings = {gist(heading.text) for each in after for heading in each.headings}
    before = [each for each in outline.passages if each not in pasted and gist(each.text) not in headings]
    gone = _unmatched(before, after)
    new = _unmatched(after, outline.passages)
    if gained and len(gone) == 1 and not new and len(baseline.changed_paths(candidate)) == 1:
        return []
    stated = stated_by_checks(outline, tasks)
    new_sentences = _sentences_of(new)
    # A sentence that only came along from another changed passage is no new wording of this one.
    carried = set(_sentences_of(gone)).intersection(new_sentences)
    wordings = [each for each in new_sentences if each not in carried]
    found = []
    for passage in gone:
        lost = [each for each in sentences(passage.text) if each not in carried]
        if passage not in stated and not all(is_kept_in(sentence, wordings) for sentence in lost):
            found.append(passage)
    return sorted(found, key=lambda passage: not is_firm(passage.text))


def _sentences_of(passages: Iterable[Passage]) -> list[str]:
    return [sentence for passage in passages for sentence in sentences(passage.text)]


def _unmatched(passages: Iterable[Passage], others: Iterable[Passage]) -> list[Passage]:
    """Those that have no partner of their own among the others, with the same words under the same headings."""

    def identity(passage: Passage) -> tuple[str, ...]:
        return (passage.file, *(gist(heading.text) for heading in passage.headings), gist(passage.text))

    partners = Counter(map(identity, others))
    found = []
    for passage in passages:
        if partners[identity(passage)]:
            partners[identity(passage)] -= 1
        else:
            found.append(passage)
    return found
