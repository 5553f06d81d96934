"""Printing. Everything passes through `printable`, and nothing is read as markup."""

import json
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import is_dataclass
from typing import Any

import click

from superqode_opt.core.text import printable

NOTHING_RAN = "Nothing ran. Add --live to run it."
COLOURS = {
    **dict.fromkeys(("improved", "adopt", "passed", "fixed"), "green"),
    **dict.fromkeys(("inconclusive", "flaky", "fragile", "trade", "measure", "unsettled", "unfinished"), "yellow"),
    **dict.fromkeys(("regressed", "failed", "broken", "error", "unreadable"), "red"),
}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """As it is: for commands, paths and diffs, which must survive a copy and paste."""
    shown = printable(text)
    styled = (colour or bold) and not os.environ.get("NO_COLOR")
    click.echo(click.style(shown, fg=colour, bold=bold or None) if styled else shown, err=err)


def prose(text: str, *, indent: str = "", colour: str | None = None, err: bool = False) -> None:
    """Wrapped on a terminal, and one line in a log. No text prints no line."""
    if not text:
        return
    if (sys.stderr if err else sys.stdout).isatty():
        width = min(120, shutil.get_terminal_size().columns) - 1
        wrapper = textwrap.TextWrapper(width, indent, " " * len(indent), break_long_words=False, break_on_hyphens=False)
        say(wrapper.fill(printable(text)), colour=colour, err=err)
    else:
        say(indent + " ".join(printable(text).split("\n")), colour=colour, err=err)


def warn(text: str) -> None:
    prose(text, indent="Warning: ", colour="yellow", err=True)


def complain(message: str) -> None:
    """An indented line is a command or a quotation, and stays whole."""
    for line in printable(message).split("\n"):
        (say if line[:1].isspace() else prose)(line, err=True)


def print_rows(rows: Iterable[tuple[str, object]], *, err: bool = False) -> None:
    """A plan's labels, each with its text."""
    for label, text in rows:
        say(f"  {label:<10}{text}", err=err)


def print_diff(diff: str, *, err: bool = False) -> None:
    for line in printable(diff).removesuffix("\n").split("\n") if diff else ():
        say(line, colour=_DIFF_COLOURS.get(line[:1]), err=err)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[str]], *, coloured: int | None = None) -> None:
    """The last column gives way on a narrow terminal. Column `coloured` holds words of `COLOURS`."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        table.add_column(heading, no_wrap=heading != headings[-1], overflow="fold", max_width=None)
    for row in rows:
        table.add_row(
            *(Text(printable(cell), COLOURS.get(cell, "") if at == coloured else "") for at, cell in enumerate(row))
        )
    plain = bool(os.environ.get("NO_COLOR"))
    console = Console(width=None if sys.stdout.isatty() else 1000, color_system=None if plain else "auto")
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, default=_plain))


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)
