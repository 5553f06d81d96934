"""Noticing that a skill's other files are no longer those that a run measured."""

from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.runs.record import RunRecord
from superqode_opt.skill.skill import Artifact, Skill, parse_skill, with_folder

_DIGITS = 16


def file_digests(artifact: Artifact) -> dict[str, str | None] | None:
    if not isinstance(artifact, Skill) or artifact.folder is None:
        return None
    measured = {path: file.digest[:_DIGITS] for path, file in artifact.files.items()}
    return {**dict.fromkeys(sorted(artifact.on_disk)), **measured}


def drift_warning(record: RunRecord, project: Path) -> str | None:
    """About the files that the run leaves alone. A change to one that it edits is a conflict, which is refused."""
    then = record.file_digests
    if then is None or record.live_path is None:
        return None
    try:
        now = file_digests(with_folder(parse_skill(record.baseline_text, project / record.live_path), project)) or {}
    except InputError as error:
        return f"The skill's folder cannot be compared with what this run measured. {error}"
    ignored = {edit.file for edit in record.edits} | {path for path, digest in then.items() if digest is None}
    changed = [
        f"{path} ({'new' if path not in then else 'changed' if path in now else 'removed'})"
        for path in sorted({*then, *now} - ignored)
        if then.get(path) != now.get(path)
    ]
    if not changed:
        return None
    return f"The skill's other files have changed since this run, so its results may not hold: {listing(changed)}."
