"""The caps. A budget shares the rollouts among a run's phases, and a purse holds the money that it really pays."""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.errors import BudgetError, CapError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import dollars
from superqode_opt.experiment.journal import Journal, Phase

CAP_WITHOUT_AN_ESTIMATE = 10.0
_LEAST_DEFAULT_CAP = 2.0
_ROOM_FOR_A_DEARER_ONE = 2
"""Times the dearest rollout so far."""
_COST_MARGIN = 1.25
"""Candidates are longer than the baseline."""


def rerun_pool(tasks: int, checks: int) -> int:
    """The most that one comparison spends on telling breaks from noise."""
    return min(28 * tasks, max(160, 2 * tasks + checks))


def gain_pool(tasks: int) -> int:
    """The most that one comparison spends on confirming a gain."""
    return min(32 * tasks, max(240, 6 * tasks))


def money_for(rollouts: int, price: float) -> float:
    """What a cost cap sets aside for so many rollouts of this mean price."""
    return rollouts * price * _COST_MARGIN


@dataclass
class Budget:
    """Counts each rollout once, when the run first asks for it.

    A rollout replayed from the journal counts as it did the first time, so a resumed run makes the same choices.
    """

    allowance: Mapping[Phase, int]
    max_cost: float | None = None
    """What the rollouts may cost in all: the user's cap less the proposals so far. The default cap steers nothing."""
    max_rollouts: int | None = None
    extra: Mapping[Phase, int] = field(default_factory=dict)
    """What a phase may have beyond its allowance. No cap sets it aside: it gets only what the caps have to spare."""
    taken: Counter[Phase] = field(default_factory=Counter)
    cost: float = 0.0
    """Of the rollouts alone, so that a dear proposer does not make them look dear."""
    least_price: float = 0.0
    """Of a rollout that is still to come, so that a cheap search model does not make the gate look cheap."""

    def left(self, *phases: Phase) -> int:
        return sum(self.allowance.get(phase, 0) - self.taken[phase] for phase in phases)

    def cap_for(self, rollouts: int, instead_of: Phase | None = None) -> float:
        """The one formula: the cost cap that pays for so many more, beside all that the other phases have set aside."""
        price = max(self.least_price, self.cost / max(1, self.taken.total()))
        return self.cost + money_for(rollouts + self._set_aside(instead_of), price)

    def spare(self, instead_of: Phase | None = None) -> float:
        """How many rollouts the caps leave beside what the other phases have set aside."""
        spare = math.inf
        if self.max_rollouts is not None:
            spare = self.max_rollouts - self.taken.total() - self._set_aside(instead_of)
        if self.max_cost is not None and self.cost:
            least = self.cap_for(0, instead_of)
            spare = min(spare, (self.max_cost - least) / (self.cap_for(1, instead_of) - least))
        return max(0, spare)

    def affordable(self, phase: Phase) -> int:
        """How much of its allowance a phase may still spend."""
        return int(min(self.left(phase), self.spare(phase)))

    @property
    def spare_money(self) -> float:
        """What a proposal may cost, which it takes from the search's rollouts."""
        if self.max_cost is None:
            return math.inf
        return self.max_cost - self.cap_for(0, "search")

    def _set_aside(self, but: Phase | None) -> int:
        return self.left(*(phase for phase in self.allowance if phase != but))

    def room(self, pool: Phase) -> tuple[int, int]:
        """For re-runs from this pool, and for a gain. Where the caps are short, a gain may have three quarters."""
        spare = self.spare()
        for_reruns = self.extra.get(pool, 0) if pool != "confirm" else 0
        for_a_gain = self.extra.get("confirm", 0)
        reruns = int(min(for_reruns, max(spare / 4, spare - for_a_gain)))
        gain = int(min(for_a_gain, spare - reruns))
        return self.left(pool) + reruns, self.left("confirm") + gain

    def pay_for_a_proposal(self, cost: float | None) -> None:
        if self.max_cost is not None:
            self.max_cost -= cost or 0.0

    def make_room(self, count: int, phase: Phase) -> None:
        """Moves what the phase lacks from its extra to its allowance."""
        lacking = min(max(0, count - self.left(phase)), self.extra.get(phase, 0))
        self.allowance = {**self.allowance, phase: self.allowance.get(phase, 0) + lacking}
        self.extra = {**self.extra, phase: self.extra.get(phase, 0) - lacking}

    def share_extra(self, giver: Phase, taker: Phase) -> None:
        """Moves half of what one phase may still have to another."""
        half = self.extra.get(giver, 0) // 2
        self.extra = {**self.extra, giver: self.extra.get(giver, 0) - half, taker: self.extra.get(taker, 0) + half}

    def close(self, *phases: Phase) -> None:
        """What they did not spend is no longer set aside."""
        self.allowance = {**self.allowance, **{phase: self.taken[phase] for phase in phases}}

    def forfeit(self, count: int, phase: Phase) -> None:
        self.taken[phase] += min(count, self.left(phase))

    def take(self, count: int, phases: Sequence[Phase]) -> list[Phase]:
        """Charge all of `count` rollouts or none, emptying the phases in order. Says which phase pays for each."""
        if count > self.left(*phases):
            raise BudgetError(f"The budget has {self.left(*phases)} rollouts left, and {count} are needed.")
        payers: list[Phase] = []
        for phase in phases:
            share = min(count - len(payers), self.left(phase))
            self.taken[phase] += share
            payers += [phase] * share
        return payers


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
        is_default = self._caps.kind == "default"
        cap = f"its default cap of {dollars(self._cap)}" if is_default else f"--max-cost {self._cap:g}"
        reached = f"The run has spent {dollars(self.spent)}, and {what} could take it past {cap}."
        if self.left < 0:
            reached = f"The run has spent {dollars(self.spent)}, which is past {cap}."
        if not (is_default and self._monitor.allows(f"{reached}\nGo on, up to {dollars(higher)}?")):
            raise CapError(reached, higher)
        self._cap = higher
