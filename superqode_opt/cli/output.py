"""Blocks on a terminal. Everything passes through `printable`, and nothing is read as markup."""

import json
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from typing import Any

import click

from superqode_opt.core.text import PROGRAM, printable
from superqode_opt.jobs.options import CompletionOptions
from superqode_opt.views.blocks import (
    Action,
    Block,
    Columns,
    Details,
    Diff,
    Fields,
    Heading,
    Items,
    Made,
    Notice,
    Quote,
    Table,
    Text,
    Tone,
    is_empty,
    left_out,
    tone_of,
)

_COMMAND = re.compile(r"`superqode-opt [^`]*`")
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_COLOURS: dict[Tone, str] = {"good": "green", "doubtful": "yellow", "bad": "red"}


def show(blocks: Iterable[Block], *, as_json: bool = False, err: bool = False) -> None:
    """With `as_json`, stdout is the document's, so only the notices are shown. `err` sends all to stderr."""
    previous: Block | None = None
    for block in _in_a_row(blocks):
        if isinstance(block, Notice) and block.kind != "remark":
            _show_problem(block)
        elif isinstance(block, Notice) or not as_json:
            if _stands_apart(previous, block):
                say(err=err or as_json)
            _show_block(block, err=err or as_json)
            previous = block


def _in_a_row(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Columns):
            for column in block.columns:
                yield from _in_a_row(column)
        elif not is_empty(block) and not isinstance(block, (Details, Made)):
            yield block


def _stands_apart(previous: Block | None, block: Block) -> bool:
    if previous is None:
        return False
    if isinstance(block, Heading):
        return True
    if isinstance(previous, Heading):
        return False
    spacious = (Table, Action, Quote, Diff)
    return isinstance(block, spacious) or isinstance(previous, spacious)


def _show_problem(notice: Notice) -> None:
    if notice.kind == "warning":
        warn(notice.text)
    else:
        complain(f"Error: {notice.text}")


def _show_block(block: Block, *, err: bool) -> None:
    match block:
        case Heading():
            prose(block.text, colour=_COLOURS.get(block.tone), bold=True, err=err)
        case Text():
            label = block.label and f"{block.label}: "
            prose(block.text, indent=label, colour=_COLOURS.get(block.tone), err=err)
        case Notice():
            prose(block.text, err=err)
        case Items():
            for item in block.items[: block.most]:
                prose(item, indent="  - ", colour=_COLOURS.get(block.tone), err=err)
            prose(left_out(len(block.items), block.most), indent="  ", err=err)
        case Fields():
            print_rows(block.rows, err=err)
        case Table():
            _print_table(block, err=err)
            prose(left_out(len(block.rows), block.most), err=err)
        case Diff():
            print_diff(block.text, err=err)
        case Quote():
            say(block.title, colour=_COLOURS.get(block.tone), err=err)
            for line in printable(block.text).rstrip("\n").split("\n"):
                say(f"  | {line}", err=err)
        case Action():
            prose(f"{block.label}:", err=err)
            say(f"  {block.pattern}", bold=True, err=err)
            prose(block.effect, indent="  ", err=err)


def say(text: str = "", *, colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """As it is: for commands, paths and diffs, which must survive a copy and paste."""
    shown = printable(text)
    styled = (colour or bold) and not os.environ.get("NO_COLOR")
    click.echo(click.style(shown, fg=colour, bold=bold or None) if styled else shown, err=err)


def prose(text: str, *, indent: str = "", colour: str | None = None, bold: bool = False, err: bool = False) -> None:
    """Wrapped on a terminal, and one line in a log. No text prints no line."""
    if not text:
        return
    if (sys.stderr if err else sys.stdout).isatty():
        width = min(120, shutil.get_terminal_size().columns) - 1
        wrapper = textwrap.TextWrapper(width, indent, " " * len(indent), break_long_words=False, break_on_hyphens=False)
        # No printable text has a NUL, so one can stand for each space that a command must not be broken at.
        joined = _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), printable(text))
        say(wrapper.fill(joined).replace("\0", " "), colour=colour, bold=bold, err=err)
    else:
        say(indent + " ".join(printable(text).split("\n")), colour=colour, bold=bold, err=err)


def warn(text: str) -> None:
    prose(text, indent="Warning: ", colour="yellow", err=True)


def complain(message: str) -> None:
    """An indented line is a command or a quotation, and stays whole."""
    for line in printable(message).split("\n"):
        (say if line[:1].isspace() else prose)(line, err=True)


def print_rows(rows: Iterable[tuple[str, object]], *, err: bool = False) -> None:
    """A plan's labels, each with its text."""
    for label, text in rows:
        say(f"  {label:<9} {text}", err=err)


def print_diff(diff: str, *, err: bool = False) -> None:
    for line in printable(diff).removesuffix("\n").split("\n") if diff else ():
        say(line, colour=_DIFF_COLOURS.get(line[:1]), err=err)


def _print_table(block: Table, *, err: bool) -> None:
    import rich.console
    import rich.table
    import rich.text

    table = rich.table.Table(box=None, pad_edge=False, header_style="bold")
    for place, heading in enumerate(block.headings, start=1):
        table.add_column(rich.text.Text(printable(heading)), no_wrap=place < len(block.headings), overflow="fold")
    for row in block.rows[: block.most]:
        cells = [rich.text.Text(printable(cell)) for cell in row]
        if block.states is not None:
            cells[block.states].stylize(_COLOURS.get(tone_of(row[block.states]), ""))
        table.add_row(*cells)
    console = rich.console.Console(stderr=err)
    if os.environ.get("NO_COLOR"):
        console = rich.console.Console(stderr=err, color_system=None)
    if not console.file.isatty():
        console.width = 1000  # A log keeps each row on one line.
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), err=err)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, default=_plain))


def _plain(value: Any) -> object:
    if is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def print_completion(options: CompletionOptions) -> None:
    from click.shell_completion import shell_complete

    program = click.get_current_context().find_root().command
    # click derives this variable's name from the program's. A shell sets it to ask for completions.
    shell_complete(program, {}, PROGRAM, "_SUPERQODE_OPT_COMPLETE", f"{options.shell}_source")
