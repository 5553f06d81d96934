"""The application: it hands each key and colon command to the view or the child process that it is for."""

import shlex
from asyncio import to_thread
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

import click
from rich.text import Text
from textual import on, work
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Footer, Static

from superqode_opt.core.errors import InputError
from superqode_opt.extras.tui import commands
from superqode_opt.extras.tui.child import Child
from superqode_opt.extras.tui.command_line import CommandInput, CommandLine, Completions
from superqode_opt.extras.tui.completion import Completion, complete
from superqode_opt.extras.tui.dialogs import Confirm, DialogQuestion
from superqode_opt.extras.tui.help import help_screen
from superqode_opt.extras.tui.home import FAILURES, Home
from superqode_opt.extras.tui.live_changes import live_change
from superqode_opt.extras.tui.review import ReviewPane
from superqode_opt.extras.tui.revising import revision
from superqode_opt.extras.tui.rows import Chosen
from superqode_opt.extras.tui.texts import BAD, DOUBTFUL, heading, plain
from superqode_opt.extras.tui.theme import THEME
from superqode_opt.jobs.review import RunRow
from superqode_opt.jobs.review import skills as listed_skills
from superqode_opt.runs.record import read_record
from superqode_opt.runs.run_folder import RunFolder, reference_to, resume_words
from superqode_opt.runs.store import header_of

_TICK_SECONDS = 0.1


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

    def __init__(self, group: click.Group) -> None:
        super().__init__()
        self.group = group
        self.root = Path.cwd()
        self.child: Child | None = None
        self.review: ReviewPane | None = None
        self.home = Home()
        self.completions = Completions()
        self.entry = CommandInput(self._complete, self.completions)
        self._heading = Static(id="title")
        self._names: dict[str, dict[str, str]] = {"RUN": {}, "SKILL": {}}

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.home, CommandLine(self.entry), self.completions, Footer())

    def on_mount(self) -> None:
        self.register_theme(THEME)
        self.theme = THEME.name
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
        run = self.home.runs.current
        allowed = {
            "type": self.focused is not self.entry,
            "stop": self.child is not None,
            "resume": not (self.child or self.review) and run is not None and run.verdict == "unfinished",
        }
        return allowed.get(action, True)

    # Runs

    @work(exclusive=True, group="runs")
    async def _list_runs(self, *, first: bool = False) -> None:
        rows = await self.home.list_runs(self.root)
        if self.review:
            self.review.follow(rows)
        if first and not rows:
            self.action_type(offer=False)
        self._names["RUN"] = {"latest": "The newest run."} | {self._reference(row): row.verdict for row in rows}
        with suppress(*FAILURES):
            skills = await to_thread(listed_skills, self.root)
            self._names["SKILL"] = {skill.name: skill.description for skill in skills}

    def _reference(self, row: RunRow) -> str:
        return reference_to(RunFolder(Path(row.path)), self.root)[0]

    @on(Chosen, "#runs")
    @work(exclusive=True, group="review")
    async def _open_review(self) -> None:
        if self.review or not (row := self.home.runs.current):
            return
        try:
            record = await to_thread(read_record, RunFolder(Path(row.path)))
        except FAILURES as error:
            self.home.show_error(error)
            return
        self.review = ReviewPane(row, record, self._reference(row))
        self.home.display = False
        self.home.screen.mount(self.review, after=self.home)
        self._show_title()

    def action_home(self) -> None:
        self.home.display = True
        self.home.screen.set_focus(self.home.runs if self.home.runs.items or self.child else self.entry)
        if self.review:
            self.review.remove()
            self.review = None
        self._show_title()

    def _show_title(self) -> None:
        latest = self.home.progress.latest
        state = f"{latest.activity} {latest.spent:,}/{latest.budget:,}" if latest else "running"
        busy = f"● {'stopping' if self.child.cancelled else state}  " if self.child else ""
        place = self.review.run.name if self.review else str(self.root)
        self._heading.update(Text.assemble(heading(f"{self.group.name}  "), plain(busy, DOUBTFUL), plain(place)))

    # The command line

    def _complete(self, line: str) -> list[Completion]:
        return complete(line, self.group, self.root, self._names)

    def action_type(self, offer: bool = True) -> None:
        self.home.screen.set_focus(self.entry)
        if offer:
            self.entry.call_later(self.entry.offer)

    @on(CommandInput.Left)
    def _leave_the_line(self) -> None:
        if self.review:
            self.review.take_focus()
        else:
            self.home.screen.set_focus(self.home.runs)

    @on(CommandInput.Entered)
    def _entered(self, message: CommandInput.Entered) -> None:
        try:
            words = commands.words_of(message.line, self.group)
        except InputError as error:
            self._answer(message.line, plain(f"Error: {error}", BAD))
            return
        match words:
            case []:
                self._leave_the_line()
            case ["q" | "q!" | "quit" | "exit"]:
                self.call_later(self.action_quit)
            case ["clear"]:
                self.home.output.empty()
                self.action_home()
            case ["help", *topic]:
                self.action_help(*topic)
            case ["tui", *_]:
                self._answer(message.line, plain("This is the TUI."))
            case _:
                self._run_command(words)

    @on(ReviewPane.Asked)
    def _asked(self, message: ReviewPane.Asked) -> None:
        self._run_command(message.words)

    def _answer(self, line: str, *parts: Text) -> None:
        self.action_home()
        self.home.output.begin(line)
        self.home.output.add(*parts)

    def action_help(self, *topic: str) -> None:
        named = commands.named_by(topic, self.group)
        line = shlex.join(["help", *topic])
        self._leave_the_line()
        if named.rest:
            self._answer(line, plain(f"Error: There is no command `{' '.join(topic)}`. `:help` lists them.", BAD))
        else:
            self.push_screen(help_screen(line, named, self.size.width))

    # The child

    @work(group="command")
    async def _run_command(self, words: list[str]) -> None:
        if self._refuse_if_busy():
            return
        line = shlex.join(words)
        named = commands.named_by(words, self.group)
        try:
            change = await revision(named, self.suspend) or await to_thread(live_change, named)
        except FAILURES as error:
            self._answer(line, plain(f"Error: {error}", BAD))
            return
        if change:
            if not await self.push_screen_wait(Confirm(change.question)):
                self._leave_the_line()
                return
            words = list(change.words)
        if self._refuse_if_busy():
            return
        self.home.progress.reset()
        try:
            self.child = Child(words, self.root)
        except (OSError, ValueError) as error:
            self._answer(line, plain(f"Error: The command cannot be started: {error}", BAD))
        else:
            self._answer(line)
            self.home.screen.refresh_bindings()

    def _refuse_if_busy(self) -> bool:
        if self.child:
            self.notify("A command is still running. Wait for it, or stop it with Ctrl+C.", severity="warning")
            self._leave_the_line()
        return self.child is not None

    def _follow_child(self) -> None:
        if not self.child:
            return
        if self.home.follow(self.child):
            self.child = None
            self.home.screen.refresh_bindings()
            self._list_runs()
        self._show_title()

    def action_stop(self) -> None:
        if self.child:
            if not self.child.cancelled:
                self.home.output.add(plain("Stopping. Ctrl+C again kills it.", "dim"))
            self.child.cancel()

    @work(exclusive=True, group="resume")
    async def action_resume(self) -> None:
        if row := self.home.runs.current:
            try:
                header = await to_thread(header_of, RunFolder(Path(row.path)))
            except FAILURES as error:
                self.home.show_error(error)
            else:
                self._run_command(resume_words(header.command, [self._reference(row)]))

    async def action_quit(self) -> None:
        if self.child is None:
            self.exit()
            return
        text = "A command is still running, and leaving stops it. An optimization can be resumed later."
        self.push_screen(
            Confirm(DialogQuestion("Quit?", text, "Stop it and quit")), lambda yes: self.exit() if yes else None
        )
