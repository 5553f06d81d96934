"""What the click group says of a typed line: which command it names, and its help."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from superqode_opt.core.errors import InputError

OWN_COMMANDS = {
    "help": "The keys and the commands. `:help COMMAND` gives its flags.",
    "clear": "Empty the output.",
    "quit": "Leave; `:q` does too.",
}
_THIS_COMMAND = "tui"


@dataclass(frozen=True)
class Named:
    """The deepest command that some words name."""

    context: click.Context
    path: tuple[str, ...]
    rest: tuple[str, ...]

    @property
    def command(self) -> click.Command:
        return self.context.command


def words_of(line: str, group: click.Group) -> list[str]:
    """Quoted as in a shell, of whose expansions there is only `~/`. A pasted line may keep the program's name."""
    try:
        words = shlex.split(line.strip().removeprefix(":"))
    except ValueError as error:
        raise InputError(f"{error}. Words are quoted as in a shell.") from None
    words = words[1:] if words[:1] == [group.name] else words
    return [str(Path.home()) + word[1:] if word.startswith("~/") else word for word in words]


def named_by(words: Sequence[str], group: click.Group) -> Named:
    context = click.Context(group, info_name="", **group.context_settings)
    depth = 0
    while depth < len(words) and (command := subcommands(context).get(words[depth])):
        context = click.Context(command, context, info_name=words[depth])
        depth += 1
    return Named(context, tuple(words[:depth]), tuple(words[depth:]))


def subcommands(context: click.Context) -> dict[str, click.Command]:
    group = context.command
    if not isinstance(group, click.Group):
        return {}
    found = ((name, group.get_command(context, name)) for name in group.list_commands(context))
    return {name: command for name, command in found if command and not command.hidden and name != _THIS_COMMAND}


def summaries(context: click.Context) -> dict[str, str]:
    """Each command under this one, by its whole name."""
    found: dict[str, str] = {}
    for name, command in subcommands(context).items():
        if isinstance(command, click.Group):
            below = summaries(click.Context(command, context, info_name=name))
            found |= {f"{name} {rest}": summary for rest, summary in below.items()}
        else:
            found[name] = command.get_short_help_str(120)
    return found


def help_of(named: Named, width: int) -> str:
    named.context.terminal_width = width
    return named.context.get_help().replace("Usage: ", "Usage: :", 1)
