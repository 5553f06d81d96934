"""The files that a skill uses and its folder does not hold: `../` files, sibling skills and the targets of links.

They join its snapshot, so that a model gets them and a change to one is a change to the skill.
"""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.git import repository_of
from superqode_opt.skill.answer_keys import is_eval_name, is_eval_path, is_saved_result
from superqode_opt.skill.folder import CLUTTER, read_file
from superqode_opt.skill.links import mentions, module_names, reachable_files
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.snapshot import MAIN, File, Snapshot, is_code

MAX_BORROWED_FILES = 500
MAX_BORROWED_BYTES = 20 * MEGABYTE
PLUGIN_ROOT = re.compile(r"\$\{CLAUDE_PLUGIN_ROOT\}|\$CLAUDE_PLUGIN_ROOT\b")
SKILL_DIR = re.compile(r"\$\{CLAUDE_SKILL_DIR\}|\$CLAUDE_SKILL_DIR\b")
_IN_THE_PLUGIN = re.compile(rf'(?:{PLUGIN_ROOT.pattern})"?/([\w./-]+)')
_NAMED_SKILL = re.compile(r"(?<![\w-])([\w-]{1,64})[`*\"']{0,2} skill\b|\bskill [`*\"']{1,2}(?:[\w-]+:)?([\w-]{1,64})")
_CASES = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv")


def plugin_root_from(folder: Path) -> str:
    """The way up from a skill's folder to its plugin's. A plugin needs no manifest, and keeps skills in `skills/`."""
    for steps, above in enumerate((folder, *folder.parents)):
        if os.path.isdir(above / ".claude-plugin"):  # noqa: PTH112 (never raises)
            return "/".join([".."] * steps) or "."
    return "../.."


def is_of_the_project(path: str) -> bool:
    """Whether a borrowed file lands among the agent's own, where a task may well ask for a change to it."""
    return path.startswith("../../../")


class Borrower:
    """Gathers them for one skill. It never leaves the project, and takes nothing private and no eval file."""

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
                if (path.startswith("../") and (is_own or self._is_near(path, here))) or (
                    is_own and _is_a_rubric(path)
                ):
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

    def _is_near(self, path: str, here: str) -> bool:
        return path.startswith(f"{here}/") or not path.startswith("../../")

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
