"""What an agent did to the files of its workspace."""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.rollout import MAX_KEPT_BYTES, MAX_KEPT_FILE_BYTES, MAX_KEPT_FILES, WorkFile
from superqode_opt.sandbox.workspace import Entry, clear_way, remove, walk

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

    def __init__(self, workspace: Path, sources: Mapping[str, Path]) -> None:
        """`sources` gives, for paths in the workspace, the files and folders that were copied there."""
        self._workspace = workspace
        self._sources = sources
        self._before = self._statuses()

    def changes(self, ignored: Callable[[str], bool]) -> tuple[tuple[WorkFile, ...], tuple[str, ...]]:
        """The files that have changed, and the paths at which a copy made from those would differ."""
        after = self._statuses()
        changed = []
        unkept = []
        for name in sorted(self._before.keys() | after.keys()):
            old = self._before.get(name)
            new = after.get(name)
            if _version(old) == _version(new) or ignored(name):
                continue
            if _is_file_or_link(old) or _is_file_or_link(new):
                changed.append(name)
            elif Path(name).name in _INSTALLS or (not (old and new) and not self._holds_files(name, new)):
                unkept.append(name)
        files = self._read(changed, after)
        unkept += [file.path for file in files if file.data is None and file.status != "deleted"]
        return files, tuple(map(_encodable, unkept))

    def _holds_files(self, name: str, status: os.stat_result | None) -> bool:
        """Only files are kept, so a folder that was removed or is empty cannot be made again from them."""
        with suppress(OSError):
            return status is not None and any((self._workspace / name).iterdir())
        return False

    def _statuses(self) -> dict[str, os.stat_result]:
        found = {}

        def left_out(entry: Entry) -> bool:
            if entry.name in _INSTALLS and entry.is_dir(follow_symlinks=False):
                found[os.path.relpath(entry.path, self._workspace)] = entry.stat(follow_symlinks=False)
            return is_clutter(entry)

        for name, entry in walk(self._workspace, left_out):
            found[name] = entry.stat(follow_symlinks=False)
        return found

    def _read(self, names: Collection[str], after: Mapping[str, os.stat_result]) -> tuple[WorkFile, ...]:
        """The smallest files come first, so that one large one cannot crowd out the rest."""
        files = {name: self._described(name, after.get(name)) for name in names}
        room = MAX_KEPT_BYTES
        for name in sorted(names, key=lambda name: files[name].size)[:MAX_KEPT_FILES]:
            data = _contents(self._workspace / name, after.get(name), room)
            room -= len(data or b"")
            before = self._original(name, room)
            room -= len(before or b"")
            files[name] = replace(files[name], data=data, before=before)
        return tuple(files.values())

    def _described(self, name: str, status: os.stat_result | None) -> WorkFile:
        if status is None or not _is_file_or_link(status):
            return WorkFile(_encodable(name), "deleted")
        file = WorkFile(_encodable(name), "added", status.st_size, executable=bool(status.st_mode & stat.S_IXUSR))
        if _is_file_or_link(self._before.get(name)):
            return replace(file, status="modified")
        return file

    def _original(self, name: str, room: int) -> bytes | None:
        """Read from where it was copied, which spares a second copy of every workspace."""
        old = self._before.get(name)
        if old is None:
            return None
        for place, source in self._sources.items():
            if Path(name).is_relative_to(place):
                original = source / Path(name).relative_to(place)
                with suppress(OSError):
                    status = original.stat()
                    if (status.st_size, status.st_mtime_ns) == (old.st_size, old.st_mtime_ns):
                        return _contents(original, old, room)
        return None


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    if status is None:
        return None
    return status.st_mode, status.st_size, status.st_mtime_ns


def _is_file_or_link(status: os.stat_result | None) -> bool:
    return status is not None and not stat.S_ISDIR(status.st_mode)


def _encodable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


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
            target = clear_way(workspace, file.path)
            target.write_bytes(file.data)
            if file.executable:
                target.chmod(0o755)
        elif folder := inside(workspace, str(Path(file.path).parent)):
            with suppress(NotADirectoryError):
                remove(folder / Path(file.path).name)


def inside(workspace: Path, name: str) -> Path | None:
    """The real path of that name, or None where `..` or a link takes it out of the workspace."""
    path = Path(os.path.realpath(workspace / name))
    return path if path.is_relative_to(workspace.resolve()) and not _has_link(path, workspace) else None


def _has_link(path: Path, workspace: Path) -> bool:
    """`realpath` gives up at a loop, and leaves the links after it unresolved."""
    return any(os.path.islink(part) for part in (path, *path.parents) if part.is_relative_to(workspace))  # noqa: PTH114
