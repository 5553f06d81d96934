"""The program's commands, made from the table of jobs, and their flags, made from the settings of each job."""

import shlex
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import click

from superqode_opt.core.errors import CapError, InputError, SuperqodeOptError, UsageError
from superqode_opt.core.settings import Section, Setting, setting, settings_of
from superqode_opt.core.text import PROGRAM, command_line, flag_of
from superqode_opt.jobs.table import GROUPS, HEADINGS, JOBS, Job, load

_YES: Any = setting(False, "Do not ask.", flags=("--yes", "-y"))
_JSON: Any = setting(False, "Print one JSON document; progress goes to stderr.", flags=("--json",))


class JobCommand(click.Command):
    def __init__(self, name: str, job: Job) -> None:
        text = f"{job.summary}\n\n{job.details}".strip()
        super().__init__(name, help=text, short_help=job.summary, hidden=job.hidden)
        self.job = job
        del self.params  # They are made on first use, since a start needs those of one command only.

    @cached_property
    def params(self) -> list[click.Parameter]:  # type: ignore[override]
        settings = list(settings_of(load(self.job.options)).values())
        if self.job.asks:
            settings.append(Setting("yes", bool, _YES))
        if self.job.view:
            settings.append(Setting("as_json", bool, _JSON))
        return [_parameter(each) for each in settings]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, order = self.make_parser(ctx).parse_args(list(args))
        ctx.meta["words"] = (*ctx.command_path.split()[1:], *args)
        ctx.meta["models given"] = sum(flag.name == "model" and not flag.multiple for flag in order)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> int:
        from superqode_opt.cli import link
        from superqode_opt.cli.output import warn
        from superqode_opt.cli.watching import run_and_show

        link.attach()
        if ctx.meta["models given"] > 1:
            warn(f"--model was given more than once. Only the last, {ctx.params['model']}, is used.")
        given = {name: value for name, value in ctx.params.items() if value is not None}
        as_json = given.pop("as_json", False)
        yes = given.pop("yes", False)
        try:
            return run_and_show(self.job, load(self.job.options)(**given), as_json=as_json, yes=yes)
        except UsageError as error:
            raise click.UsageError(str(error), ctx) from None
        except CapError as error:  # A command that has no run folder goes on when it is run again.
            raised = {error.setting: f"{error.enough:.12g}"} if error.setting in given else {}
            again = command_line(*ctx.meta["words"], **raised)
            raise SuperqodeOptError(f"{error}\nNothing that finished is lost. To go on:\n  {again}") from error

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        settings = settings_of(load(self.job.options))
        sections: dict[str, list[tuple[str, str]]] = {section: [] for section in get_args(Section)}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (row := flag.get_help_record(ctx)):
                own = settings.get(flag.name or "")
                sections[own.declared.section if own else "Options"].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)


class _Value(click.types.StringParamType):
    def __init__(self, setting: Setting) -> None:
        self.setting = setting

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.setting.parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[Any]:
        if self.setting.kind is Path:
            is_file = self.setting.declared.path.startswith("file")
            return click.Path(file_okay=is_file, dir_okay=not is_file).shell_complete(ctx, param, incomplete)
        placeholder = (param.metavar or self.setting.name.upper()).strip("[].")
        if placeholder not in ("RUN", "SKILL"):
            return click.Choice(self.setting.choices, case_sensitive=False).shell_complete(ctx, param, incomplete)
        names = click.Choice(_names_of(placeholder, ctx.params.get("root") or Path()))
        return names.shell_complete(ctx, param, incomplete) or click.Path().shell_complete(ctx, param, incomplete)


def _names_of(placeholder: str, root: Path) -> list[str]:
    from superqode_opt.runs.run_folder import all_runs
    from superqode_opt.skill.discovery import list_skills

    names = []
    with suppress(InputError, OSError):
        if placeholder == "RUN":
            names = ["latest", *(run.path.name for run in all_runs(root))]
        else:
            names = [skill.name for skill in list_skills(root)]
    # A shell puts a completion on the command line unquoted, and a skill's name is anyone's text.
    return [name for name in dict.fromkeys(names) if shlex.quote(name) == name]


def _parameter(setting: Setting) -> click.Parameter:
    """One that is left out is None, or False for a switch."""
    declared = setting.declared
    value = _Value(setting)
    if declared.argument:
        count = -1 if setting.repeatable else 1
        return click.Argument([setting.name], setting.required, type=value, metavar=declared.metavar, nargs=count)
    takes: dict[str, Any] = {"is_flag": True}
    if setting.kind is not bool:
        takes = {"type": value, "metavar": declared.metavar or _metavar(setting), "multiple": setting.repeatable}
    names = [*(declared.flags or [flag_of(setting.name)]), setting.name]
    return click.Option(names, help=_help(setting), required=setting.required, hidden=declared.hidden, **takes)


def _metavar(setting: Setting) -> str:
    if setting.choices:
        return f"[{'|'.join(setting.choices)}]"
    if setting.kind is Path:
        return {"file": "FILE", "file or folder": "PATH"}.get(setting.declared.path, "DIR")
    return "TEXT" if setting.kind is str else "N"


def _help(setting: Setting) -> str:
    text = setting.declared.help
    if setting.repeatable:
        text += " Repeatable."
    default = setting.declared.shown
    if default is None:
        default = setting.default
    if default in (None, "", ()) or setting.required or setting.kind is bool:
        return text
    if isinstance(default, float):
        default = format(default, "g")
    return f"{text}  [default: {default}]"


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the table's order, which has the everyday ones first."""
        return list(self.commands)


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for names in HEADINGS.values() for name in names)
        for heading, names in HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), JOBS[name].summary) for name in names])


@click.group(
    PROGRAM,
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Add --help to a command for its flags, or to a group such as `skills` for all of its commands.",
)
@click.version_option(package_name=PROGRAM, prog_name=PROGRAM)
def root() -> None:
    """Improve an agent skill with small edits, and prove whether it helped.

    Exit codes: 0 done, 1 could not do the job, 2 the gate said no.
    """


def _add_commands() -> None:
    groups: dict[str, click.Group] = {"": root}
    for name, summary in GROUPS.items():
        groups[name] = _Group(name, help=summary, short_help=summary)
        root.add_command(groups[name])
    for job in JOBS.values():
        group, _, name = job.name.rpartition(" ")
        groups[group].add_command(JobCommand(name, job))


_add_commands()
