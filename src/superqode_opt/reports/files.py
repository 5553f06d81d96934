"""Writing a run's results into its folder."""

from pathlib import Path

from superqode_opt.core.files import write_atomically
from superqode_opt.reports.markdown import render_markdown
from superqode_opt.reports.page import render_page
from superqode_opt.runs.live_files import write_file
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.store import record_json


def stage(folder: RunFolder, record: RunRecord) -> None:
    """The record is written last: a folder that has one is complete."""
    write_atomically(Path(record.baseline_skill_path), record.baseline_text)
    write_atomically(Path(record.staged_skill_path), record.candidate.text)
    candidate = record.candidate
    for path in candidate.baseline.changed_paths(candidate.snapshot):
        for place, side in ((folder.baseline, candidate.baseline), (folder.staged, candidate.snapshot)):
            if file := side.files.get(path):
                write_file(place / path, file)
    write_atomically(folder.markdown, render_markdown("report.md.j2", run=record))
    write_page(folder, record)
    write_atomically(folder.record, record_json(record) + "\n")


def write_page(folder: RunFolder, record: RunRecord) -> None:
    write_atomically(folder.page, render_page(record))
