"""An engine's only way to run tasks."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count, islice, takewhile

from superqode_opt.core.errors import BudgetError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.core.rollout import Rollout
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.gate.samples import Pair
from superqode_opt.skill.document import EMPTY_SENTENCES, reworded
from superqode_opt.skill.skill import Artifact, Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


class OutOfBoundsError(SuperqodeOptError):
    """The text may not run. Nothing was spent on it."""


class Scorer:
    """Runs held-in tasks within the search's cap. A result that the run already has is free."""

    def __init__(
        self, experiment: Experiment, arm: Arm, artifact: Artifact, tasks: Sequence[Task], baseline: Scorecard
    ) -> None:
        self._experiment = experiment
        self._artifact = artifact
        self._tasks = {task.id: task for task in tasks}
        self._checked = {arm.snapshot: arm}
        """The versions that are known to be within bounds."""
        self._baseline_arm = arm
        self.baseline = baseline
        self.solved = dict.fromkeys(baseline.with_status("passed")).keys()
        """By the baseline."""
        typical = map(baseline.typical, self._tasks)
        self.breakable = [each.task_id for each in typical if each.passed or any(one.passed for one in each.checks)]
        """The tasks on which the baseline passes a check."""

    @property
    def remaining(self) -> int:
        """Rollouts left. Under a cost cap, that is what the gate and the proof can spare."""
        return self._experiment.budget.affordable("search")

    @property
    def spent(self) -> int:
        return self._experiment.budget.taken["search"]

    def score(self, text: Snapshot | str, task_ids: Iterable[str] | None = None) -> Scorecard:
        """One sample of each task, by default of all. Raises BudgetError or OutOfBoundsError, with nothing run."""
        outcomes = self.run(
            [(self._artifact.version(text), task_id) for task_id in (self._tasks if task_ids is None else task_ids)]
        )
        return Scorecard({outcome.task_id: (outcome,) for outcome in outcomes})

    def run(self, pairs: Sequence[tuple[Snapshot, str]], *, anew: bool = False) -> list[Outcome]:
        """The first sample of each version on its task, all at once. With `anew`, the first that it has not had."""
        rollouts = [self._rollout(version, each, self._unused(version, each) if anew else 0) for version, each in pairs]
        for version in dict.fromkeys(version for version, _ in pairs if version not in self._checked):
            if violations := self._artifact.violations(version):
                raise OutOfBoundsError(f"The candidate is out of bounds: {violations[0]}")
            self._checked[version] = self._arm(version)
        if (needed := self._experiment.needed(rollouts)) > self.remaining:
            raise BudgetError(f"The search has {self.remaining} rollouts left, and {needed} are needed.")
        return self._experiment.run(rollouts, "search", control=self._baseline_arm)

    def run_again(self, version: Snapshot, samples: Mapping[str, int]) -> list[Outcome]:
        """That sample of each task, as far as the budget goes."""
        rollouts = [self._rollout(version, *each) for each in islice(samples.items(), self.remaining)]
        return self._experiment.run(rollouts, "search", control=self._baseline_arm)

    def run_or_borrow(self, version: Snapshot, task_id: str, sample: int, share: float) -> Outcome:
        """The search pays while it can, and then that share of what may confirm a gain. Or BudgetError."""
        experiment = self._experiment
        order = self._rollout(version, task_id, sample)
        if experiment.known(order) or self.remaining:
            return experiment.run([order], "search", control=self._baseline_arm)[0]
        budget = experiment.budget
        borrowed = budget.taken["confirm"]
        may_borrow = borrowed < share * (borrowed + budget.room("confirm")[1])
        if may_borrow and (outcomes := experiment.run_if_spare([order], self._baseline_arm)):
            return outcomes[0]
        raise BudgetError("No rollouts are left to spare.")

    def _rollout(self, version: Snapshot, task_id: str, sample: int) -> Order:
        """A skill's later samples get a harmless rewording: at temperature 0 the same words give the same reply."""
        if sample and isinstance(self._artifact, Skill):
            past_the_gates = len(EMPTY_SENTENCES) + sample  # A wording that chose an edit must not also prove it.
            version = version.with_text(reworded(version.text, "search", past_the_gates))
        return Order(self._arm(version), self._tasks[task_id], sample)

    def _unused(self, version: Snapshot, task_id: str) -> int:
        return next(each for each in count() if not self._experiment.known(self._rollout(version, task_id, each)))

    def _arm(self, version: Snapshot) -> Arm:
        return self._checked.get(version) or self._baseline_arm.running(version)

    def rollout_of(self, outcome: Outcome) -> Rollout | None:
        """All that was said and made. None where the store no longer has it."""
        return self._experiment.keeper.store.rollout(outcome.rollout)

    def prefer(self, pairs: Sequence[Pair]) -> list[Preference]:
        """What the judge makes of each pair. It costs no rollout."""
        return self._experiment.prefer(self._baseline_arm, [(self._tasks[new.task_id], old, new) for old, new in pairs])

    def admits(self, version: Snapshot) -> bool:
        return version in self._checked or not self._artifact.violations(version)

    def samples(self, version: Snapshot, task_id: str) -> list[Outcome]:
        """What has been measured so far."""
        known = (self._experiment.known(Order(self._arm(version), self._tasks[task_id], sample)) for sample in count())
        return [outcome for outcome in takewhile(bool, known) if outcome]

    def gains_at_a_second_try(self, version: Snapshot) -> list[str]:
        """The tasks on which a second sample of it beat every sample of the baseline."""
        gains = []
        for task_id in self._tasks:
            second = self._experiment.known(self._rollout(version, task_id, 1))
            again = self._experiment.known(self._rollout(self._artifact.snapshot, task_id, 1))
            before = filter(None, (*self.baseline.samples[task_id], again))
            if second and all(second.score > each.score for each in before):
                gains.append(task_id)
        return gains

    def lead(self, version: Snapshot, rival: Scorecard) -> float:
        """In tasks, over those that it has run."""
        measured = ((task_id, self.samples(version, task_id)) for task_id in self._tasks)
        return round(sum(found[0].score - rival.mean_score(task_id) for task_id, found in measured if found), 9)

    def best_versions(self) -> list[Snapshot]:
        """Those that beat the baseline on the tasks that they have run, by the most first."""
        leads = {each: self.lead(each, self.baseline) for each in self._checked if each != self._artifact.snapshot}
        return sorted((each for each in leads if leads[each] > 0), key=lambda each: -leads[each])
