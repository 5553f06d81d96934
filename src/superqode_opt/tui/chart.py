"""The best score over rollouts, drawn in block characters."""

from bisect import bisect_right
from collections.abc import Sequence

from rich.text import Text
from textual.widget import Widget

from superqode_opt.tui.texts import lines, plain

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS_WIDTH = 6
_FILL = "#4a7fb8"


class ScoreChart(Widget):
    def __init__(self) -> None:
        super().__init__()
        self.steps: Sequence[tuple[int, float]] = ()
        self._rollouts = 0

    def show(self, steps: Sequence[tuple[int, float]], rollouts: int) -> None:
        """`steps` holds the rollouts spent and the score, each time that the score changed."""
        self.steps, self._rollouts = steps, rollouts
        self.display = bool(steps)
        self.refresh()

    def render(self) -> Text:
        width, height = self.size.width - _AXIS_WIDTH, self.size.height - 1
        scores = [self._score_at((column + 1) * self._rollouts / width) for column in range(width)]
        rows = []
        for level in reversed(range(height)):
            label = "100%" if level == height - 1 else "0%" if level == 0 else ""
            blocks = (_EIGHTHS[max(0, min(8, round(8 * (score * height - level))))] for score in scores)
            row = Text.assemble((f"{label:>4} │", "dim"), ("".join(blocks), _FILL))
            row.highlight_regex("█+", f"on {_FILL}")  # Many fonts leave seams between full blocks.
            rows.append(row)
        end = f" {self._rollouts:,}"
        axis = " best held-in score, by rollouts ".center(max(0, width - len(end)), "─")
        return lines(*rows, plain(f"     └{axis}{end}", "dim"))

    def _score_at(self, rollouts: float) -> float:
        reached = bisect_right(self.steps, rollouts, key=lambda step: step[0])
        return self.steps[max(0, reached - 1)][1] if self.steps else 0.0
