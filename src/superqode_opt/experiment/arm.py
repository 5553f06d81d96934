"""One side of a comparison, and one attempt of it at a task."""

from dataclasses import dataclass, replace
from functools import cached_property

from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.files import digest
from superqode_opt.experiment.journal import RolloutKey
from superqode_opt.harness.runner import Runner
from superqode_opt.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Arm:
    """A snapshot and the harness that runs it. Without the skill is an arm, and so is another model."""

    runner: Runner
    snapshot: Snapshot
    name: str = ""
    """Tells the runners of one experiment apart. Where there is only one, it needs none."""

    @cached_property
    def key(self) -> str:
        return digest(self.name, self.snapshot.digest) if self.name else self.snapshot.digest

    def running(self, snapshot: Snapshot) -> "Arm":
        return replace(self, snapshot=snapshot)


@dataclass(frozen=True, slots=True)
class Rollout:
    arm: Arm
    task: Task
    sample: int = 0
    series: str = ""
    """Samples of different series are never mistaken for each other. The gate's re-runs have their own."""

    @property
    def key(self) -> RolloutKey:
        return self.arm.key, self.task.id, f"{self.series}{self.sample}"
