"""Finding skills where agents keep them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.skill.skill import Skill, load_skill, name_by_place, skill_file

_OWNERS = (".superqode", ".agents", ".claude", ".codex", ".opencode", ".pi", ".gemini", ".github", ".cursor")
SKILL_FOLDERS = tuple(f"{owner}/skills" for owner in _OWNERS)
_HOME_ONLY_FOLDERS = (".config/opencode/skills", ".pi/agent/skills")


class SkillNotFoundError(InputError):
    """No skill has this name or path."""


@dataclass(frozen=True)
class _Found:
    path: Path
    skill: Skill | None
    """None where the file cannot be read."""

    @property
    def names(self) -> set[str]:
        return {name_by_place(self.path), *([self.skill.name] if self.skill else [])}


def find_skill(name_or_path: str, root: Path, skills_dir: Path | None = None) -> Path:
    """The skill's file. A path counts from the working folder, then from the root."""
    is_path = any(mark in name_or_path for mark in ("/", os.sep)) or name_or_path in (".", "..")
    if not is_path and (path := _by_name(name_or_path, root, skills_dir)):
        return path
    given = Path(os.path.expanduser(name_or_path))  # noqa: PTH111 (Path's own raises for an unknown user)
    for path in (given, root / given) if name_or_path else ():
        # A folder that merely shares a skill's name, such as `tests`, is not that skill.
        if os.path.exists(path) and (is_path or file_of(path)):  # noqa: PTH110 (Path's own raises for a long name)
            return skill_file(path)
    if is_path:
        raise SkillNotFoundError(f"{name_or_path}: no such file or folder. Give a skill's name, file or folder.")
    raise SkillNotFoundError(f'No skill is named "{name_or_path}". {_advice(name_or_path, root, skills_dir)}')


def list_skills(root: Path, skills_dir: Path | None = None) -> list[Skill]:
    """By name. Copies count once, and a project's skill hides the home folder's of the same name."""
    skills: list[Skill] = []
    for folders in _ranks(root, skills_dir):
        hidden = {skill.name for skill in skills}
        distinct: dict[tuple[str, str], Skill] = {}
        for found in _scan(folders):
            if found.skill and found.skill.name not in hidden:
                distinct.setdefault((found.skill.name, found.skill.text), found.skill)
        skills += distinct.values()
    return sorted(skills, key=lambda skill: skill.name.casefold())


def project_skills(root: Path, skills_dir: Path | None = None, beside: Iterable[Path] = ()) -> list[Skill]:
    """Without the home folder's, and with those that lie `beside` these skills' folders. Copies count once."""
    folders = [*_ranks(root, skills_dir)[0], *(each.parent for each in beside if not root.is_relative_to(each))]
    distinct: dict[tuple[str, str], Skill] = {}
    for found in _scan(folders):
        if found.skill:
            distinct.setdefault((found.skill.name, found.skill.text), found.skill)
    return sorted(distinct.values(), key=lambda skill: skill.name.casefold())


def _by_name(name: str, root: Path, skills_dir: Path | None) -> Path | None:
    for folders in _ranks(root, skills_dir):
        near = [found for found in _scan(folders) if name.casefold() in map(str.casefold, found.names)]
        distinct: dict[str | Path, Path] = {}
        for found in [found for found in near if name in found.names] or near:
            distinct.setdefault(found.skill.text if found.skill else Path(os.path.realpath(found.path)), found.path)
        paths = list(distinct.values())
        if len(paths) > 1:
            where = listing([str(path) for path in paths])
            raise InputError(f'{len(paths)} different skills are named "{name}": {where}. Give the path of one.')
        if paths:
            return paths[0]
    return None


def _advice(name: str, root: Path, skills_dir: Path | None) -> str:
    every = [found for folders in _ranks(root, skills_dir) for found in _scan(folders)]
    names = sorted({each for found in every for each in found.names})
    if close := get_close_matches(name, names, n=1):
        return f'Did you mean "{close[0]}"?'
    if names:
        return f"Found: {listing(names)}."
    return f"There are none under {root} in .superqode/skills, .agents/skills or the like. Give a path, or --root."


def _ranks(root: Path, skills_dir: Path | None) -> tuple[list[Path], list[Path]]:
    project = [root / folder for folder in (skills_dir, *SKILL_FOLDERS) if folder]
    return project, [Path.home() / folder for folder in (*SKILL_FOLDERS, *_HOME_ONLY_FOLDERS)]


def _scan(folders: list[Path]) -> Iterator[_Found]:
    for folder in dict.fromkeys(folders):
        for path in _skill_files(folder):
            try:
                yield _Found(path, load_skill(path))
            except InputError:
                yield _Found(path, None)


def _skill_files(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Skills lie directly in the folder, or in a folder that groups them."""
    with suppress(OSError):
        for entry in sorted(entry.path for entry in os.scandir(folder) if not entry.name.startswith(".")):
            file = file_of(Path(entry))
            if file and file != Path(entry):
                yield file
            elif not file and depth > 1:
                yield from _skill_files(Path(entry), depth - 1)


def file_of(path: Path) -> Path | None:
    with suppress(InputError, OSError):
        file = skill_file(path)
        return file if file.is_file() else None
    return None
