"""What never goes into a workspace: answers, earlier runs, private files, and the live copy of the skill under test."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.sandbox.copying import Entry, listed
from superqode_opt.sandbox.workspace import PREFIX
from superqode_opt.skill.discovery import file_of
from superqode_opt.skill.private import (
    PrivateFiles,
    holds_evals,
    is_eval_name,
    is_eval_path,
    is_private_in_a_fixture,
    is_saved_result,
)
from superqode_opt.skill.skill import Skill, is_skill_file, load_skill, name_by_place
from superqode_opt.tasks.workspace_checks import same_skill

_CACHES = {"node_modules", ".DS_Store", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
"""These are not worth naming in a plan."""


class Exclusions:
    """Decides for each entry of a folder that is being copied. Paths are real ones."""

    def __init__(self, skill: Skill | None, paths: frozenset[Path], *, project: PrivateFiles | None = None) -> None:
        """In a `project`, as against a fixture, the history and all the user's own files stay behind too."""
        self._skill = skill
        self._project = project
        self._live = frozenset([skill.path.resolve()] if skill and skill.path else [])
        self._paths, self._holders, self._inodes = _index(paths, self._live)

    def __call__(self, entry: Entry) -> bool:
        return self._is_withheld(entry) or self._is_private(entry)

    def private_in(self, folder: Path) -> list[str]:
        """The paths that a copy of the folder loses only because they are the user's own."""
        found = []

        def left_out(entry: Entry) -> bool:
            if self._is_withheld(entry) or entry.name in _CACHES:
                return True
            if self._is_private(entry):
                found.append(Path(entry.path).relative_to(folder).as_posix())
                return True
            return False

        with suppress(OSError, RolloutError):  # The copy itself reports these.
            listed(folder, left_out)
        return found

    def _is_private(self, entry: Entry) -> bool:
        place = Path(entry.path)
        if self._project is None:
            return is_private_in_a_fixture(place)
        return place.relative_to(self._project.folder).as_posix() in self._project

    def _is_withheld(self, entry: Entry) -> bool:
        place = Path(entry.path)
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name == "__pycache__" or entry.name.startswith(PREFIX):
            return True
        if entry.path in self._paths or is_eval_name(entry.name):
            return True
        if is_eval_path(PurePath(entry.name)) and file_of(place.parent):
            return True
        if entry.name == ".git":  # History holds all that is withheld, and a `.git` file leads to the real repository.
            return self._project is not None or not is_folder or str(place.parent) in self._holders
        if is_folder:
            return self._withholds_folder(place)
        return self._withholds_file(entry)

    def _withholds_folder(self, folder: Path) -> bool:
        if (folder / "pyvenv.cfg").exists() or holds_evals(folder):
            return True
        file = file_of(folder)
        return file is not None and self._is_under_test(file)

    def _withholds_file(self, entry: Entry) -> bool:
        if is_skill_file(entry.name):
            return self._is_under_test(Path(entry.path))
        status = entry.stat(follow_symlinks=False)
        if self._project and entry.is_file(follow_symlinks=False) and is_saved_result(entry.path, status):
            return True
        return (status.st_dev, status.st_ino) in self._inodes  # A hard link, or another letter case.

    def _is_under_test(self, file: Path) -> bool:
        if self._skill is None:
            return False
        names = [name_by_place(file)]
        with suppress(InputError):
            names.append(load_skill(file).name)
        return file.resolve() in self._live or any(same_skill(name, self._skill.name) for name in names)


@lru_cache(maxsize=16)
def _index(*groups: Iterable[Path]) -> tuple[set[str], set[str], set[tuple[int, int]]]:
    """The paths, the folders above them, and their files' identities."""
    paths: set[str] = set()
    holders: set[str] = set()
    inodes = set()
    for group in groups:
        for path in group:
            paths.add(str(path))
            holders.update(map(str, path.parents))
            if os.path.isfile(path):  # noqa: PTH113 (never raises)
                status = path.stat()
                inodes.add((status.st_dev, status.st_ino))
    return paths, holders, inodes
