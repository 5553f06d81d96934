"""The search of `skills shrink`: cut, then reword, then move. Each step is a finalist, in case the next one fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.text import plural
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.scorer import OutOfBoundsError
from superqode_opt.search.shrinking.coverage import UNTESTED, Coverage
from superqode_opt.search.shrinking.cuts import Situations
from superqode_opt.search.shrinking.editor import Editor
from superqode_opt.search.shrinking.savings import moves, shorter_wordings, with_those_that_hold
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.passages import Outline, Passage, Worth
from superqode_opt.skill.skill import Shrinkable, skill_body
from superqode_opt.skill.snapshot import MAIN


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
            wordings = shorter_wordings(problem, editor, left, steps[-1])
            steps.append(with_those_that_hold(problem, coverage, steps[-1], wordings))
        if not skill.count.with_linked_files:
            steps.append(with_those_that_hold(problem, coverage, steps[-1], moves(skill, coverage, steps[-1])))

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

        coverage.ablation.settle([each for each in coverage.removable if not may_go(each)], exactly=True)
        return set(filter(may_go, coverage.removable))


def _finalists(problem: Problem, skill: Shrinkable, steps: Sequence[Candidate]) -> list[Finalist]:
    """The steps that save something, the last first."""
    size = skill.count.of(skill.snapshot)
    parent = Candidate(skill.snapshot)
    finalists: list[Finalist] = []
    for step in dict.fromkeys(steps):
        tokens = skill.count.of(step.snapshot)
        if tokens < size and skill_body(step.text).strip():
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
