"""`--baseline git:REF`: a skill's folder as it was at a commit, and the files that have changed since."""

import os
import posixpath
import subprocess
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.git import run_git
from superqode_opt.skill.folder import belongs, refuse_oversize, scope_of
from superqode_opt.skill.skill import MAX_SKILL_BYTES, Skill, parse_skill
from superqode_opt.skill.snapshot import File

PREFIX = "git:"
_EXECUTABLE, _LINK = "100755", "120000"
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")


def skill_at(ref: str, live: Skill, root: Path) -> Skill | None:
    """As a checkout would write it, line ends included, and from before any move. None where the skill is new."""
    assert live.path
    history = History(ref, live.path.resolve())
    name = history.name_of(live)
    return history.skill(name, live, root) if name else None


class History:
    """One commit of the repository that holds `place`. Names are POSIX paths from the repository's top."""

    def __init__(self, ref: str, place: Path, *, many: bool = False) -> None:
        """With `many` skills to read, git lists a folder of skills once, and not each skill's."""
        found = _git(place if place.is_dir() else place.parent, "rev-parse", "--show-toplevel")
        if found.returncode:
            fix = "Commit it first, or check one skill against a file."
            problem = f"has no history to compare with ({_complaint(found)}). {fix}"
            raise InputError.at(place, None, problem)
        self.top = Path(os.fsdecode(found.stdout.rstrip(b"\r\n"))).resolve()
        self._ref, self._commit, self._many = ref, _commit(self.top, ref), many
        self._listings: dict[tuple[str, ...], list[tuple[str, str]]] = {}

    def changed(self, folder: Path) -> list[str]:
        """What differs from the commit under this folder: edited, added, deleted, or not yet tracked."""
        where = folder.relative_to(self.top).as_posix()
        tracked = ("diff", "-z", "--name-only", "--no-renames", self._commit) if self._commit else ("ls-files", "-z")
        return sorted({*_listed(self.top, *tracked, "--", where), *_listed(self.top, *_UNTRACKED, "--", where)})

    def name_of(self, live: Skill) -> str | None:
        """Where the commit has this skill's file."""
        assert live.path
        file = live.path.resolve()
        current = file.relative_to(self.top).as_posix()
        folder = posixpath.dirname(current)
        if current in self._stored(folder):
            return current
        if current in self._moves:
            return self._moves[current]
        if current in self._ignored(folder):  # Or it would be new, and pass, every time.
            raise InputError.at(file, None, "has no history, since git ignores it. Commit it, or give a baseline file.")
        return self._namesake(live)

    def skill(self, name: str, live: Skill, root: Path) -> Skill:
        text = self.text(name)
        skill = parse_skill(text, live.path, live.bounds)
        if live.folder is None:
            return skill
        files = self._folder(posixpath.dirname(name), live, scope_of(text, live.folder, root))
        return replace(skill, files=files, on_disk=live.on_disk, private=live.private).without_private_of(live)

    def text(self, name: str) -> str:
        main, place = self._file(name), f"{PREFIX}{self._ref}:{name}"
        if main.size > MAX_SKILL_BYTES:
            raise InputError.at(place, None, f"is over the limit of {MAX_SKILL_BYTES / MEGABYTE:g} MB.")
        if main.binary:
            raise InputError.at(place, None, "is not UTF-8. Give a UTF-8 copy as --baseline.")
        return main.text

    @contextmanager
    def checkout(self, folders: Iterable[str]) -> Iterator[Path]:
        """A temporary top with these folders as the commit has them. The repository's own index is left alone."""
        names = dict.fromkeys(name for folder in dict.fromkeys(folders) for name in self._stored(folder))
        with TemporaryDirectory(prefix="superqode-opt-git-") as temporary:
            top, index = Path(temporary, "top"), Path(temporary, "index")
            if self._commit and names:
                wanted = os.fsencode("\0".join(names))
                _listed(self.top, "-c", "core.sparseCheckout=false", "read-tree", self._commit, index=index)
                _listed(self.top, "checkout-index", "-z", "--stdin", f"--prefix={top}/", given=wanted, index=index)
            yield top

    def _under(self, folder: str, *arguments: str) -> list[tuple[str, str]]:
        """The names that a git command lists under the folder, each with the facts that it gives before it."""
        command = (*arguments, "--", (posixpath.dirname(folder) if self._many else folder) or ".")
        if command not in self._listings:
            rows = _listed(self.top, *command)
            parts = (row.split("\t", 1) if arguments[0] == "ls-tree" else ["", row] for row in rows)
            self._listings[command] = sorted((name, facts) for facts, name in parts)
        listed = self._listings[command]
        if not folder:
            return listed
        return listed[bisect_left(listed, (f"{folder}/",)) : bisect_left(listed, (f"{folder}0",))]  # 0 follows /

    def _stored(self, folder: str) -> dict[str, tuple[str, int]]:
        """Each file's mode and size."""
        rows = self._under(folder, "ls-tree", "-r", "-l", "-z", self._commit) if self._commit else []
        split = ((name, *facts.split()) for name, facts in rows)
        return {name: (mode, int(size)) for name, mode, kind, _, size in split if kind == "blob"}

    def _ignored(self, folder: str) -> list[str]:
        return [name for name, _ in self._under(folder, *_UNTRACKED, "--ignored")]

    @cached_property
    def _moves(self) -> dict[str, str]:
        if not self._commit:
            return {}
        moves = _listed(
            self.top, "diff", "-z", "--name-status", "--find-renames", "--diff-filter=R", self._commit, "--"
        )
        return dict(zip(moves[2::3], moves[1::3], strict=True))

    def _folder(self, folder: str, live: Skill, scope: set[str] | None) -> dict[str, File]:
        """What has not changed is taken from the live folder."""
        assert live.folder and self._commit
        here = "/".join(live.folder.relative_to(self.top).parts)
        stored = {
            path: (name, mode, size)
            for name, (mode, size) in self._stored(folder).items()
            if belongs(path := posixpath.relpath(name, folder or "."), scope)
        }
        refuse_oversize(f"{PREFIX}{self._ref}:{folder}", len(stored), sum(size for _, _, size in stored.values()))
        changed = dict(self._under(folder, "diff", "-z", "--name-only", "--no-renames", self._commit))
        files: dict[str, File] = {}
        for path, (name, mode, _) in stored.items():
            if path in live.files and here == folder and name not in changed:
                files[path] = live.files[path]
            elif mode != _LINK:
                files[path] = self._file(name, executable=mode == _EXECUTABLE)
        for path, (name, mode, _) in stored.items():
            if mode == _LINK:
                target = posixpath.normpath(posixpath.join(posixpath.dirname(path), self._file(name).text))
                if target in files:
                    files[path] = files[target]
        return dict(sorted(files.items()))

    def _file(self, name: str, *, executable: bool = False) -> File:
        shown = _git(self.top, "cat-file", "--filters", f"{self._commit}:{name}")
        if shown.returncode:
            raise InputError.at(f"{PREFIX}{self._ref}:{name}", None, f"cannot be read ({_complaint(shown)}).")
        return File.of(shown.stdout, executable=executable)

    def _namesake(self, live: Skill) -> str | None:
        """A copy of a skill, or one that was moved behind git's back, is no new skill: it has the old one's name."""
        if not self._commit:
            return None
        found = _git(self.top, "grep", "-z", "-l", "-F", "-e", live.name, self._commit, "--")
        names = (row.removeprefix(f"{self._commit}:") for row in os.fsdecode(found.stdout).split("\0"))
        for name in filter(is_skill_file, names):
            if parse_skill(self._file(name).text, self.top / name).name == live.name:
                return name
        return None


def is_skill_file(name: str) -> bool:
    return posixpath.basename(name).lower() == "skill.md"


def _commit(top: Path, ref: str) -> str | None:
    """None before the first commit."""
    found = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
    if found.returncode == 0:
        return found.stdout.decode().strip()
    if ref == "HEAD":
        return None
    raise InputError(
        f'--baseline {PREFIX}{ref}: the repository at {top} has no commit "{ref}". Check the name, or fetch it: '
        "a CI checkout is often shallow (actions/checkout takes `fetch-depth: 0`)."
    )


def _listed(top: Path, *arguments: str, given: bytes = b"", index: Path | None = None) -> list[str]:
    """A failure must not read as "the file is new", which passes."""
    found = _git(top, *arguments, given=given, index=index)
    if found.returncode:
        raise InputError.at(top, None, f"git cannot read its history ({_complaint(found)}).")
    return os.fsdecode(found.stdout).split("\0")[:-1]


def _git(
    folder: Path, *arguments: str, given: bytes = b"", index: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    try:
        return run_git(folder, *arguments, given=given, index=index)
    except FileNotFoundError:
        raise InputError(f"--baseline {PREFIX}REF needs git. Install it, or give a baseline file.") from None


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
