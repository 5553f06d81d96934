"""Which of a candidate's edits breaks a task: each is left out in turn, until the task comes back."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.gate.trial import Trial
from superqode_opt.skill.candidate import Edit
from superqode_opt.skill.skill import Artifact
from superqode_opt.tasks.task import Task

FEW_BREAKS = 3
"""No more broken tasks than these are traced to their edits."""
_TRIES = 3
_PASSES_THAT_CONVICT = 2


@dataclass(frozen=True)
class Blame:
    artifact: Artifact
    baseline: Arm
    run: Callable[[Sequence[Order]], Sequence[Outcome]]
    """Gives nothing where the budget cannot pay for them all."""

    def guilty_edits(self, trial: Trial) -> dict[Edit, tuple[str, ...]]:
        """Each with the tasks that it breaks. Where two edits would each break a task alone, neither is named."""
        edits = trial.candidate.edits
        broken = trial.comparison.broken
        if len(edits) == 1 and broken:
            return {edits[0]: broken}
        guilty: dict[Edit, tuple[str, ...]] = {}
        tasks = [task for task in trial.question.tasks if task.id in broken]
        for task in tasks[:FEW_BREAKS]:
            for edit in self._guilty_of(trial, task):
                guilty[edit] = (*guilty.get(edit, ()), task.id)
        return guilty

    def _guilty_of(self, trial: Trial, task: Task) -> list[Edit]:
        without = {}
        for edit in trial.candidate.edits:
            version = trial.candidate.without([edit]).snapshot
            if not self.artifact.violations(version):
                without[edit] = self.baseline.running(version)
        lost = trial.comparison.reruns[task.id].lost_checks
        passes: Counter[Edit] = Counter()
        for sample in range(_TRIES):
            suspects = list(passes or without)
            outcomes = self.run([Order(without[edit], task, sample) for edit in suspects])
            passes.update(edit for edit, outcome in zip(suspects, outcomes, strict=False) if _keeps(outcome, lost))
            if guilty := [edit for edit in passes if passes[edit] >= _PASSES_THAT_CONVICT]:
                return guilty
        return []


def _keeps(outcome: Outcome, check_ids: Sequence[str]) -> bool:
    """With no ids, it is the whole task that was lost."""
    if not check_ids:
        return outcome.passed
    return {check.id for check in outcome.checks if check.passed}.issuperset(check_ids)
