"""Reading the files beside a SKILL.md."""

import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.skill.answer_keys import holds_evals, is_eval_path, is_saved_result
from superqode_opt.skill.links import mentions
from superqode_opt.skill.private import PrivateFiles, holds_packages, is_named_like_a_secret
from superqode_opt.skill.snapshot import File

MAX_FILES = 2_000
MAX_BYTES = 50 * MEGABYTE
USUAL_FOLDERS = frozenset({"references", "scripts", "assets"})
CLUTTER = {".git", ".superqode", "__pycache__", "node_modules", ".ds_store"}
_LICENCES = ("licence", "license", "copying", "notice")


@dataclass
class FolderContents:
    files: dict[str, File] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
    """The user's own files and folders, which were not read."""
    leaving: list[str] = field(default_factory=list)
    """Links that lead out of the folder."""


def is_licence(path: str) -> bool:
    return PurePosixPath(path.lower()).name.startswith(_LICENCES)


def belongs(path: str) -> bool:
    """Whether a file of this name can be part of a skill."""
    return _is_in_scope(path, None) and not is_named_like_a_secret(path)


def _is_in_scope(path: str, scope: Collection[str] | None) -> bool:
    parts = PurePosixPath(path.lower()).parts
    if parts == ("skill.md",) or is_eval_path(PurePosixPath(path)) or not CLUTTER.isdisjoint(parts):
        return False
    return scope is None or path.partition("/")[0] in scope


def scope_of(text: str, folder: Path, root: Path) -> set[str] | None:
    """A skill at the top of its project owns the usual folders and what it names, and not the whole project."""
    if not root.resolve().is_relative_to(folder):
        return None
    scope = set(USUAL_FOLDERS)
    for mention in mentions(text):
        scope.update(mention.split("/"))
    return scope


def read_folder(folder: Path, scope: Collection[str] | None = None) -> FolderContents:
    contents = FolderContents()
    try:
        for path in sorted(_list_files(folder, scope, contents)):
            contents.files[path] = read_file(folder / path)
    except OSError as error:
        raise InputError.at(error.filename or folder, None, f"cannot be read ({error.strerror}).") from None
    return contents


def read_file(path: Path) -> File:
    return File.of(path.read_bytes(), executable=bool(path.stat().st_mode & stat.S_IXUSR))


def _list_files(folder: Path, scope: Collection[str] | None, contents: FolderContents) -> list[str]:
    """The paths to read. What is passed over, and worth a word, is noted in `contents`."""
    private = PrivateFiles(folder)
    paths: list[str] = []
    size = 0
    waiting = list(folder.iterdir())
    while waiting:
        place = waiting.pop()
        path = place.relative_to(folder).as_posix()
        if not _is_in_scope(path, scope) or _is_a_tools_folder(place, path, private):
            continue
        target = Path(os.path.realpath(place))
        if not target.is_relative_to(folder):
            contents.leaving.append(path)
        elif path in private or (target not in (place, folder) and target.relative_to(folder).as_posix() in private):
            contents.private.append(path)
        elif place.is_dir() and not place.is_symlink():
            waiting.extend(place.iterdir())
        elif place.is_file() and not is_saved_result(str(place), place.stat()):
            paths.append(path)
            size += place.stat().st_size
            if len(paths) > MAX_FILES or size > MAX_BYTES:
                limits = f"{MAX_FILES:,} files and {MAX_BYTES // MEGABYTE} MB"
                raise InputError.at(folder, None, f"is over a skill's limits of {limits}. Move the large files out.")
    return paths


def _is_a_tools_folder(place: Path, path: str, private: PrivateFiles) -> bool:
    """A virtual environment, a folder of results, or packages that were installed and not committed."""
    if not place.is_dir():
        return False
    if (place / "pyvenv.cfg").exists() or holds_evals(place):
        return True
    return holds_packages(place) and private.is_ignored(path)
