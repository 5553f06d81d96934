"""`harness eval`."""

from typing import Any

from superqode_opt.cli import flags, groups
from superqode_opt.cli.ci_flags import ci_files


@groups.harness.command("eval")
@flags.option(
    "--spec",
    type=flags.FILE,
    multiple=True,
    default="the one from init for --skill",
    help="A harness spec. Repeatable; the first is the baseline.",
)
@flags.option("--variant", type=flags.FILE, multiple=True, help="A spec to gate against the baseline. Repeatable.")
@flags.option("--skill", metavar="SKILL", help="A skill to give the model, listed in the spec or not.")
@flags.option("--without-skill", is_flag=True, help="Also run without --skill, and report its lift. Not a gate.")
@flags.together(flags.skill_tasks, flags.split, flags.running, ci_files, flags.as_json)
def eval_(as_json: bool, **given: Any) -> int:
    """Score a harness on tasks, and gate any variants.

    Exits 2 if a variant breaks a task that the baseline solves, and 1 if a task could not be measured.
    """
    from superqode_opt.cli.views.scorecards import show_eval
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.evaluate import evaluate
    from superqode_opt.commands.options import EvalOptions

    with watching(as_json) as monitor:
        report = evaluate(EvalOptions(**flags.given(given)), monitor)
    show_eval(report, as_json)
    return report.exit_code
