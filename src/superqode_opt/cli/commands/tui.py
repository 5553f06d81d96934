"""`tui`."""

import os
import sys
from contextlib import chdir
from pathlib import Path

from superqode_opt.cli import flags, groups
from superqode_opt.core.errors import InputError


@groups.root.command()
@flags.option("--root", type=flags.FOLDER, metavar="DIR", default=".", help="The project's folder; commands run there.")
def tui(root: Path | None) -> int:
    """Run, review and adopt on one screen.

    It takes any command after a colon, as in `:skills optimize review --harness harness.yaml`.
    """
    from superqode_opt.cli.watching import can_draw_on

    # Textual draws on stderr.
    if not all(map(can_draw_on, (sys.stdin, sys.stdout, sys.stderr))):
        raise InputError(
            "The TUI needs a terminal. `skills runs`, `skills review` and `skills adopt` work without one."
        )
    if os.name != "posix":
        raise InputError("The TUI needs Linux, macOS or WSL.")

    from superqode_opt.tui.app import Tui

    with chdir(root or "."):
        app = Tui(groups.root)
        app.run()
    return app.return_code or 0
