"""Writes docs/commands.md from what `--help` shows. `make docs` runs it, and a test checks the page."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import click

from superqode_opt.cli.command import root
from superqode_opt.core.text import PROGRAM

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
NAMED_USERS = 4
"""Flags that more commands share are described without a list of those."""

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


def described(flags: list[Flag]) -> str:
    return "\n".join(f"- `{usage}`: {' '.join(text.split())}" for usage, text in flags)


def description(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        verbatim = paragraph.removeprefix("\b\n")
        yield paragraph if verbatim == paragraph else f"```text\n{verbatim}\n```"


def section(context: click.Context, own: list[Flag]) -> Iterator[str]:
    arguments = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"## `{' '.join([name_of(context), *arguments])}`"
    yield from description(context.command)
    if own:
        yield described(own)


def render() -> str:
    """Each flag is described once, under its command or under the commands that share it."""
    commands = list(contexts(click.Context(root, info_name=PROGRAM)))
    users: dict[Flag, list[str]] = defaultdict(list)
    for context in commands:
        for flag in flags_of(context):
            users[flag].append(name_of(context))
    common = []
    by_users: dict[tuple[str, ...], list[Flag]] = defaultdict(list)
    for flag, names in users.items():
        if len(names) > NAMED_USERS:
            common.append(flag)
        else:
            by_users[tuple(names)].append(flag)

    blocks = ["# Commands", "<!-- Generated from --help by `make docs`. -->", *description(root)]
    blocks.append("Each command has its own flags here. A command's `--help` adds its [shared ones](#shared-flags).")
    for context in commands:
        blocks += section(context, by_users.pop((name_of(context),), []))
    blocks += ["## Shared flags", "Many commands take these.", described(common)]
    for names, flags in by_users.items():
        blocks += [f"For {', '.join(f'`{name}`' for name in names)}:", described(flags)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
