"""What a run tells whoever is watching it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from superqode_opt.core.text import Scale, dollars, duration, format_score, plural

LINK_VARIABLE = "SUPERQODE_OPT_LINK"
"""Names an inherited socket. A command sends its progress there, and stops when the other end hangs up."""

_ACTIVITIES = {
    "draft": "Drafting",
    "measure": "Running the tasks",
    "search": "Trying edits",
    "prune": "Trimming edits",
    "gate": "Looking for harm",
    "choose": "Choosing the best",
    "prove": "Confirming",
}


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
    valset: int = 0
    """Examples that choose the winner on an open scale."""
    scale: Scale = "share"
    found_files: tuple[str, ...] = ()
    """The harness and the tasks, where the user did not name them."""
    confirm_rollouts: int = 0
    """Of `most_rollouts`, those that may go to confirming a gain."""
    servers: tuple[str, ...] = ()
    """The hosts and the unconfined programs that the run uses, each with the keys that it gets."""
    expected_seconds: float | None = None
    measured: bool = False
    """The cost and the time come from rollouts of these tasks, and not from a guess at their tokens."""
    has_default_cap: bool = False
    """The user did not choose `max_cost`."""
    search_model: str | None = None
    """Where the search does not run on `model`."""

    def cost_of(self, rollouts: int) -> float | None:
        """At this plan's mean. None where the price is not known."""
        return self.expected_cost and rollouts * self.expected_cost / self.expected_rollouts

    def price_of(self, rollouts: int) -> str:
        price = plural(rollouts, "rollout")
        if self.expected_cost:
            price += f" (about {dollars(self.cost_of(rollouts))})"
        return price

    def document(self) -> dict[str, object]:
        """What `--json` prints where the plan is all that a command gives."""
        return {"live": False, "status": "skipped", "plan": self}


@dataclass(frozen=True, slots=True)
class Progress:
    phase: str
    spent: int
    budget: int
    """The most rollouts that the run may spend."""
    best_score: float | None = None
    seconds_left: float | None = None
    """For the rollouts that are still expected, at the pace so far."""
    scale: Scale = "share"

    @property
    def activity(self) -> str:
        """The phase as a person is told it."""
        return _ACTIVITIES.get(self.phase, self.phase)

    @property
    def figures(self) -> str:
        parts = [f"{self.spent:,}/{self.budget:,} rollouts"]
        if self.best_score is not None:
            parts.append(f"best {format_score(self.best_score, self.scale)}")
        if self.seconds_left is not None:
            parts.append(f"about {duration(self.seconds_left)} left")
        return "  ".join(parts)

    def as_line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Progress":
        return cls(**json.loads(line))


class Monitor:
    """Watches a run. This one ignores it; raise CancelledError from a subclass to stop the run."""

    def planned(self, plan: Plan) -> None:
        """Called once, before anything is spent."""

    def replanned(self, plan: Plan) -> None:
        """Called after the first pass over the tasks, with the whole run's cost and time as they look now."""

    def allows(self, question: str) -> bool:
        """Called at the default cap. With nobody to ask, the run stops there."""
        return False

    def progressed(self, progress: Progress) -> None:
        """Called on the run's own thread, after each rollout and at each change of phase."""

    def previewed(self, blocks: Iterable[Any]) -> None:
        """Takes the place of `planned` in a job that runs no rollouts."""

    def noted(self, text: str) -> None:
        """Takes the place of `progressed` in a job that runs no rollouts."""

    def confirm(self, diff: str, question: str) -> bool:
        """Called before a live file is written. To call a Python function is to agree."""
        return True
