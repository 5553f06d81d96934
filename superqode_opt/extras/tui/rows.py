"""A list that draws only the rows in sight, so that its length costs nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

Item = TypeVar("Item")


@dataclass
class RowMessage(Message):
    rows: Widget

    @property
    def control(self) -> Widget:
        return self.rows


class Highlighted(RowMessage):
    """The cursor moved, or the rows changed."""


class Chosen(RowMessage):
    """Enter, or a click on the row under the cursor."""


class Rows(ScrollView, Generic[Item], can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rows--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", show=False),
        Binding("down,j", "move(1)", show=False),
        Binding("pageup", "page(-1)", show=False),
        Binding("pagedown", "page(1)", show=False),
        Binding("home", "jump(0)", show=False),
        Binding("end", "jump(-1)", show=False),
        Binding("enter", "choose", show=False),
    ]

    def __init__(self, draw: Callable[[Item, int], Text], *, id: str, empty: str = "") -> None:
        """`draw` is given an item and the width that it may fill."""
        super().__init__(id=id)
        self.items: Sequence[Item] = ()
        self.cursor: int | None = None
        self.empty = empty
        self.virtual_size = Size(0, 1)
        self._draw = draw

    @property
    def current(self) -> Item | None:
        return None if self.cursor is None else self.items[self.cursor]

    def show(self, items: Sequence[Item], cursor: int | None = 0) -> None:
        self.items = items
        self.virtual_size = Size(0, max(1, len(items)))
        self.refresh(layout=True)
        # Textual drops that request while an earlier one is pending, and may keep the height that it measured then.
        self.call_after_refresh(self.refresh, layout=True)
        self.go_to(cursor)

    def go_to(self, cursor: int | None) -> None:
        self.cursor = None if cursor is None or not self.items else max(0, min(cursor, len(self.items) - 1))
        self._reveal()
        self.call_after_refresh(self._reveal)  # Again, in case the list is yet to be laid out.
        self.refresh()
        self.post_message(Highlighted(self))

    def _reveal(self) -> None:
        self.scroll_to_region(Region(0, self.cursor or 0, 1, 1), animate=False, force=True, immediate=True)

    def render_line(self, y: int) -> Strip:
        at = y + self.scroll_offset.y
        width = self.scrollable_content_region.width
        style = self.rich_style + (self.get_component_rich_style("rows--cursor") if at == self.cursor else None)
        if at < len(self.items):
            text = Text("▸ " if at == self.cursor else "  ") + self._draw(self.items[at], width - 2)
        else:
            text = Text.assemble((f"  {self.empty}" if at == 0 else "", "dim"))
        text.rstrip()
        text.truncate(width, overflow="ellipsis", pad=True)
        return Strip(text.render(self.app.console)).apply_style(style)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (at := offset.y + self.scroll_offset.y) < len(self.items):
            if at == self.cursor:
                self.action_choose()
            else:
                self.go_to(at)

    def action_move(self, rows: int) -> None:
        self.go_to((self.cursor or 0) + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self.scrollable_content_region.height)

    def action_jump(self, index: int) -> None:
        self.go_to(index % max(1, len(self.items)))

    def action_choose(self) -> None:
        if self.cursor is not None:
            self.post_message(Chosen(self))
