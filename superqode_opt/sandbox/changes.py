"""What an agent did to the files of its workspace."""

import os
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.core.text import trim
from superqode_opt.sandbox.copying import Entry, walk

_CLUTTER = {".git", ".venv", "node_modules", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_MOST_READ_BYTES = 1_000_000
_SHOWN_OF_EACH = 8_000
_SHOWN_IN_ALL = 40_000

Snapshot = Mapping[str, tuple[int, int, int]]


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    status: Literal["added", "modified", "deleted"]
    text: str | None = None
    """The new text, trimmed. None for a deleted or binary file, a link, and once many files have been shown."""


def is_clutter(entry: Entry) -> bool:
    """What tools write for themselves, and folders that cannot be entered."""
    return entry.name in _CLUTTER or (
        entry.is_dir(follow_symlinks=False) and not os.access(entry.path, os.R_OK | os.X_OK)
    )


def snapshot(workspace: Path) -> Snapshot:
    found = ((name, entry.stat(follow_symlinks=False)) for name, entry in walk(workspace, is_clutter))
    return {name: (s.st_mode, s.st_size, s.st_mtime_ns) for name, s in found if not stat.S_ISDIR(s.st_mode)}


def changes_since(before: Snapshot, workspace: Path) -> tuple[FileChange, ...]:
    after, changes, room = snapshot(workspace), [], _SHOWN_IN_ALL
    for name in sorted(before.keys() | after.keys()):
        shown = os.fsencode(name).decode(errors="replace")
        if name not in after:
            changes.append(FileChange(shown, "deleted"))
        elif before.get(name) != after[name]:
            text = _text(workspace / name) if room > 0 and stat.S_ISREG(after[name][0]) else None
            room -= len(text or "")
            changes.append(FileChange(shown, "modified" if name in before else "added", text))
    return tuple(changes)


def _text(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_READ_BYTES)
    except PermissionError:
        return None
    return None if b"\0" in data else trim(data.decode(errors="replace"), _SHOWN_OF_EACH)


def inside(workspace: Path, name: str) -> Path | None:
    """The real path of that name, or None where `..` or a link takes it out of the workspace."""
    path = Path(os.path.realpath(workspace / name))
    return path if path.is_relative_to(workspace.resolve()) and not _has_link(path, workspace) else None


def _has_link(path: Path, workspace: Path) -> bool:
    """`realpath` gives up at a loop, and leaves the links after it unresolved."""
    return any(os.path.islink(part) for part in (path, *path.parents) if part.is_relative_to(workspace))  # noqa: PTH114
