"""The program and its groups of commands, made from the table of jobs."""

import os
from typing import get_args

import click

from superqode_opt.cli.command import JobCommand
from superqode_opt.core.text import PROGRAM
from superqode_opt.jobs.table import GROUPS, JOBS, Heading

COMPLETION_VARIABLE = "_SUPERQODE_OPT_COMPLETE"
"""click derives this name from the program's. A shell sets it to ask for completions."""

if COMPLETION_VARIABLE in os.environ:
    from superqode_opt.cli.shell_names import offer_names

    offer_names()


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the table's order, which has the everyday ones first."""
        return list(self.commands)


class _Program(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """By what the user is there to do. A group's own help lists all that it holds."""
        listed = [job for job in JOBS.values() if job.heading]
        width = max(len(job.name) for job in listed)
        for heading in get_args(Heading):
            with formatter.section(heading):
                formatter.write_dl([(job.name.ljust(width), job.summary) for job in listed if job.heading == heading])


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
