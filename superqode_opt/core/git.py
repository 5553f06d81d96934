"""Asking git about the user's repository."""

import os
import subprocess
from pathlib import Path

_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""They hold only in the folder where git started the hook."""


def repository_of(folder: Path) -> Path | None:
    """The top of the repository that holds the folder."""
    for above in (folder, *folder.parents):
        if os.path.exists(above / ".git"):  # noqa: PTH110 (Path.exists raises where a folder may not be entered)
            return above
    return None


def run_git(
    folder: Path, *arguments: str, given: bytes = b"", index: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Raises FileNotFoundError where git is not installed."""
    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    return subprocess.run(command, input=given, capture_output=True, env=environment, check=False)
