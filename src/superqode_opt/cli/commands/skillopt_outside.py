"""`skillopt export` and `skillopt stage`: out to another optimizer, and back."""

from typing import Any

import click

from superqode_opt.cli import flags, groups
from superqode_opt.cli.ci_flags import ci_files


@groups.skillopt.command()
@click.argument("skill")
@click.option("--project", required=True, type=flags.NEW_FOLDER, metavar="DIR", help="The workspace to write.")
@flags.together(flags.skill_tasks, flags.harness, flags.root, flags.bounds)
@flags.switch("--live-eval", help="Put --live in the workspace's commands, so that they call the model.")
@flags.switch("--force", help="Replace an earlier export in --project, its candidate too.")
@flags.as_json
def export(as_json: bool, **given: Any) -> None:
    """Write a workspace in which another optimizer, or a coding agent, can improve SKILL.

    It holds the skill, the held-in tasks, the bounds and the commands to score a candidate.
    """
    from superqode_opt.cli.views.outside import show_export
    from superqode_opt.commands.export_skill import ExportOptions, export_skill

    show_export(export_skill(ExportOptions(**flags.given(given))), as_json)


@groups.skillopt.command()
@flags.option("--baseline", metavar="SKILL", help="A name, a path, or git:REF for the candidate at that commit.")
@flags.option("--candidate", metavar="SKILL", help="The edited skill.")
@flags.together(flags.bounds, flags.harness, flags.skill_tasks, flags.split, flags.running, flags.staging)
@flags.together(ci_files, flags.as_json)
def stage(as_json: bool, **given: Any) -> int:
    """Gate, prove and stage a candidate made by hand or by another tool.

    It is staged whole or not at all. Exits 1 if it is out of bounds, and 2 if the gate blocks it.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.stage_skill import StageOptions, exit_code, stage_skill
    from superqode_opt.runs.record import RunRecord

    with watching(as_json) as monitor:
        result = stage_skill(StageOptions(**flags.given(given)), monitor)
    code = show_run(result, as_json)
    return exit_code(result) if isinstance(result, RunRecord) else code
