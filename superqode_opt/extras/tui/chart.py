"""Scores drawn in block characters: a running search's best over its rollouts, and a finished one's candidates."""

from bisect import bisect_right
from collections.abc import Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual.widget import Widget

from superqode_opt.core.text import Scale, format_score, listing
from superqode_opt.extras.tui.texts import ACCENT, colour_of, lines, plain
from superqode_opt.runs.record import RunRecord
from superqode_opt.views.charts import Axis, score_plot, why_leaders_lost

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_BAR = 40
_FILL = "#4a7fb8"


class ScoreChart(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.steps: Sequence[tuple[int, float]] = ()
        self._rollouts = 0
        self._scale: Scale = "share"

    def show(self, steps: Sequence[tuple[int, float]], rollouts: int, scale: Scale = "share") -> None:
        """`steps` holds the rollouts spent and the score, each time that the score changed."""
        self.steps = steps
        self._rollouts = rollouts
        self._scale = scale
        self.display = bool(steps)
        self.refresh()

    def render(self) -> Text:
        axis = Axis.over((score for _, score in self.steps), self._scale)
        top, bottom = (format_score(score, self._scale) for score in (axis.high, axis.low))
        margin = max(4, len(top), len(bottom))
        width = self.size.width - margin - 2
        height = self.size.height - 1
        scores = (self._score_at((column + 1) * self._rollouts / width) for column in range(width))
        least = 1 / 8 if self._scale == "open" else 0  # The lowest score is no zero, so it is drawn too.
        columns = [max(least, axis.height(score) * height if axis.low < axis.high else height) for score in scores]
        rows = []
        labels = {height - 1: top}
        if bottom != top:
            labels.setdefault(0, bottom)
        for level in reversed(range(height)):
            label = labels.get(level, "")
            blocks = (_EIGHTHS[max(0, min(8, round(8 * (column - level))))] for column in columns)
            row = Text.assemble((f"{label:>{margin}} │", "dim"), ("".join(blocks), _FILL))
            row.highlight_regex("█+", f"on {_FILL}")  # Many fonts leave seams between full blocks.
            rows.append(row)
        end = f" {self._rollouts:,}"
        title = f" best score{' as estimated' if self._scale == 'share' else ''}, by rollouts "
        return lines(*rows, plain(f"{'':{margin}} └{title.center(max(0, width - len(end)), '─')}{end}", "dim"))

    def _score_at(self, rollouts: float) -> float:
        reached = bisect_right(self.steps, rollouts, key=lambda step: step[0])
        return self.steps[max(0, reached - 1)][1] if self.steps else 0.0


def candidates(run: RunRecord) -> Group:
    """A bar for each candidate that got a score. That of an estimate is shaded."""
    plot = score_plot(run.candidates, run.scale)
    table = Table.grid(padding=(0, 1))
    for mark in plot.marks:
        length = max(1, round(_BAR * plot.axis.height(mark.score or 0.0)))
        shade = "░" if mark.estimated else "█"
        score = format_score(mark.score, run.scale).rjust(5)
        table.add_row(f"#{mark.id}", mark.fate, score, plain(shade * length, colour_of(mark.fate) or ACCENT))
    notes = []
    if any(mark.estimated for mark in plot.marks):
        notes.append(plain("█ measured on every task  ░ estimated from a few", "dim"))
    for why, leaders in why_leaders_lost(plot, run.candidates).items():
        notes.append(plain(f"Above the result: {listing([f'#{each.id}' for each in leaders], 4)}. {why}"))
    return Group(table, *notes)
