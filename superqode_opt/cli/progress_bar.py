"""Live progress on a terminal."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as RichProgress

from superqode_opt.core.progress import Progress


class ProgressBar:
    def __init__(self) -> None:
        self._bar = RichProgress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(10),
            TextColumn("{task.fields[figures]}", markup=False),
            console=Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto"),
            transient=True,
            refresh_per_second=5,
            redirect_stdout=False,  # Rich would send it to stderr.
        )
        self._task = self._bar.add_task("", figures="")
        self._lock = threading.Lock()
        self._bar.start()

    def show(self, progress: Progress) -> None:
        self._bar.update(
            self._task,
            description=progress.activity,
            completed=progress.spent,
            total=progress.budget,
            figures=progress.figures,
        )

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Off the screen while something is printed, from any thread."""
        with self._lock:
            shown = self._bar.live.is_started
            self._bar.stop()
            yield
            if shown:
                self._bar.start()

    def close(self) -> None:
        with self._lock:
            self._bar.stop()
