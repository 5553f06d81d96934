"""`skills list` and `skills runs`."""

from pathlib import Path

from superqode_opt.cli import flags, groups


@groups.skills.command("list")
@flags.together(
    flags.root,
    flags.option("--harness", type=flags.FILE, help="A spec whose skills_dir is searched too."),
    flags.as_json,
)
def list_(root: Path | None, harness: Path | None, as_json: bool) -> None:
    """List the skills that can be named."""
    from superqode_opt.cli.views.lists import show_skills
    from superqode_opt.commands.listing import skills

    show_skills(skills(root or Path(), harness), as_json)


@groups.skills.command()
@flags.together(flags.root, flags.as_json)
def runs(root: Path | None, as_json: bool) -> None:
    """List the runs, the latest first."""
    from superqode_opt.cli.views.lists import show_runs
    from superqode_opt.commands.listing import runs

    show_runs(runs(root or Path()), as_json)
