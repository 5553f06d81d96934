"""`skillopt check`."""

from typing import Any

import click

from superqode_opt.cli import flags, groups
from superqode_opt.cli.ci_flags import ci_files


@groups.skillopt.command()
@click.argument("files", nargs=-1)
@click.option(
    "--baseline", required=True, metavar="SKILL", help="A name, a path, or git:REF for the candidate at that commit."
)
@click.option("--candidate", metavar="SKILL", help="The edited skill.")
@flags.switch("--strict", help="With git:REF, fail on every bound, and not only on those whose flag is given.")
@flags.together(flags.bounds, flags.harness, flags.skill_tasks, flags.split, flags.running, ci_files, flags.as_json)
def check(files: tuple[str, ...], candidate: str | None, as_json: bool, **given: Any) -> int:
    """Check a candidate's bounds and, with --tasks and --live, gate it.

    FILES are more candidates, as a commit hook passes them.
    Exits 1 if one is out of bounds, and 2 if it breaks a task that the baseline solves.
    """
    from superqode_opt.cli.views.check import show_checks
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.check import check_each
    from superqode_opt.commands.options import CheckOptions

    candidates = list(files) if candidate is None else [candidate, *files]
    if not candidates:
        raise click.UsageError("Missing option '--candidate'.", click.get_current_context())
    with watching(as_json) as monitor:
        reports = check_each(candidates, CheckOptions(candidate=candidates[0], **flags.given(given)), monitor)
    show_checks(reports, as_json)
    return max(report.exit_code for report in reports)
