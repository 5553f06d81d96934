"""Finding a skill with its folder, and the two sides of a change to one. The static check needs this to start fast."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.skill import git
from superqode_opt.skill.discovery import find_skill
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.private import is_run
from superqode_opt.skill.skill import DEFAULT_BOUNDS, Skill, load_skill, with_folder


def read_skill(name_or_path: str, root: Path, skills_dir: Path | None = None, bounds: Bounds = DEFAULT_BOUNDS) -> Skill:
    if (root / ".superqode" / "adoptions.json").exists():
        from superqode_opt.runs.adoption import adoptions

        with suppress(InputError):  # A damaged history stops only the commands that need it.
            adoptions(root)  # It puts back a folder that a kill left half changed.
    return with_folder(load_skill(find_skill(name_or_path, root, skills_dir), bounds), root)


def skills_dir_of(spec_path: Path | None) -> Path | None:
    """Where that harness spec says that skills are, beside the usual places."""
    if spec_path is None:
        return None
    from superqode_opt.harness.spec.schema import load_spec

    return load_spec(spec_path).context.skills_dir


def read_change(
    baseline: str, candidate: str, root: Path, skills_dir: Path | None, bounds: Bounds
) -> tuple[Skill | None, Skill]:
    """The baseline is None for a skill that its commit does not have. A lone file takes the other side's folder."""
    new = read_skill(candidate, root, skills_dir, bounds)
    if baseline.startswith(git.PREFIX):
        return git.change_since(baseline.removeprefix(git.PREFIX), new, root)
    old = read_skill(baseline, root, skills_dir, bounds)
    own = old.files.keys() - old.borrowed
    if new.folder and own and new.files.keys() <= new.borrowed and not is_run(new.folder.parent):
        alone = (
            f"{new.path} is alone in its folder, so the candidate removes {listing(sorted(own))}. "
            "To keep them, give it another name, such as new.md."
        )
        new = replace(new, warnings=(*new.warnings, alone))
    baseline_side = _completed(old, new, root).without_private_of(new)
    candidate_side = _completed(new, old, root).without_private_of(old)
    # A copy lies elsewhere, so it borrows what the original's place offers. That is no change to those files.
    if old.folder and new.folder != old.folder:
        in_place = with_folder(replace(old, text=candidate_side.text), root)
        candidate_side = candidate_side.borrowing(in_place.borrowed_files)
        baseline_side = baseline_side.borrowing(in_place.borrowed_files)
    return baseline_side.borrowing(new.borrowed_files), candidate_side.borrowing(old.borrowed_files)


def _run_of(skill: Skill) -> Path | None:
    run = skill.path.resolve().parent.parent if skill.path else None
    return run if run and is_run(run) else None


def _completed(skill: Skill, other: Skill, root: Path) -> Skill:
    """A run's folder holds only the files that the run changed, and only its record knows which a side lacks."""
    if (run := _run_of(skill)) is None:
        return skill if skill.folder else replace(skill, files=other.files)
    from superqode_opt.runs.record import read_record
    from superqode_opt.runs.run_folder import RunFolder
    from superqode_opt.runs.store import FinishedRun

    assert skill.path
    place, folder, files = skill.path.resolve().parent, RunFolder(run), other.files
    with suppress(InputError):
        record = read_record(folder)
        if _run_of(other) and record.live_path:
            files = with_folder(replace(skill, path=FinishedRun(folder, record, root).live_path), root).files
        sides = {folder.staged: record.candidate.snapshot, folder.trade: record.traded().candidate.snapshot}
        own = sides.get(place, record.candidate.baseline)
        touched = {*record.baseline_files, *(path for side in sides.values() for path in side.files)}
        files = {**{path: file for path, file in files.items() if path not in touched}, **own.files}
    kept = with_folder(replace(skill, path=place / "SKILL.md"), run).files
    return replace(skill, files={**files, **{path: file for path, file in kept.items() if path != skill.path.name}})
