"""Adds the names of runs and skills to click's shell completion."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from click import shell_completion as shells
from click.shell_completion import CompletionItem

from superqode_opt.core.errors import InputError


def offer_names() -> None:
    for shell in (shells.BashComplete, shells.ZshComplete, shells.FishComplete):
        shells.add_completion_class(type(shell.__name__, (_WithNames, shell), {}))


class _WithNames(shells.ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        for parameter in _parameters(self.cli):
            if names := _NAMES.get(parameter.metavar or (parameter.name or "").upper()):
                parameter.type = _NameOrPath(names)
        return super().get_completions(args, incomplete)


@dataclass
class _NameOrPath(click.types.StringParamType):
    names: Callable[[Path], list[str]]

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        try:
            names = self.names(ctx.params.get("root") or Path())
        except (InputError, OSError):
            names = []
        # A shell puts a completion on the command line unquoted, and a skill's name is anyone's text.
        safe = [name for name in dict.fromkeys(names) if name.startswith(incomplete) and shlex.quote(name) == name]
        return [*map(CompletionItem, safe)] or [CompletionItem(incomplete, type="file")]


def _parameters(command: click.Command) -> Iterator[click.Parameter]:
    yield from command.params
    if isinstance(command, click.Group):
        for name in command.list_commands(click.Context(command)):
            yield from _parameters(command.commands[name])


def _runs(root: Path) -> list[str]:
    from superqode_opt.runs.run_folder import all_runs

    return ["latest", *(run.path.name for run in all_runs(root))]


def _skills(root: Path) -> list[str]:
    from superqode_opt.skill.discovery import list_skills

    return [skill.name for skill in list_skills(root)]


_NAMES = {"RUN": _runs, "SKILL": _skills}
"""By the placeholder that `--help` shows."""
