"""What never goes into a workspace: answers, earlier runs, and the live copy of the skill under test."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

from superqode_opt.core.errors import InputError
from superqode_opt.sandbox.copying import Entry
from superqode_opt.sandbox.workspace import PREFIX
from superqode_opt.skill.answer_keys import holds_evals, is_eval_name, is_eval_path, is_saved_result
from superqode_opt.skill.skill import SKILL_FILE, Skill, load_skill, name_by_place, skill_file
from superqode_opt.tasks.workspace_checks import same_skill

_ENV_TEMPLATES = (".example", ".sample", ".template")


class Exclusions:
    """Decides for each entry of a folder that is being copied. Paths are real ones."""

    def __init__(self, skill: Skill | None, paths: frozenset[Path], *, project: bool = False) -> None:
        """In a `project`, as against a fixture, the history and the keys in `.env` stay behind too."""
        self._skill, self._project = skill, project
        self._live = frozenset([skill.path.resolve()] if skill and skill.path else [])
        self._paths, self._holders, self._inodes = _index(paths, self._live)

    def __call__(self, entry: Entry) -> bool:
        name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
        if name == "__pycache__" or name.startswith(PREFIX) or entry.path in self._paths or is_eval_name(name):
            return True
        if is_eval_path(PurePath(name)) and _skill_in(Path(entry.path).parent):
            return True
        if name == ".git":  # History holds all that is withheld, and a `.git` file leads to the real repository.
            return self._project or not is_folder or str(Path(entry.path).parent) in self._holders
        if self._project and f"{name}.".startswith(".env."):
            return not name.endswith(_ENV_TEMPLATES)
        if is_folder:
            return self._withholds_folder(Path(entry.path))
        if name.lower() == SKILL_FILE.lower():
            return self._is_under_test(Path(entry.path))
        status = entry.stat(follow_symlinks=False)
        if self._project and entry.is_file(follow_symlinks=False) and is_saved_result(entry.path, status):
            return True
        return (status.st_dev, status.st_ino) in self._inodes  # A hard link, or another letter case.

    def _withholds_folder(self, folder: Path) -> bool:
        return (
            (folder / "pyvenv.cfg").exists()
            or holds_evals(folder)
            or ((file := _skill_in(folder)) is not None and self._is_under_test(file))
        )

    def _is_under_test(self, file: Path) -> bool:
        if self._skill is None:
            return False
        names = [name_by_place(file)]
        with suppress(InputError):
            names.append(load_skill(file).name)
        return file.resolve() in self._live or any(same_skill(name, self._skill.name) for name in names)


def _skill_in(folder: Path) -> Path | None:
    with suppress(InputError):
        return skill_file(folder)
    return None


@lru_cache(maxsize=16)
def _index(*groups: Iterable[Path]) -> tuple[set[str], set[str], set[tuple[int, int]]]:
    """The paths, the folders above them, and their files' identities."""
    paths = {path for group in groups for path in group}
    found = (path.stat() for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    holders = {str(parent) for path in paths for parent in path.parents}
    return set(map(str, paths)), holders, {(status.st_dev, status.st_ino) for status in found}
