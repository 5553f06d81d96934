"""Parse, call one function, print. Commands import their workflow when they run, so that `--help` is quick."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from superqode_opt.cli.command import root
from superqode_opt.core.errors import CancelledError, RefusedError, SuperqodeOptError
from superqode_opt.core.text import PROGRAM


def main(args: Sequence[str] | None = None) -> NoReturn:
    if args is None:  # The process is ours.
        _collect_garbage_seldom()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors != "backslashreplace":
        sys.stdout.reconfigure(errors="replace")  # A terminal that is not UTF-8 cannot show every character.
    arguments = list(sys.argv[1:] if args is None else args)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # As Ctrl-C, so a run says how to go on.
    try:
        code = _run(arguments)
    except BrokenPipeError:
        # The reader has left, as `head` does. What is still buffered must not fail again at exit.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        code = 1
    finally:
        signal.signal(signal.SIGTERM, before)
    sys.exit(code)


def _collect_garbage_seldom() -> None:
    """Imports, tasks and outcomes all live to the end, and each collection walks over them in vain."""
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)  # Spares the walks at exit too.


def _run(arguments: list[str]) -> int:
    try:
        code = root.main(arguments, PROGRAM, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        code = 0
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        advice = f"\nSee `{context.command_path} --help`." if context else ""
        code = _fail(SuperqodeOptError(error.format_message() + advice), arguments)
    except (click.Abort, KeyboardInterrupt):
        code = _fail(CancelledError("Stopped."), arguments)
    except SuperqodeOptError as error:
        code = _fail(error, arguments)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        code = _fail(SuperqodeOptError(f"{place}{error.strerror or error}"), arguments)
    return code or 0


def _fail(error: SuperqodeOptError, arguments: Sequence[str]) -> int:
    from superqode_opt.cli.output import complain, print_json

    complain(str(error) if isinstance(error, CancelledError) else f"Error: {error}")
    if "--json" in arguments:
        print_json({"ok": False, "status": "error", "errors": [str(error)]})
    return 2 if isinstance(error, RefusedError) else 1
