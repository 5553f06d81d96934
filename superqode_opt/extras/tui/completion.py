"""What may come next on the command line, read from click's own objects."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import printable
from superqode_opt.extras.tui.commands import OWN_COMMANDS, Named, named_by, subcommands, words_of

Names = Mapping[str, Mapping[str, str]]
"""For a placeholder such as RUN, the names that can fill it, each with a note."""


@dataclass(frozen=True)
class Completion:
    word: str
    note: str
    start: str
    """The line before the word."""

    @property
    def line(self) -> str:
        home = "~/" if self.word.startswith("~/") else ""
        rest = self.word.removeprefix(home)
        return self.start + home + (rest and shlex.quote(rest)) + ("" if self.word.endswith("/") else " ")


def complete(line: str, group: click.Group, folder: Path, names: Names) -> list[Completion]:
    start, partial = _split_last_word(line)
    try:
        words = words_of(start, group)
    except InputError:
        return []
    if words[:1] == ["help"]:
        offers = _commands(named_by(words[1:], group))
    else:
        named = named_by(words, group)
        if partial.startswith("--") and "=" in partial:
            flag, _, partial = partial.partition("=")
            start = f"{start}{flag}="
            named = named_by([*words, flag], group)
        offers = _commands(named) or _parameters(named, partial, folder, names)
        offers |= {} if words else OWN_COMMANDS
    usable = (word for word in offers if word.startswith(partial) and printable(word) == word and "\n" not in word)
    return [Completion(word, offers[word], start) for word in usable]


def _split_last_word(line: str) -> tuple[str, str]:
    """The line before the word that is being typed, and that word without its quotes."""
    begins = 0
    quote = ""
    escaped = False
    for at, character in enumerate(line):
        if escaped:
            escaped = False
        elif character == "\\" and quote != "'":
            escaped = True
        elif character in "'\"" and quote in ("", character):
            quote = "" if quote else character
        elif character.isspace() and not quote:
            begins = at + 1
    return line[:begins], "".join(shlex.split(line[begins : len(line) - escaped] + quote))


def _commands(named: Named) -> dict[str, str]:
    commands = {} if named.rest else subcommands(named.context)
    return {name: command.get_short_help_str(120) for name, command in commands.items()}


def _parameters(named: Named, partial: str, folder: Path, names: Names) -> dict[str, str]:
    if isinstance(named.command, click.Group):
        return {}
    parameters = named.command.get_params(named.context)
    options = [option for option in parameters if isinstance(option, click.Option) and not option.hidden]
    valued = {flag: option for option in options if not option.is_flag for flag in option.opts}
    if named.rest and (awaiting := valued.get(named.rest[-1])):
        return _values(awaiting, named.context, partial, folder, names)
    arguments = [argument for argument in parameters if isinstance(argument, click.Argument)]
    unfilled = arguments[_count_arguments(named.rest, valued) :]
    if (
        unfilled
        and not partial.startswith("-")
        and (found := _values(unfilled[0], named.context, partial, folder, names))
    ):
        return found
    unused = (option for option in options if option.multiple or not set(option.opts) & set(named.rest))
    return {max(option.opts, key=len): option.help or "" for option in unused}


def _count_arguments(words: Sequence[str], valued: Mapping[str, click.Option]) -> int:
    return sum(
        not word.startswith("-") and before not in valued for before, word in zip(("", *words), words, strict=False)
    )


def _values(
    parameter: click.Parameter, context: click.Context, partial: str, folder: Path, names: Names
) -> dict[str, str]:
    placeholder = parameter.metavar or (parameter.name or "").upper()
    if placeholder in names:
        known = {name: note for name, note in names[placeholder].items() if name.startswith(partial)}
        return known or dict(_paths(partial, folder, files=True) if partial else ())
    offers: dict[str, str] = {}
    for item in parameter.shell_complete(context, partial):
        plain = item.type == "plain"
        offers.update({item.value: item.help or ""} if plain else _paths(partial, folder, files=item.type == "file"))
    return offers


def _paths(partial: str, folder: Path, *, files: bool) -> Iterator[tuple[str, str]]:
    parent, slash, stem = partial.rpartition("/")
    try:
        for path in sorted((folder / Path(parent + slash).expanduser()).iterdir()):
            wanted = path.name.startswith(stem) and (stem or not path.name.startswith("."))
            if wanted and (files or path.is_dir()):
                yield parent + slash + path.name + "/" * path.is_dir(), ""
    except (OSError, RuntimeError, ValueError):  # No such folder or user, or a name that no file can have.
        return
