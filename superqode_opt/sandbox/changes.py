"""What an agent did to the files of its workspace."""

import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from superqode_opt.core.rollout import MAX_KEPT_BYTES, MAX_KEPT_FILE_BYTES, MAX_KEPT_FILES, WorkFile
from superqode_opt.sandbox.workspace import Entry, put_file, remove, walk

_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_INSTALLS = {".git", ".venv", "node_modules"}
"""These are never kept, though a check may depend on them."""


def is_clutter(entry: Entry) -> bool:
    """What tools write for themselves, and folders that cannot be entered."""
    if entry.name in _CACHES or entry.name in _INSTALLS:
        return True
    return entry.is_dir(follow_symlinks=False) and not os.access(entry.path, os.R_OK | os.X_OK)


class Watch:
    """Notes a workspace's files now, to tell later what has changed."""

    def __init__(self, workspace: Path, sources: Mapping[str, Path], ignored: Collection[str]) -> None:
        """`sources` gives, for paths in the workspace, what was copied there. `ignored` holds whole paths."""
        self._workspace = workspace
        self._sources = sources
        self._ignored = ignored
        self._before = self._statuses()

    def changes(self) -> tuple[tuple[WorkFile, ...], tuple[str, ...]]:
        """The files that have changed, and the paths at which a copy made from those would differ."""
        after = self._statuses()
        files = {}
        unkept = []
        for name in sorted(self._before.keys() | after.keys()):
            old = self._before.get(name)
            new = after.get(name)
            if _version(old) == _version(new):
                continue
            shown = os.fsencode(name).decode(errors="replace")
            if new and _is_file_or_link(new):
                status: Literal["added", "modified"] = "modified" if _is_file_or_link(old) else "added"
                files[name] = WorkFile(shown, status, new.st_size, executable=bool(new.st_mode & stat.S_IXUSR))
            elif _is_file_or_link(old):
                files[name] = WorkFile(shown, "deleted")
            elif Path(name).name in _INSTALLS or not (new and (old or self._holds_files(name))):
                unkept.append(shown)  # Only files are kept, and they show no folder that was removed or is empty.
        room = MAX_KEPT_BYTES
        # The smallest files come first, so that one large one cannot crowd out the rest.
        for name in sorted(files, key=lambda name: files[name].size)[:MAX_KEPT_FILES]:
            data = _contents(self._workspace / name, after.get(name), room)
            room -= len(data or b"")
            before = self._original(name, room)
            room -= len(before or b"")
            files[name] = replace(files[name], data=data, before=before)
        unkept += [file.path for file in files.values() if file.data is None and file.status != "deleted"]
        return tuple(files.values()), tuple(unkept)

    def _holds_files(self, name: str) -> bool:
        with suppress(OSError):
            return any((self._workspace / name).iterdir())
        return False

    def _statuses(self) -> dict[str, os.stat_result]:
        found = {}

        def left_out(entry: Entry) -> bool:
            if entry.name in _INSTALLS and entry.is_dir(follow_symlinks=False):
                found[os.path.relpath(entry.path, self._workspace)] = entry.stat(follow_symlinks=False)
            return is_clutter(entry)

        for name, entry in walk(self._workspace, left_out):
            if entry.path not in self._ignored:
                found[name] = entry.stat(follow_symlinks=False)
        return found

    def _original(self, name: str, room: int) -> bytes | None:
        """Read from where it was copied, which spares a second copy of every workspace."""
        old = self._before.get(name)
        for place, source in self._sources.items():
            if old and Path(name).is_relative_to(place):
                original = source / Path(name).relative_to(place)
                with suppress(OSError):
                    status = original.stat()
                    if (status.st_size, status.st_mtime_ns) == (old.st_size, old.st_mtime_ns):
                        return _contents(original, old, room)
        return None


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return (status.st_mode, status.st_size, status.st_mtime_ns) if status else None


def _is_file_or_link(status: os.stat_result | None) -> bool:
    return status is not None and not stat.S_ISDIR(status.st_mode)


def _contents(path: Path, status: os.stat_result | None, room: int) -> bytes | None:
    if status is None or not stat.S_ISREG(status.st_mode) or status.st_size > min(room, MAX_KEPT_FILE_BYTES):
        return None
    with suppress(PermissionError), path.open("rb") as file:
        return file.read(status.st_size)
    return None


def apply_changes(workspace: Path, files: Iterable[WorkFile]) -> None:
    """Bring a fresh workspace to the state that the agent left, as far as its files were kept."""
    for file in files:
        if file.data is not None:
            put_file(workspace, file.path, file.data, file.executable)
        elif folder := inside(workspace, str(Path(file.path).parent)):
            with suppress(NotADirectoryError):
                remove(folder / Path(file.path).name)


def inside(workspace: Path, name: str) -> Path | None:
    """The real path of that name, or None where `..` or a link takes it out of the workspace."""
    path = Path(os.path.realpath(workspace / name))
    # `realpath` gives up at a loop, and leaves the links after it unresolved.
    has_a_link = any(map(os.path.islink, (part for part in (path, *path.parents) if part.is_relative_to(workspace))))
    return path if path.is_relative_to(workspace.resolve()) and not has_a_link else None
