"""The search of `skills shrink`: cut, then reword, then move. Each step is a finalist, in case the next one fails."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.text import one_line, plural
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.search.engine import Finalist, OutOfBoundsError, Problem, SearchResult
from superqode_opt.search.shrinking.ablation import Ablation
from superqode_opt.search.shrinking.coverage import UNTESTED, Coverage, Editor
from superqode_opt.search.shrinking.cuts import Situations
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Outline, Passage, SkillHeading, Worth, is_firm, lost_in
from superqode_opt.skill.skill import Shrinkable, Skill, skill_body
from superqode_opt.skill.snapshot import BOM, MAIN, Snapshot, plain, split_lines

_FAILURES_IN_A_ROW = 3
"""Before a change is blamed for a task's failing."""

_WORTH_A_PROOF = 0.01
"""The share of its tokens that a shorter skill must save, since its proof takes many rollouts and allows some loss."""

_RARELY = 0.25
_WORTH_A_READ = 150
"""Tokens. For fewer, the agent's extra turn costs more than the move saves."""


@dataclass(frozen=True)
class Shrinker:
    cut_untested: bool

    def search(self, problem: Problem) -> SearchResult:
        try:
            return self._shrunk(problem)
        except (BudgetError, OutOfBoundsError) as error:
            # The usual fallback is the best version that was scored, and here those lack untested passages.
            return SearchResult([], f"it could not go on ({error})")

    def _shrunk(self, problem: Problem) -> SearchResult:
        skill = problem.artifact
        assert isinstance(skill, Shrinkable)
        outline = Outline(skill.snapshot)
        editor = Editor(problem.proposer.model) if problem.proposer else None
        files = [path for path in outline.files if path == MAIN or skill.may_edit(path)]
        coverage = Coverage(outline, files, problem.scorer, problem.tasks, editor)
        gone = self._choose_cuts(coverage)
        worths = coverage.worths

        redundant = {each for each in gone if worths[each].status == "redundant"}
        steps = [_cut(outline, redundant, worths), _cut(outline, gone, worths)]
        if editor:
            left = [each for each in coverage.removable if each not in gone]
            wordings = _shorter_wordings(problem, editor, left, steps[-1])
            steps.append(_with_those_that_hold(problem, coverage, steps[-1], wordings))
        if not skill.count.with_linked_files:
            steps.append(_with_those_that_hold(problem, coverage, steps[-1], _moves(skill, coverage, steps[-1])))

        stop_reason = "the budget ran out" if coverage.ablation.out_of_budget else "every passage was weighed"
        return SearchResult(
            _finalists(problem, skill, steps), stop_reason, passages=worths, notes=tuple(coverage.notes)
        )

    def _choose_cuts(self, coverage: Coverage) -> set[Passage]:
        """The tasks must hold on exactly what is left, which can show more passages to be needed."""
        # Tasks that need nothing would let everything go.
        cut_untested = self.cut_untested and bool(coverage.ablation.kept)

        def may_go(passage: Passage) -> bool:
            worth = coverage.worth(passage)
            return worth.status == "redundant" or (cut_untested and worth == UNTESTED)

        # Cutting all of a file would stage an empty one. It stays whole, and goes unread if its pointer is cut.
        staying = {each.file for each in coverage.outline.passages if not may_go(each)} | {MAIN}
        gone = {each for each in coverage.removable if may_go(each) and each.file in staying}
        coverage.ablation.settle([each for each in coverage.removable if each not in gone], exactly=True)
        return set(filter(may_go, gone))


def _finalists(problem: Problem, skill: Shrinkable, steps: Sequence[Candidate]) -> list[Finalist]:
    """The steps that save enough, the last first."""
    size = skill.count.of(skill.snapshot)
    parent = Candidate(skill.snapshot)
    finalists: list[Finalist] = []
    for step in dict.fromkeys(steps):
        tokens = skill.count.of(step.snapshot)
        if tokens >= size or not skill_body(step.text).strip():
            continue
        if size - tokens < _WORTH_A_PROOF * size:
            why = f"it saves {plural(size - tokens, 'token')}, which is under {_WORTH_A_PROOF:.0%}"
            problem.ledger.record(step, "rejected", why, parents=[parent])
            continue
        problem.ledger.record(step, "accepted", plural(tokens, "token"), parents=[parent])
        finalists.insert(0, Finalist(step))
        parent = step
    return finalists


def _cut(outline: Outline, gone: set[Passage], worths: Mapping[Passage, Worth]) -> Candidate:
    """Each passage goes in an edit of its own, so that a person can keep any one. Only pasted copies share one."""
    cut = outline.without(gone, apart=gone - Situations(outline).pasted_twice().keys())
    worth_at = {(passage.file, passage.start): worths[passage] for passage in gone}
    edits = []
    for edit in cut.edits:
        places = [(edit.file, line) for line in range(edit.start, edit.end)]
        edits.append(replace(edit, why=_why([worth_at[place] for place in places if place in worth_at])))
    return replace(cut, edits=tuple(edits))


def _why(inside: Sequence[Worth]) -> str:
    if not inside:
        return "Cuts a heading with nothing left under it."
    if len(inside) == 1:
        return f"Cuts 1 {inside[0].status} passage. {inside[0].why}"
    return f"Cuts {plural(len(inside), 'passage')} that were pasted twice."


@dataclass(frozen=True)
class _Shortening:
    """Edits that stand or fall together, and the passages that they touch."""

    passages: Sequence[Passage]
    edits: Sequence[Edit]


def _shorter_wordings(
    problem: Problem, editor: Editor, passages: Sequence[Passage], parent: Candidate
) -> list[_Shortening]:
    """Even a needed passage may hold a rule that no task checks, so every new wording must keep its meaning."""
    offered = {}
    refused = {}
    for passage, wording in editor.shorter(passages).items():
        text = _as_saved(wording, passage, parent.newline(passage.file))
        if len(text.encode()) < len(passage.text.encode()):
            offered[passage] = text
            if lost := lost_in(passage.text, text):
                refused[passage] = lost
    faithful = editor.faithful({passage: text for passage, text in offered.items() if passage not in refused})
    changes = []
    for passage, text in offered.items():
        if passage in faithful:
            edit = Edit(passage.start, passage.end, text, "Says it in fewer words.", file=passage.file)
            changes.append(_Shortening([passage], [edit]))
        else:
            reason = refused.get(passage, "a second reading did not find the same meaning")
            problem.ledger.drop(parent, f"- {one_line(passage.text, 300)}\n+ {one_line(text, 300)}", one_line(reason))
    return changes


def _as_saved(wording: str, passage: Passage, newline: str) -> str:
    """The new wording with the file's line ends, and with the passage's BOM and its ending."""
    text = plain(wording).strip("\n").rstrip().replace("\n", newline)
    if passage.text.startswith(BOM):
        text = BOM + text
    return text + passage.text[len(passage.text.rstrip("\r\n")) :]


def _applied(parent: Candidate, changes: Collection[_Shortening]) -> Candidate:
    edits = [edit for change in changes for edit in change.edits]
    kept = [old for old in parent.edits if not any(map(old.overlaps, edits))]
    return Candidate(parent.baseline, tuple(sorted((*kept, *edits), key=lambda edit: (edit.file, edit.start))))


def _with_those_that_hold(
    problem: Problem, coverage: Coverage, parent: Candidate, changes: Sequence[_Shortening]
) -> Candidate:
    """Tries them all at once, and takes back those that cost a task."""
    if not problem.scorer.admits(_applied(parent, changes).snapshot):
        changes = [change for change in changes if problem.scorer.admits(_applied(parent, [change]).snapshot)]
    sifting = _Sifting(problem, coverage.ablation, parent, changes)
    with suppress(BudgetError):  # The gate runs the tasks that are left.
        sifting.take_back_the_guilty()
        sifting.try_again([change for change in changes if change not in sifting.kept])
    return _applied(parent, sifting.kept)


class _Sifting:
    def __init__(self, problem: Problem, ablation: Ablation, parent: Candidate, changes: Sequence[_Shortening]) -> None:
        self._ledger = problem.ledger
        self._ablation = ablation
        self._parent = parent
        self.kept = list(changes)
        witnesses = (task_id for needing in ablation.needed.values() for task_id in needing)
        self._task_ids = list(dict.fromkeys((*witnesses, *ablation.holding)))
        """The likeliest to fail come first."""

    def take_back_the_guilty(self) -> None:
        """Those nearest to a lost task go, twice as many each time. That can tip another task, so all run again."""
        while self.kept and (task_id := self._first_lost(self.kept)):
            nearest = self._by_nearness(self.kept, task_id)
            back = 1
            while back < len(nearest) and self._fails(nearest[back:], task_id):
                back *= 2
            self.kept = nearest[back:]

    def try_again(self, changes: Sequence[_Shortening]) -> None:
        """Most of those that went were innocent. Each half that loses no task comes back."""
        if len(changes) > 1:
            for half in (changes[: len(changes) // 2], changes[len(changes) // 2 :]):
                if self._first_lost([*self.kept, *half]):
                    self.try_again(half)
                else:
                    self.kept += half

    def _first_lost(self, changes: Sequence[_Shortening]) -> str | None:
        for task_id in list(self._task_ids):
            if self._fails(changes, task_id):
                self._task_ids.remove(task_id)
                if not self._fails((), task_id):
                    self._task_ids.insert(0, task_id)
                    version = _applied(self._parent, changes)
                    why = f"it failed {task_id}"
                    self._ledger.record(version, "rejected", why, parents=[self._parent], broke=[task_id])
                    return task_id
        return None

    def _fails(self, changes: Sequence[_Shortening], task_id: str) -> bool:
        run = (_applied(self._parent, changes).snapshot, task_id)
        return not any(self._ablation.held_on([run])[0] for _ in range(_FAILURES_IN_A_ROW))

    def _by_nearness(self, changes: Sequence[_Shortening], task_id: str) -> list[_Shortening]:
        affinity = self._ablation.affinity.of(task_id)
        needed = self._ablation.needed

        def nearness(change: _Shortening) -> tuple[bool, float]:
            return max((task_id in needed.get(each, ()), affinity.get(each, 0.0)) for each in change.passages)

        return sorted(changes, key=nearness, reverse=True)


def _moves(skill: Skill, coverage: Coverage, parent: Candidate) -> list[_Shortening]:
    """Only a section that some task needs, so that the gate shows that the agent finds it there."""
    ablation = coverage.ablation
    affinities = {task_id: ablation.affinity.of(task_id) for task_id in ablation.holding}
    closest = {task_id: max(found, key=found.__getitem__, default=None) for task_id, found in affinities.items()}
    found: dict[str, _Shortening] = {}
    for heading, passages in _sections(coverage.outline).items():
        needing = {task_id for each in passages for task_id in ablation.needed.get(each, ())}
        users = needing | {task_id for task_id, passage in closest.items() if passage in passages}
        # A rule that nothing tests would go unread, and no task would notice.
        must_stay = any(each.protected or (is_firm(each.text) and each not in ablation.needed) for each in passages)
        title = one_line(heading.text.split("\n")[0].strip("# \r"))
        slug = "-".join(re.findall(r"[^\W_]+", title.lower()))[:50]
        path = f"references/{slug or 'detail'}.md"
        free = path not in skill.files and path not in found and skill.may_edit(path)
        if needing and len(users) <= _RARELY * len(ablation.holding) and free and not must_stay:
            found |= _move(parent, heading, passages, title, path)
    return list(found.values())


def _sections(outline: Outline) -> dict[SkillHeading, list[Passage]]:
    """The passages under each `##` heading of SKILL.md."""
    sections = defaultdict(list)
    for passage in outline.passages:
        for heading in passage.headings:
            if passage.file == MAIN and heading.level == 2:
                sections[heading].append(passage)
    return sections


def _move(
    parent: Candidate, heading: SkillHeading, passages: list[Passage], title: str, path: str
) -> dict[str, _Shortening]:
    start = heading.start
    end = passages[-1].end
    inside = [each for each in parent.edits if each.file == MAIN and each.start < end and start < each.end]
    end = max([end, *(each.end for each in inside)])
    lines = split_lines(parent.baseline.text)
    section = Snapshot("".join(lines[start:end]))
    # It moves in its own words: it is seldom paid for, and the report can then show it unchanged.
    shifted = tuple(Edit(each.start - start, each.end - start, "") for each in inside if not each.text)
    text = Candidate(section, shifted).text
    newline = parent.newline()
    if estimate_tokens(text) < _WORTH_A_READ or any(each.start < start for each in inside):
        return {}
    pointer = f"{heading.text}{newline}When the task involves this, first read [{path}]({path}).{newline}"
    if not lines[end - 1].strip():
        pointer += newline
    why = f'Moves "{title}", which few tasks need, into {path}.'
    return {path: _Shortening(passages, [Edit(start, end, pointer, why), Edit(0, 0, text, why, file=path)])}
