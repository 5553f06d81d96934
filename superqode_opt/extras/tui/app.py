"""The application: it hands each key and colon command to the view or the child process that it is for."""

import os
import shlex
import sys
from asyncio import to_thread
from contextlib import chdir
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.theme import Theme
from textual.widgets import Footer, Label, OptionList, Static

from superqode_opt.cli.watching import can_draw_on
from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.text import PROGRAM, plural
from superqode_opt.extras.options import TuiOptions
from superqode_opt.extras.printout import Printout
from superqode_opt.extras.tui.child import Child, Output
from superqode_opt.extras.tui.command_line import CommandInput, words_of
from superqode_opt.extras.tui.dialogs import DialogQuestion, help_on, question_before
from superqode_opt.extras.tui.review import ReviewPane
from superqode_opt.extras.tui.texts import ACCENT, BAD, DOUBTFUL, GOOD, Rows, cell, colour_of, heading, plain
from superqode_opt.jobs.review import RunRow
from superqode_opt.jobs.review import runs as listed_runs
from superqode_opt.runs.record import read_record
from superqode_opt.runs.run_folder import RunFolder, reference_to, resume_words
from superqode_opt.runs.store import header_of

_TICK_SECONDS = 0.1
_FAILURES = (SuperqodeOptError, OSError, ValueError)
"""What reading a run or starting a command may raise."""
_THEME = Theme(
    "superqode",
    primary=ACCENT,
    accent=ACCENT,
    warning=DOUBTFUL,
    error=BAD,
    foreground="#d8dee9",
    background="#14171c",
    surface="#1f242c",
    panel="#2a313c",
)


def run_tui(options: TuiOptions) -> Printout:
    # Textual draws on stderr.
    if not all(map(can_draw_on, (sys.stdin, sys.stdout, sys.stderr))):
        raise InputError("The TUI needs a terminal. `skills runs`, `skills review` and `skills adopt` need none.")
    if os.name != "posix":
        raise InputError("The TUI needs Linux, macOS or WSL.")
    with chdir(options.root):
        app = Tui()
        app.run()
    return Printout("", None, app.return_code or 0)


class Home(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "app.quit", "quit")]


class RunPicker(Rows[RunRow]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "select", "review")]


def _run_row(row: RunRow) -> Text:
    standing = row.advice or row.verdict
    state = cell(plural(row.edits, "edit") if row.edits else "", 9)
    if row.adopted:
        state = cell("adopted", 9, f"bold {GOOD}")
    return Text.assemble(cell(standing, 13, colour_of(standing)), cell(row.scores(" → "), 21), state, cell(row.name))


class Tui(App[None]):
    """Works in the current folder, as the commands that it runs do."""

    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (140, "-wide")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("colon", "type", "command", priority=True),
        Binding("ctrl+c", "stop", "stop", priority=True),
        Binding("ctrl+c", "notify('Nothing is running. To leave, type :q')", show=False),
        Binding("ctrl+r", "resume", "resume"),
        Binding("question_mark", "help", "help"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.root = Path.cwd()
        self.child: Child | None = None
        self.review: ReviewPane | None = None
        self.runs = RunPicker(_run_row, id="runs")
        self.output = Output()
        self.home = Home(self.runs, self.output)
        self.entry = CommandInput()
        self._heading = Static(id="title")

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self.home
        yield self.entry.offers
        yield Horizontal(Label(":"), self.entry, id="line")
        yield Footer()

    def on_mount(self) -> None:
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self._show_title()
        self.set_interval(_TICK_SECONDS, self._follow_child)
        self._list_runs(first=True)

    def on_app_focus(self) -> None:
        self._list_runs()

    async def on_unmount(self) -> None:
        if self.child:
            await to_thread(self.child.end)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("type", "stop", "resume", "help", "quit") and self.screen.is_modal:
            return False
        run = self.runs.current
        allowed = {
            "type": self.focused is not self.entry,
            "stop": self.child is not None,
            "resume": not (self.child or self.review) and run is not None and run.verdict == "unfinished",
        }
        return allowed.get(action, True)

    def _show_title(self) -> None:
        title = heading(f"{PROGRAM}  ")
        if self.child:
            title += plain(f"● {self.child.state}  ", DOUBTFUL)
        self._heading.update(title + plain(self.review.run.name if self.review else str(self.root)))

    # Runs

    @work(exclusive=True, group="runs")
    async def _list_runs(self, *, first: bool = False) -> None:
        """The cursor stays where it is, unless there is a new run."""
        try:
            rows = await to_thread(listed_runs, self.root)
        except _FAILURES as error:
            rows = []
            self.output.printed([f"Error: {error}"])
        cursor = self.runs.highlighted if len(rows) == len(self.runs.items) else 0
        self.runs.show(rows, cursor)
        self.runs.border_title = "Runs" if rows else "Runs: none yet"
        if self.review:
            self.review.follow(rows)
        if first and not rows:
            self.action_type()

    @on(OptionList.OptionHighlighted, "#runs")
    def _show_keys(self) -> None:
        self.home.screen.refresh_bindings()

    @on(OptionList.OptionSelected, "#runs")
    @work(exclusive=True, group="review")
    async def _open_review(self) -> None:
        if self.review or not (row := self.runs.current):
            return
        if row.verdict == "unfinished":
            self.notify("That run has not finished. Ctrl+R resumes it, and no rollout is paid for twice.")
            return
        folder = RunFolder(Path(row.path))
        try:
            record = await to_thread(read_record, folder)
        except _FAILURES as error:
            self.output.printed([f"Error: {error}"])
            return
        self.review = ReviewPane(row, record, reference_to(folder, self.root)[0], self._run_command)
        self.home.display = False
        self.home.screen.mount(self.review, after=self.home)
        self._show_title()

    def action_home(self) -> None:
        self.home.display = True
        self.home.screen.set_focus(self.runs if self.runs.items or self.child else self.entry)
        if self.review:
            self.review.remove()
            self.review = None
        self._show_title()

    def action_resume(self) -> None:
        if row := self.runs.current:
            folder = RunFolder(Path(row.path))
            try:
                self._run_command(resume_words(header_of(folder).command, reference_to(folder, self.root)[:1]))
            except _FAILURES as error:
                self.output.printed([f"Error: {error}"])

    # The command line

    def action_type(self) -> None:
        self.home.screen.set_focus(self.entry)

    def action_leave_the_line(self) -> None:
        if self.review:
            self.review.take_focus()
        else:
            self.home.screen.set_focus(self.runs)

    def action_help(self) -> None:
        self.push_screen(help_on([]))

    @on(CommandInput.Submitted)
    def _entered(self, entered: CommandInput.Submitted) -> None:
        self.action_leave_the_line()
        try:
            match words := words_of(entered.value):
                case ["q" | "q!" | "quit" | "exit"]:
                    self.call_later(self.action_quit)
                case ["clear"]:
                    self.output.empty()
                case ["help", *topic]:
                    self.push_screen(help_on(topic))
                case ["tui", *_]:
                    self._answer(entered.value, "This is the TUI.")
                case [_, *_]:
                    self._run_command(words)
        except InputError as error:
            self._answer(entered.value, f"Error: {error}")

    def _answer(self, line: str, *printed: str) -> None:
        self.action_home()
        self.output.begin(line)
        self.output.printed(printed)

    # The child

    @work(group="command")
    async def _run_command(self, words: list[str], question: DialogQuestion | None = None) -> None:
        line = shlex.join(words)
        try:
            if not self.child and (question := question or await question_before(words, self.suspend)):
                if not await self.push_screen_wait(question.dialog()):
                    return
                words = question.words or words
            if self.child:
                self.notify("A command is still running. Wait for it, or stop it with Ctrl+C.", severity="warning")
                return
            self.child = Child(words, self.root)
        except _FAILURES as error:
            self._answer(line, f"Error: {error}")
            return
        self._answer(line)
        self._show_keys()

    def _follow_child(self) -> None:
        if not self.child:
            return
        if self.output.follow(self.child):
            self.child = None
            self._show_keys()
            self._list_runs()
        self._show_title()

    def action_stop(self) -> None:
        if self.child:
            self.child.cancel()

    async def action_quit(self) -> None:
        if self.child is None:
            self.exit()
            return
        text = "A command is still running, and leaving stops it. An optimization can be resumed later."
        question = DialogQuestion("Quit?", text, "Stop it and quit")
        self.push_screen(question.dialog(), lambda yes: self.exit() if yes else None)
