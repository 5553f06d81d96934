"""`tui`."""

import os
import sys
from contextlib import chdir
from dataclasses import dataclass

from superqode_opt.cli.command import root
from superqode_opt.cli.watching import can_draw_on
from superqode_opt.core.errors import InputError
from superqode_opt.extras.options import TuiOptions


@dataclass(frozen=True)
class TuiExit:
    exit_code: int


def run_tui(options: TuiOptions) -> TuiExit:
    # Textual draws on stderr.
    if not all(map(can_draw_on, (sys.stdin, sys.stdout, sys.stderr))):
        raise InputError(
            "The TUI needs a terminal. `skills runs`, `skills review` and `skills adopt` work without one."
        )
    if os.name != "posix":
        raise InputError("The TUI needs Linux, macOS or WSL.")

    from superqode_opt.extras.tui.app import Tui

    with chdir(options.root):
        app = Tui(root)
        app.run()
    return TuiExit(app.return_code or 0)
