"""The caps on a run, and how its rollouts are shared among the phases."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.errors import BudgetError, SuperqodeOptError

Phase = Literal["baseline", "search", "winner", "reruns", "proof", "proof_reruns"]

_SMALLEST_POOL = 32


class CapError(SuperqodeOptError):
    """The run cannot go on under `--max-rollouts` or `--max-cost`. Unlike a BudgetError, no search can absorb it."""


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

    pots: Mapping[Phase, int]
    max_cost: float | None = None
    """What the rollouts may cost in all: the cap that the run was started with, less its proposals so far."""
    taken: Counter[Phase] = field(default_factory=Counter)
    cost: float = 0.0
    """Of the rollouts alone, so that a dear proposer does not make them look dear."""

    def left(self, *pots: Phase) -> int:
        return sum(self.pots.get(pot, 0) - self.taken[pot] for pot in pots)

    def forfeit(self, count: int, pot: Phase) -> None:
        self.taken[pot] += min(count, self.left(pot))

    def take(self, count: int, pots: Sequence[Phase]) -> list[Phase]:
        """Charge all of `count` rollouts or none, emptying the pots in order. Says which pot pays for each."""
        if count > self.left(*pots):
            raise BudgetError(f"The budget has {self.left(*pots)} rollouts left, and {count} are needed.")
        payers: list[Phase] = []
        for pot in pots:
            share = min(count - len(payers), self.left(pot))
            self.taken[pot] += share
            payers += [pot] * share
        return payers
