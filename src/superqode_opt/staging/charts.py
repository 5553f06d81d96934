"""The geometry of the page's two drawings of a search: the score over rollouts, and the lineage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.search.ledger import LedgerEntry


@dataclass(frozen=True)
class Plot:
    width: int
    """In rollouts."""
    ticks: range
    low: float
    high: float
    steps: tuple[tuple[int, float], ...]
    """Where the best score so far rose, and where the run ended."""

    def x(self, rollouts: int) -> str:
        return f"{100 * rollouts / self.width:.2f}%"

    def y(self, score: float) -> str:
        return f"{100 * (self.high - score) / (self.high - self.low):.2f}%"


def score_plot(entries: Sequence[LedgerEntry]) -> Plot:
    width = max([1, *(entry.rollouts for entry in entries)])
    scored = sorted((entry.rollouts, entry.score, entry.fate) for entry in entries if entry.score is not None)
    steps: list[tuple[int, float]] = []
    for rollouts, score, fate in sorted(scored, key=lambda point: (point[0], point[2] != "baseline")):
        if fate in ("baseline", "accepted", "staged") and (not steps or score > steps[-1][1]):
            steps.append((rollouts, score))
    steps += [(width, score) for _, score in steps[-1:]]
    magnitude = 10 ** max(0, math.floor(math.log10(width / 5)))
    tick = next(magnitude * factor for factor in (1, 2, 5, 10) if width / (magnitude * factor) <= 5)
    scores = [0.0, 1.0, *(score for _, score, _ in scored)]
    return Plot(width, range(0, width + 1, tick), min(scores), max(scores), tuple(steps))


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
