"""Which of a skill's files a proposer may edit."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING

from superqode_opt.skill.answer_keys import is_eval_path
from superqode_opt.skill.folder import belongs, is_licence
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.snapshot import MAIN, File, is_code

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_LONGEST_PATH = 200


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
    if is_licence(path):
        return "is a licence"
    if not belongs(path):
        return "is not one of the skill's files"
    if is_new and (places[-1].exists() or any(map(Path.is_file, places)) or path in PrivateFiles(folder)):
        return "is not one of the skill's files"
    return None


@lru_cache(maxsize=256)
def _compiled(globs: tuple[str, ...]) -> "GitIgnoreSpec":
    """Each glob starts at the skill's folder. A bracket is part of a name, as in `pages/[id].md`."""
    from pathspec import GitIgnoreSpec

    paths = (folder_path(glob) or "SKILL.md" for glob in globs)
    return GitIgnoreSpec.from_lines("/" + path.replace("[", "\\[") for path in paths)
