"""`skills review`."""

from pathlib import Path

import click

from superqode_opt.cli import flags, groups


@groups.skills.command()
@click.argument("run")
@flags.option("--task", metavar="ID", multiple=True, help="Show this task's outputs, before and after. Repeatable.")
@flags.switch("--open", "in_browser", help="Open the report page in a browser.")
@flags.together(flags.root, flags.as_json)
def review(run: str, task: tuple[str, ...], in_browser: bool, root: Path | None, as_json: bool) -> None:
    """Show RUN's verdict, and each edit with its evidence.

    RUN is a run's folder, its name, or latest.
    """
    from superqode_opt.cli.views.review import show_review, show_tasks
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.review import open_page, review, tasks_named

    found = review(run, root=root or Path())
    if in_browser:
        with watching(as_json):
            open_page(found)
    if task:
        show_tasks(tasks_named(found.record, task), as_json)
    else:
        show_review(found, as_json)
