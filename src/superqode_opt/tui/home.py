"""The first view: the runs, a glance at one of them, and the commands' output."""

from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical, VerticalScroll
from textual.widgets import Static

from superqode_opt.artifacts.lines import split_lines
from superqode_opt.core.text import plural
from superqode_opt.staging import wording
from superqode_opt.staging.record import RunRecord
from superqode_opt.tui import evidence
from superqode_opt.tui.activity import Output, ProgressPanel
from superqode_opt.tui.rows import Rows
from superqode_opt.tui.texts import COLOURS, GOOD, cell, diff_table, heading, lines, plain, terms
from superqode_opt.workflows.listing import RunRow

KEYS = {
    ":": "Type a command. Tab completes; up and down recall earlier ones.",
    "enter": "Review the run under the cursor. Esc comes back.",
    "space, a, u": "In a review: tick an edit, adopt the ticked ones, roll back.",
    "tab": "Move to the next pane, to scroll it.",
    "ctrl+c, ctrl+r": "Stop the command that is running; resume an unfinished run.",
}


class RunList(Rows[RunRow]):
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
        self.runs, self.progress, self.output = RunList(), ProgressPanel(), Output()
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


def glance_at(run: RunRecord) -> RenderableType:
    diff = diff_table(split_lines(wording.diff_excerpt(run))[2:])
    return Group(evidence.verdict(run), Text(), evidence.totals(run), Text(), diff)


def unfinished(row: RunRow) -> Text:
    return lines(
        plain(f"{row.name} has not finished."), "Ctrl+R resumes it, and no finished rollout is paid for twice."
    )


def _run_row(row: RunRow, width: int) -> Text:
    scores = row.scores(" → ")
    state = cell("adopted", 8, f"bold {GOOD}") if row.adopted else cell(plural(row.edits, "edit") * bool(row.edits), 8)
    verdict = cell(row.verdict, 13, COLOURS.get(row.verdict, ""))
    return Text.assemble(cell(row.name, max(12, width - 43)), " ", verdict, cell(scores, 21), state)
