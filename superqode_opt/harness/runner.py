"""What the pipeline needs from anything that runs tasks."""

from dataclasses import dataclass
from typing import Protocol

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.usage import Quote
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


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


class Runner(Protocol):
    """Runs and grades one rollout, from several threads at once."""

    @property
    def fingerprint(self) -> str:
        """Changes with everything besides the artifact and the task that can change an outcome."""

    def readiness(self, snapshot: Snapshot) -> Readiness: ...

    def open(self) -> None:
        """Raises where it cannot run live, and spends nothing."""

    def run(self, snapshot: Snapshot, task: Task) -> Outcome:
        """A rollout that ran but cannot be graded is an outcome. UnavailableError and FatalError are raised."""

    def quote(self, snapshot: Snapshot, task: Task) -> Quote | None:
        """What that rollout would cost, or None where a price is unknown."""

    def close(self) -> None: ...
