"""`skills adopt` and `skills rollback`: the only jobs that write a live file."""

from collections.abc import Callable
from pathlib import Path

from superqode_opt.artifacts.diff import unified_diff
from superqode_opt.core.errors import CancelledError, InputError, RefusedError
from superqode_opt.staging.adoption import Adoption, adopt_text, last_adoption, roll_back
from superqode_opt.staging.adoption_history import live_text
from superqode_opt.staging.record import RunRecord
from superqode_opt.staging.run_folder import RunFolder, find_run, shown_path
from superqode_opt.staging.store import read_record

Confirm = Callable[[str, str], bool]
"""Is shown a diff and a question."""


def adopt(run: str | Path, *, root: Path, force: bool, confirm: Confirm) -> Adoption:
    folder = find_run(root, run)
    record = read_record(folder)
    if not record.edits or record.live_path is None:
        problem = "has no live file to replace" if record.edits else f"staged no change. {record.summary}"
        raise InputError(f"Run {record.name} {problem}")
    if record.verdict == "regressed" and not force:
        raise RefusedError(f"Run {record.name} regressed. {record.summary} Use --force to adopt it all the same.")
    project = root if folder.path.resolve().is_relative_to(root.resolve()) else Path(record.metadata.root)
    live, text = project / record.live_path, _staged_text(folder, record, force=force)
    current = live_text(live) or ""
    # A refusal is certain where the live file changed, and adopt_text words it.
    if current != text and (force or current == record.baseline_text):
        _ask(confirm, live, current, text, f"{record.verdict}: {record.summary}\nAdopt this into {shown_path(live)}?")
    return adopt_text(
        project, live, text, expected=record.baseline_text, name=record.skill_name, run=record.name, force=force
    )


def rollback(skill: str, *, root: Path, force: bool, confirm: Confirm) -> Adoption:
    adoption = last_adoption(root, skill)
    if adoption is None:
        raise InputError(f'Nothing is adopted for "{skill}" under {root.resolve()}, so there is nothing to roll back.')
    current = live_text(adoption.path) or ""
    if force or current == adoption.adopted:
        question = f"Roll {shown_path(adoption.path)} back to what it was before {adoption.run}?"
        _ask(confirm, adoption.path, current, adoption.replaced, question)
    return roll_back(root, adoption, force=force)


def _staged_text(folder: RunFolder, record: RunRecord, *, force: bool) -> str:
    file = folder.staged / Path(record.staged_skill_path).name
    on_disk = live_text(file)
    if on_disk not in (None, record.candidate.text) and not force:
        problem = "was edited after the gate passed it. Gate it with `skillopt check`, then adopt with --force."
        raise InputError.at(file, None, problem)
    return record.candidate.text if on_disk is None else on_disk


def _ask(confirm: Confirm, path: Path, old: str, new: str, question: str) -> None:
    if not confirm(unified_diff(old, new, shown_path(path).lstrip("/")), question):
        raise CancelledError("Nothing changed.")
