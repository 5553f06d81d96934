"""Reading a run's record back."""

from pathlib import Path

from superqode_opt.core.command_line import command_line
from superqode_opt.core.errors import InputError
from superqode_opt.core.stored import read_versioned
from superqode_opt.runs.migration import migrated
from superqode_opt.runs.record import SCHEMA_VERSION, RunRecord
from superqode_opt.runs.run_folder import RUNS, RunFolder, resume_words, shown_path


def read_record(folder: RunFolder) -> RunRecord:
    if not folder.record.exists():
        raise InputError.at(folder.path, None, f"did not finish. {_remedy(folder, 'To go on')}")
    remedy = _remedy(folder, "To write it anew")
    record: RunRecord = read_versioned(
        folder.record, RunRecord, SCHEMA_VERSION, remedy, key="schema_version", migrate=migrated
    )
    return record


def _remedy(folder: RunFolder, purpose: str) -> str:
    command = folder.header.get("command")
    if not isinstance(command, list):
        return "It has no journal to resume from. Start a new run."
    return f"{purpose}:\n  {command_line(*resume_words(tuple(map(str, command)), [shown_path(folder.path)]))}"


def project_of(folder: RunFolder, record: RunRecord, root: Path) -> Path:
    """Where the run's live file belongs now: the project may have been moved or copied since."""
    place, first_root = folder.path.resolve(), Path(record.metadata.root)
    if place.parent == (root / RUNS).resolve():
        return root
    if place.parent.parts[-len(RUNS.parts) :] == RUNS.parts:
        return place.parents[len(RUNS.parts)]
    here = place.is_relative_to(root.resolve()) and (root / (record.live_path or "")).exists()
    return root if here or not first_root.is_dir() else first_root
