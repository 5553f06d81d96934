"""Live progress on a terminal."""

import os

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as RichProgress

from superqode_opt.core.progress import Progress
from superqode_opt.core.text import duration


class ProgressBar:
    def __init__(self) -> None:
        console = Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto")
        columns = (
            SpinnerColumn(),
            TextColumn("{task.description:<7}"),
            BarColumn(16),
            TextColumn("{task.fields[rest]}"),
        )
        self._bar = RichProgress(*columns, console=console, transient=True, refresh_per_second=5)
        self._task = self._bar.add_task("", rest="")
        self._bar.start()

    def show(self, progress: Progress) -> None:
        parts = [f"{progress.spent:,}/{progress.budget:,} rollouts"]
        if progress.best_score is not None:
            parts.append(f"best {progress.best_score:.0%}")
        if progress.seconds_left is not None:
            parts.append(f"up to {duration(progress.seconds_left)} left")
        self._bar.update(
            self._task,
            description=progress.phase,
            completed=progress.spent,
            total=progress.budget,
            rest="  ".join(parts),
        )

    def close(self) -> None:
        self._bar.stop()
