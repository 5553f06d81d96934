"""Makes a click command of a function, and its flags of the settings that the function's parameters declare."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import click

from superqode_opt.core.command_line import flag_of
from superqode_opt.core.settings import Section, Setting, setting, settings_of

_COMMON: dict[str, Any] = {
    "root": setting(Path(), "The project's folder.", path="folder"),
    "yes": setting(False, "Do not ask.", flags=("--yes", "-y")),
    "as_json": setting(False, "Print one JSON document; progress goes to stderr.", flags=("--json",)),
}


class Command(click.Command):
    """Each parameter of its function is an options class, has a `setting` as its default, or is one of `_COMMON`."""

    def __init__(self, name: str, callback: Callable[..., int | None], **details: Any) -> None:
        super().__init__(name, **details)
        self._function = callback
        del self.params  # Made on first use, since a start needs those of one command only.

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        return [_parameter(each) for settings in self._settings.values() for each in settings]

    @cached_property
    def _settings(self) -> dict[inspect.Parameter, list[Setting]]:
        return {each: _declared_by(each) for each in inspect.signature(self._function).parameters.values()}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        ctx.meta["models given"] = sum(flag.name == "model" and not flag.multiple for flag in order)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> int | None:
        if ctx.meta["models given"] > 1:
            from superqode_opt.cli.output import warn

            warn(f"--model was given more than once. Only the last, {ctx.params['model']}, is used.")
        arguments = {}
        for parameter, settings in self._settings.items():
            values = {
                each.name: each.default if ctx.params[each.name] is None else ctx.params[each.name] for each in settings
            }
            kind: Any = parameter.annotation
            arguments[parameter.name] = parameter.annotation(**values) if is_dataclass(kind) else values[parameter.name]
        return ctx.invoke(self._function, **arguments)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {section: [] for section in get_args(Section)}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                sections[flag.section if isinstance(flag, _Flag) else "Options"].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class Group(click.Group):
    command_class = Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        """As they are written, the everyday ones first."""
        return list(self.commands)

    def add_command(self, cmd: click.Command, name: str | None = None) -> None:
        cmd.short_help = cmd.get_short_help_str(limit=200)  # Wrapped, where click would cut it off.
        super().add_command(cmd, name)


def _declared_by(parameter: inspect.Parameter) -> list[Setting]:
    if is_dataclass(parameter.annotation):
        return list(settings_of(parameter.annotation).values())
    declared = _COMMON[parameter.name] if parameter.default is parameter.empty else parameter.default
    return [Setting(parameter.name, parameter.annotation, declared)]


class _Flag(click.Option):
    section: Section


class _Value(click.types.StringParamType):
    def __init__(self, setting: Setting) -> None:
        self._setting = setting

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._setting.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        if self._setting.kind is Path:
            is_file = self._setting.declared.path.startswith("file")
            return click.Path(file_okay=is_file, dir_okay=not is_file).shell_complete(ctx, param, incomplete)
        return click.Choice(self._setting.choices, case_sensitive=False).shell_complete(ctx, param, incomplete)


def _parameter(setting: Setting) -> click.Parameter:
    """One that is left out is None, or False for a switch."""
    declared = setting.declared
    if declared.argument:
        metavar = declared.metavar or (_metavar(setting) if setting.choices else None)
        count = -1 if setting.repeatable else 1
        return click.Argument([setting.name], setting.required, type=_Value(setting), metavar=metavar, nargs=count)
    takes: dict[str, Any] = {"is_flag": True}
    if setting.kind is not bool:
        takes = {
            "type": _Value(setting),
            "metavar": declared.metavar or _metavar(setting),
            "multiple": setting.repeatable,
        }
    names = [*(declared.flags or [flag_of(setting.name)]), setting.name]
    flag = _Flag(names, help=_help(setting), required=setting.required, hidden=declared.hidden, **takes)
    flag.section = declared.section
    return flag


def _metavar(setting: Setting) -> str:
    if setting.choices:
        return f"[{'|'.join(setting.choices)}]"
    if setting.kind is Path:
        return {"file": "FILE", "file or folder": "PATH"}.get(setting.declared.path, "DIR")
    return "TEXT" if setting.kind is str else "N"


def _help(setting: Setting) -> str:
    text = setting.declared.help + (" Repeatable." if setting.repeatable else "")
    default = setting.default if setting.declared.shown is None else setting.declared.shown
    if default in (None, "", ()) or setting.required or setting.kind is bool:
        return text
    return f"{text}  [default: {format(default, 'g') if isinstance(default, float) else default}]"
