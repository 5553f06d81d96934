"""The geometry of the page's two drawings of a search: the score over rollouts, and the lineage."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from superqode_opt.core.scale import Scale
from superqode_opt.search.ledger import LedgerEntry


@dataclass(frozen=True)
class Axis:
    """The scores that a chart spans."""

    low: float = 0.0
    high: float = 1.0

    @classmethod
    def over(cls, scores: Iterable[float], scale: Scale) -> "Axis":
        found = [*scores, *((0.0, 1.0) if scale == "share" else ())] or [0.0]
        return cls(min(found), max(found))

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(dict.fromkeys((self.low, self.low / 2 + self.high / 2, self.high)))

    def height(self, score: float) -> float:
        """From 0 to 1. Halving first keeps the widest range of floats finite."""
        span = self.high / 2 - self.low / 2
        return (score / 2 - self.low / 2) / span if span else 0.5


@dataclass(frozen=True)
class Plot:
    width: int
    """In rollouts."""
    ticks: range
    axis: Axis
    steps: tuple[tuple[int, float], ...]
    """Where the best score so far rose, and where the run ended."""

    def x(self, rollouts: int) -> str:
        return f"{100 * rollouts / self.width:.2f}%"

    def y(self, score: float) -> str:
        return f"{100 * (1 - self.axis.height(score)):.2f}%"


def score_plot(entries: Sequence[LedgerEntry], scale: Scale = "share") -> Plot:
    width = max([1, *(entry.rollouts for entry in entries)])
    scored = sorted((entry.rollouts, entry.score, entry.fate) for entry in entries if entry.score is not None)
    steps: list[tuple[int, float]] = []
    for rollouts, score, fate in sorted(scored, key=lambda point: (point[0], point[2] != "baseline")):
        if fate in ("baseline", "accepted", "staged") and (not steps or score > steps[-1][1]):
            steps.append((rollouts, score))
    steps += [(width, score) for _, score in steps[-1:]]
    magnitude = 10 ** max(0, math.floor(math.log10(width / 5)))
    tick = next(magnitude * factor for factor in (1, 2, 5, 10) if width / (magnitude * factor) <= 5)
    axis = Axis.over((score for _, score, _ in scored), scale)
    return Plot(width, range(0, width + 1, tick), axis, tuple(steps))


@dataclass(frozen=True)
class LineageRow:
    """A row of a graph drawn like `git log --graph`, oldest first."""

    entry: LedgerEntry
    lane: int
    parent_lane: int | None
    passing: tuple[int, ...]
    """Lanes that run through this row."""
    has_children: bool


def lineage(entries: Sequence[LedgerEntry]) -> list[LineageRow]:
    last_child = {entry.parents[0]: entry.id for entry in entries if entry.parents}
    open_lanes: dict[int, int] = {}
    rows = []
    for entry in entries:
        parent = entry.parents[0] if entry.parents else -1
        parent_lane = open_lanes.get(parent)
        if parent_lane is not None and last_child[parent] == entry.id:
            lane = open_lanes.pop(parent)
        else:
            lane = min(set(range(len(open_lanes) + 1)) - set(open_lanes.values()))
        rows.append(LineageRow(entry, lane, parent_lane, tuple(open_lanes.values()), entry.id in last_child))
        if entry.id in last_child:
            open_lanes[entry.id] = lane
    return rows
