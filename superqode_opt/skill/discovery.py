"""Finding skills: where agents keep them, anywhere else in the project, and in the home folder."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.git import project_files
from superqode_opt.core.text import listing
from superqode_opt.skill.answer_keys import holds_evals
from superqode_opt.skill.skill import (
    INSTRUCTION_FILES,
    Skill,
    is_skill_file,
    load_skill,
    name_by_place,
    skill_file,
)

_OWNERS = (".superqode", ".agents", ".claude", ".codex", ".opencode", ".pi", ".gemini", ".github", ".cursor")
SKILL_FOLDERS = tuple(f"{owner}/skills" for owner in _OWNERS)
_HOME_ONLY_FOLDERS = (".config/opencode/skills", ".pi/agent/skills")
_NEVER_ABOVE_A_SKILL = {"evals", "fixtures", "testdata", "node_modules", "skill-optimizations"}
_TEST_FOLDERS = {"test", "tests", "testing", "__tests__", "vendor"}
"""A skill under one of these is not the project's own. Inside `skills/`, the same names are only groups."""


class SkillNotFoundError(InputError):
    """No skill has this name or path."""


@dataclass(frozen=True)
class _Found:
    path: Path
    skill: Skill | None
    """None where the file cannot be read."""

    @property
    def names(self) -> set[str]:
        names = {name_by_place(self.path)}
        if self.skill:
            names.add(self.skill.name)
        return names


def find_skill(name_or_path: str, root: Path, skills_dir: Path | None = None) -> Path:
    """The skill's file. A path counts from the working folder, then from the root."""
    is_path = "/" in name_or_path or os.sep in name_or_path or name_or_path in (".", "..")
    if not is_path and (path := _by_name(name_or_path, root, skills_dir)):
        return path
    given = Path(os.path.expanduser(name_or_path))  # noqa: PTH111 (Path's own raises for an unknown user)
    for path in (given, root / given):
        exists = name_or_path and os.path.exists(path)  # noqa: PTH110 (Path's own raises for a long name)
        # A folder that merely shares a skill's name, such as `tests`, is not that skill.
        if exists and (is_path or file_of(path)):
            return skill_file(path)
    if is_path:
        raise SkillNotFoundError(f"{name_or_path}: no such file or folder. Give a skill's name, file or folder.")
    raise SkillNotFoundError(f'No skill is named "{name_or_path}". {_advice(name_or_path, root, skills_dir)}')


def list_skills(root: Path, skills_dir: Path | None = None) -> list[Skill]:
    """By name. Copies count once, and a project's skill hides the home folder's of the same name."""
    return _distinct(_all_ranks(root, skills_dir))


def project_skills(root: Path, skills_dir: Path | None = None, beside: Iterable[Path] = ()) -> list[Skill]:
    """Without the home folder's, and with those that lie `beside` these skills' folders. Copies count once."""
    installed, *others = _project_ranks(root, skills_dir)
    neighbours = _in_folders(folder.parent for folder in beside if not root.is_relative_to(folder))
    return _distinct([installed + neighbours, *others])


def instruction_files(root: Path) -> list[Path]:
    """AGENTS.md and its like, at the top of the project. Of two names for one file, the first counts."""
    by_place: dict[Path, Path] = {}
    for name in INSTRUCTION_FILES:
        if (root / name).is_file():
            by_place.setdefault((root / name).resolve(), root / name)
    return list(by_place.values())


def may_be_a_skill(folder: Path, root: Path) -> bool:
    """Whether a SKILL.md in this folder is the project's own, and no fixture or copy in a run or an export."""
    above = folder.relative_to(root).parts[:-1]
    if not _NEVER_ABOVE_A_SKILL.isdisjoint(above):
        return False
    if not _TEST_FOLDERS.isdisjoint(takewhile(lambda name: name != "skills", above)):
        return False
    return not any(holds_evals(place) for place in folder.parents[: len(above)])


def file_of(path: Path) -> Path | None:
    """The skill's file, if the path is one or is a folder that holds one."""
    with suppress(InputError, OSError):
        file = skill_file(path)
        if file.is_file():
            return file
    return None


def _all_ranks(root: Path, skills_dir: Path | None) -> Iterator[list[_Found]]:
    yield from _project_ranks(root, skills_dir)
    yield [_read(file) for file in instruction_files(root)]
    yield _in_folders(Path.home() / folder for folder in (*SKILL_FOLDERS, *_HOME_ONLY_FOLDERS))


def _project_ranks(root: Path, skills_dir: Path | None) -> Iterator[list[_Found]]:
    """A skill hides those of its name in later ranks. The whole project is listed only when the first rank fails."""
    installed = _in_folders(root / folder for folder in (skills_dir, *SKILL_FOLDERS) if folder)
    yield installed
    known = {found.path for found in installed}
    files = [file for file in _skill_files_of_project(root) if file not in known]
    yield [_read(file) for file in files if "skills" in file.relative_to(root).parts]
    yield [_read(file) for file in files if "skills" not in file.relative_to(root).parts]


def _skill_files_of_project(root: Path) -> list[Path]:
    """A SKILL.md inside another skill's folder is an example or a template of that skill."""
    by_folder: dict[Path, Path] = {}
    for file in project_files(root, is_skill_file):
        if may_be_a_skill(file.parent, root):
            by_folder.setdefault(file.parent, file)
    holders = by_folder.keys() - {root}
    return [file for folder, file in by_folder.items() if holders.isdisjoint(folder.parents)]


def _in_folders(folders: Iterable[Path]) -> list[_Found]:
    found: list[_Found] = []
    for folder in dict.fromkeys(folders):
        found.extend(map(_read, _skill_files(folder)))
    return found


def _skill_files(folder: Path, depth: int = 2) -> Iterator[Path]:
    """Skills lie directly in the folder, or in a folder that groups them."""
    with suppress(OSError):
        for entry in sorted(folder.iterdir()):
            if entry.name.startswith("."):
                continue
            file = file_of(entry)
            if file and file != entry:
                yield file
            elif not file and depth > 1:
                yield from _skill_files(entry, depth - 1)


def _read(path: Path) -> _Found:
    try:
        return _Found(path, load_skill(path))
    except InputError:
        return _Found(path, None)


def _distinct(ranks: Iterable[list[_Found]]) -> list[Skill]:
    skills: dict[tuple[str, str], Skill] = {}
    for rank in ranks:
        hidden = {name for name, _ in skills}
        for found in rank:
            if found.skill and found.skill.name not in hidden:
                skills.setdefault((found.skill.name, found.skill.text), found.skill)
    return sorted(skills.values(), key=lambda skill: skill.name.casefold())


def _by_name(name: str, root: Path, skills_dir: Path | None) -> Path | None:
    for rank in _all_ranks(root, skills_dir):
        in_any_case = [found for found in rank if name.casefold() in map(str.casefold, found.names)]
        exact = [found for found in in_any_case if name in found.names]
        by_content: dict[str, Path] = {}
        for found in exact or in_any_case:
            content = found.skill.text if found.skill else os.path.realpath(found.path)
            by_content.setdefault(content, found.path)
        paths = list(by_content.values())
        if len(paths) > 1:
            where = listing([str(path) for path in paths])
            raise InputError(f'{len(paths)} different skills are named "{name}": {where}. Give the path of one.')
        if paths:
            return paths[0]
    return None


def _advice(name: str, root: Path, skills_dir: Path | None) -> str:
    names: set[str] = set()
    for rank in _all_ranks(root, skills_dir):
        for found in rank:
            names |= found.names
    if close := get_close_matches(name, names, n=1):
        return f'Did you mean "{close[0]}"?'
    if names:
        return f"Found: {listing(sorted(names))}."
    return f"There is no SKILL.md under {root}. Give a path or --root, or start a skill with `init NAME --new`."
