"""Blocks and styled text on the screens. Text goes through `plain` or `cell`, and so is never markup."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from superqode_opt.core.text import printable
from superqode_opt.skill.snapshot import split_lines
from superqode_opt.views import blocks

GOOD = "#7ec97e"
DOUBTFUL = "#e5c07b"
BAD = "#f27d84"
ACCENT = "#6cb6ff"
_STYLES: dict[blocks.Tone, str] = {"": "", "good": GOOD, "doubtful": DOUBTFUL, "bad": BAD, "quiet": "dim"}
DIFF_COLOURS = {"+": GOOD, "-": BAD, "@": ACCENT}


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text).expandtabs(4), style))


def cell(text: str, width: int, style: str = "") -> Text:
    """One line, of exactly that width."""
    shown = plain(" ".join(text.split()), style)
    shown.truncate(max(1, width), overflow="ellipsis", pad=True)
    return shown


def colour_of(state: str) -> str:
    return _STYLES[blocks.tone_of(state)]


def lines(*parts: Text | str) -> Text:
    return Text("\n").join(plain(part) if isinstance(part, str) else part for part in parts)


def heading(text: str) -> Text:
    return plain(text, f"bold {ACCENT}")


def diff_table(diff: str) -> Table:
    """The signs have a column of their own, so that a wrapped line is never taken for another."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    diff_lines = split_lines(diff)
    if diff.startswith(("--- a/", "--- /dev/null")):
        del diff_lines[:2]  # The names of the one file.
    for line in diff_lines:
        sign = line[:1] if line[:1] in "+-" else " "
        text = line.removeprefix(sign)
        style = DIFF_COLOURS.get(line[:1], "dim")
        table.add_row(plain(sign, style), plain(text.rstrip("\r\n"), style))
    return table


def terms(meanings: Mapping[str, str]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for term, meaning in meanings.items():
        table.add_row(plain(term, "bold"), plain(meaning))
    return table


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
            shown = [plain(f"- {item}", _STYLES[block.tone]) for item in block.items[: block.most]]
            yield lines(*shown, *filter(None, [blocks.left_out(len(block.items), block.most)]))
        case blocks.Fields():
            yield terms(dict(block.rows))
        case blocks.Table():
            yield _table(block)
        case blocks.Diff():
            yield diff_table(block.text)
        case blocks.Quote():
            yield plain(block.title, f"bold {_STYLES[block.tone] or ACCENT}")
            yield plain(block.text.rstrip()) if block.text else plain("(empty)", "dim")
        case blocks.Action():
            yield lines(f"{block.label}:", plain(f"  {block.pattern}", "bold"), plain(f"  {block.effect}", "dim"))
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
