"""The search of `skills shrink`: cut, then reword, then move. Each step is a finalist, in case the next one fails."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.text import plural
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.scorer import OutOfBoundsError
from superqode_opt.search.shrinking.coverage import UNTESTED, Coverage
from superqode_opt.search.shrinking.editor import Editor
from superqode_opt.search.shrinking.moving import moves
from superqode_opt.search.shrinking.savings import shorter_wordings, with_those_that_hold
from superqode_opt.search.shrinking.worth import Worth
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.shrinkable import Shrinkable
from superqode_opt.skill.skill import skill_body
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
        skill, outline = problem.artifact, Outline(problem.artifact.snapshot)
        assert isinstance(skill, Shrinkable)
        editor = Editor(problem.proposer.model) if problem.proposer else None
        files = [path for path in outline.files if path == MAIN or skill.may_edit(path)]
        coverage = Coverage(outline, files, problem.scorer, problem.tasks, editor)
        ablation = coverage.ablation
        cut_untested = self.cut_untested and bool(ablation.kept)  # Tasks that need nothing would let everything go.

        def may_go(passage: Passage) -> bool:
            worth = coverage.worth(passage)
            return worth.status == "redundant" or (cut_untested and worth == UNTESTED)

        ablation.settle([each for each in coverage.removable if not may_go(each)], exactly=True)
        gone = set(filter(may_go, coverage.removable))
        left = [each for each in coverage.removable if each not in gone]
        worths = coverage.worths
        redundant = [each for each in gone if worths[each].status == "redundant"]
        steps = [_explained(outline.without(passages), worths) for passages in (redundant, gone)]
        if editor:
            wordings = shorter_wordings(problem, editor, left, steps[-1])
            steps.append(with_those_that_hold(problem, coverage, steps[-1], wordings))
        if not skill.count.with_linked_files:
            steps.append(with_those_that_hold(problem, coverage, steps[-1], moves(skill, coverage, steps[-1])))
        stop_reason = "the budget ran out" if ablation.out_of_budget else "every passage was weighed"

        size = skill.count.of(skill.snapshot)
        smaller = [
            each
            for each in dict.fromkeys(steps)
            if skill_body(each.text).strip() and skill.count.of(each.snapshot) < size
        ]
        for parent, step in zip([Candidate(skill.snapshot), *smaller], smaller, strict=False):
            problem.ledger.record(step, "accepted", plural(skill.count.of(step.snapshot), "token"), parents=[parent])
        return SearchResult(
            [Finalist(each) for each in reversed(smaller)], stop_reason, passages=worths, notes=tuple(coverage.notes)
        )


def _explained(cut: Candidate, worths: Mapping[Passage, Worth]) -> Candidate:
    def why(edit: Edit) -> str:
        inside = [
            worth for each, worth in worths.items() if each.file == edit.file and edit.start <= each.start < edit.end
        ]
        counts = Counter(worth.status for worth in inside)
        said = " and ".join(plural(count, f"{status} passage") for status, count in counts.items())
        return f"Cuts {said or 'a heading with nothing left under it'}." + (
            f" {inside[0].why}" if len(inside) == 1 else ""
        )

    return replace(cut, edits=tuple(replace(edit, why=why(edit)) for edit in cut.edits))
