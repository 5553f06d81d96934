"""Writing a run's results into its folder."""

import shutil
from pathlib import Path

from superqode_opt.core.files import write_atomically
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import RunFolder, reference_to
from superqode_opt.skill.description import kept_at
from superqode_opt.skill.folder import write_file
from superqode_opt.views.markdown import markdown
from superqode_opt.views.page import write_run_page
from superqode_opt.views.run import report_view
from superqode_opt.views.work import reviewing_of


def stage(folder: RunFolder, record: RunRecord) -> None:
    """The record is written last: a folder that has one is complete."""
    write_atomically(Path(record.baseline_skill_path), record.baseline_text)
    for path, file in record.baseline_files.items():
        write_file(folder.baseline / kept_at(path), file)
    _write_candidate(record)
    shutil.rmtree(folder.trade, ignore_errors=True)  # A resumed run may no longer have one.
    if record.trade_skill_path:
        _write_candidate(record.traded())
    write_atomically(folder.markdown, markdown(report_view(record)))
    root = Path(record.metadata.root)
    write_run_page(folder.page, record, reviewing_of(record, reference_to(folder, root), root))
    write_atomically(folder.record, record.document() + "\n")


def _write_candidate(record: RunRecord) -> None:
    main = Path(record.staged_skill_path)
    candidate = record.candidate
    write_atomically(main, candidate.text)
    for path in candidate.baseline.changed_paths(candidate.snapshot):
        if file := candidate.snapshot.files.get(path):
            write_file(main.parent / kept_at(path), file)
