"""Which of a skill's files a proposer may edit."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from superqode_opt.skill.answer_keys import is_eval_path
from superqode_opt.skill.folder import belongs, is_licence
from superqode_opt.skill.snapshot import MAIN, File, is_code

_GLOB_PARTS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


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
        return any(re.fullmatch(f"{_pattern(folder_path(glob))}(?:/.*)?", path) for glob in self.globs)

    def refusal(self, path: str, file: File | None, folder: Path | None) -> str | None:
        """Why no flag allows an edit there. It ends a sentence that starts with the path."""
        parts = PurePosixPath(path).parts
        if folder is None or PureWindowsPath(path).anchor or ".." in parts or not path.isprintable():
            return "is outside the skill's folder"
        if len(path.encode()) > 200:
            return "is too long a path"
        places = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
        if any(place.is_symlink() for place in places):
            return "is behind a link, which may lead out of the skill's folder"
        if is_eval_path(PurePosixPath(path)):
            return "is an eval file"
        if is_licence(path):
            return "is a licence"
        in_the_way = file is None and (places[-1].exists() or any(place.is_file() for place in places))
        if in_the_way or not belongs(path):
            return "is not one of the skill's files"
        if file and file.binary:
            return "is not text"
        if is_code(path, file) and not self.code and self.names(path):
            return "is code, and this harness would run it outside a sandbox"
        return None


def _pattern(glob: str) -> str:
    return re.sub(r"\*\*/?|.", lambda part: _GLOB_PARTS.get(part[0], re.escape(part[0])), glob)
