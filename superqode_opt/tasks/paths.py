"""Paths as a task file gives them. A fault is a ValueError with a message for the user."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

CONTROL = re.compile(r"[\x00-\x1f\x7f]")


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
