"""`skillopt`."""

from dataclasses import replace

import click

from superqode_opt.cli import groups
from superqode_opt.cli.watching import watched, watching
from superqode_opt.core.settings import setting
from superqode_opt.jobs.options import CheckOptions, ExportOptions, StageOptions

skillopt = groups.group("skillopt", "Check or stage a skill edit made by hand or by another tool.")


@skillopt.command()
def check(
    options: CheckOptions,
    as_json: bool,
    changed: bool = setting(False, "Gate every skill that differs from git:REF, each on its own tasks and harness."),
    files: tuple[str, ...] = setting((), argument=True),
) -> int:
    """Check a candidate's bounds and, with --tasks and --live, gate it.

    FILES are more candidates, as a commit hook passes them.
    Exits 1 if one is out of bounds, and 2 if it breaks a task that the baseline solves.
    """
    from superqode_opt.cli.views.check import show_changes, show_checks
    from superqode_opt.jobs.check import check_each

    candidates = [options.candidate, *files] if options.candidate else list(files)
    if changed:
        from superqode_opt.jobs.library.request import check_changed

        report = watched(check_changed, replace(options, candidate="".join(candidates)), as_json)
        show_changes(report, as_json)
        return report.exit_code
    if not candidates:
        raise click.UsageError("Missing option '--candidate'. Or give --changed.")
    with watching(as_json) as monitor:
        reports = check_each(candidates, replace(options, candidate=candidates[0]), monitor)
    show_checks(reports, as_json)
    return max(report.exit_code for report in reports)


@skillopt.command()
def stage(options: StageOptions, as_json: bool) -> int:
    """Gate, prove and stage a candidate made by hand or by another tool.

    It is staged whole or not at all. Exits 1 if it is out of bounds, and 2 if the gate blocks it.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.jobs.stage_skill import exit_code, stage_skill
    from superqode_opt.runs.record import RunRecord

    result = watched(stage_skill, options, as_json)
    code = show_run(result, as_json)
    return exit_code(result) if isinstance(result, RunRecord) else code


@skillopt.command()
def export(options: ExportOptions, as_json: bool) -> None:
    """Write a workspace in which another optimizer, or a coding agent, can improve SKILL.

    It holds the skill, the held-in tasks, the bounds and the commands to score a candidate.
    """
    from superqode_opt.cli.views.outside import show_export
    from superqode_opt.jobs.export_skill import export_skill

    show_export(export_skill(options), as_json)
