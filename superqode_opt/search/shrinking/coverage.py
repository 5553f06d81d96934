"""Telling needed, redundant and untested passages apart."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from superqode_opt.core.errors import BudgetError
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.shrinking.ablation import Ablation
from superqode_opt.search.shrinking.bearing import StatedRules
from superqode_opt.search.shrinking.editor import Claim, Editor
from superqode_opt.search.shrinking.worth import Worth
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.links import points_to_a_file
from superqode_opt.skill.meaning import gist, lost_in
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.tasks.task import Task

UNTESTED = Worth("untested", "No task bears on it.")
_UNSETTLED = Worth("untested", "The rollouts did not settle whether a task needs it.")
_PROTECTED = Worth("untested", "It is in a keep block, so it was never left out.")
_LOCKED = Worth("untested", "Its file may not be edited, so it was never left out.")


class Coverage:
    """Measures when it is made. A passage is redundant only on evidence, and untested wherever that is lacking."""

    def __init__(
        self, outline: Outline, files: Sequence[str], scorer: Scorer, tasks: Sequence[Task], editor: Editor | None
    ) -> None:
        """Only the passages of `files` are ever left out."""
        self.outline, self._scorer = outline, scorer
        self.removable = [each for each in outline.passages if each.file in files and not each.protected]
        self._fixed = set(outline.passages) - set(self.removable)
        self.ablation = Ablation(outline, self.removable, scorer, tasks)
        self.ablation.find_needed()
        self._near_failing = self.ablation.near_failing_tasks()
        self._redundant: dict[Passage, Worth] = {}
        passing = [task for task in tasks if self.ablation.passes(task.id)]
        self._find_copies()
        rules = StatedRules(passing)
        for passage in self._open:
            if checking := rules.tasks_checking(passage):
                why = "A check states it, and its task passes without it."
                self._redundant[passage] = Worth("redundant", why, checking)
        if editor and (shown := [task for task in passing if task.split == "held-in"]):
            claims = list(editor.claims(self._open, list(self.ablation.needed), shown))
            self._accept_paraphrases(claims, editor)
            with suppress(BudgetError):
                self._accept_what_a_task_notices(claims)

    def worth(self, passage: Passage) -> Worth:
        if passage in self._fixed:
            return _PROTECTED if passage.protected else _LOCKED
        if needing := self.ablation.needed.get(passage):
            return Worth("needed", "Tasks do worse without it.", tuple(dict.fromkeys(needing)))
        if passage in self.ablation.unsettled and not self.ablation.out_of_budget:
            return _UNSETTLED  # Whatever its words say, the version that the tasks held on has it.
        if passage in self._redundant:
            return self._redundant[passage]
        if failing := self._near_failing.get(passage):
            return Worth("untested", "The tasks that seem to be about it fail even with it.", tuple(failing))
        return _UNSETTLED if passage in self.ablation.unsettled else UNTESTED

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

    @property
    def _open(self) -> list[Passage]:
        """A pointer is never redundant by what it says: all that its file holds goes with it."""
        unneeded = (each for each in self.removable if each not in self.ablation.unsettled)
        untested = (each for each in unneeded if self.worth(each).status == "untested")
        return [each for each in untested if not points_to_a_file(each.text, each.file, self.outline.snapshot)]

    def _find_copies(self) -> None:
        """The same words under another heading may be another rule, unless tasks show that one copy serves."""
        needed = {gist(each.text): each for each in self.ablation.needed}
        firsts: dict[object, Passage] = {}
        for passage in sorted(self.outline.passages, key=lambda each: each not in self._fixed):
            said = gist(passage.text)
            first = needed.get(said) or firsts.setdefault((passage.file, passage.headings, said), passage)
            if first is not passage:
                self._said_twice(passage, first)

    def _said_twice(self, passage: Passage, other: Passage) -> None:
        place = f"line {other.start + 1}" + ("" if other.file == passage.file else f" of {other.file or 'SKILL.md'}")
        self._redundant[passage] = Worth("redundant", f"It is also said at {place}.", self.worth(other).tasks)

    def _accept_paraphrases(self, claims: Sequence[Claim], editor: Editor) -> None:
        pairs = {
            claim.passage: claim.repeats
            for claim in claims
            if claim.repeats and not lost_in(claim.passage.text, claim.repeats.text)
        }
        faithful = editor.faithful({passage: _in_context(other, passage) for passage, other in pairs.items()})
        relied_on = set()
        for passage, other in reversed(pairs.items()):
            if passage in faithful and passage not in relied_on and other not in self._redundant:
                self._said_twice(passage, other)
                relied_on.add(other)

    def _accept_what_a_task_notices(self, claims: Sequence[Claim]) -> None:
        """A task exercises a passage if it passes without it, and fails twice when told the opposite."""
        ablation, open_passages = self.ablation, set(self._open)
        runs = {claim: run for claim in claims if claim.passage in open_passages for run in self._reversed(claim)}
        room = max(0, self._scorer.remaining - len(ablation.holding)) // 2
        runs = dict(list(runs.items())[:room])
        for _ in range(2):
            results = ablation.held_on([(version.snapshot, claim.task_id) for claim, version in runs.items()])
            runs = {claim: runs[claim] for claim, held in zip(runs, results, strict=True) if held is False}
        for claim in runs:
            why = "Its task passes without it, and fails when told the opposite."
            self._redundant[claim.passage] = Worth("redundant", why, (claim.task_id,))

    def _reversed(self, claim: Claim) -> Iterator[Candidate]:
        """The needed passages and the opposite of this one, if that may run."""
        passage, kept = claim.passage, self.ablation.kept | {claim.passage}
        if claim.opposite and claim.task_id in self.ablation.holding and self.ablation.passes(claim.task_id):
            rest = self.outline.without([each for each in self.removable if each not in kept])
            version = rest.plus([Edit(passage.start, passage.end, claim.opposite + "\n", file=passage.file)])
            if self._scorer.admits(version.snapshot):
                yield version


def _in_context(other: Passage, passage: Passage) -> str:
    headings = () if other.headings == passage.headings else other.headings
    return "".join(each.text for each in headings) + other.text
