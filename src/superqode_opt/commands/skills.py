"""Finding a skill with its folder, and the two sides of a change to one. The static check needs this to start fast."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.artifacts import git
from superqode_opt.artifacts.answer_keys import is_run
from superqode_opt.artifacts.discovery import find_skill
from superqode_opt.artifacts.options import Bounds
from superqode_opt.artifacts.skill import DEFAULT_BOUNDS, Skill, load_skill, with_folder
from superqode_opt.core.errors import InputError


def read_skill(name_or_path: str, root: Path, skills_dir: Path | None = None, bounds: Bounds = DEFAULT_BOUNDS) -> Skill:
    if (root / ".superqode" / "adoptions.json").exists():
        from superqode_opt.runs.adoption_history import recover

        with suppress(InputError):  # A damaged history stops only the commands that need it.
            recover(root)
    return with_folder(load_skill(find_skill(name_or_path, root, skills_dir), bounds), root)


def read_change(
    baseline: str, candidate: str, root: Path, skills_dir: Path | None, bounds: Bounds
) -> tuple[Skill | None, Skill]:
    """The baseline is None for a skill that its commit does not have. A lone file takes the other side's folder."""
    new = read_skill(candidate, root, skills_dir, bounds)
    if baseline.startswith(git.PREFIX):
        return git.skill_at(baseline.removeprefix(git.PREFIX), new, root), new
    old = read_skill(baseline, root, skills_dir, bounds)
    return _completed(old, new), _completed(new, old)


def _completed(skill: Skill, other: Skill) -> Skill:
    """A run's folder holds only the files that the run changed."""
    assert skill.path
    folder = skill.path.resolve().parent
    if is_run(folder.parent):
        kept = with_folder(replace(skill, path=folder / "SKILL.md"), folder.parent).files
        return replace(
            skill, files={**other.files, **{path: file for path, file in kept.items() if path != skill.path.name}}
        )
    return skill if skill.folder else replace(skill, files=other.files)
