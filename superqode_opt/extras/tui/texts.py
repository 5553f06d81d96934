"""Styled text. All that comes from users and models goes through `plain` or `cell`, and so is never markup."""

from collections.abc import Iterable, Mapping

from rich.table import Table
from rich.text import Text

from superqode_opt.core.text import printable

GOOD, DOUBTFUL, BAD, ACCENT = "#7ec97e", "#e5c07b", "#f27d84", "#6cb6ff"
COLOURS = {
    **dict.fromkeys(("improved", "adopt", "passed", "fixed", "higher", "staged", "adopted"), GOOD),
    **dict.fromkeys(("inconclusive", "flaky", "fragile", "trade", "measure", "unsettled", "unfinished"), DOUBTFUL),
    **dict.fromkeys(("regressed", "failed", "broken", "lower", "error", "unreadable", "blocked"), BAD),
}
DIFF_COLOURS = {"+": GOOD, "-": BAD, "@": ACCENT}


def plain(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text).expandtabs(4), style))


def cell(text: str, width: int, style: str = "") -> Text:
    """One line, of exactly that width."""
    shown = plain(" ".join(text.split()), style)
    shown.truncate(max(1, width), overflow="ellipsis", pad=True)
    return shown


def word(name: str) -> Text:
    """A verdict, a status or a fate, in its colour."""
    return plain(name, f"bold {COLOURS.get(name, '')}")


def lines(*parts: Text | str) -> Text:
    return Text("\n").join(plain(part) if isinstance(part, str) else part for part in parts)


def heading(text: str) -> Text:
    return plain(text, f"bold {ACCENT}")


def diff_table(diff_lines: Iterable[str]) -> Table:
    """The signs have a column of their own, so that a wrapped line is never taken for another."""
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for line in diff_lines:
        sign, text = (" ", line) if line.startswith("@") else (line[:1], line[1:])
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
