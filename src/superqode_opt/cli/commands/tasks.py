"""`tasks schema`, `tasks draft` and `tasks audit`."""

from typing import Any

import click

from superqode_opt.cli import flags, groups
from superqode_opt.harness.options import HarnessOptions

_harness = flags.together(
    flags.option("--harness", type=flags.FILE, default="the one from init", help="The harness spec."),
    flags.option("--model", metavar="MODEL", help="provider/model, in place of the spec's."),
    flags.option("--provider", metavar="NAME", help="The provider of a bare --model."),
    flags.option("--runtime", metavar="NAME", help="builtin, claude, codex, opencode, pi or command."),
)
_max_cost = flags.option("--max-cost", type=flags.AMOUNT, metavar="USD", help="Cap on the cost.")


@groups.root.group()
def tasks() -> None:
    """Draft tasks for a skill, and audit a task file."""


@tasks.command()
def schema() -> None:
    """Print the JSON Schema of a task file, for an editor."""
    from superqode_opt.commands.starting.init import schema_text

    click.echo(schema_text(), nl=False)


@tasks.command()
@click.argument("skill")
@flags.together(
    flags.switch("--live", help="Call the model. Without it, check the inputs and print the plan."),
    flags.option("--count", type=click.IntRange(1, 1000), metavar="N", default=30, help="How many tasks to add."),
    flags.option("--focus", metavar="TEXT", help="What to test, such as a rule that the skill does not state yet."),
    flags.switch("--triggers", help="Draft queries that should load the skill, and near misses that should not."),
    flags.option("--tasks", type=flags.FILE, default="the skill's evals", help="Existing tasks, not to be repeated."),
    flags.option(
        "--output", type=flags.FILE, default="a YAML --tasks, or tasks/SKILL.yaml", help="The file to create or add to."
    ),
    _harness,
    flags.option("--reflection-lm", metavar="MODEL", default="the harness's", help="The model or agent that drafts."),
    _max_cost,
    flags.option("--timeout", type=flags.AMOUNT, metavar="SECONDS", default=600, help="For one model call."),
    flags.root,
    flags.as_json,
)
def draft(as_json: bool, **given: Any) -> int:
    """Have a model draft tasks for SKILL, for you to read.

    Invalid, weak and duplicate drafts are dropped. What the file already holds stays as it is.
    """
    from superqode_opt.cli.views.starting import show_draft_plan, show_drafted, show_drafting
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.starting.draft import draft
    from superqode_opt.commands.starting.draft_plan import DraftOptions, plan_draft

    plan = plan_draft(DraftOptions(**flags.given(given)))
    show_draft_plan(plan, as_json)
    if not plan.options.live:
        return 0
    with watching(as_json):
        drafted = draft(plan, lambda count: show_drafting(count, plan))
    show_drafted(drafted, as_json)
    return 1 if drafted.errors else 0


@tasks.command()
@click.argument("named", metavar="[SKILL]", required=False)
@flags.together(
    flags.skill_tasks,
    flags.option("--skill", metavar="SKILL", default="the harness's only one", help="The skill that the tasks test."),
    flags.switch("--live", help="Also run each task, with the skill and without."),
    _harness,
    flags.option("--working-dir", type=flags.FOLDER, metavar="DIR", help="Copied into each workspace."),
    flags.option("--sandbox", metavar="KIND", help="What confines shell commands; none for nothing."),
    flags.option("--judge-lm", metavar="MODEL", default="the harness's", help="The model that grades judge checks."),
    flags.option("--repeats", type=flags.POSITIVE, default=3, help="Samples of each task, on each side."),
    flags.option("--max-rollouts", type=flags.COUNT, help="Cap on the rollouts."),
    _max_cost,
    flags.option("--max-workers", type=flags.POSITIVE, default=HarnessOptions.max_workers, help="Rollouts at once."),
    flags.option("--timeout", type=flags.AMOUNT, metavar="SECONDS", help="For a model call, or an agent's rollout."),
    flags.root,
    flags.as_json,
)
def audit(named: str | None, as_json: bool, **given: Any) -> int:
    """Find weak, unfair, duplicate and flaky tasks before you optimize against them.

    Without --live it calls no model and runs no command. Exits 1 only if a task could not be measured.
    """
    from superqode_opt.cli.views.audit import show_audit
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.starting.audit import AuditOptions, audit

    if named and given["skill"] not in (None, named):
        raise click.UsageError("Name the skill once: as SKILL, or with --skill.", click.get_current_context())
    given["skill"] = named or given["skill"]
    with watching(as_json) as monitor:
        report = audit(AuditOptions(**flags.given(given)), monitor)
    show_audit(report, as_json)
    return report.exit_code
