"""A candidate that a person made, in the place of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.shrinking.worth import Worth
from superqode_opt.skill.artifact import Artifact
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Passage
from superqode_opt.tasks.task import TaskFile


@dataclass(frozen=True)
class GivenCandidate:
    candidate: Candidate
    passages: Mapping[Passage, Worth] = field(default_factory=dict)
    """What an earlier run found the baseline's passages to be worth."""
    leads: Mapping[Edit, tuple[str, ...]] = field(default_factory=dict)
    """The tasks on which to look for each edit's evidence."""

    def search(self, problem: Problem) -> SearchResult:
        return SearchResult([Finalist(self.candidate, self.leads)], "the candidate was given", passages=self.passages)


def objections(artifact: Artifact, candidate: Candidate, written: Sequence[Edit], tasks: TaskFile) -> list[str]:
    """Why it may not even run. `written` are those of its edits that the person wrote."""
    if not candidate.edits:
        return ["is the same as the baseline, so there is nothing to stage."]
    # Each split alone, as the gate sees them: words that a held-out task shares are still a held-in task's.
    guards = [LeakGuard(artifact.snapshot.all_text, tasks.in_split(split)) for split in ("held-in", "all")]
    leaks = dict.fromkeys(filter(None, (guard.leak(edit.text) for guard in guards for edit in written)))
    copied = [f"No task could show a gain fairly, because {leak}. Reword that." for leak in leaks]
    return [*artifact.violations(candidate.snapshot), *copied]
