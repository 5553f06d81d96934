"""The first view: the runs, a glance at one of them, and the commands' output."""

from asyncio import to_thread
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical, VerticalScroll
from textual.widgets import Static

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.text import plural
from superqode_opt.extras.tui.activity import Output, ProgressPanel
from superqode_opt.extras.tui.child import Child
from superqode_opt.extras.tui.rows import Highlighted, Rows
from superqode_opt.extras.tui.texts import BAD, DOUBTFUL, GOOD, cell, colour_of, heading, lines, plain, rendered, terms
from superqode_opt.jobs.review import RunRow
from superqode_opt.jobs.review import runs as listed_runs
from superqode_opt.runs.record import RunRecord, read_record
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.views import wording
from superqode_opt.views.blocks import Details, Diff
from superqode_opt.views.next_step import next_step
from superqode_opt.views.run import advice, cautions

Item = TypeVar("Item")

FAILURES = (SuperqodeOptError, OSError)
"""What reading a run may raise."""
_LINES_A_TICK = 200


class RunPicker(Rows[RunRow]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose", "review")]

    def __init__(self) -> None:
        super().__init__(_run_row, id="runs", empty="Looking for runs…")
        self.border_title = "Runs"

    def on_highlighted(self) -> None:
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose" or bool(self.current and self.current.verdict != "unfinished")


class Home(Container):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "app.quit", "quit")]

    def __init__(self) -> None:
        super().__init__()
        self.runs = RunPicker()
        self.progress = ProgressPanel()
        self.output = Output()
        self.glance = Static()

    def compose(self) -> ComposeResult:
        with Vertical(id="browse"):
            yield self.runs
            yield VerticalScroll(self.glance, id="glance")
        with Vertical(id="activity"):
            yield self.output
            yield self.progress

    def on_mount(self) -> None:
        steps = {
            ":skills list": "The skills in this project.",
            ":skills optimize SKILL": "Give --harness and --tasks for the plan, then --live to run it.",
            ":help": "Every command and key.",
        }
        self.output.add(heading("Improve a skill, and prove whether it helped."), Text(), terms(steps))

    def show_error(self, error: Exception) -> None:
        self.output.printed([f"Error: {error}"])

    async def list_runs(self, root: Path) -> Sequence[RunRow]:
        """The cursor stays on its run, unless there is a newer one."""
        runs = self.runs
        try:
            rows = await to_thread(listed_runs, root)
        except FAILURES as error:
            rows = []
            self.show_error(error)
        paths = [row.path for row in rows]
        news = paths[:1] != [row.path for row in runs.items[:1]]
        kept = paths.index(runs.current.path) if runs.current and runs.current.path in paths and not news else 0
        runs.empty = "None yet."
        runs.show(rows, kept)
        return rows

    @on(Highlighted, "#runs")
    @work(exclusive=True, group="glance")
    async def _glance(self) -> None:
        row = self.runs.current
        glance = self.glance
        try:
            if row is None or row.verdict == "unfinished":
                glance.update(_unfinished(row) if row else "")
            else:
                glance.update(_glance_at(await to_thread(read_record, RunFolder(Path(row.path)))))
        except FAILURES as error:
            glance.update(plain(str(error), BAD))

    def follow(self, child: Child) -> bool:
        """Shows some of what the command has said. True once it has ended and all is shown."""
        code = child.exit_code  # Read first: once it is set, nothing more is added.
        self.progress.advance(_take(child.progress, len(child.progress)))
        self.output.printed(_take(child.lines, _LINES_A_TICK))
        if code is None or child.lines:
            return False
        self.progress.reset()
        self.output.add(_ending(code, cancelled=child.cancelled))
        return True


def _glance_at(record: RunRecord) -> RenderableType:
    run = record.advised()
    change = Details("The change", [Diff(wording.diff_excerpt(run))])
    return rendered([*advice(record, next_step(record)), *cautions(record), change])


def _unfinished(row: RunRow) -> Text:
    return lines(
        plain(f"{row.name} has not finished."), "Ctrl+R resumes it, and no finished rollout is paid for twice."
    )


def _run_row(row: RunRow, width: int) -> Text:
    scores = row.scores(" → ")
    edits = plural(row.edits, "edit") if row.edits else ""
    state = cell("adopted", 8, f"bold {GOOD}") if row.adopted else cell(edits, 8)
    standing = row.advice or row.verdict
    verdict = cell(standing, 13, colour_of(standing))
    return Text.assemble(cell(row.name, max(12, width - 43)), " ", verdict, cell(scores, 21), state)


def _take(queue: deque[Item], most: int) -> Iterator[Item]:
    for _ in range(min(most, len(queue))):
        yield queue.popleft()


def _ending(code: int, *, cancelled: bool) -> Text:
    if code == 0:
        return plain("✓ done", GOOD)
    if cancelled:
        return plain("■ stopped", DOUBTFUL)
    if code < 0:
        return plain(f"✗ ended by signal {-code}", BAD)
    return plain(f"✗ {'the gate said no' if code == 2 else 'failed'} (exit {code})", BAD)
