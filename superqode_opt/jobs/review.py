"""`skills review`."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.runs.adoption import Adoption, adoptions
from superqode_opt.runs.drift import drift_warning
from superqode_opt.runs.live_files import live_snapshot
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import TaskRow
from superqode_opt.runs.run_folder import RunFolder, find_run, reference_to
from superqode_opt.runs.store import project_of, read_record
from superqode_opt.views.files import write_page


@dataclass(frozen=True)
class Review:
    record: RunRecord
    page: Path
    reference: tuple[str, ...]
    """The arguments that name the run from the working folder."""
    adoption: Adoption | None
    """Of this run, unless it was rolled back."""
    live_changed: bool
    """The live file no longer holds the baseline."""
    drift: str | None
    """A warning, where the skill's other files have changed."""


def review(run: str | Path, *, root: Path) -> Review:
    folder = find_run(root, run)
    record = read_record(folder)
    project = project_of(folder, record, root)
    standing = [each for each in adoptions(project) if each.stands_for(record.name, record.created)]
    baseline, others = record.candidate.baseline, [edit.file for edit in record.edits if edit.beside]
    changed = record.live_path is not None and live_snapshot(project / record.live_path, others) != baseline
    reference = tuple(reference_to(folder, root))
    return Review(
        record, folder.page, reference, standing[-1] if standing else None, changed, drift_warning(record, project)
    )


def tasks_named(record: RunRecord, task_ids: Sequence[str]) -> list[TaskRow]:
    rows = {row.id: row for row in record.tasks}
    for task_id in task_ids:
        if task_id not in rows:
            close = get_close_matches(task_id, rows, 1)
            advice = f'Did you mean "{close[0]}"?' if close else f"It ran {listing(list(rows))}."
            raise InputError(f'Run {record.name} ran no task "{task_id}". {advice}')
    return [rows[task_id] for task_id in task_ids]


def open_page(review: Review) -> None:
    import webbrowser

    if not review.page.exists():
        write_page(RunFolder(review.page.parent), review.record)
    # With no desktop, `webbrowser` would start a text browser, which waits for keys.
    desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (desktop and webbrowser.open(review.page.resolve().as_uri())):
        logging.getLogger(__name__).warning("There is no browser to open here. The page is %s", review.page)
