"""What opens over a view: a page of help, or a question before a command writes or spends."""

from asyncio import to_thread
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import click
from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Static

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


@dataclass(frozen=True)
class DialogQuestion:
    title: str
    text: str
    yes: str
    """What `y` does."""
    diff: str = ""
    words: list[str] | None = None
    """What to run after a yes, where that is not the command as it was typed."""

    def dialog(self) -> "Dialog":
        answers = plain(f"y  {self.yes}", "bold") + plain("    n  Cancel")
        return Dialog(self.title, plain(self.text), diff_table(self.diff), answers)


class Dialog(ModalScreen[bool]):
    """Only `y` is a yes."""

    AUTO_FOCUS = "VerticalScroll"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)"),
        Binding("n,escape,enter,q,question_mark,ctrl+c", "dismiss(False)"),
        Binding("colon", "type", priority=True),
    ]

    def __init__(self, title: str, head: Text, body: RenderableType, keys: Text) -> None:
        """The body scrolls, between the head and the keys."""
        super().__init__()
        self._box = Vertical(Static(head), VerticalScroll(Static(body)), Static(keys, id="keys"), id="dialog")
        self._box.border_title = plain(title)

    def compose(self) -> ComposeResult:
        yield self._box

    async def action_type(self) -> None:
        self.dismiss(False)
        await self.app.run_action("type")


def help_on(topic: list[str]) -> Dialog:
    """Of the command that is named, or else of the keys and every command."""
    page: RenderableType
    if topic:
        page = plain(_context_of(topic).get_help().replace("Usage: ", "Usage: :", 1))
    else:
        summaries = {job.name: job.summary for job in JOBS.values() if not job.hidden} | OWN_COMMANDS
        commands = [(f":{name}", summary) for name, summary in summaries.items()]
        page = rendered([Heading("Keys"), Fields(_KEYS), Heading("Commands"), Fields(commands)])
    return Dialog("Help", Text(), page, plain("↑↓ scroll    esc close", "dim"))


def _context_of(path: list[str]) -> click.Context:
    context = click.Context(root, info_name="", terminal_width=72, **root.context_settings)
    for word in path:
        command = getattr(context.command, "commands", {}).get(word)
        if command is None:
            raise InputError(f"There is no command `{' '.join(path)}`. `:help` lists them.")
        context = click.Context(command, context, info_name=word)
    return context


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
