"""The program and its groups of commands."""

import click

from superqode_opt.core.command_line import PROGRAM


@click.group(PROGRAM, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name=PROGRAM, prog_name=PROGRAM)
def root() -> None:
    """Improve an agent skill with small edits, and prove whether it helped.

    Exit codes: 0 done, 1 could not do the job, 2 the gate said no.
    """


@root.group()
def skills() -> None:
    """Optimize a skill, review the result, adopt it."""


@root.group()
def harness() -> None:
    """Measure, compare and optimize harness specs."""


@root.group()
def skillopt() -> None:
    """Check or stage a skill edit made by hand or by another tool."""
