"""What opens over a view: a page of help, or a question before a command writes or spends."""

from asyncio import to_thread
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import click
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from superqode_opt.cli.command import root
from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import shown_path
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import dollars
from superqode_opt.extras.tui.command_line import OWN_COMMANDS
from superqode_opt.extras.tui.texts import diff_table, plain, rendered
from superqode_opt.jobs.stage_skill import open_editor, revise, write_draft
from superqode_opt.jobs.table import JOBS, load
from superqode_opt.runs.run_folder import find_run
from superqode_opt.views.blocks import Fields, Heading

_VERBS = {"skills adopt": "Adopt", "skills rollback": "Roll back", "skills comment": "Add"}
_KEYS = [
    (":", "Type a command. Tab completes; up and down recall earlier ones."),
    ("enter", "Review the run under the cursor. Esc comes back."),
    ("space, a, u", "In a review: tick an edit, adopt the ticked ones, roll back."),
    ("e, m", "In a review: reword the change in your editor; measure more, where that is the advice."),
    ("tab", "Move to the next pane, to scroll it."),
    ("ctrl+c, ctrl+r", "Stop the command that is running; resume an unfinished run."),
]

Suspend = Callable[[], AbstractContextManager[None]]


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter,question_mark,ctrl+c", "dismiss"),
        Binding("colon", "type", priority=True),
    ]

    def __init__(self, topic: list[str]) -> None:
        """Of the command that is named, or else of the keys and every command."""
        super().__init__()
        if topic:
            self._page = Static(plain(_context_of(topic).get_help().replace("Usage: ", "Usage: :", 1)))
        else:
            summaries = {job.name: job.summary for job in JOBS.values() if not job.hidden} | OWN_COMMANDS
            commands = [(f":{name}", summary) for name, summary in summaries.items()]
            self._page = Static(rendered([Heading("Keys"), Fields(_KEYS), Heading("Commands"), Fields(commands)]))

    def compose(self) -> ComposeResult:
        page = VerticalScroll(self._page, id="help")
        page.border_subtitle = "↑↓ scroll · esc close"
        yield page

    async def action_type(self) -> None:
        self.dismiss()
        await self.app.run_action("type")


def _context_of(path: list[str]) -> click.Context:
    context = click.Context(root, info_name="", terminal_width=72, **root.context_settings)
    for word in path:
        command = getattr(context.command, "commands", {}).get(word)
        if command is None:
            raise InputError(f"There is no command `{' '.join(path)}`. `:help` lists them.")
        context = click.Context(command, context, info_name=word)
    return context


@dataclass(frozen=True)
class DialogQuestion:
    title: str
    text: str
    yes: str
    """What the button says."""
    diff: str = ""
    words: list[str] | None = None
    """What to run after a yes, where that is not the command as it was typed."""


class Confirm(ModalScreen[bool]):
    """Only an explicit yes gets past it."""

    AUTO_FOCUS = "#no"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape,q,ctrl+c", "dismiss(False)"),
        Binding("left,right", "app.focus_next"),
        Binding("up,k", "scroll_diff(-1)"),
        Binding("down,j", "scroll_diff(1)"),
        Binding("pageup", "scroll_diff(-10)"),
        Binding("pagedown", "scroll_diff(10)"),
    ]

    def __init__(self, question: DialogQuestion) -> None:
        super().__init__()
        self.question = question

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as dialog:
            dialog.border_title = plain(self.question.title)
            yield Static(plain(self.question.text), id="question")
            if self.question.diff:
                dialog.border_subtitle = "↑↓ scroll"
                dialog.add_class("with-diff")
                yield VerticalScroll(Static(diff_table(self.question.diff)), can_focus=False)
            with Horizontal():
                yield Button(f"y  {self.question.yes}", id="yes", compact=True)
                yield Button("n  Cancel", id="no", compact=True)

    def on_button_pressed(self, pressed: Button.Pressed) -> None:
        self.dismiss(pressed.button.id == "yes")

    def action_scroll_diff(self, rows: int) -> None:
        for diff in self.query(VerticalScroll):
            diff.scroll_relative(y=rows, animate=False)


async def question_before(words: list[str], suspend: Suspend) -> DialogQuestion | None:
    """A child has no terminal to ask or edit on, so the TUI does that for it.

    None where there is nothing to ask. Run as typed, a command that is wrong gives its own refusal.
    """
    name = " ".join(words[:2])
    if name not in (*_VERBS, "skills revise") or {"--yes", "-y", "--help", "-h"} & set(words):
        return None
    try:
        given = _context_of(words[:2]).command.make_context(name, words[2:]).params
        settings = {key: value for key, value in given.items() if value is not None and key not in ("yes", "as_json")}
        options = load(JOBS[name].options)(**settings)
    except (click.ClickException, SuperqodeOptError):
        return None
    if name in _VERBS:
        return await to_thread(_rehearse, name, words[2:], options)
    return None if options.candidate else await _edit_draft(words, options, suspend)


def _rehearse(name: str, arguments: list[str], options: Any) -> DialogQuestion | None:
    rehearsal = _Rehearsal(_VERBS[name])
    with suppress(SuperqodeOptError, OSError, ValueError):
        if getattr(options, "run", None) == "latest":  # Pinned, or it could be another run by the time of the answer.
            options = replace(options, run=shown_path(find_run(options.root, "latest").path))
            arguments[arguments.index("latest")] = options.run
        JOBS[name].run(options, rehearsal)
    return rehearsal.question and replace(rehearsal.question, words=[*name.split(), "--yes", *arguments])


class _Rehearsal(Monitor):
    """Keeps what a job would ask, and says no."""

    def __init__(self, verb: str) -> None:
        self.question: DialogQuestion | None = None
        self._verb = verb
        self._cost = ""

    def planned(self, plan: Plan) -> None:
        self._cost = f"Some of the edits are a new candidate, and its gate {_spending(plan)}.\n"

    def confirm(self, diff: str, question: str) -> bool:
        button = "Gate and adopt" if self._cost else self._verb
        self.question = DialogQuestion(self._verb, self._cost + question, button, diff)
        return False


async def _edit_draft(words: list[str], options: Any, suspend: Suspend) -> DialogQuestion:
    draft, files = await to_thread(write_draft, options)
    with ExitStack() as suspended:
        with suppress(SuspendNotSupported):
            suspended.enter_context(suspend())
        try:
            open_editor(files)
        finally:
            suspended.close()  # Textual takes the terminal back only if no error passes through it.
    plan = await to_thread(revise, replace(options, candidate=draft, live=False), Monitor())
    assert isinstance(plan, Plan)
    text = f"The gate {_spending(plan)}. Your version is staged as a new run. If you cancel, your draft is kept."
    return DialogQuestion("Gate your version", text, "Gate it", words=[*words, "--from", str(draft), "--live"])


def _spending(plan: Plan) -> str:
    price = f", about {dollars(plan.expected_cost)}" if plan.expected_cost else ""
    return f"spends rollouts on {plan.model}: about {plan.expected_rollouts:,}, at most {plan.most_rollouts:,}{price}"
