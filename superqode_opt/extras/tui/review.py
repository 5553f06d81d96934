"""One run: its verdict, its edits to tick, its tasks, and how the search went."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rich.console import Group
from rich.text import Text
from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container, Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import ContentSwitcher, Static, Tab, Tabs

from superqode_opt.core.text import one_line, plural
from superqode_opt.extras.tui.chart import candidates
from superqode_opt.extras.tui.dialogs import Confirm, DialogQuestion
from superqode_opt.extras.tui.rows import Chosen, Highlighted, Rows
from superqode_opt.extras.tui.texts import BAD, DOUBTFUL, GOOD, cell, colour_of, heading, plain, rendered
from superqode_opt.jobs.review import RunRow
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.rows import TaskRow
from superqode_opt.views import wording
from superqode_opt.views.blocks import Blocks
from superqode_opt.views.edits import evidence_for
from superqode_opt.views.next_step import next_step
from superqode_opt.views.run import advice, cautions, details, edit_view, other_candidate, scores
from superqode_opt.views.tasks import got_worse, task_names
from superqode_opt.views.work import reviewing_of, task_view

_GOT_WORSE = "got worse"


class Detail(VerticalScroll):
    def compose(self) -> ComposeResult:
        yield Static()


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

    @dataclass
    class Asked(Message):
        """For a command to be run, as if it had been typed."""

        words: list[str]

    def __init__(self, row: RunRow, record: RunRecord, reference: str) -> None:
        super().__init__()
        run = record.advised()
        self.row = row
        self.run = run
        self._record = record
        self._reference = reference
        self._step = next_step(record, [reference])
        self._reviewing = reviewing_of(record, [reference], Path.cwd())
        self._names = task_names(run.tasks)
        self._evidence = {edit.number: evidence_for(run, edit) for edit in run.edits if not run.scores}
        self.ticked = {edit.number for edit in run.edits}
        self.edits: Rows[EditRecord] = Rows(self._edit_row, id="edit-list", empty="Nothing is staged.")
        self.task_list: Rows[TaskRow] = Rows(self._task_row, id="task-list", empty="No tasks.")
        self._tasks = wording.by_concern(run.tasks)
        self._changes = list(dict.fromkeys(wording.CHANGES[task.change] for task in self._tasks))
        if not run.scores and any(map(got_worse, self._tasks)):
            self._changes.insert(0, _GOT_WORSE)
        self._filter: str | None = None
        self._tab = "edits" if run.edits else "summary"

    def compose(self) -> ComposeResult:
        yield Static(rendered([*advice(self._record, self._step), *cautions(self._record)]), id="verdict")
        titles = {"edits": f"Edits {len(self.run.edits)}", "tasks": f"Tasks {len(self._tasks):,}", "summary": "Summary"}
        tabs = Tabs(*(Tab(title, id=name) for name, title in titles.items()), active=self._tab)
        tabs.can_focus = False
        yield tabs
        with ContentSwitcher(initial=f"{self._tab}-pane"):
            with Container(id="edits-pane", classes="pair"):
                with Vertical(id="edit-column"):
                    yield self.edits
                    yield Static(Group(rendered(scores(self.run)), Text(), candidates(self.run)), id="overview")
                yield Detail(id="edit-detail")
            yield Container(self.task_list, Detail(id="task-detail"), id="tasks-pane", classes="pair")
            with VerticalScroll(id="summary-pane"):
                yield Static(rendered(self._summary()))
                yield Static(Group(Text(), heading("Candidates"), candidates(self.run)))

    def _summary(self) -> Blocks:
        """The advice again, since the head of the screen has room for only its start."""
        yield from advice(self._record, self._step)
        yield from cautions(self._record)
        if self._step.advised:
            yield self._step.advised
        yield from other_candidate(self._record, self._step)
        yield from details(self._record, self._step)

    def on_mount(self) -> None:
        self.edits.show(self.run.edits)
        self._count_ticks()
        self._show_change(None)
        self.take_focus()

    def follow(self, rows: Sequence[RunRow]) -> None:
        """The run may be adopted or rolled back while it is open."""
        self.row = next((row for row in rows if row.path == self.row.path), self.row)
        self._count_ticks()
        self.edits.refresh()
        self.refresh_bindings()

    def take_focus(self) -> None:
        selector = {"edits": "#edit-list", "tasks": "#task-list", "summary": "#summary-pane"}[self._tab]
        self.screen.set_focus(self.query_one(selector), scroll_visible=False)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        adoptable = bool(self.run.edits) and not self.row.adopted
        allowed = {
            "tick": adoptable and self._tab == "edits",
            "filter": self._tab == "tasks",
            "adopt": adoptable,
            "revise": adoptable and self.run.kind == "skill",
            "measure": self._step.advice == "measure" and self._step.advised is not None and not self.row.adopted,
            "roll_back": self.row.adopted,
        }
        return allowed.get(action, True)

    def action_turn(self, step: int) -> None:
        names = ["edits", "tasks", "summary"]
        self._open_tab(names[(names.index(self._tab) + step) % len(names)])

    @on(Tabs.TabActivated)
    def _tab_clicked(self) -> None:
        if (active := self.query_one(Tabs).active) != self._tab:
            self._open_tab(active)

    def _open_tab(self, name: str) -> None:
        self._tab = self.query_one(Tabs).active = name
        self.query_one(ContentSwitcher).current = f"{name}-pane"
        self.take_focus()

    def action_tick(self) -> None:
        if edit := self.edits.current:
            self.ticked ^= {edit.number}
            self.edits.refresh()
            self._count_ticks()

    def _count_ticks(self) -> None:
        ticks = f"{len(self.ticked)} of {len(self.run.edits)} ticked"
        self.edits.border_title = "adopted" if self.row.adopted else ticks

    def action_adopt(self) -> None:
        if not self.ticked:
            self.notify("No edit is ticked. Space ticks one.", severity="warning")
            return
        subset = ["--edits", ",".join(map(str, sorted(self.ticked))), "--live"]
        whole = len(self.ticked) == len(self.run.edits)
        trade = ["--allow-regressions"] if self.run.staged_skill_path == self.run.trade_skill_path else []
        self.post_message(self.Asked(["skills", "adopt", self._reference, *trade, *([] if whole else subset)]))

    def action_revise(self) -> None:
        self.post_message(self.Asked(["skills", "revise", self._reference, "--live"]))

    @work
    async def action_measure(self) -> None:
        if action := self._step.advised:
            question = DialogQuestion(
                action.label, f"{self._step.reason}\n{action.effect}\n\n{action.command}", "Run it"
            )
            if await self.app.push_screen_wait(Confirm(question)):
                self.post_message(self.Asked(shlex.split(action.command)[1:]))

    def action_roll_back(self) -> None:
        self.post_message(self.Asked(["skills", "rollback", self.run.live_path or self.run.skill_name]))

    def action_filter(self) -> None:
        filters = [None, *self._changes]
        at = filters.index(self._filter) if self._filter in filters else -1
        self._show_change(filters[(at + 1) % len(filters)])

    def _show_change(self, change: str | None) -> None:
        if change == _GOT_WORSE:
            self._show_tasks(change, list(filter(got_worse, self._tasks)))
        else:
            self._show_tasks(change, [task for task in self._tasks if change in (None, wording.CHANGES[task.change])])

    def _show_tasks(self, name: str | None, tasks: list[TaskRow]) -> None:
        self._filter = name
        self.task_list.border_title = f"{name or 'all'}: {plural(len(tasks), 'task')}"
        self.task_list.show(tasks)

    @on(Chosen, "#edit-list")
    def _show_evidence(self) -> None:
        if edit := self.edits.current:
            helped = {*edit.fixes, edit.example_of, *(task.id for task in self._tasks if task.change == "higher")}
            self._show_tasks(f"evidence for edit {edit.number}", [task for task in self._tasks if task.id in helped])
            self._open_tab("tasks")

    @on(Chosen, "#task-list")
    def _read_task(self) -> None:
        self.query_one("#task-detail").focus()

    @on(Highlighted)
    def _show_detail(self, message: Highlighted) -> None:
        detail = self.query_one("#edit-detail" if message.rows is self.edits else "#task-detail", Detail)
        body = detail.query_one(Static)
        if message.rows is self.edits and (edit := self.edits.current):
            detail.border_title = f"Edit {edit.number}"
            detail.border_subtitle = "enter: its tasks · tab: scroll here"
            body.update(rendered(edit_view(self.run, edit)))
        elif message.rows is self.task_list and (task := self.task_list.current):
            detail.border_title = plain(" ".join(f"{task.id}, {task.split}".split()))
            detail.border_subtitle = "tab: scroll here"
            body.update(rendered(task_view(task, self._reviewing)))
        else:
            detail.border_title = detail.border_subtitle = None
            body.update("")
        detail.scroll_home(animate=False)

    def _edit_row(self, edit: EditRecord, width: int) -> Text:
        tick = "[x] " if edit.number in self.ticked else "[ ] "
        if self.row.adopted:
            tick = ""
        start = plain(f"{tick}{edit.number} ", "bold")
        if edit.beside:
            start += plain(f"{one_line(edit.file, 24)}{' (code)' if edit.code else ''} ", BAD if edit.code else "dim")
        strength = Text()
        if found := self._evidence.get(edit.number):
            strength = plain(f" [{found.label}]", GOOD if found.reassuring else DOUBTFUL)
        room = width - len(start) - len(strength)
        if edit.text.strip():
            return Text.assemble(start, cell(f"+ {edit.text}", room, GOOD), strength)
        return Text.assemble(start, cell(f"- {edit.removed}", room, BAD), strength)

    def _task_row(self, task: TaskRow, width: int) -> Text:
        change = cell(wording.CHANGES[task.change], 15, colour_of(task.change) or "dim")
        return Text.assemble(change, cell(task.split, 9, "dim"), cell(self._names[task.id], width - 24))
