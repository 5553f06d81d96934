"""`demo`."""

from pathlib import Path

import click

from superqode_opt.cli import flags, groups


@groups.root.command()
@click.argument("folder", metavar="DIR", type=flags.NEW_FOLDER)
@flags.as_json
def demo(folder: Path, as_json: bool) -> None:
    """Write an example project that needs no key.

    DIR gets a skill, its tasks and a harness for a small local model. No file is overwritten.
    """
    from superqode_opt.cli.output import print_json, prose, say
    from superqode_opt.commands.starting.demo import write_demo

    written = write_demo(folder)
    if as_json:
        print_json(written)
        return
    say("The demo project is ready:")
    for path in written.files:
        say(f"  {path}")
    say()
    prose("Next, optimize the skill. The first run downloads the model (about 730 MB).")
    for command in written.commands:
        say(f"  {command}", bold=True)
