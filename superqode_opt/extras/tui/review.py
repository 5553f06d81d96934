"""One run: its advice, its edits to tick, its tasks, and how the search went."""

import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.widgets import OptionList, Static, TabbedContent, TabPane

from superqode_opt.core.text import format_score, one_line, plural
from superqode_opt.extras.tui.dialogs import DialogQuestion
from superqode_opt.extras.tui.texts import ACCENT, BAD, DOUBTFUL, GOOD, Rows, cell, colour_of, plain, rendered
from superqode_opt.jobs.review import RunRow
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.rows import TaskRow
from superqode_opt.views.blocks import Blocks
from superqode_opt.views.edits import edit_view, evidence_for
from superqode_opt.views.run import advice, cautions, details, next_step, other_candidate, scores
from superqode_opt.views.tasks import CHANGES, by_concern, got_worse, task_names
from superqode_opt.views.work import reviewing_of, task_view

_TABS = ("edits", "tasks", "summary")
_BAR = 40


class Detail(VerticalScroll):
    def compose(self) -> ComposeResult:
        yield Static()

    def show(self, title: str, view: Blocks) -> None:
        self.border_title = plain(title)
        self.query_one(Static).update(rendered(view))
        self.scroll_home(animate=False)


class ReviewPane(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "turn(-1)", "tabs", key_display="←→"),
        Binding("right,l", "turn(1)", show=False),
        Binding("space", "tick", "tick"),
        Binding("f", "filter", "filter"),
        Binding("a", "adopt", "adopt"),
        Binding("e", "revise", "reword"),
        Binding("m", "measure", "measure more"),
        Binding("u", "roll_back", "roll back"),
        Binding("escape,q", "app.home", "back"),
    ]

    def __init__(self, row: RunRow, record: RunRecord, reference: str, run_command: Callable[..., object]) -> None:
        """`run_command` takes a command's words, and may take a question to ask first."""
        super().__init__()
        self.row = row
        self.run = record.advised()
        self.ticked = {edit.number for edit in self.run.edits}
        self.edits = Rows(self._edit_row, id="edit-list")
        self.task_list = Rows(self._task_row, id="task-list")
        self._tabs = TabbedContent(initial="edits" if self.run.edits else "summary")
        self._record = record
        self._reference = reference
        self._run_command = run_command
        self._step = next_step(record, [reference])
        self._reviewing = reviewing_of(record, [reference], Path.cwd())
        self._names = task_names(self.run.tasks)
        self._tasks = by_concern(self.run.tasks)
        self._is_filtered = False

    def compose(self) -> ComposeResult:
        record = self._record
        head = [*advice(record, self._step), *cautions(record)]
        yield Static(rendered(head), id="verdict")
        with self._tabs:
            with TabPane(f"Edits {len(self.run.edits)}", id="edits"):
                overview = Group(rendered(scores(self.run)), Text(), _candidates(self.run))
                yield Vertical(self.edits, Static(overview, id="overview"), id="edit-column")
                yield Detail(id="edit-detail")
            yield TabPane(f"Tasks {len(self._tasks):,}", self.task_list, Detail(id="task-detail"), id="tasks")
            # The advice is said again, since the head of the screen has room for only its start.
            action = filter(None, [self._step.advised])
            summary = [*head, *action, *other_candidate(record, self._step), *details(record, self._step)]
            page = Static(Group(rendered(summary), Text(), _candidates(self.run)))
            yield TabPane("Summary", VerticalScroll(page, id="summary-page"), id="summary")

    def on_mount(self) -> None:
        self._show_edits()
        self._show_tasks("all", self._tasks)
        self.take_focus()

    def follow(self, rows: Sequence[RunRow]) -> None:
        """The run may be adopted or rolled back while it is open."""
        self.row = next((row for row in rows if row.path == self.row.path), self.row)
        self._show_edits()
        self.refresh_bindings()

    @on(TabbedContent.TabActivated)
    def take_focus(self) -> None:
        pane = self._tabs.active_pane or self
        self.screen.set_focus(pane.query("Rows, #summary-page").first(), scroll_visible=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        adoptable = bool(self.run.edits) and not self.row.adopted
        allowed = {
            "tick": adoptable and self._tabs.active == "edits",
            "filter": self._tabs.active == "tasks",
            "adopt": adoptable,
            "revise": adoptable and self.run.kind == "skill",
            "measure": self._step.advice == "measure" and self._step.advised is not None and not self.row.adopted,
            "roll_back": self.row.adopted,
        }
        return allowed.get(action, True)

    def action_turn(self, step: int) -> None:
        self._tabs.active = _TABS[(_TABS.index(self._tabs.active) + step) % len(_TABS)]

    def action_tick(self) -> None:
        if edit := self.edits.current:
            self.ticked ^= {edit.number}
            self._show_edits()

    def action_filter(self) -> None:
        if self._is_filtered:
            self._show_tasks("all", self._tasks)
        else:
            self._show_tasks("got worse", list(filter(got_worse, self._tasks)))

    def action_adopt(self) -> None:
        if not self.ticked:
            self.notify("No edit is ticked. Space ticks one.", severity="warning")
            return
        words = ["skills", "adopt", self._reference]
        if self.run.staged_skill_path == self.run.trade_skill_path:
            words.append("--allow-regressions")
        if len(self.ticked) < len(self.run.edits):
            words += ["--edits", ",".join(map(str, sorted(self.ticked))), "--live"]
        self._run_command(words)

    def action_revise(self) -> None:
        self._run_command(["skills", "revise", self._reference])

    def action_measure(self) -> None:
        if action := self._step.advised:
            text = f"{self.run.advice_reason}\n{action.effect}\n\n{action.command}"
            self._run_command(shlex.split(action.command)[1:], DialogQuestion(action.label, text, "Run it"))

    def action_roll_back(self) -> None:
        self._run_command(["skills", "rollback", self.run.live_path or self.run.skill_name])

    def _show_edits(self) -> None:
        self.edits.show(self.run.edits, self.edits.highlighted)
        ticks = f"{len(self.ticked)} of {len(self.run.edits)} ticked"
        self.edits.border_title = "adopted" if self.row.adopted else ticks

    def _show_tasks(self, name: str, tasks: Sequence[TaskRow]) -> None:
        self._is_filtered = name != "all"
        self.task_list.border_title = f"{name}: {plural(len(tasks), 'task')}"
        self.task_list.show(tasks)
        self.query_one("#task-detail").visible = bool(tasks)

    @on(OptionList.OptionHighlighted, "#edit-list")
    def _show_edit(self) -> None:
        if edit := self.edits.current:
            self.query_one("#edit-detail", Detail).show(f"Edit {edit.number}", edit_view(self.run, edit))

    @on(OptionList.OptionHighlighted, "#task-list")
    def _show_task(self) -> None:
        if task := self.task_list.current:
            title = one_line(f"{task.id}, {task.split}")
            self.query_one("#task-detail", Detail).show(title, task_view(task, self._reviewing))

    def _edit_row(self, edit: EditRecord) -> Text:
        row = Text()
        if not self.row.adopted:
            row += plain("[x] " if edit.number in self.ticked else "[ ] ", "bold")
        row += plain(f"{edit.number} ", "bold")
        if not self.run.scores:
            found = evidence_for(self.run, edit)
            row += plain(f"[{found.label}] ", GOOD if found.reassuring else DOUBTFUL)
        if edit.beside:
            row += plain(f"{one_line(edit.file, 24)}{' (code)' if edit.code else ''} ", BAD if edit.code else "dim")
        if edit.text.strip():
            return row + cell(f"+ {edit.text}", style=GOOD)
        return row + cell(f"- {edit.removed}", style=BAD)

    def _task_row(self, task: TaskRow) -> Text:
        change = cell(CHANGES[task.change], 15, colour_of(task.change) or "dim")
        return Text.assemble(change, cell(task.split, 9, "dim"), cell(self._names[task.id]))


def _candidates(run: RunRecord) -> Group:
    """A bar for each candidate that got a score."""
    scored = {entry: entry.score for entry in run.candidates if entry.score is not None}
    span = [0.0, 1.0] if run.scale == "share" else [*scored.values()]
    table = Table.grid(padding=(0, 1))
    for entry, score in scored.items():
        # Halving first keeps the widest range of floats finite.
        share = (score / 2 - min(span) / 2) / (max(span) / 2 - min(span) / 2 or 1)
        bar = ("░" if entry.estimated else "█") * max(1, round(_BAR * share))
        shown = format_score(score, run.scale).rjust(5)
        table.add_row(f"#{entry.id}", entry.fate, shown, plain(bar, colour_of(entry.fate) or ACCENT))
    if any(entry.estimated for entry in scored):
        return Group(table, plain("█ measured on every task  ░ estimated from a few", "dim"))
    return Group(table)
