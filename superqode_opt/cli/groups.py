"""The program: its overview by job, and the loading of its commands."""

import os
from importlib import import_module
from pkgutil import iter_modules

import click

from superqode_opt.cli import commands
from superqode_opt.cli.flags import Group
from superqode_opt.core.command_line import PROGRAM

COMPLETION_VARIABLE = "_SUPERQODE_OPT_COMPLETE"
"""click derives this name from the program's. A shell sets it to ask for completions."""

if COMPLETION_VARIABLE in os.environ:
    from superqode_opt.cli.shell_names import offer_names

    offer_names()

OVERVIEW = {
    "Improve a skill": {
        "init": "Start here: write a harness and a starter task file.",
        "tasks import": "Make tasks of the times that you corrected your agent.",
        "tasks draft": "Have a model draft tasks, for you to read.",
        "skills optimize": "Search for small edits, prove them, and stage the winner.",
        "skills review": "Show the verdict, and each edit with its evidence.",
        "skills revise": "Reword the staged change, and gate your version.",
        "skills adopt": "Write the staged edits to the skill. `skills rollback` undoes it.",
    },
    "Gate a pull request": {
        "skillopt check": "Fail if an edit breaks a task that the skill solved before.",
        "skillopt stage": "Prove and stage an edit made by hand or by another tool.",
    },
    "Shrink a skill": {
        "skills coverage": "Show which passages the tasks need, and which they never test.",
        "skills shrink": "Make a skill shorter, with proof that the tasks lose nothing.",
    },
    "Look after a library": {
        "skills triggers": "Show which skills take each other's requests.",
        "skills list": "List the project's skills. `skills runs` lists the runs.",
        "harness eval": "Score a skill or a harness on tasks.",
        "tasks audit": "Find weak, unfair, duplicate and flaky tasks.",
    },
    "Less often": {
        "demo": "Write an example project that needs no key.",
        "tui": "Run, review and adopt on one screen.",
        "harness optimize": "Improve a harness spec.",
        "optimize": "Improve any text against an evaluator script.",
        "loop": "Improve a text with a coding agent as the proposer.",
        "local optimize": "Choose among the models of a local server.",
        "completion": "Turn on tab completion.",
    },
}
"""What `--help` shows, with no command loaded. A group's own help lists all that it holds."""


class _Program(Group):
    """A module of `cli.commands` adds its commands when it is imported. A start imports only the one that it needs."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        _load(cmd_name)
        return super().get_command(ctx, cmd_name)

    def list_commands(self, ctx: click.Context) -> list[str]:
        _load()
        return sorted(self.commands)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(name) for rows in OVERVIEW.values() for name in rows)
        for job, rows in OVERVIEW.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in rows.items()])


def _load(wanted: str = "") -> None:
    """The module of that name if there is one, and else all."""
    modules = [module.name for module in iter_modules(commands.__path__)]
    for name in [wanted] if wanted in modules else modules:
        import_module(f"{commands.__name__}.{name}")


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


def group(name: str, help: str) -> Group:
    added = Group(name, help=help)
    root.add_command(added)
    return added
