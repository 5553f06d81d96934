"""The caps on a run, and how its rollouts are shared among the phases."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.errors import BudgetError, SuperqodeOptError

Phase = Literal["baseline", "search", "winner", "reruns", "proof", "proof_reruns"]

_SMALLEST_POOL = 32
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


def reserve_for(held_in: int, held_out: int, repeats: int) -> dict[Phase, int]:
    """What the gate and the proof set aside, so that no search can starve them."""
    return {
        "baseline": held_in * repeats,
        "winner": held_in * repeats,
        "reruns": max(_SMALLEST_POOL, held_in),
        "proof": 2 * held_out * repeats,
        "proof_reruns": max(_SMALLEST_POOL, held_out) if held_out else 0,
    }


@dataclass
class Budget:
    """Counts each rollout once, when the run first asks for it.

    A rollout replayed from the journal counts as it did the first time, so a resumed run makes the same choices.
    """

    allowance: Mapping[Phase, int]
    max_cost: float | None = None
    """What the rollouts may cost in all: the cap that the run was started with, less its proposals so far."""
    taken: Counter[Phase] = field(default_factory=Counter)
    cost: float = 0.0
    """Of the rollouts alone, so that a dear proposer does not make them look dear."""

    def left(self, *phases: Phase) -> int:
        return sum(self.allowance.get(phase, 0) - self.taken[phase] for phase in phases)

    @property
    def spare_money(self) -> float:
        """What `--max-cost` leaves once the gate and the proof are paid for, at the mean price of a rollout so far."""
        if self.max_cost is None:
            return math.inf
        each = _COST_MARGIN * self.cost / max(1, self.taken.total())
        return self.max_cost - self.cost - each * self.left("winner", "reruns", "proof", "proof_reruns")

    def pay_for_a_proposal(self, cost: float | None) -> None:
        if self.max_cost is not None:
            self.max_cost -= cost or 0.0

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
