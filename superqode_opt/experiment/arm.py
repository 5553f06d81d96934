"""One side of a comparison, and one attempt of it at a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from superqode_opt.core.files import digest
from superqode_opt.experiment.journal import RolloutKey
from superqode_opt.gate.samples import Draw
from superqode_opt.harness.runner import Grader, Runner
from superqode_opt.skill.document import reworded
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

_RETRY = "retry"


@dataclass(frozen=True, eq=False)
class Arm:
    """A snapshot and the harness that runs it. Without the skill is an arm, and so is another model."""

    runner: Runner
    snapshot: Snapshot
    name: str = ""
    """Tells the runners of one experiment apart. Where there is only one, it needs none."""
    model: str = ""
    """What answers its tasks, as plans and reports name it."""
    rewords: str = ""
    """The key of the arm of which this is a harmless rewording. Its samples are filed under that one."""
    others: Mapping[str, Runner] = field(default_factory=dict)
    """In a search, the harness on each other model. A task's copy for that model runs on that arm."""

    @cached_property
    def key(self) -> str:
        if self.rewords:
            return self.rewords
        return digest(self.name, self.snapshot.digest) if self.name else self.snapshot.digest

    def grader(self, task: Task) -> Grader:
        return self.on(task.model).runner.grader(self.snapshot, task)

    def running(self, snapshot: Snapshot) -> "Arm":
        return replace(self, snapshot=snapshot)

    def on(self, model: str) -> "Arm":
        """The same snapshot on one of the `others`. Any other name gives this arm."""
        return self._on_others.get(model, self)

    @cached_property
    def _on_others(self) -> dict[str, "Arm"]:
        return {model: replace(self, runner=runner, model=model, others={}) for model, runner in self.others.items()}


@dataclass(frozen=True, slots=True)
class Order:
    """Asks for one rollout of an arm on a task."""

    arm: Arm
    task: Task
    sample: int = 0
    series: str = ""
    """Samples of different series are never mistaken for each other. The gate's re-runs have their own."""

    def __post_init__(self) -> None:
        if self.task.model:
            object.__setattr__(self, "arm", self.arm.on(self.task.model))

    @property
    def cacheable(self) -> bool:
        """No search sees a sample that confirms a gain, so it is as fresh in a later run. A re-run must be new."""
        return self.series in ("", "confirm")

    @property
    def key(self) -> RolloutKey:
        return self.arm.key, self.task.id, f"{self.series}{self.sample}"

    def retry(self) -> "Order":
        """The one further try that a sample gets after an error."""
        return replace(self, series=self.series + _RETRY)

    def first_try(self) -> "Order":
        return replace(self, series=self.series.removesuffix(_RETRY))


class Sides:
    """Turns a decision's draws into rollouts."""

    def __init__(self, baseline: Arm, candidate: Arm, tasks: Sequence[Task], reword: bool) -> None:
        self.baseline = baseline
        self._arms = {"baseline": baseline, "candidate": candidate}
        self._tasks = {task.id: task for task in tasks}
        self._reword = reword

    def rollout(self, draw: Draw) -> Order:
        arm = self._arms[draw.side]
        if self._reword and draw.reworded:
            # Each task has its own order of wordings, so that one lucky wording cannot lift many tasks at once.
            number = 2 * draw.number + (draw.series == "confirm")
            text = reworded(arm.snapshot.text, draw.task_id, number)
            arm = replace(arm, snapshot=arm.snapshot.with_text(text), rewords=arm.key)
        order = Order(arm, self._tasks[draw.task_id], draw.number, draw.series)
        if draw.retry:
            return order.retry()
        return order
