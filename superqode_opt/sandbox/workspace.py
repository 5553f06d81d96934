"""A fresh folder for one rollout, which is gone afterwards."""

import atexit
import os
import shutil
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from superqode_opt.sandbox.groups import end_all_processes, is_posix

PREFIX = "superqode-opt-rollout-"
_LOCKED_WITHIN_SECONDS = 60

_in_use: set[Path] = set()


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


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises an OSError if the folder is locked already."""
    from filelock import FileLock

    with FileLock(folder / ".lock", blocking=False):
        yield


@atexit.register
def _remove_those_in_use() -> None:
    """Rollouts run on daemon threads, which never reach their `finally`."""
    end_all_processes()
    for folder in list(_in_use):
        remove(folder)
