"""The samples that a decision reads, and what it may still draw."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from superqode_opt.core.outcome import Outcome

Side = Literal["baseline", "candidate"]
SIDES: tuple[Side, Side] = ("baseline", "candidate")

Series = Literal["", "rerun", "confirm", "repeat"]
"""The first pass has no name. `confirm` is drawn after a candidate is chosen, so it never helps to choose one.
`rerun` and `confirm` are drawn under harmless rewordings, and `repeat` at the exact wording."""
EVERY_SERIES: tuple[Series, ...] = get_args(Series)

Pool = Literal["first pass", "reruns", "gain"]
"""Re-runs find breaks and losses. A gain has a pool of its own, so that neither starves the other."""

Pair = tuple[Outcome, Outcome]
"""The baseline's outcome and the candidate's."""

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


class Undrawn(Exception):
    """The samples that a decision needs before it can go on."""

    def __init__(self, draws: Sequence[Draw], pool: Pool) -> None:
        self.draws, self.pool = tuple(draws), pool


@dataclass(slots=True)
class Tally:
    """All the graded samples of one side on one task."""

    runs: int = 0
    passes: Counter[int] = field(default_factory=Counter)
    """By the check's place, and for `WHOLE_TASK`."""

    def add(self, outcome: Outcome) -> None:
        self.runs += 1
        self.passes.update(places_passed(outcome))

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
    """Hands out samples in the order asked, and raises `Undrawn` at the first that have not been drawn."""

    def __init__(
        self, samples: Samples, room: Mapping[Pool, int], saw_change: Callable[[Outcome], bool] = lambda _: True
    ) -> None:
        self._samples = samples
        self.left = dict(room)
        self.saw_change = saw_change
        self._read: defaultdict[tuple[Side, str, Series], list[Outcome]] = defaultdict(list)
        self.tallies: defaultdict[tuple[Side, str], Tally] = defaultdict(Tally)
        self.errors: dict[str, tuple[Side, Outcome]] = {}
        """An error of each task that a second try did not mend. It is the candidate's only if it alone had one."""

    def read(self, side: Side, task_id: str, series: Series) -> Sequence[Outcome]:
        return self._read[side, task_id, series]

    def pairs(self, task_id: str, series: Series) -> list[Pair]:
        """The pairs of a series that both sides have drawn, and that have no error."""
        both = zip(self.read("baseline", task_id, series), self.read("candidate", task_id, series), strict=False)
        return [(old, new) for old, new in both if "error" not in (old.status, new.status)]

    def everything(self, side: Side, task_id: str) -> tuple[Outcome, ...]:
        """The first pass, and each later sample that was graded."""
        found = list(self.read(side, task_id, ""))
        for series in EVERY_SERIES[1:]:
            found += [outcome for outcome in self.read(side, task_id, series) if outcome.status != "error"]
        return tuple(found)

    @property
    def saw_noise(self) -> bool:
        """Whether some side both passed and failed some task or check."""
        return any(tally.varies for tally in self.tallies.values())

    def next_one(self, side: Side, task_id: str, series: Series) -> Need:
        return Need(side, task_id, series, len(self.read(side, task_id, series)) + 1)

    def cost(self, needs: Iterable[Need]) -> int:
        return self._price(self._unread(needs))

    def affordable(self, groups: Iterable[Sequence[Need]], room: int) -> list[Need]:
        """The first groups of needs, as many as the room pays for. A group is taken whole or not at all."""
        draws: set[Draw] = set()
        needs: list[Need] = []
        for group in groups:
            added = [draw for draw in self._unread(group) if draw not in draws]
            room -= self._price(added)
            if room < 0:
                break
            draws.update(added)
            needs += group
        return needs

    def take(self, needs: Iterable[Need], pool: Pool) -> None:
        outcomes = self._fetch(self._unread(needs), pool)
        retry_pool = "reruns" if pool == "first pass" else pool
        retries = [draw._replace(retry=True) for draw, outcome in outcomes.items() if outcome.status == "error"]
        if retries and self._price(retries) <= self.left[retry_pool]:
            for draw, outcome in self._fetch(retries, retry_pool).items():
                outcomes[draw._replace(retry=False)] = outcome
        for draw, outcome in outcomes.items():
            self._note(draw, outcome)

    def _note(self, draw: Draw, outcome: Outcome) -> None:
        side, task_id = draw.side, draw.task_id
        # A model that repeats its first reply word for word has not been asked a second time.
        echo = draw.series == "repeat" and same_reply(outcome, self.read(side, task_id, "")[0])
        self._read[side, task_id, draw.series].append(outcome)
        if outcome.status == "error":
            if task_id not in self.errors or side == "baseline":
                self.errors[task_id] = (side, outcome)
        elif not echo:
            self.tallies[side, task_id].add(outcome)

    def _unread(self, needs: Iterable[Need]) -> list[Draw]:
        draws: dict[Draw, None] = {}
        for side, task_id, series, total in needs:
            for number in range(len(self.read(side, task_id, series)), total):
                draws[Draw(side, task_id, series, number)] = None
        return list(draws)

    def _sample(self, draw: Draw) -> Sample | None:
        """A candidate's rollout that saw no change is what the baseline's would have been, so it serves for both."""
        sample = self._samples(draw)
        if sample or draw.side == "candidate":
            return sample
        twins = self.read("candidate", draw.task_id, draw.series)
        if draw.number >= len(twins):
            return None
        twin = twins[draw.number]
        if twin.status == "error" or self.saw_change(twin):
            return None
        return Sample(twin, free=True)

    def _price(self, draws: Iterable[Draw]) -> int:
        samples = map(self._sample, draws)
        return sum(sample is None or not sample.free for sample in samples)

    def _fetch(self, draws: Sequence[Draw], pool: Pool) -> dict[Draw, Outcome]:
        found = {draw: sample for draw in draws if (sample := self._sample(draw))}
        if len(found) < len(draws):
            raise Undrawn([draw for draw in draws if draw not in found], pool)
        if pool != "first pass":  # The plan sets that aside in full.
            self.left[pool] -= sum(not sample.free for sample in found.values())
        return {draw: sample.outcome for draw, sample in found.items()}


def pair_needs(task_id: str, series: Series, total: int) -> list[Need]:
    return [Need(side, task_id, series, total) for side in SIDES]


def same_reply(one: Outcome, other: Outcome) -> bool:
    """An agent may end two different pieces of work with the same words."""
    return (one.output, one.score, one.work) == (other.output, other.score, other.work)


def places_passed(outcome: Outcome) -> list[int]:
    """A task with one check passes as a whole or not at all."""
    places = []
    if outcome.passed:
        places.append(WHOLE_TASK)
    if len(outcome.checks) > 1:
        places += [place for place, check in enumerate(outcome.checks) if check.passed]
    return places
