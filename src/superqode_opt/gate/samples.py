"""The samples of a comparison, and one look at them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from superqode_opt.core.outcome import Outcome, Scorecard

Side = Literal["baseline", "candidate"]


class Draw(NamedTuple):
    """Names one sample. The first pass is the series with no name."""

    side: Side
    task_id: str
    series: str = ""
    number: int = 0


@dataclass(frozen=True, slots=True)
class Sample:
    outcome: Outcome
    chose: bool = False
    """It may have helped choose the candidate, so it confirms nothing."""
    free: bool = False
    """The pool of re-runs did not pay for it in this comparison."""


Samples = Mapping[Draw, Sample]


class Wanted(Exception):
    """The samples that a decision needs next."""

    def __init__(self, draws: Sequence[Draw]) -> None:
        self.draws = tuple(draws)


class Look:
    """Lets a decision be written as if it drew samples. It starts over once those that it lacks are there."""

    def __init__(self, samples: Samples, room: int) -> None:
        self._samples, self.room = samples, room
        self._taken: set[Draw] = set()

    def cost(self, draws: Sequence[Draw]) -> int:
        return sum(
            draw not in self._taken and not (draw in self._samples and self._samples[draw].free) for draw in draws
        )

    def take(self, draws: Sequence[Draw]) -> list[Outcome]:
        if missing := [draw for draw in draws if draw not in self._samples]:
            raise Wanted(missing)
        self.room -= self.cost(draws)
        self._taken.update(draws)
        return [self._samples[draw].outcome for draw in draws]

    def first_pass(self, side: Side, task_ids: Sequence[str], repeats: int) -> Scorecard:
        return Scorecard(
            {each: tuple(self._samples[Draw(side, each, "", n)].outcome for n in range(repeats)) for each in task_ids}
        )
