"""Paths as a task file gives them. A fault is a ValueError with a message for the user."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_TRIGGER_FILES = ("trigger-evals.json", "trigger-eval.json", "trigger_evals.json", "trigger_eval.json")


def workspace_path(name: str) -> str:
    target = PurePosixPath(name.replace("\\", "/"))
    if PureWindowsPath(name).anchor or ".." in target.parts or CONTROL.search(name):
        raise ValueError(f'"{name}" is not in the workspace. Use a relative path without `..`.')
    return str(target)


def placed_file(name: str, source: str, folder: Path, earlier: Mapping[str, object]) -> dict[str, Path]:
    """One entry of `files`."""
    target = workspace_path(name)
    if target in earlier:
        raise ValueError(f'"{name}" is the same path as an earlier one. Keep one of the two.')
    if not source.strip() or CONTROL.search(source):
        raise ValueError(f'"{name}" needs the path of a file or a folder, not contents.')
    return {target: folder / source.replace("\\", "/")}


def tasks_beside(skill_file: Path, *, triggers: bool = False) -> Path | None:
    """The evals, or the trigger set, in the skill's folder."""
    names = _TRIGGER_FILES if triggers else ("evals.json", "test-prompts.json")
    places = (skill_file.parent / folder / name for folder in ("evals", ".") for name in names)
    return next((path for path in places if path.is_file()), None)
