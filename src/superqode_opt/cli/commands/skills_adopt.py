"""`skills adopt` and `skills rollback`."""

from pathlib import Path

import click

from superqode_opt.cli import flags, groups


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(map(int, text.replace(",", " ").split()))
    except ValueError:
        raise click.BadParameter(f'"{text}" is not a list of edit numbers, such as 1,3.') from None


@groups.skills.command()
@click.argument("run")
@flags.option("--edits", metavar="1,3", callback=_numbers, help="Adopt only these, as `skills review` numbers them.")
@flags.switch("--live", help="Call the model, to gate the subset that --edits names.")
@flags.switch("--force", help="Even if the run regressed, a file has changed, or the subset is not gated.")
@flags.together(flags.yes, flags.root, flags.as_json)
def adopt(
    run: str, edits: tuple[int, ...] | None, live: bool, force: bool, yes: bool, root: Path | None, as_json: bool
) -> None:
    """Write RUN's staged text, or some of its edits, to the live file.

    RUN is a run's folder, its name, or latest. Exits 2 if the run regressed or the gate refuses the subset.
    """
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.adopt import adopt, edit_numbers, history_root

    root = root or Path()
    gate_results: list[str] = []
    with watching(as_json) as monitor:
        adoption = adopt(
            run,
            root=root,
            force=force,
            confirm=confirmer(yes, as_json),
            edits=edits,
            live=live,
            monitor=monitor,
            gated=gate_results.append,
        )
    taken = adoption.edits or edit_numbers(run, root=root)
    show_adoption(adoption, history_root(run, root=root), as_json, gate="".join(gate_results), edits=taken)


@groups.skills.command()
@click.argument("skill")
@flags.switch("--force", help="Even if the live file has changed since it was adopted.")
@flags.together(flags.yes, flags.root, flags.as_json)
def rollback(skill: str, force: bool, yes: bool, root: Path | None, as_json: bool) -> None:
    """Undo SKILL's last adoption."""
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.commands.adopt import rollback

    root = root or Path()
    show_adoption(rollback(skill, root=root, force=force, confirm=confirmer(yes, as_json)), root, as_json)
