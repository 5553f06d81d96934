"""`tasks`."""

from dataclasses import replace

import click

from superqode_opt.cli import groups
from superqode_opt.cli.watching import watched, watching
from superqode_opt.core.settings import setting
from superqode_opt.jobs.options import AuditOptions, DraftOptions, ImportOptions

tasks = groups.group("tasks", "Draft tasks for a skill, import them from logs, and audit a task file.")


@tasks.command()
def draft(options: DraftOptions, as_json: bool) -> int:
    """Have a model draft tasks for SKILL, for you to read.

    Invalid, weak and duplicate drafts are dropped. What the file already holds stays as it is.
    """
    from superqode_opt.cli.views.starting import show_draft_plan, show_drafted, show_drafting
    from superqode_opt.jobs.starting.draft import draft
    from superqode_opt.jobs.starting.draft_plan import plan_draft

    plan = plan_draft(options)
    show_draft_plan(plan, as_json)
    if not options.live:
        return 0
    with watching(as_json):
        drafted = draft(plan, lambda count: show_drafting(count, plan))
    show_drafted(drafted, as_json)
    return 1 if drafted.errors else 0


@tasks.command("import")
def import_(options: ImportOptions, as_json: bool) -> int:
    """Draft tasks for SKILL from the times that you corrected your agent.

    It reads this project's logs of Claude Code, Codex, OpenCode and pi, or each LOG, which is a file or a folder.
    Without --live it shows what it would send to the model.
    """
    from superqode_opt.cli.output import say
    from superqode_opt.extras.logs.job import import_tasks
    from superqode_opt.extras.logs.view import show_import_plan, show_imported

    with watching(as_json):
        report = import_tasks(
            options,
            lambda planned: show_import_plan(planned, as_json),
            lambda count: say(f"drafting: {count} so far", err=True),
        )
    show_imported(report, as_json)
    return 1 if report.errors else 0


@tasks.command()
def audit(
    options: AuditOptions, as_json: bool, named: str | None = setting(None, argument=True, metavar="[SKILL]")
) -> int:
    """Find weak, unfair, duplicate and flaky tasks before you optimize against them.

    Without --live it calls no model and runs no command. Exits 1 only if a task could not be measured.
    """
    from superqode_opt.cli.views.audit import show_audit
    from superqode_opt.jobs.starting.audit import audit

    if named and options.skill not in (None, named):
        raise click.UsageError("Name the skill once: as SKILL, or with --skill.")
    report = watched(audit, replace(options, skill=named or options.skill), as_json)
    show_audit(report, as_json)
    return report.exit_code


@tasks.command()
def schema() -> None:
    """Print the JSON Schema of a task file, for an editor."""
    from superqode_opt.jobs.starting.init import schema_text

    click.echo(schema_text(), nl=False)
