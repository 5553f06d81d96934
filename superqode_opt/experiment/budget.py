"""The caps on a run, and how its rollouts are shared among the phases."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.errors import BudgetError, SuperqodeOptError
from superqode_opt.core.usage import Quote
from superqode_opt.gate.breaks import MOST_RERUNS

Phase = Literal["baseline", "search", "winner", "reruns", "proof", "proof_reruns", "confirm"]

_COST_MARGIN = 1.25
"""Candidates are longer than the baseline."""


class CapError(SuperqodeOptError):
    """The run cannot go on under `--max-rollouts` or `--max-cost`. Unlike a BudgetError, no search can absorb it."""

    def __init__(self, message: str, setting: Literal["max_rollouts", "max_cost"] = "max_cost") -> None:
        super().__init__(message)
        self.setting = setting


@dataclass(frozen=True, slots=True)
class Caps:
    """On all that the run has paid for, over every time that it was resumed."""

    rollouts: int | None = None
    cost: float | None = None


def rerun_pool(tasks: int, checks: int) -> int:
    """The most that one comparison spends on telling breaks from noise."""
    return min(2 * MOST_RERUNS * tasks, max(160, 2 * tasks + checks))


def gain_pool(tasks: int) -> int:
    """The most that one comparison spends on confirming a gain."""
    return min(32 * tasks, max(240, 6 * tasks))


@dataclass
class Budget:
    """Counts each rollout once, when the run first asks for it.

    A rollout replayed from the journal counts as it did the first time, so a resumed run makes the same choices.
    """

    allowance: Mapping[Phase, int]
    max_cost: float | None = None
    """What the rollouts may cost in all: the cap that the run was started with, less its proposals so far."""
    max_rollouts: int | None = None
    extra: Mapping[Phase, int] = field(default_factory=dict)
    """What a phase may have beyond its allowance. No cap sets it aside: it gets only what the caps have to spare."""
    taken: Counter[Phase] = field(default_factory=Counter)
    cost: float = 0.0
    """Of the rollouts alone, so that a dear proposer does not make them look dear."""

    def left(self, *phases: Phase) -> int:
        return sum(self.allowance.get(phase, 0) - self.taken[phase] for phase in phases)

    @property
    def spare_money(self) -> float:
        """What `--max-cost` leaves once the gate and the proof are paid for, at the mean price of a rollout so far."""
        return self._money_beside(self.left("winner", "reruns", "proof", "proof_reruns"))

    def _money_beside(self, reserved: int, ceiling: float = 0.0) -> float:
        if self.max_cost is None:
            return math.inf
        return self.max_cost - self.cost - Quote(self._price, ceiling).cap_for(reserved)

    @property
    def _price(self) -> float:
        return _COST_MARGIN * self.cost / max(1, self.taken.total())

    def pay_for_a_proposal(self, cost: float | None) -> None:
        if self.max_cost is not None:
            self.max_cost -= cost or 0.0

    def spare(self, ceiling: float) -> float:
        """How many rollouts the caps leave beside the allowances, if the last must fit at this highest cost."""
        reserved = self.left(*self.allowance)
        spare = math.inf if self.max_rollouts is None else self.max_rollouts - self.taken.total() - reserved
        if self.cost:
            spare = min(spare, self._money_beside(reserved, ceiling) / self._price)
        return max(0, spare)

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
