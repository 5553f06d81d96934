"""Finding the evals that a repository keeps for a skill, beside it or in another tree."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.core.git import project_files
from superqode_opt.core.names import skill_key
from superqode_opt.skill.discovery import file_of
from superqode_opt.skill.skill import Skill, name_by_place

_EVAL_FILES = ("evals.json", "test-prompts.json")
_TRIGGER_FILES = ("trigger-evals.json", "trigger-eval.json", "trigger_evals.json", "trigger_eval.json")
_NAMES_NO_SKILL = re.compile(r"evals?|evaluations?|tests?|testing|skills|.+-workspace")
_MOST_BYTES = 50 * MEGABYTE


class ProjectEvals:
    """The project is listed once, so keep one of these while you ask about many skills."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def of(self, skill: Skill, *, triggers: bool = False) -> Path | None:
        """The skill's evals, or its trigger set: in its folder, else the nearest file that names it."""
        if skill.path is None:
            return None
        names = _TRIGGER_FILES if triggers else _EVAL_FILES
        for folder in (skill.path.parent / "evals", skill.path.parent):
            for name in names:
                if (folder / name).is_file():
                    return folder / name
        place = skill.path.resolve()
        if not place.is_relative_to(self._root.resolve()):
            return None
        found = []
        for key in (skill_key(skill.name), skill_key(name_by_place(skill.path))):
            found += [file for file in self._by_skill.get(key, ()) if file.name in names]
        return max(found, key=lambda file: len(os.path.commonpath([place, file.resolve()])), default=None)

    @cached_property
    def _by_skill(self) -> dict[str, list[Path]]:
        by_skill: dict[str, list[Path]] = {}
        for file in project_files(self._root, lambda name: name in _EVAL_FILES + _TRIGGER_FILES):
            folders = file.relative_to(self._root).parents[:-1]
            if any(file_of(self._root / folder) for folder in folders):
                continue  # It belongs to the skill whose folder it is in.
            for name in filter(None, (_stated_skill(file), _named_by_place(folders))):
                by_skill.setdefault(skill_key(name), []).append(file)
        return by_skill


def _stated_skill(file: Path) -> str | None:
    with suppress(InputError, ValueError, RecursionError):
        data = json.loads(read_text(file, _MOST_BYTES).removeprefix("\ufeff"))
        if isinstance(data, dict):
            name = data.get("skill_name") or data.get("skill")
            if isinstance(name, str):
                return name
    return None


def _named_by_place(folders: Sequence[Path]) -> str | None:
    """The nearest folder above the file that is more than a place for tests, as in `testing/NAME/evals/`."""
    for folder in folders:
        if not _NAMES_NO_SKILL.fullmatch(folder.name):
            return folder.name
    return None
