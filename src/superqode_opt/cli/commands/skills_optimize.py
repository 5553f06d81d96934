"""`skills optimize`."""

from typing import Any, Literal

import click

from superqode_opt.cli import flags, groups


@groups.skills.command()
@click.argument("skill", required=False)
@flags.option(
    "--target",
    type=flags.one_of(Literal["body", "description"]),
    default="body",
    help="What to edit. A description is measured on a trigger set.",
)
@flags.option("--edit", metavar="GLOB", multiple=True, help="Files of the skill that may be edited beside SKILL.md.")
@flags.together(
    flags.harness, flags.skill_tasks, flags.running, flags.searching, flags.bounds, flags.staging, flags.as_json
)
def optimize(as_json: bool, **given: Any) -> int:
    """Search for small edits to SKILL, gate and prove them, and stage the winner.

    SKILL is a name or a path. The live file is never written: `skills adopt` does that.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.optimize_skill import optimize_skill
    from superqode_opt.commands.options import OptimizeSkillOptions

    with watching(as_json) as monitor:
        result = optimize_skill(OptimizeSkillOptions(**flags.given(given)), monitor)
    return show_run(result, as_json)
