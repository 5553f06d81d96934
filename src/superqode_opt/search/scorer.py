"""An engine's only way to run tasks."""

from collections.abc import Iterable, Sequence
from itertools import count, takewhile

from superqode_opt.artifacts.artifact import Artifact
from superqode_opt.core.errors import BudgetError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.experiment.experiment import Experiment, Rollout
from superqode_opt.tasks.task import Task

_COST_MARGIN = 1.25
"""Candidates are longer than the baseline, so later rollouts cost more than those seen so far."""


class OutOfBoundsError(SuperqodeOptError):
    """The text may not run. Nothing was spent on it."""


class Scorer:
    """Runs held-in tasks within the search's cap. A result that the run already has is free."""

    def __init__(self, evaluator: Experiment, artifact: Artifact, tasks: Sequence[Task], baseline: Scorecard) -> None:
        self._evaluator, self._artifact = evaluator, artifact
        self._tasks = {task.id: task for task in tasks}
        self._ceiling = max(evaluator.ceiling(Rollout(artifact.text, task)) for task in tasks)
        self._checked = {artifact.text: None}
        self.baseline = baseline
        self.solved = dict.fromkeys(baseline.with_status("passed")).keys()
        """By the baseline."""

    @property
    def remaining(self) -> int:
        """Rollouts left. Under a cost cap, that is what the gate and the proof can spare."""
        budget = self._evaluator.budget
        if budget.max_cost is None or not budget.cost:
            return budget.left("search")
        each = _COST_MARGIN * budget.cost / budget.taken.total()
        affordable = int((budget.max_cost - budget.cost - self._ceiling) / each)
        reserved = budget.left("winner", "reruns", "proof", "proof_reruns")
        return max(0, min(budget.left("search"), affordable - reserved))

    def score(self, text: str, task_ids: Iterable[str] | None = None) -> Scorecard:
        """One sample of each task, by default of all. Raises BudgetError or OutOfBoundsError, with nothing run."""
        outcomes = self.run([(text, task_id) for task_id in (self._tasks if task_ids is None else task_ids)])
        return Scorecard({outcome.task_id: (outcome,) for outcome in outcomes})

    def run(self, pairs: Sequence[tuple[str, str]], *, fresh: bool = False) -> list[Outcome]:
        """Run `(text, task id)` pairs at once. With `fresh`, each is a new sample."""
        rollouts = [
            Rollout(text, self._tasks[task_id], len(self.samples(text, task_id)) if fresh else 0)
            for text, task_id in pairs
        ]
        for text in dict.fromkeys(text for text, _ in pairs if text not in self._checked):
            if violations := self._artifact.violations(text):
                raise OutOfBoundsError(f"The candidate is out of bounds: {violations[0]}")
            self._checked[text] = None
        if (needed := self._evaluator.needed(rollouts)) > self.remaining:
            raise BudgetError(f"The search has {self.remaining} rollouts left, and {needed} are needed.")
        return self._evaluator.run(rollouts, "search")

    def admits(self, text: str) -> bool:
        return text in self._checked or not self._artifact.violations(text)

    def samples(self, text: str, task_id: str) -> list[Outcome]:
        """What has been measured so far."""
        known = (self._evaluator.known(Rollout(text, self._tasks[task_id], sample)) for sample in count())
        return [outcome for outcome in takewhile(bool, known) if outcome]

    def unmeasured(self, text: str) -> int:
        """How many rollouts the gate would need for this text."""
        return self._evaluator.needed(self._evaluator.first_pass(text, list(self._tasks.values())))

    def is_safe(self, text: str) -> bool:
        """It has passed every task that the baseline solves."""
        return all(any(outcome.passed for outcome in self.samples(text, task_id)) for task_id in self.solved)

    def cost_of_fallback(self, texts: Sequence[str]) -> int:
        """What it takes to gate the best safe text, should the first one fail."""
        safe = next((text for text in texts if self.is_safe(text)), None)
        return 0 if safe is None or safe == texts[0] else self.unmeasured(safe)

    def best_texts(self) -> list[str]:
        """The texts that beat the baseline on the tasks that they have run, by the most first."""

        def gain(text: str) -> float:
            measured = ((task_id, self.samples(text, task_id)) for task_id in self._tasks)
            return sum(found[0].score - self.baseline.mean_score(task_id) for task_id, found in measured if found)

        gains = {text: gain(text) for text in self._checked if text != self._artifact.text}
        return sorted((text for text in gains if gains[text] > 0), key=lambda text: -gains[text])

    def affordable(self, pairs: Iterable[tuple[str, str]], *, keep: int = 0) -> list[tuple[str, str]]:
        """The first pairs that fit, with `keep` rollouts held back."""
        room, fitting = self.remaining - keep, []
        for pair in pairs:
            if not self.samples(*pair):
                if room <= 0:
                    continue
                room -= 1
            fitting.append(pair)
        return fitting
