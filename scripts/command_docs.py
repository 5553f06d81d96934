"""Writes docs/commands.md from what `--help` shows. `make docs` runs it, and a test checks the page."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from superqode_opt.cli.command import root
from superqode_opt.core.text import PROGRAM

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
SHARED_BY = 2
"""A flag that this many commands describe alike is described once."""

Flag = tuple[str, str]


def contexts(context: click.Context) -> Iterator[click.Context]:
    if not isinstance(context.command, click.Group):
        yield context
        return
    for name in sorted(context.command.list_commands(context)):
        command = context.command.commands[name]
        if not command.hidden:
            yield from contexts(click.Context(command, context, name))


def name_of(context: click.Context) -> str:
    return context.command_path.removeprefix(f"{PROGRAM} ")


def flags_of(context: click.Context) -> list[Flag]:
    options = (parameter for parameter in context.command.params if isinstance(parameter, click.Option))
    return [record for option in options if (record := option.get_help_record(context))]


def table(flags: list[Flag]) -> str:
    rows = [(f"`{usage}`", " ".join(text.split())) for usage, text in flags]
    lines = [
        " | ".join(cell.replace("|", r"\|") for cell in row) for row in [("Flag", "Meaning"), ("---", "---"), *rows]
    ]
    return "\n".join(f"| {line} |" for line in lines)


def description(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.removeprefix("\b\n")
        yield paragraph if verbatim == paragraph else f"```text\n{verbatim}\n```"


def long_name(flag: Flag) -> str:
    """The first of a flag's spellings that has two dashes."""
    words = flag[0].replace(",", " ").split()
    return next(word for word in words if word.startswith("--"))


def section(context: click.Context, shared: list[Flag]) -> Iterator[str]:
    arguments = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"## {name_of(context)}"
    if arguments:
        yield f"`{' '.join([context.command_path, *arguments])}`"
    yield from description(context.command)
    flags = flags_of(context)
    if own := [flag for flag in flags if flag not in shared]:
        yield table(own)
    if names := [long_name(flag) for flag in flags if flag in shared]:
        yield f"[Shared flags](#shared-flags): `{' '.join(names)}`"


def render() -> str:
    commands = list(contexts(click.Context(root, info_name=PROGRAM)))
    users: dict[Flag, int] = defaultdict(int)
    for context in commands:
        for flag in flags_of(context):
            users[flag] += 1
    # Of two meanings under one name, the commoner is the shared one.
    by_name = {flag[0].split()[0]: flag for flag in sorted(users, key=users.__getitem__) if users[flag] >= SHARED_BY}
    shared = [flag for flag in users if flag in by_name.values()]
    index = ", ".join(f"[`{name}`](#{name.replace(' ', '-')})" for name in map(name_of, commands))
    blocks = [
        "# Commands",
        "<!-- Generated from --help by `make docs`. -->",
        *description(root),
        index,
        *(block for context in commands for block in section(context, shared)),
        "## Shared flags",
        table(shared),
    ]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
