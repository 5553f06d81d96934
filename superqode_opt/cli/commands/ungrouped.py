"""The commands that belong to no group."""

import os
import sys
from contextlib import chdir
from pathlib import Path
from typing import Literal

from superqode_opt.cli import groups
from superqode_opt.cli.output import print_json, prose, say
from superqode_opt.cli.watching import can_draw_on, watched
from superqode_opt.core.command_line import PROGRAM
from superqode_opt.core.errors import InputError
from superqode_opt.core.settings import REQUIRED, setting
from superqode_opt.jobs.options import InitOptions, OptimizeTextOptions


@groups.root.command()
def init(options: InitOptions, as_json: bool) -> None:
    """Start here: write a harness and a starter task file for SKILL.

    SKILL is a name or a path. No model is called, and no file is overwritten.
    """
    from superqode_opt.cli.views.starting import show_init
    from superqode_opt.jobs.starting.init import init

    show_init(init(options), as_json)


@groups.root.command()
def demo(as_json: bool, folder: Path = setting(REQUIRED, argument=True, metavar="DIR", path="new folder")) -> None:
    """Write an example project that needs no key.

    DIR gets a skill, its tasks and a harness for a small local model. No file is overwritten.
    """
    from superqode_opt.jobs.starting.demo import write_demo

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


@groups.root.command()
def optimize(options: OptimizeTextOptions, as_json: bool) -> int:
    """Improve any text against an evaluator script, and stage the best.

    It starts at once: there is no --live. Higher scores are better, on any scale.
    """
    from superqode_opt.extras.text.job import optimize_text
    from superqode_opt.extras.text.view import show_text_run

    return show_text_run(watched(optimize_text, options, as_json), as_json)


@groups.root.command()
def tui(root: Path = setting(Path(), "The project's folder; commands run there.", path="folder")) -> int:
    """Run, review and adopt on one screen.

    It takes any command after a colon, as in `:skills optimize review --harness harness.yaml`.
    """
    # Textual draws on stderr.
    if not all(map(can_draw_on, (sys.stdin, sys.stdout, sys.stderr))):
        raise InputError(
            "The TUI needs a terminal. `skills runs`, `skills review` and `skills adopt` work without one."
        )
    if os.name != "posix":
        raise InputError("The TUI needs Linux, macOS or WSL.")

    from superqode_opt.extras.tui.app import Tui

    with chdir(root):
        app = Tui(groups.root)
        app.run()
    return app.return_code or 0


@groups.root.command()
def completion(
    shell: Literal["bash", "zsh", "fish"] = setting(REQUIRED, argument=True, metavar="{bash|zsh|fish}"),
) -> None:
    """Print the script that turns on tab completion.

    \b
    bash 4.4 or later, in ~/.bashrc:      eval "$(superqode-opt completion bash)"
    zsh, in ~/.zshrc after compinit:      eval "$(superqode-opt completion zsh)"
    fish, in ~/.config/fish/config.fish:  superqode-opt completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(groups.root, {}, PROGRAM, groups.COMPLETION_VARIABLE, f"{shell}_source")
