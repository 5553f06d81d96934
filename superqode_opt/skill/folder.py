"""A skill's other files: those in its folder, those that it borrows, and those that a proposer may edit.

It borrows `../` files, sibling skills and the targets of links. They join its snapshot, so that a model gets them and
a change to one is a change to the skill.
"""

import os
import posixpath
import re
import stat
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, repository_of, write_atomically
from superqode_opt.skill.links import mentions, module_names, reachable_files
from superqode_opt.skill.private import (
    PrivateFiles,
    holds_evals,
    holds_packages,
    is_eval_name,
    is_eval_path,
    is_named_like_a_secret,
    is_saved_result,
)
from superqode_opt.skill.snapshot import MAIN, File, Snapshot, is_code

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_FILES = 2_000
MAX_BYTES = 50 * MEGABYTE
MAX_BORROWED_FILES = 500
MAX_BORROWED_BYTES = 20 * MEGABYTE
USUAL_FOLDERS = frozenset({"references", "scripts", "assets"})
CLUTTER = {".git", ".superqode", "__pycache__", "node_modules", ".ds_store"}
_LICENCES = ("licence", "license", "copying", "notice")
_CASES = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv")
_LONGEST_PATH = 200
PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b")
SKILL_DIR = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b")
_IN_THE_PLUGIN = re.compile(rf'(?:{PLUGIN_ROOT.pattern})"?/([\w./-]+)')
_NAMED_SKILL = re.compile(r"(?<![\w-])([\w-]{1,64})[`*\"']{0,2} skill\b|\bskill [`*\"']{1,2}(?:[\w-]+:)?([\w-]{1,64})")


def read_file(path: Path) -> File:
    return File.of(path.read_bytes(), executable=bool(path.stat().st_mode & stat.S_IXUSR))


def write_file(path: Path, file: File, earlier_mode: int | None = None) -> None:
    """A file that is there keeps its mode, but for the run bits. One that is put back gets its `earlier_mode`."""
    is_there = path.exists()

    def mode(old: int) -> int:
        same_run_bit = bool(old & stat.S_IXUSR) == file.executable
        if earlier_mode is not None and not (is_there and same_run_bit):
            return earlier_mode
        if same_run_bit:
            return old
        if file.executable:
            return old | (old & 0o444) >> 2  # Whoever may read it may run it.
        return old & ~0o111

    write_atomically(path, file.data, mode)


@dataclass
class FolderContents:
    files: dict[str, File] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
    """The user's own files and folders, which were not read."""
    leaving: list[str] = field(default_factory=list)
    """Links that lead out of the folder."""


def scope_of(text: str, folder: Path, root: Path) -> set[str] | None:
    """A skill at the top of its project owns the usual folders and what it names, and not the whole project."""
    if not root.resolve().is_relative_to(folder):
        return None
    scope = set(USUAL_FOLDERS)
    for mention in mentions(text):
        scope.update(mention.split("/"))
    return scope


def read_folder(folder: Path, scope: Collection[str] | None = None, *, nothing_ignored: bool = False) -> FolderContents:
    contents = FolderContents()
    private = PrivateFiles(folder, nothing_ignored=nothing_ignored)
    try:
        for path in sorted(_list_files(private, scope, contents)):
            contents.files[path] = read_file(folder / path)
    except OSError as error:
        raise InputError.at(error.filename or folder, None, f"cannot be read ({error.strerror}).") from None
    return contents


def _list_files(private: PrivateFiles, scope: Collection[str] | None, contents: FolderContents) -> list[str]:
    """The paths to read. What is passed over, and worth a word, is noted in `contents`."""
    folder = private.folder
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


def _is_in_scope(path: str, scope: Collection[str] | None) -> bool:
    parts = PurePosixPath(path.lower()).parts
    if parts == ("skill.md",) or is_eval_path(PurePosixPath(path)) or not CLUTTER.isdisjoint(parts):
        return False
    return scope is None or path.partition("/")[0] in scope


def _is_a_tools_folder(place: Path, path: str, private: PrivateFiles) -> bool:
    """A virtual environment, a folder of results, or packages that were installed and not committed."""
    if not place.is_dir():
        return False
    if (place / "pyvenv.cfg").exists() or holds_evals(place):
        return True
    return holds_packages(place) and private.is_ignored(path)


def plugin_root_from(folder: Path) -> str:
    """The way up from a skill's folder to its plugin's. A plugin needs no manifest, and keeps skills in `skills/`."""
    for steps, above in enumerate((folder, *folder.parents)):
        if os.path.isdir(above / ".claude-plugin"):  # noqa: PTH112 (never raises)
            return "/".join([".."] * steps) or "."
    return "../.."


def is_of_the_project(path: str) -> bool:
    """Whether a borrowed file lands among the agent's own, where a task may well ask for a change to it."""
    return path.startswith("../../../")


def may_point_outside(text: str, project: Path) -> bool:
    """Far quicker than a Borrower, which finds nothing outside the folder by a text of which this is false."""
    if any(sign in text for sign in ("../", "..\\", "%2", "CLAUDE_PLUGIN_ROOT", project.as_posix())):
        return True
    return (" skill" in text or "skill " in text) and bool(_NAMED_SKILL.search(text))


class Borrower:
    """Gathers what one skill borrows. It never leaves the project, and takes nothing private and no eval file."""

    def __init__(self, folder: Path, root: Path, prepare: Callable[[Path], None] | None = None) -> None:
        """`prepare` is told of each path before that is looked at, for a checkout that is filled on demand."""
        self.files: dict[str, File] = {}
        self.over_the_limit = False
        self._folder = folder
        self._prepare = prepare
        self._size = 0
        self._tried: set[str] = set()
        self._project = repository_of(folder) or root.resolve()
        if not folder.is_relative_to(self._project):
            self._project = folder.parent if folder.parent.name == "skills" else folder
        self.private = PrivateFiles(self._project)

    def take(self, paths: Iterable[str]) -> list[str]:
        """Takes these files, and those under these folders. Gives the paths of the new ones."""
        taken = []
        for path in paths:
            if path in self._tried:
                continue
            self._tried.add(path)
            place = self._permitted(path)
            if place and place.is_file():
                taken += self._read(path, place)
            elif place and not self._folder.is_relative_to(place) and path.count("/") < MAX_BORROWED_FILES // 10:
                names = sorted(entry.name for entry in islice(place.iterdir(), MAX_BORROWED_FILES + 1))
                taken += self.take(f"{path}/{name}" for name in names if not self.over_the_limit)
        return taken

    def follow(self, own: Snapshot) -> None:
        """Takes what the skill points to, and then what that points to."""
        version = Snapshot(own.text, {**own.files, **self.files})
        waiting = [MAIN, *reachable_files(version), *(path for path in self.files if path.startswith("../"))]
        for source in waiting:
            file = version.file(source) or self.files[source]
            waiting += self.take(path for path in self._wanted_by(source, file) if path not in own.files)

    def _wanted_by(self, source: str, file: File) -> Iterator[str]:
        here = posixpath.dirname(source)
        is_own = not source.startswith("../")
        if not is_own and set(here.split("/")) == {".."}:
            return  # A file of the project at large, such as its README, leads everywhere.
        for mention in mentions(file.text):
            for start in dict.fromkeys((here, "") if is_own else (here,)):
                path = self._normal(posixpath.join(start, mention.lstrip("/") if "/../" in mention else mention))
                is_near = is_own or path.startswith(f"{here}/") or not path.startswith("../../")
                if (path.startswith("../") and is_near) or (is_own and _is_a_rubric(path)):
                    yield path
        for inside in _IN_THE_PLUGIN.findall(file.text):
            path = self._normal(posixpath.join(plugin_root_from(self._folder), inside.rstrip(".")))
            if path.startswith("../"):
                yield path
        if is_code(source, file):
            yield from self._modules_beside(source, file)
        else:
            yield from self._siblings_named_in(file.text)

    def _normal(self, path: str) -> str:
        """A way out of the folder and back in is a path inside it."""
        return Path(os.path.relpath(self._folder / path.replace("\0", ""), self._folder)).as_posix()

    def _modules_beside(self, source: str, file: File) -> Iterator[str]:
        here = posixpath.dirname(source)
        if source in self.files and (place := self._permitted(here)):
            names = module_names(file.text)
            for entry in sorted(islice(place.iterdir(), MAX_BORROWED_FILES)):
                if entry.stem in names:
                    yield f"{here}/{entry.name}"

    def _siblings_named_in(self, text: str) -> Iterator[str]:
        if "skills" not in self._folder.parts:
            return
        for before, after in _NAMED_SKILL.findall(text):
            if (name := before or after) != self._folder.name:
                yield f"../{name}/SKILL.md"

    def _permitted(self, path: str) -> Path | None:
        """The real path, where there is something that may be taken."""
        named = Path(os.path.normpath(self._folder / path))
        if self._prepare:
            self._prepare(named)
        place = Path(os.path.realpath(named))
        if not os.path.exists(place) or not place.is_relative_to(self._project):  # noqa: PTH110 (never raises)
            return None
        inside = place.relative_to(self._project)
        parts = inside.parts[2:] if inside.parts[:2] == (".superqode", "skills") else inside.parts
        if any(part.lower() in CLUTTER or is_eval_name(part) for part in parts):
            return None
        anothers_evals = path.startswith("../") and "evals" in inside.parts
        if anothers_evals or inside.as_posix() in self.private:
            return None
        return place if place.is_file() or place.is_dir() else None

    def _read(self, path: str, place: Path) -> list[str]:
        status = place.stat()
        if is_saved_result(str(place), status):
            return []
        if len(self.files) >= MAX_BORROWED_FILES or self._size + status.st_size > MAX_BORROWED_BYTES:
            self.over_the_limit = True
            return []
        self.files[path] = read_file(place)
        self._size += status.st_size
        return [path]


def _is_a_rubric(path: str) -> bool:
    """A file in a folder such as `evaluation/` is withheld, unless the skill names it and it is no list of cases."""
    inside = PurePosixPath(path)
    return len(inside.parts) > 1 and is_eval_path(inside) and inside.suffix.lower() not in ("", *_CASES)


def folder_path(name: str) -> str:
    """A file as a proposer or a user names it, as a snapshot does."""
    path = str(PurePosixPath(name.strip().replace("\\", "/")))
    return MAIN if path.lower() in (".", "skill.md") else path


@dataclass(frozen=True)
class Editable:
    globs: tuple[str, ...] = ()
    code: bool = False
    """Whatever runs the skill's scripts does so in a sandbox."""

    def names(self, path: str) -> bool:
        """A glob that names a folder takes all that is in it."""
        if not self.globs:
            return False
        return _compiled(self.globs).match_file(path or "SKILL.md")

    def refusal(self, path: str, file: File | None, folder: Path | None) -> str | None:
        """Why no flag allows an edit there. It ends a sentence that starts with the path."""
        if problem := _problem_of_place(path, folder, is_new=file is None):
            return problem
        if file and file.binary:
            return "is not text"
        if is_code(path, file) and not self.code and self.names(path):
            return "is code, and this harness would run it outside a sandbox"
        return None


def _problem_of_place(path: str, folder: Path | None, *, is_new: bool) -> str | None:
    parts = PurePosixPath(path).parts
    if folder is None or PureWindowsPath(path).anchor or ".." in parts or not path.isprintable():
        return "is outside the skill's folder"
    if len(path.encode()) > _LONGEST_PATH:
        return "is too long a path"
    places = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
    if any(map(Path.is_symlink, places)):
        return "is behind a link, which may lead out of the skill's folder"
    if is_eval_path(PurePosixPath(path)):
        return "is an eval file"
    if PurePosixPath(path).name.lower().startswith(_LICENCES):
        return "is a licence"
    is_withheld = is_new and (places[-1].exists() or any(map(Path.is_file, places)) or path in PrivateFiles(folder))
    if is_withheld or not _is_in_scope(path, None) or is_named_like_a_secret(path):
        return "is not one of the skill's files"
    return None


@lru_cache(maxsize=256)
def _compiled(globs: tuple[str, ...]) -> "GitIgnoreSpec":
    """Each glob starts at the skill's folder. A bracket is part of a name, as in `pages/[id].md`."""
    from pathspec import GitIgnoreSpec

    paths = (folder_path(glob) or "SKILL.md" for glob in globs)
    return GitIgnoreSpec.from_lines("/" + path.replace("[", "\\[") for path in paths)
