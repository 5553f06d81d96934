"""What a run tells whoever is watching it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Plan:
    """What a command is about to spend, or would with `--live`."""

    subject: str
    model: str
    held_in: int
    held_out: int
    expected_rollouts: int
    most_rollouts: int
    search_rollouts: int | None = None
    proposer: str | None = None
    judge: str | None = None
    judge_calls: int = 0
    """The most that there can be."""
    expected_cost: float | None = None
    max_cost: float | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Progress:
    phase: str
    spent: int
    budget: int
    """The most rollouts that the run may spend."""
    best_score: float | None = None
    seconds_left: float | None = None
    """At most, at the pace so far."""


class Monitor:
    """Watches a run. This one ignores it; raise CancelledError from a subclass to stop the run."""

    def planned(self, plan: Plan) -> None:
        """Called once, before anything is spent."""

    def progressed(self, progress: Progress) -> None:
        """Called on the run's own thread, after each rollout and at each change of phase."""
