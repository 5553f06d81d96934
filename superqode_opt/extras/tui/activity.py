"""What commands print, and the progress of the one that is running."""

from collections import deque
from collections.abc import Iterable

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.events import Resize
from textual.widgets import ProgressBar, RichLog, Static

from superqode_opt.core.progress import Progress
from superqode_opt.extras.tui.chart import ScoreChart
from superqode_opt.extras.tui.child import KEPT_LINES
from superqode_opt.extras.tui.texts import ACCENT, BAD, DIFF_COLOURS, DOUBTFUL, lines, plain


class Output(RichLog):
    """Wraps anew when its width changes, and follows the end unless the user has scrolled up."""

    def __init__(self) -> None:
        super().__init__(wrap=True, min_width=1, max_lines=KEPT_LINES, auto_scroll=False)
        self.border_title = "Output"
        self._entries: deque[RenderableType] = deque(maxlen=KEPT_LINES)
        self._wrapped_to = 0
        self._in_diff = False

    def on_mount(self) -> None:
        self.anchor()

    def add(self, *entries: RenderableType) -> None:
        self._entries.extend(entries)
        for entry in entries if self._wrapped_to else ():
            self.write(entry, width=self._wrapped_to)

    def begin(self, line: str) -> None:
        self._in_diff = False
        gap = [Text()] if self._entries else []
        self.add(*gap, plain(f":{line}", f"bold {ACCENT}"))
        self.anchor()

    def printed(self, printed: Iterable[str]) -> None:
        self.add(*map(self._styled, printed))

    def empty(self) -> None:
        self._entries.clear()
        self.clear()

    def on_resize(self, event: Resize) -> None:
        width = self.scrollable_content_region.width
        if width > 0 and width != self._wrapped_to:
            self._wrapped_to = width
            self.clear()
            for entry in self._entries:
                self.write(entry, width=width)

    def _styled(self, line: str) -> Text:
        self._in_diff = line.startswith(("--- a/", "@@ -")) or (self._in_diff and line[:1] in tuple("+- \\"))
        if self._in_diff:
            return plain(line, DIFF_COLOURS.get(line[:1], "dim"))
        label = line.partition(": ")[0]
        return plain(line, {"Error": BAD, "Warning": DOUBTFUL, "Advice": "bold"}.get(label, ""))


class ProgressPanel(Vertical):
    def __init__(self) -> None:
        super().__init__()
        self.latest: Progress | None = None
        self._phases: list[str] = []
        self._steps: list[tuple[int, float]] = []

    def compose(self) -> ComposeResult:
        yield Static()
        yield ProgressBar(show_eta=False, show_percentage=False)
        yield ScoreChart()

    def reset(self) -> None:
        self.latest = None
        self._phases = []
        self._steps = []
        self.display = False

    def advance(self, events: Iterable[Progress]) -> None:
        for progress in events:
            self.latest = progress
            if self._phases[-1:] != [progress.activity]:
                self._phases.append(progress.activity)
            if progress.best_score is not None and (not self._steps or self._steps[-1][1] != progress.best_score):
                self._steps.append((progress.spent, progress.best_score))
        if self.latest:
            self.display = True
            done = "".join(f"{phase} › " for phase in self._phases[-5:-1])
            self.border_title = Text.assemble(plain(done, "dim"), plain(self.latest.activity, "bold"))
            self.query_one(Static).update(lines(self.latest.figures))
            self.query_one(ProgressBar).update(total=self.latest.budget, progress=self.latest.spent)
            self.query_one(ScoreChart).show(self._steps, self.latest.spent, self.latest.scale)
