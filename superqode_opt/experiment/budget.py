"""How a run's rollouts are shared among its phases, and how many of them the caps can spare."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.errors import BudgetError

Phase = Literal["baseline", "search", "winner", "reruns", "proof", "proof_reruns", "confirm"]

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
