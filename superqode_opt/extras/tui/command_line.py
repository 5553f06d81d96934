"""The colon line, with its history and its list of completions."""

from collections.abc import Callable
from dataclasses import dataclass
from os.path import commonprefix
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Input, Label

from superqode_opt.extras.tui.completion import Completion
from superqode_opt.extras.tui.rows import Rows
from superqode_opt.extras.tui.texts import cell


class Completions(Rows[Completion], can_focus=False):
    def __init__(self) -> None:
        super().__init__(self._row, id="completions")
        self._word_width = 0

    def offer(self, completions: list[Completion]) -> None:
        self._word_width = max((len(completion.word) for completion in completions), default=0)
        self.display = bool(completions)
        self.show(completions, None)

    def _row(self, completion: Completion, width: int) -> Text:
        return Text.assemble(cell(completion.word, self._word_width, "bold"), "  ", cell(completion.note, width, "dim"))


class CommandInput(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "run"),
        Binding("tab", "complete(1)", "complete"),
        Binding("shift+tab", "complete(-1)", show=False),
        Binding("up", "recall(-1)", "history", key_display="↑↓"),
        Binding("down", "recall(1)", show=False),
        Binding("escape", "leave", "leave the line"),
    ]

    class Left(Message):
        """The user is done with the line."""

    @dataclass
    class Entered(Message):
        line: str

    def __init__(self, complete: Callable[[str], list[Completion]], completions: Completions) -> None:
        super().__init__(placeholder="a command, such as skills optimize, or help", compact=True, select_on_focus=False)
        self._complete = complete
        self._completions = completions
        self._history: list[str] = []
        self._recalled = 0
        self._draft = ""
        self._offered_for: str | None = None

    def put(self, line: str) -> None:
        """Without opening the list of completions."""
        with self.prevent(Input.Changed):
            self.value = line
        self.cursor_position = len(line)

    def offer(self) -> None:
        self._offered_for = self.value
        self._completions.offer(self._complete(self.value) if self.has_focus and self.cursor_at_end else [])

    def close_offers(self) -> None:
        self._offered_for = None
        self._completions.offer([])

    @on(Input.Changed)
    def _typed(self, changed: Input.Changed) -> None:
        if changed.value != self.value:
            return
        if self.value.startswith(":"):
            self.put(self.value.lstrip(":"))
        if self._offered_for != self.value:
            self.offer()

    async def on_key(self, key: events.Key) -> None:
        """Textual runs a binding only once its key has bubbled up, by when letters typed later may be in the line."""
        if key.character == ":" and not self.value:
            key.stop().prevent_default()
        bound = None if key.is_printable else self.screen.active_bindings.get(key.key)
        if bound and bound.node is self and await self.app.run_action(bound.binding.action, self):
            key.stop()

    def on_blur(self) -> None:
        self.close_offers()

    async def action_submit(self) -> None:
        line = self.value.strip()
        if line and self._history[-1:] != [line]:
            self._history.append(line)
        self._recalled = len(self._history)
        self.put("")
        self.close_offers()
        self.post_message(self.Entered(line))

    def action_leave(self) -> None:
        self.put("")
        self.close_offers()
        self._recalled = len(self._history)
        self.post_message(self.Left())

    def action_recall(self, step: int) -> None:
        if self._completions.cursor is not None:
            self.action_complete(step)
            return
        if self._recalled == len(self._history):
            self._draft = self.value
        self._recalled = max(0, min(self._recalled + step, len(self._history)))
        self.put([*self._history, self._draft][self._recalled])
        self.close_offers()

    def action_complete(self, step: int) -> None:
        """As far as all the completions agree, and from then on each in turn."""
        if self._offered_for != self.value:
            self.offer()
        offers = self._completions.items
        at = self._completions.cursor
        if not offers:
            return
        shared = commonprefix([offer.line for offer in offers])  # noqa: RUF071 (by character is what is meant)
        if len(offers) == 1 or (at is None and len(shared) > len(self.value)):
            self.put(shared)
            self.offer()
            return
        at = (min(step, 0) if at is None else at + step) % len(offers)
        self._completions.go_to(at)
        self.put(offers[at].line.rstrip(" "))
        self._offered_for = self.value


class CommandLine(Horizontal):
    def __init__(self, entry: CommandInput) -> None:
        super().__init__()
        self._entry = entry

    def compose(self) -> ComposeResult:
        yield Label(":")
        yield self._entry
