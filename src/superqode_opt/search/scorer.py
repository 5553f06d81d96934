"""An engine's only way to run tasks."""

from collections.abc import Iterable, Sequence
from itertools import count, takewhile

from superqode_opt.artifacts.artifact import Artifact
from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.errors import BudgetError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.experiment.arm import Arm, Rollout
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.tasks.task import Task

_COST_MARGIN = 1.25
"""Candidates are longer than the baseline, so later rollouts cost more than those seen so far."""


class OutOfBoundsError(SuperqodeOptError):
    """The text may not run. Nothing was spent on it."""


class Scorer:
    """Runs held-in tasks within the search's cap. A result that the run already has is free."""

    def __init__(
        self, experiment: Experiment, arm: Arm, artifact: Artifact, tasks: Sequence[Task], baseline: Scorecard
    ) -> None:
        self._experiment, self._artifact = experiment, artifact
        self._tasks = {task.id: task for task in tasks}
        self._ceiling = max(experiment.ceiling(Rollout(arm, task)) for task in tasks)
        self._checked = {arm.snapshot: arm}
        """The versions that are known to be within bounds."""
        self._baseline_arm = arm
        self.baseline = baseline
        self.solved = dict.fromkeys(baseline.with_status("passed")).keys()
        """By the baseline."""

    @property
    def remaining(self) -> int:
        """Rollouts left. Under a cost cap, that is what the gate and the proof can spare."""
        budget = self._experiment.budget
        if budget.max_cost is None or not budget.cost:
            return budget.left("search")
        each = _COST_MARGIN * budget.cost / budget.taken.total()
        affordable = int((budget.max_cost - budget.cost - self._ceiling) / each)
        reserved = budget.left("winner", "reruns", "proof", "proof_reruns")
        return max(0, min(budget.left("search"), affordable - reserved))

    def score(self, text: Snapshot | str, task_ids: Iterable[str] | None = None) -> Scorecard:
        """One sample of each task, by default of all. Raises BudgetError or OutOfBoundsError, with nothing run."""
        outcomes = self.run(
            [(self._artifact.version(text), task_id) for task_id in (self._tasks if task_ids is None else task_ids)]
        )
        return Scorecard({outcome.task_id: (outcome,) for outcome in outcomes})

    def run(self, pairs: Sequence[tuple[Snapshot, str]], *, fresh: bool = False) -> list[Outcome]:
        """Run `(text, task id)` pairs at once. With `fresh`, each is a new sample."""
        rollouts = [
            Rollout(self._arm(text), self._tasks[task_id], len(self.samples(text, task_id)) if fresh else 0)
            for text, task_id in pairs
        ]
        for text in dict.fromkeys(text for text, _ in pairs if text not in self._checked):
            if violations := self._artifact.violations(text):
                raise OutOfBoundsError(f"The candidate is out of bounds: {violations[0]}")
            self._checked[text] = self._arm(text)
        if (needed := self._experiment.needed(rollouts)) > self.remaining:
            raise BudgetError(f"The search has {self.remaining} rollouts left, and {needed} are needed.")
        return self._experiment.run(rollouts, "search")

    def _arm(self, text: Snapshot) -> Arm:
        return self._checked.get(text) or self._baseline_arm.running(text)

    def admits(self, text: Snapshot) -> bool:
        return text in self._checked or not self._artifact.violations(text)

    def samples(self, text: Snapshot, task_id: str) -> list[Outcome]:
        """What has been measured so far."""
        known = (self._experiment.known(Rollout(self._arm(text), self._tasks[task_id], sample)) for sample in count())
        return [outcome for outcome in takewhile(bool, known) if outcome]

    def unmeasured(self, text: Snapshot) -> int:
        """How many rollouts the gate would need for this text."""
        return self._experiment.needed(self._experiment.first_pass(self._arm(text), list(self._tasks.values())))

    def is_safe(self, text: Snapshot) -> bool:
        """It has passed every task that the baseline solves."""
        return all(any(outcome.passed for outcome in self.samples(text, task_id)) for task_id in self.solved)

    def cost_of_fallback(self, texts: Sequence[Snapshot]) -> int:
        """What it takes to gate the best safe text, should the first one fail."""
        safe = next((text for text in texts if self.is_safe(text)), None)
        return 0 if safe is None or safe == texts[0] else self.unmeasured(safe)

    def best_versions(self) -> list[Snapshot]:
        """The texts that beat the baseline on the tasks that they have run, by the most first."""

        def gain(text: Snapshot) -> float:
            measured = ((task_id, self.samples(text, task_id)) for task_id in self._tasks)
            return sum(found[0].score - self.baseline.mean_score(task_id) for task_id, found in measured if found)

        gains = {text: gain(text) for text in self._checked if text != self._artifact.snapshot}
        return sorted((text for text in gains if gains[text] > 0), key=lambda text: -gains[text])

    def affordable(self, pairs: Iterable[tuple[Snapshot, str]], *, keep: int = 0) -> list[tuple[Snapshot, str]]:
        """The first pairs that fit, with `keep` rollouts held back."""
        room, fitting = self.remaining - keep, []
        for pair in pairs:
            if not self.samples(*pair):
                if room <= 0:
                    continue
                room -= 1
            fitting.append(pair)
        return fitting
