"""A candidate that a person made, in the place of a search."""

from collections.abc import Sequence

from superqode_opt.search.leaks import LeakGuard
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.skill import Artifact
from superqode_opt.tasks.task import TaskFile

WAS_GIVEN = "the candidate was given"


def objections(artifact: Artifact, candidate: Candidate, written: Sequence[Edit], tasks: TaskFile) -> list[str]:
    """Why it may not even run. `written` are those of its edits that the person wrote."""
    if not candidate.edits:
        return ["is the same as the baseline, so there is nothing to stage."]
    # Each split alone, as the gate sees them: words that a held-out task shares are still a held-in task's.
    guards = [LeakGuard(artifact.snapshot.all_text, tasks.in_split(split)) for split in ("held-in", "all")]
    leaks = dict.fromkeys(filter(None, (guard.leak(edit.text) for guard in guards for edit in written)))
    copied = [f"No task could show a gain fairly, because {leak}. Reword that." for leak in leaks]
    return [*artifact.violations(candidate.snapshot), *copied]
