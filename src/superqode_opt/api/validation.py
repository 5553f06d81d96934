"""Keywords go through the command's own flags, so both fronts take and refuse the same values."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Real
from typing import Any, cast

import click

from superqode_opt.cli.groups import root
from superqode_opt.core.errors import InputError


def command_named(words: str) -> click.Command:
    group, name = words.split()
    return cast(click.Group, root.commands[group]).commands[name]


def validated(words: str, keywords: type, given: Mapping[str, object], **named: object) -> dict[str, Any]:
    """`given` may hold the keys of the TypedDict `keywords`. `named` are the function's own parameters."""
    known = [*keywords.__annotations__, *named]
    for name in given:
        if name not in known:
            close = get_close_matches(name, known, 1)
            advice = f"Did you mean {close[0]}?" if close else f"The keywords are: {', '.join(sorted(known))}."
            raise InputError(f"There is no keyword {name}. {advice}")
    context = click.Context(command_named(words))
    flags = {flag.name: flag for flag in context.command.params}
    values = {}
    for name, value in {**named, **given}.items():
        if value is not None or flags[name].required or name == "candidate":
            try:
                values[name] = _converted(flags[name], value, context)
            except click.BadParameter as error:
                raise InputError(f"Invalid value for {name}: {error.message}") from None
    return values


def _converted(flag: click.Parameter, value: object, context: click.Context) -> object:
    if isinstance(flag, click.Option) and flag.is_flag:
        if not isinstance(value, bool):
            raise click.BadParameter(f"{value!r} is not True or False.")
        return value
    if flag.multiple:
        return flag.type_cast_value(context, [_as_typed(each) for each in _several(value)])
    text = ",".join(map(_as_typed, _several(value))) if flag.name == "edits" else _as_typed(value)
    converted = flag.type_cast_value(context, text)
    return flag.callback(context, flag, converted) if flag.callback else converted


def _several(value: object) -> Iterable[object]:
    return value if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike) else [value]


def _as_typed(value: object) -> str:
    """As on a command line: given the number 2.5 for a count, click would quietly take 2."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, bool) or not isinstance(value, str | Real):
        raise click.BadParameter(f"{value!r} is not one text, path or number.")
    return str(value)
