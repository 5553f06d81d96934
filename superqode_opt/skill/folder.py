"""Reading the files beside a SKILL.md."""

import os
import stat
from collections.abc import Collection, Iterator
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.skill.answer_keys import holds_evals, is_eval_path, is_saved_result
from superqode_opt.skill.links import mentions
from superqode_opt.skill.snapshot import File

MAX_FILES = 2_000
MAX_BYTES = 50 * MEGABYTE
USUAL_FOLDERS = frozenset({"references", "scripts", "assets"})
_CLUTTER = {".git", ".superqode", "__pycache__", "node_modules", ".ds_store"}
_LICENCES = ("licen[cs]e*", "copying*", "notice*")


def is_licence(path: str) -> bool:
    return any(fnmatch(PurePosixPath(path.lower()).name, pattern) for pattern in _LICENCES)


def belongs(path: str, scope: Collection[str] | None = None) -> bool:
    """Whether a path in the folder is part of the skill. `scope` names the top-level entries that are."""
    parts = PurePosixPath(path.lower()).parts
    keys = f"{parts[-1]}.".startswith(".env.") and not parts[-1].endswith((".example", ".sample", ".template"))
    if keys or parts == ("skill.md",) or is_eval_path(PurePosixPath(path)) or not _CLUTTER.isdisjoint(parts):
        return False
    return scope is None or path.partition("/")[0] in scope


def scope_of(text: str, folder: Path, root: Path) -> set[str] | None:
    """A skill at the top of its project owns the usual folders and what it names, and not the whole project."""
    if not root.resolve().is_relative_to(folder):
        return None
    return {*USUAL_FOLDERS, *(part for mention in mentions(text) for part in mention.split("/"))}


def read_folder(folder: Path, scope: Collection[str] | None = None) -> tuple[dict[str, File], list[str]]:
    """The skill's other files, and the links that lead out of the folder. Those are never followed."""
    listed, leaving, size = [], [], 0
    try:
        for path, entry in _entries(folder, scope):
            if entry.is_symlink() and not Path(os.path.realpath(entry.path)).is_relative_to(folder):
                leaving.append(path)
            elif entry.is_file() and not is_saved_result(entry.path, entry.stat()):
                listed.append((path, entry))
                size += entry.stat().st_size
                refuse_oversize(folder, len(listed), size)
        return {path: read_file(Path(entry.path)) for path, entry in sorted(listed, key=lambda x: x[0])}, leaving
    except OSError as error:
        raise InputError.at(error.filename or folder, None, f"cannot be read ({error.strerror}).") from None


def read_file(path: Path) -> File:
    return File.of(path.read_bytes(), executable=bool(path.stat().st_mode & stat.S_IXUSR))


def refuse_oversize(folder: Path | str, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        limits = f"{MAX_FILES:,} files and {MAX_BYTES // MEGABYTE} MB"
        raise InputError.at(folder, None, f"is over a skill's limits of {limits}. Move the large files out of it.")


def _entries(folder: Path, scope: Collection[str] | None) -> Iterator[tuple[str, os.DirEntry[str]]]:
    waiting = [("", str(folder))]
    while waiting:
        prefix, place = waiting.pop()
        with os.scandir(place) as entries:
            for entry in entries:
                if not belongs(path := prefix + entry.name, scope):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    yield path, entry
                elif not (Path(entry.path, "pyvenv.cfg").exists() or holds_evals(Path(entry.path))):
                    waiting.append((f"{path}/", entry.path))
