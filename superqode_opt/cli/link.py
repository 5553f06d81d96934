"""A command's side of its link to the TUI that started it: progress goes out, and a hang-up acts as Ctrl-C."""

import os
import signal
import threading
import time
from contextlib import suppress

from superqode_opt.core.progress import LINK_VARIABLE, Progress

_SECONDS_TO_STOP = 10
_descriptor: int | None = None


def attach() -> None:
    """Does nothing in a command that the TUI did not start."""
    global _descriptor
    # Removed, so that a script which this command runs can itself call the program.
    if number := os.environ.pop(LINK_VARIABLE, ""):
        _descriptor = int(number)
        os.set_inheritable(_descriptor, False)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=_interrupt_on_hang_up, args=(_descriptor,), daemon=True).start()


def is_attached() -> bool:
    return _descriptor is not None


def send(progress: Progress) -> None:
    if _descriptor is not None:
        with suppress(ConnectionError):
            os.write(_descriptor, progress.as_line())


def _interrupt_on_hang_up(descriptor: int) -> None:
    """The TUI hangs up to cancel, and the system does it for a TUI that was killed: no run goes on spending unseen."""
    with suppress(ConnectionError):
        os.read(descriptor, 1)
    while True:  # Python misses a signal that comes just as the main thread starts to wait.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(_SECONDS_TO_STOP)
