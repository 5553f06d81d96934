"""Asking git about the user's repository."""

import os
import posixpath
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""They hold only in the folder where git started the hook."""
_NEVER_WALKED = re.compile(r"\.(?!agents$|claude$|codex$).*|node_modules|venv|site-packages|__pycache__")
_MOST_FOLDERS_WALKED = 5_000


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


def project_files(root: Path, wanted: Callable[[str], bool]) -> list[Path]:
    """The project's files whose names are wanted, in order, without those that git ignores."""
    paths = _known_to_git(root) or _walked(root)
    files = (root / path for path in sorted(paths) if wanted(posixpath.basename(path)))
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113 (never raises)


def _known_to_git(root: Path) -> set[str]:
    if repository_of(root.resolve()) is None:
        return set()
    try:
        found = run_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except OSError:
        return set()
    return set(os.fsdecode(found.stdout).split("\0")[:-1])


def _walked(root: Path) -> set[str]:
    """The nearest folders come first, so that the limit only cuts off what is deep in a very large tree."""
    paths = set()
    folders = [""]
    for folder in islice(folders, _MOST_FOLDERS_WALKED):
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.is_dir(follow_symlinks=False):
                    paths.add(folder + entry.name)
                elif not _NEVER_WALKED.fullmatch(entry.name):
                    folders.append(f"{folder}{entry.name}/")
    return paths
