"""Blocks, lists and styled text on the screens. Text goes through `plain` or `cell`, and so is never markup."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, Generic, TypeVar

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import OptionList

from superqode_opt.core.text import one_line, printable
from superqode_opt.skill.snapshot import split_lines
from superqode_opt.views import blocks

Item = TypeVar("Item")

GOOD = "#7ec97e"
DOUBTFUL = "#e5c07b"
BAD = "#f27d84"
ACCENT = "#6cb6ff"
_STYLES: dict[blocks.Tone, str] = {"": "", "good": GOOD, "doubtful": DOUBTFUL, "bad": BAD, "quiet": "dim"}
DIFF_COLOURS = {"+": GOOD, "-": BAD, "@": ACCENT}


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text).expandtabs(4), style))


def cell(text: str, width: int = 0, style: str = "") -> Text:
    """One line, of exactly that width if one is given."""
    shown = plain(one_line(text, 400), style)
    if width:
        shown.truncate(width, overflow="ellipsis", pad=True)
    return shown


def colour_of(state: str) -> str:
    return _STYLES[blocks.tone_of(state)]


def heading(text: str) -> Text:
    return plain(text, f"bold {ACCENT}")


def diff_table(diff: str) -> Table:
    """The signs have a column of their own, so that a wrapped line is never taken for another."""
    rows = []
    diff_lines = split_lines(diff)
    if diff.startswith(("--- a/", "--- /dev/null")):
        del diff_lines[:2]  # The names of the one file.
    for line in diff_lines:
        sign = line[:1] if line[:1] in "+-" else " "
        text = line.removeprefix(sign)
        style = DIFF_COLOURS.get(line[:1], "dim")
        rows.append((plain(sign, style), plain(text.rstrip("\r\n"), style)))
    return _pairs(rows, gap=1)


def _pairs(rows: Iterable[tuple[Text, Text]], gap: int) -> Table:
    table = Table.grid(Column(no_wrap=True), Column(overflow="fold"), padding=(0, gap))
    for row in rows:
        table.add_row(*row)
    return table


class Rows(OptionList, Generic[Item]):
    """A list with one line for each item."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("k", "cursor_up", show=False),
        Binding("j", "cursor_down", show=False),
    ]

    def __init__(self, draw: Callable[[Item], Text], *, id: str) -> None:
        super().__init__(id=id)
        self.items: Sequence[Item] = ()
        self._draw = draw

    @property
    def current(self) -> Item | None:
        return None if self.highlighted is None else self.items[self.highlighted]

    def show(self, items: Sequence[Item], cursor: int | None = None) -> None:
        self.items = items
        self.set_options(map(self._draw, items))
        if items:
            self.highlighted = cursor or 0


def rendered(view: Iterable[blocks.Block]) -> Group:
    parts: list[RenderableType] = []
    for block in view:
        if blocks.is_empty(block):
            continue
        if parts and isinstance(block, (blocks.Heading, blocks.Table, blocks.Columns, blocks.Action)):
            parts.append(Text())
        parts += _parts(block)
    return Group(*parts)


def _parts(block: blocks.Block) -> Iterator[RenderableType]:
    match block:
        case blocks.Heading():
            yield plain(block.text, f"bold {_STYLES[block.tone] or ACCENT}")
        case blocks.Text():
            yield Text.assemble(heading(block.label and f"{block.label}  "), plain(block.text, _STYLES[block.tone]))
        case blocks.Notice():
            yield plain(block.text, DOUBTFUL)
        case blocks.Items():
            yield from (plain(f"- {item}", _STYLES[block.tone]) for item in block.items[: block.most])
            if left_out := blocks.left_out(len(block.items), block.most):
                yield plain(left_out)
        case blocks.Fields():
            yield _pairs(((plain(name, "bold"), plain(text)) for name, text in block.rows), gap=2)
        case blocks.Table():
            yield _table(block)
        case blocks.Diff():
            yield diff_table(block.text)
        case blocks.Quote():
            yield plain(block.title, f"bold {_STYLES[block.tone] or ACCENT}")
            yield plain(block.text.rstrip()) if block.text else plain("(empty)", "dim")
        case blocks.Action():
            yield plain(f"{block.label}:\n") + plain(f"  {block.pattern}\n", "bold") + plain(f"  {block.effect}", "dim")
        case blocks.Columns():
            yield _side_by_side(block)
        case blocks.Details():
            yield rendered([blocks.Text(block.title, tone="quiet"), *block.blocks])


def _table(block: blocks.Table) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.caption = blocks.left_out(len(block.rows), block.most) or None
    for title in block.headings:
        table.add_column(plain(title), overflow="fold")
    for row in block.rows[: block.most]:
        cells = [plain(text) for text in row]
        if block.states is not None:
            cells[block.states].stylize(colour_of(row[block.states]))
        table.add_row(*cells)
    return table


def _side_by_side(block: blocks.Columns) -> Table:
    table = Table.grid(expand=True, padding=(0, 2))
    for _ in block.columns:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*map(rendered, block.columns))
    return table
