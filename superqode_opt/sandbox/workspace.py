"""One rollout's folder: making it, copying into it, and telling what changed. No link is followed out of it."""

import atexit
import hashlib
import os
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE, digest
from superqode_opt.core.rollout import MAX_KEPT_BYTES, MAX_KEPT_FILE_BYTES, MAX_KEPT_FILES, WorkFile
from superqode_opt.sandbox.process import end_all_processes, is_posix

_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_INSTALLS = {".git", ".venv", "node_modules"}
"""These are never kept, though a check may depend on them."""

PREFIX = "superqode-opt-rollout-"
MAX_FILES = 100_000
MAX_BYTES = 1_000 * MEGABYTE
_LOCKED_WITHIN_SECONDS = 60

_in_use: set[Path] = set()

Entry = os.DirEntry[str]
LeaveOut = Callable[[Entry], bool]


def workspaces_folder(project: Path) -> Path:
    """A temporary folder outside the project, because agents take skills and instructions from parent folders."""
    folders = [Path(folder).resolve() for folder in (tempfile.gettempdir(), "/tmp", "/var/tmp")]
    outside = (f for f in folders if not f.is_relative_to(project.resolve()) and os.access(f, os.W_OK))
    return next(outside, folders[0])


@contextmanager
def fresh_workspace(parent: Path) -> Iterator[Path]:
    """The workspace's own parent is private too, for files that belong beside it."""
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    _in_use.add(folder)
    try:
        with _locked(folder):
            (folder / "workspace").mkdir()
            yield folder / "workspace"
    finally:
        remove(folder)
        _in_use.discard(folder)


def remove_abandoned(parent: Path) -> None:
    """Clear up after a run that was killed. A workspace in use is locked."""
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            status = folder.lstat()
            # On Windows each user has a temporary folder of their own.
            ours = stat.S_ISDIR(status.st_mode) and (not is_posix() or status.st_uid == os.getuid())
            if ours and time.time() - status.st_mtime > _LOCKED_WITHIN_SECONDS:
                with _locked(folder):
                    pass  # Windows removes no file that is open, so the lock is only tried.
                remove(folder)


def remove(path: Path) -> None:
    """Whatever is there, without following a link."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # Tools leave read-only folders behind, and very deep ones.
        if not is_posix():
            shutil.rmtree(path, ignore_errors=True)
            return
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            subprocess.run([*command, str(path)], env={"PATH": os.defpath}, capture_output=True, check=False)


def _locked(folder: Path) -> AbstractContextManager[object]:
    """Entering it raises an OSError if the folder is locked already."""
    from filelock import FileLock

    return FileLock(folder / ".lock", blocking=False)


@atexit.register
def _remove_those_in_use() -> None:
    """Rollouts run on daemon threads, which never reach their `finally`."""
    end_all_processes()
    for folder in list(_in_use):
        remove(folder)


def walk(folder: Path, leave_out: LeaveOut = lambda entry: False) -> Iterator[tuple[str, Entry]]:
    """Each entry with its relative path, a folder before its contents. Links are listed and not entered."""
    waiting = [("", str(folder))]
    while waiting:
        prefix, path = waiting.pop()
        with os.scandir(path) as listed:
            entries = sorted((entry for entry in listed if not leave_out(entry)), key=lambda entry: entry.name)
        for entry in entries:
            yield prefix + entry.name, entry
            if entry.is_dir(follow_symlinks=False):
                waiting.append((f"{prefix}{entry.name}/", entry.path))


def listed(source: Path, leave_out: LeaveOut) -> list[tuple[str, Entry]]:
    """What a copy of the folder takes. Raises RolloutError past the limits."""
    entries = []
    size = 0
    for name, entry in walk(source, leave_out):
        entries.append((name, entry))
        size += entry.stat(follow_symlinks=False).st_size
        if len(entries) > MAX_FILES or size > MAX_BYTES:
            limits = f"{MAX_FILES:,} files and {MAX_BYTES // MEGABYTE:,} MB"
            raise RolloutError(f"{source} is over a workspace's limits of {limits}. Give a smaller folder.")
    return entries


def copy_into(workspace: Path, name: str, source: Path, leave_out: LeaveOut = lambda entry: False) -> None:
    """Put a file or a folder at that path, over whatever is there. Folders merge."""
    source = source.resolve()
    target = workspace / name
    if not source.is_dir():
        _copy_file(str(source), str(_clear_way(workspace, name)), source.stat())
        return
    _make_folders(workspace, name)
    merging = any(target.iterdir())
    for inner, entry in listed(source, leave_out):
        path = f"{target}/{inner}"
        if entry.is_dir(follow_symlinks=False):
            _make_folders(Path(path).parent, entry.name)
            continue
        if merging:
            remove(Path(path))
        if entry.is_file(follow_symlinks=False):
            _copy_file(entry.path, path, entry.stat())
        elif link := _link_within(source, entry):
            Path(path).symlink_to(link)


def put_file(workspace: Path, name: str, data: bytes, executable: bool = False) -> None:
    target = _clear_way(workspace, name)
    target.write_bytes(data)
    if executable:
        target.chmod(0o755)


def _clear_way(workspace: Path, name: str) -> Path:
    """The path for a new file, with real folders above it and nothing at it."""
    if not Path(name).name:
        raise RolloutError("A file cannot take the place of the workspace. Give it a name there.")
    _make_folders(workspace, str(Path(name).parent))
    remove(workspace / name)
    return workspace / name


def _make_folders(place: Path, name: str) -> None:
    for part in Path(name).parts:
        place /= part
        if place.is_symlink() or not place.is_dir():
            place.unlink(missing_ok=True)
            place.mkdir()


def folder_digest(source: Path, leave_out: LeaveOut) -> str:
    """Changes with all that a copy of the folder would hold."""
    source = source.resolve()
    return digest(*(f"{name}:{_content_mark(source, entry)}" for name, entry in listed(source, leave_out)))


def _content_mark(source: Path, entry: Entry) -> str:
    if not entry.is_file(follow_symlinks=False):
        return _link_within(source, entry) or ""
    with Path(entry.path).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}:{entry.stat().st_mode & stat.S_IXUSR}"


def _copy_file(source: str, target: str, status: os.stat_result) -> None:
    shutil.copyfile(source, target)
    if status.st_mode & stat.S_IXUSR:
        Path(target).chmod(0o755)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _link_within(source: Path, entry: Entry) -> str | None:
    """A link that stays inside its source, made relative: it then leads to the copy, or to nothing."""
    if not entry.is_symlink():
        return None
    target = Path(os.path.realpath(entry.path))
    return os.path.relpath(target, Path(entry.path).parent) if target.is_relative_to(source) else None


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
