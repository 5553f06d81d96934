"""Reading and writing text byte for byte."""

import glob
import hashlib
import os
import shutil
import stat
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.errors import InputError

MEGABYTE = 1_000_000


def read_text(path: Path, max_bytes: int) -> str:
    """The file as UTF-8, with its BOM and line ends as they are. This is for a file that may be written back."""
    return _read(path, max_bytes, "utf-8")


def read_plain(path: Path, max_bytes: int = 50 * MEGABYTE) -> str:
    """The file as UTF-8, without a BOM and with one kind of line end."""
    return _read(path, max_bytes, "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def _read(path: Path, max_bytes: int, encoding: str) -> str:
    if "\0" in str(path):
        raise InputError(f"The path {str(path)!r} holds a NUL character. Remove it.")
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError.at(path, None, f"cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > max_bytes:
        raise InputError.at(path, None, f"is over the limit of {max_bytes / MEGABYTE:g} MB. Split or shorten it.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError.at(path, f"line {line}", "is not UTF-8. Save the file as UTF-8.") from None


def write_atomically(path: Path, content: str | bytes, mode: Callable[[int], int] | None = None) -> None:
    """Replace the file whole or not at all, through a symlink. It keeps its owner and, but for `mode`, its mode."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_owner(target, draft)
                shutil.copymode(target, draft)
            if mode:
                draft.chmod(mode(stat.S_IMODE(draft.stat().st_mode)))
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """What a kill left of writing that file."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 32}.tmp"):
        draft.unlink(missing_ok=True)


def _copy_owner(source: Path, target: Path) -> None:
    """As far as this user may: only root can give a file away, and any member can give it to a group."""
    if hasattr(os, "chown"):
        status = source.stat()
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


def digest(*parts: str) -> str:
    """A short name for some content."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:20]
