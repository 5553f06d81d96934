"""`skillopt check`."""

from typing import Any

import click

from superqode_opt.cli import flags, groups


@groups.skillopt.command()
@click.option("--baseline", required=True, metavar="SKILL", help="The skill as it is: a name or a path.")
@click.option("--candidate", required=True, metavar="SKILL", help="The edited skill.")
@flags.together(flags.bounds, flags.harness, flags.tasks, flags.split, flags.running, flags.as_json)
def check(as_json: bool, **given: Any) -> int:
    """Check a candidate's bounds and, with --tasks and --live, gate it.

    Exits 1 if it is out of bounds, and 2 if it breaks a task that the baseline solves.
    """
    from superqode_opt.cli.views.check import show_check
    from superqode_opt.cli.watching import watching
    from superqode_opt.workflows.check import check
    from superqode_opt.workflows.options import CheckOptions

    with watching(as_json) as monitor:
        report = check(CheckOptions(**flags.given(given)), monitor)
    show_check(report, as_json)
    return report.exit_code
