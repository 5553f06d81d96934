"""The geometry of the page's two drawings of a search: the candidates' scores, and the lineage."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from superqode_opt.core.text import Scale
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
    """A column for each candidate that got a score, in the order of the search. No line joins them."""

    marks: tuple[LedgerEntry, ...]
    axis: Axis

    @property
    def baseline(self) -> LedgerEntry | None:
        return next((mark for mark in self.marks if mark.fate == "baseline"), None)

    @property
    def result(self) -> LedgerEntry | None:
        return next((mark for mark in self.marks if mark.fate == "staged"), self.baseline)

    @property
    def leaders(self) -> list[LedgerEntry]:
        """Those that stand higher than the result, the highest first."""
        if self.result is None:
            return []
        above = (mark for mark in self.marks if _score(mark) > _score(self.result) + 1e-9)
        return sorted(above, key=_score, reverse=True)

    def y(self, score: float) -> str:
        return f"{100 * (1 - self.axis.height(score)):.2f}%"


def _score(mark: LedgerEntry) -> float:
    return mark.score or 0.0


def score_plot(entries: Sequence[LedgerEntry], scale: Scale = "share") -> Plot:
    marks = sorted((entry for entry in entries if entry.score is not None), key=lambda entry: entry.rollouts)
    return Plot(tuple(marks), Axis.over(map(_score, marks), scale))


def why_leaders_lost(plot: Plot, entries: Sequence[LedgerEntry]) -> dict[str, list[LedgerEntry]]:
    """The first few reasons, each with the candidates above the result that it holds for."""
    found: dict[str, list[LedgerEntry]] = {}
    for leader in plot.leaders:
        found.setdefault(_why_it_lost(leader, entries), []).append(leader)
    return dict(list(found.items())[:4])


def _why_it_lost(leader: LedgerEntry, entries: Sequence[LedgerEntry]) -> str:
    if leader.fate != "accepted":
        return f"{leader.fate.capitalize()}, because {leader.reason}."
    if leader.estimated:
        return "An estimate rests on a few tasks, and the search favours lucky ones. Only a measurement is staged."
    if staged := next((each for each in entries if each.fate == "staged" and leader.id in each.parents), None):
        return f"It was cut down to #{staged.id}, since the edits left out showed no gain of their own."
    return f"The gate did not choose it: {leader.reason}." if leader.reason else "It did not reach the gate."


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
