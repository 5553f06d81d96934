"""What opens over a view: a question, or a page of help."""

from dataclasses import dataclass
from typing import ClassVar

from rich.console import Group, RenderableType
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from superqode_opt.extras.tui.texts import diff_table, plain


@dataclass(frozen=True)
class DialogQuestion:
    title: str
    text: str
    yes: str
    """What the button says."""
    diff: str = ""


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


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,enter,question_mark,ctrl+c", "dismiss"),
        Binding("colon", "type", priority=True),
    ]

    def __init__(self, title: str, *parts: RenderableType) -> None:
        super().__init__()
        self._heading = title
        self._body = Group(*parts)

    def compose(self) -> ComposeResult:
        with VerticalScroll(id="help") as page:
            page.border_title = plain(f":{self._heading}")
            page.border_subtitle = "↑↓ scroll · esc close"
            yield Static(self._body)

    async def action_type(self) -> None:
        self.dismiss()
        await self.app.run_action("type")
