"""What the pipeline needs from anything that runs tasks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.grader import Grader
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task, task_fingerprint


@dataclass(frozen=True, slots=True)
class Readiness:
    """What a plan says of a harness and the tasks that it was built for."""

    warnings: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()
    """`open` refuses with these."""
    judge: str | None = None
    tools: str = ""
    """What the agent can do, in a sentence for the proposer."""
    servers: tuple[str, ...] = ()
    """The hosts and the unconfined programs that it uses, each with the keys that it gets."""


class Runner(ABC):
    """Runs rollouts and grades them, from several threads at once. The defaults suit one that has no checks."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with everything besides the artifact and the task that can change an outcome."""

    @abstractmethod
    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        """One that ran and left nothing to grade has an `error`. UnavailableError and FatalError are raised."""

    @abstractmethod
    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        """Runs only the checks that the rollout has no grade for. A judge's outage is raised."""

    def run(self, snapshot: Snapshot, task: Task) -> Outcome:
        """Both steps at once, with nothing kept."""
        return self.grade(snapshot, task, self.roll_out(snapshot, task))

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        """Changes with all that can change a rollout, and not with what only grades it."""
        return digest(self.fingerprint, snapshot.digest, task_fingerprint(task))

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        return Grader(task)

    @property
    def runs_project_code(self) -> bool:
        """Whether it runs a program of the user's, which may import any file of the project."""
        return False

    def readiness(self, snapshot: Snapshot) -> Readiness:
        return Readiness()

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        """What that rollout would cost, or None where a price is unknown."""
        return None

    def open(self) -> None:  # noqa: B027 (most have nothing to open)
        """Raises where it cannot run live, and spends nothing."""

    def close(self) -> None:  # noqa: B027
        """Ends the rollouts in flight."""
