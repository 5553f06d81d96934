"""The colon line: its words, its history and its completions."""

import glob
import os
import shlex
from typing import ClassVar

from click.shell_completion import ShellComplete, split_arg_string
from rich.columns import Columns
from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import Input, Static

from superqode_opt.cli.command import root
from superqode_opt.core.errors import InputError
from superqode_opt.core.text import PROGRAM
from superqode_opt.extras.tui.texts import plain

OWN_COMMANDS = {
    "help": "The keys and the commands. `:help COMMAND` gives its flags.",
    "clear": "Empty the output.",
    "quit": "Leave; `:q` does too.",
}
_MOST_OFFERS = 200


def words_of(line: str) -> list[str]:
    """Quoted as in a shell, of whose expansions there is only `~/`. A pasted line may keep the program's name."""
    try:
        words = shlex.split(line.strip().removeprefix(":"))
    except ValueError as error:
        raise InputError(f"{error}. Words are quoted as in a shell.") from None
    if words[:1] == [PROGRAM]:
        del words[0]
    return [os.path.expanduser(word) if word.startswith("~/") else word for word in words]  # noqa: PTH111


def complete(line: str) -> tuple[str, list[str]]:
    """The line, with its last word completed as far as all offers agree, and those offers."""
    # The NUL marks the cursor: after a space, it starts a word of its own.
    *before, partial = split_arg_string(line.lstrip(":") + "\0")
    partial = partial.removesuffix("\0")
    if partial.startswith("--") and "=" in partial:
        flag, _, partial = partial.partition("=")
        before.append(flag)
    offers = [name for name in OWN_COMMANDS if name.startswith(partial) and not before]
    words = before[1:] if before[:1] in (["help"], [PROGRAM]) else before
    for item in ShellComplete(root, {}, PROGRAM, "").get_completions(words, partial):
        if item.type == "plain":
            offers.append(item.value)
        else:
            offers += _paths(partial, with_files=item.type == "file")
    offers = [offer for offer in offers if offer.isprintable()]
    shared = os.path.commonprefix(offers)  # noqa: RUF071 (by character is what is meant)
    if len(offers) == 1 and not shared.endswith("/"):
        return shlex.join([*before, shared]) + " ", offers
    return shlex.join([*before, shared]) if shared else line, offers


def _paths(partial: str, *, with_files: bool) -> list[str]:
    found = sorted(glob.glob(glob.escape(os.path.expanduser(partial)) + "*"))  # noqa: PTH111, PTH207
    marked = [f"{path}/" if os.path.isdir(path) else path for path in found]  # noqa: PTH112 (never raises)
    return [path for path in marked if with_files or path.endswith("/")]


class CommandInput(Input):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "submit", "run"),
        Binding("tab", "complete", "complete"),
        Binding("up", "recall(-1)", "history", key_display="↑↓"),
        Binding("down", "recall(1)", show=False),
        Binding("escape", "leave", "leave the line"),
    ]

    def __init__(self) -> None:
        super().__init__(placeholder="a command, such as skills optimize, or help", compact=True, select_on_focus=False)
        self.offers = Static(id="offers")
        self._history = [""]
        """The last is the line that is being typed."""
        self._recalled = 0

    async def on_key(self, key: events.Key) -> None:
        """Textual runs a binding only once its key has bubbled up, by when letters typed later may be in the line."""
        self.offers.display = False
        if key.character == ":" and not self.value:
            key.stop().prevent_default()
        bound = None if key.is_printable else self.screen.active_bindings.get(key.key)
        if bound and bound.node is self and await self.app.run_action(bound.binding.action, self):
            key.stop()

    async def action_submit(self) -> None:
        line = self.value.strip()
        if line and self._history[-2:-1] != [line]:
            self._history.insert(-1, line)
        self._start_afresh()
        self.post_message(self.Submitted(self, line))

    async def action_leave(self) -> None:
        self._start_afresh()
        await self.app.run_action("leave_the_line")

    def action_recall(self, step: int) -> None:
        if self._recalled == len(self._history) - 1:
            self._history[-1] = self.value
        self._recalled = max(0, min(self._recalled + step, len(self._history) - 1))
        self._put(self._history[self._recalled])

    def action_complete(self) -> None:
        line, offers = complete(self.value)
        self._put(line)
        self.offers.update(Columns(map(plain, offers[:_MOST_OFFERS]), padding=(0, 3)))
        self.offers.display = len(offers) > 1

    def _start_afresh(self) -> None:
        self._recalled = len(self._history) - 1
        self._put("")

    def _put(self, line: str) -> None:
        self.value = line
        self.cursor_position = len(line)
