"""The samples that a decision reads, and what it may still draw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from superqode_opt.core.outcome import Outcome

Side = Literal["baseline", "candidate"]
SIDES: tuple[Side, Side] = ("baseline", "candidate")

Series = Literal["", "rerun", "confirm", "repeat"]
"""The first pass has no name. `confirm` is drawn after a candidate is chosen, so it never helps to choose one.
`rerun` and `confirm` are drawn under harmless rewordings, and `repeat` at the exact wording."""

Pool = Literal["reruns", "gain"]
"""One pays for finding breaks and losses and the other for showing a gain, so that neither starves the other."""

WHOLE_TASK = -1
"""Stands among the places of a task's checks, for passing them all."""


class Draw(NamedTuple):
    side: Side
    task_id: str
    series: Series
    number: int
    retry: bool = False
    """The second try at a sample that ended in an error."""

    @property
    def reworded(self) -> bool:
        return self.series in ("rerun", "confirm")


class Sample(NamedTuple):
    outcome: Outcome
    free: bool = False
    """The run had paid for it before this decision began."""


Samples = Callable[[Draw], Sample | None]
"""None for a sample that has not been drawn."""


class Wanted(Exception):
    """The samples that a decision needs before it can go on."""

    def __init__(self, draws: Sequence[Draw], pool: Pool) -> None:
        self.draws, self.pool = tuple(draws), pool


@dataclass(slots=True)
class Tally:
    """All the graded samples of one side on one task."""

    runs: int = 0
    passes: Counter[int] = field(default_factory=Counter)
    """By the check's place, which older journals have too, and for `WHOLE_TASK`."""

    def add(self, outcome: Outcome) -> None:
        self.runs += 1
        if outcome.passed:
            self.passes[WHOLE_TASK] += 1
        if len(outcome.checks) > 1:
            self.passes.update(place for place, check in enumerate(outcome.checks) if check.passed)

    @property
    def varies(self) -> bool:
        return any(passes < self.runs for passes in self.passes.values())


class Need(NamedTuple):
    """The first `total` samples of a series."""

    side: Side
    task_id: str
    series: Series
    total: int


class Sampler:
    """Hands out samples in the order asked, and raises `Wanted` at the first that have not been drawn."""

    def __init__(self, samples: Samples, room: Mapping[Pool, int]) -> None:
        self._samples, self.left = samples, dict(room)
        self._read: defaultdict[tuple[Side, str, Series], list[Outcome]] = defaultdict(list)
        self.tallies: defaultdict[tuple[Side, str], Tally] = defaultdict(Tally)
        self.errors: dict[str, tuple[Side, Outcome]] = {}
        """The first error of each task that had one which a second try did not mend."""

    def read(self, side: Side, task_id: str, series: Series) -> Sequence[Outcome]:
        return self._read[side, task_id, series]

    @property
    def saw_noise(self) -> bool:
        """Some side both passed and failed some task or check."""
        return any(tally.varies for tally in self.tallies.values())

    def cost(self, needs: Iterable[Need]) -> int:
        return self._price(self._unread(needs))

    def take(self, needs: Iterable[Need], pool: Pool) -> None:
        draws = self._unread(needs)
        outcomes = self._fetch(draws, pool)
        retries = [draw._replace(retry=True) for draw in draws if outcomes[draw].status == "error"]
        if retries and self._price(retries) <= self.left[pool]:
            outcomes |= {draw._replace(retry=False): outcome for draw, outcome in self._fetch(retries, pool).items()}
        for (side, task_id, series, *_), outcome in outcomes.items():
            self._read[side, task_id, series].append(outcome)
            if outcome.status == "error":
                self.errors.setdefault(task_id, (side, outcome))
            elif series != "repeat":
                self.tallies[side, task_id].add(outcome)

    def _unread(self, needs: Iterable[Need]) -> list[Draw]:
        return [
            Draw(side, task_id, series, number)
            for side, task_id, series, total in needs
            for number in range(len(self._read[side, task_id, series]), total)
        ]

    def _price(self, draws: Iterable[Draw]) -> int:
        return sum(not ((sample := self._samples(draw)) and sample.free) for draw in draws)

    def _fetch(self, draws: Sequence[Draw], pool: Pool) -> dict[Draw, Outcome]:
        found = {draw: sample for draw in draws if (sample := self._samples(draw))}
        if len(found) < len(draws):
            raise Wanted([draw for draw in draws if draw not in found], pool)
        self.left[pool] -= sum(not sample.free for sample in found.values())
        return {draw: sample.outcome for draw, sample in found.items()}
