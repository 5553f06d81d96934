"""Copying files into a workspace. No link is followed out of a source, or out of the workspace."""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE, digest
from superqode_opt.sandbox.workspace import remove

MAX_FILES = 100_000
MAX_BYTES = 1_000 * MEGABYTE

Entry = os.DirEntry[str]
LeaveOut = Callable[[Entry], bool]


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
        _copy_file(str(source), str(clear_way(workspace, name)), source.stat())
        return
    make_folders(workspace, name)
    merging = any(target.iterdir())
    for inner, entry in listed(source, leave_out):
        path = f"{target}/{inner}"
        if entry.is_dir(follow_symlinks=False):
            _make_folder(Path(path))
            continue
        if merging:
            remove(Path(path))
        if entry.is_file(follow_symlinks=False):
            _copy_file(entry.path, path, entry.stat())
        elif link := _link_within(source, entry):
            Path(path).symlink_to(link)


def clear_way(workspace: Path, name: str) -> Path:
    """The path for a new file, with real folders above it and nothing at it."""
    if not Path(name).name:
        raise RolloutError("A file cannot take the place of the workspace. Give it a name there.")
    make_folders(workspace, str(Path(name).parent))
    remove(workspace / name)
    return workspace / name


def make_folders(workspace: Path, name: str) -> None:
    for part in Path(name).parts:
        workspace /= part
        _make_folder(workspace)


def fingerprint(source: Path, leave_out: LeaveOut) -> str:
    """Changes with all that a copy of the folder would hold."""
    source = source.resolve()
    return digest(*(f"{name}:{_contents(source, entry)}" for name, entry in listed(source, leave_out)))


def _contents(source: Path, entry: Entry) -> str:
    if not entry.is_file(follow_symlinks=False):
        return _link_within(source, entry) or ""
    with Path(entry.path).open("rb") as file:
        return f"{hashlib.file_digest(file, 'sha256').hexdigest()}:{entry.stat().st_mode & stat.S_IXUSR}"


def _make_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        path.mkdir()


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
