"""The caps on what a run really pays: whether the next call may start, and what happens at the cost cap."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.errors import CapError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import dollars
from superqode_opt.experiment.journal import Journal

CAP_WITHOUT_AN_ESTIMATE = 10.0
_LEAST_DEFAULT_CAP = 2.0
_ROOM_FOR_A_DEARER_ONE = 2
"""Times the dearest rollout so far."""


def default_cap(estimate: float | None, *, whole: bool = True) -> float:
    """Twice the estimate. One that is not `whole` leaves out a model whose price is unknown."""
    least = _LEAST_DEFAULT_CAP if whole and estimate is not None else CAP_WITHOUT_AN_ESTIMATE
    return max(least, in_cents(2 * (estimate or 0.0)))


def in_cents(amount: float) -> float:
    """Rounded up, so that a cap that is named is enough."""
    return math.ceil(round(amount * 100, 6)) / 100


@dataclass(frozen=True, slots=True)
class Rate:
    """What one rollout should take, with its judge."""

    cost: float | None = None
    seconds: float | None = None
    dearest: float | None = None
    """Of the stored rollouts that the figures come from. None where they are guessed from the prompts."""


@dataclass(frozen=True, slots=True)
class Caps:
    """On all that the run has paid for, over every time that it was resumed."""

    rollouts: int | None = None
    cost: float | None = None
    kind: Literal["firm", "default", "raised"] = "firm"
    """Only a cost cap that the run was started with is firm. Any other changes nothing until it is reached."""
    rate: Rate = Rate()
    planned: int = 0
    """The rollouts that the plan expects."""


class Purse:
    """Holds money for each call in flight, by what rollouts have really cost."""

    def __init__(self, journal: Journal, caps: Caps, monitor: Monitor) -> None:
        self._journal = journal
        self._monitor = monitor
        self._caps = caps
        self._cap = math.inf if caps.cost is None else caps.cost
        self._dearest = caps.rate.dearest
        self._total = 0.0
        self._count = 0
        self.is_firm = caps.cost is not None and caps.kind == "firm"
        self.estimate = 0.0
        """The latest estimate of the whole run."""

    @property
    def spent(self) -> float:
        return (self._journal.cost or 0.0) + self._journal.unseen_cost

    @property
    def cap(self) -> float | None:
        return None if math.isinf(self._cap) else self._cap

    @property
    def left(self) -> float:
        return self._cap - self.spent

    def note(self, cost: float) -> None:
        """What a rollout has cost."""
        if cost:
            self._total += cost
            self._count += 1
            self._dearest = max(self._dearest or 0.0, cost)

    def grant(self, ceiling: float, least: float, held: Collection[float], starting: int) -> float | None:
        """The money to hold for work that costs `ceiling` at most, or None if it must wait for the work in flight.

        Under a firm cap the `starting` jobs share all that is free, so that only a tight cap cuts a rollout short.
        """
        if not held:
            usual = self._dearest if self.is_firm and self._dearest else self._expected
            self.require(min(ceiling, max(least, usual)), "the next rollout")
        free = self.left - sum(held)
        share = max(least, self.share_of(ceiling))
        if held and share > free:
            return None
        if not self.is_firm:
            return share
        return min(ceiling, free, max(share, free / starting))

    def share_of(self, ceiling: float) -> float:
        """What work that costs this much at most is taken to cost, until it has been paid for."""
        if not self.is_firm:
            return min(ceiling, self._expected)
        if self._dearest is None:  # Nothing shows yet how far off the guess is.
            return ceiling
        return min(ceiling, _ROOM_FOR_A_DEARER_ONE * max(self._dearest, self._caps.rate.cost or 0.0))

    @property
    def _expected(self) -> float:
        return self._total / self._count if self._count else self._caps.rate.cost or 0.0

    def require(self, cost: float, what: str) -> None:
        """Returns once the cap has room for it. Only the default cap is raised by asking."""
        if cost <= self.left:
            return
        estimate = self.estimate or self._expected * self._caps.planned
        higher = float(math.ceil(max(2 * self._cap, 2 * estimate, self.spent + 2 * cost)))
        if self._caps.kind == "default":
            reached = f"The run has spent {dollars(self.spent)}, and {what} could pass its default cap"
            reached += f" of {dollars(self._cap)}."
            if self._monitor.allows(f"{reached}\nGo on, up to {dollars(higher)}?"):
                self._cap = higher
                return
            raise CapError(reached, higher)
        spent = f"The run has spent {dollars(self.spent)}"
        raise CapError(f"{spent}, and {what} could take it past --max-cost {self._cap:g}.", higher)
