"""`skills adopt` and `skills rollback`."""

from pathlib import Path

import click

from superqode_opt.cli import flags, groups


@groups.skills.command()
@click.argument("run")
@flags.switch("--force", help="Even if the run regressed, or the live or the staged file has changed.")
@flags.together(flags.yes, flags.root, flags.as_json)
def adopt(run: str, force: bool, yes: bool, root: Path | None, as_json: bool) -> None:
    """Write RUN's staged text to the live file.

    RUN is a run's folder, its name, or latest.
    """
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.workflows.adopt import adopt

    show_adoption(adopt(run, root=root or Path(), force=force, confirm=confirmer(yes, as_json)), root, as_json)


@groups.skills.command()
@click.argument("skill")
@flags.switch("--force", help="Even if the live file has changed since it was adopted.")
@flags.together(flags.yes, flags.root, flags.as_json)
def rollback(skill: str, force: bool, yes: bool, root: Path | None, as_json: bool) -> None:
    """Undo SKILL's last adoption."""
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.workflows.adopt import rollback

    show_adoption(rollback(skill, root=root or Path(), force=force, confirm=confirmer(yes, as_json)), root, as_json)
