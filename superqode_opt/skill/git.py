"""`--baseline git:REF`: the repository as it was at a commit, and the files that have changed since."""

import os
import shutil
import subprocess
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, repository_of, run_git
from superqode_opt.skill.skill import Skill, is_skill_file, load_skill, with_borrowed, with_folder

PREFIX = "git:"
_LINK = "120000"
_SUBMODULE = "160000"
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")
_LARGE_FILE = MEGABYTE
"""One that has not changed is linked and not copied."""


def change_since(ref: str, live: Skill, root: Path) -> tuple[Skill | None, Skill]:
    """The skill at the commit, from before any move, and the skill now. The first is None where the skill is new."""
    assert live.path
    with checkout_of(ref, live.path.resolve()) as base:
        file = base.file_of(live)
        if file is None:
            return None, live
        return base.both_versions(file, live, root)


@contextmanager
def checkout_of(ref: str, place: Path, *, merge_base: bool = False) -> Iterator["Checkout"]:
    """Of the repository that holds `place`. With `merge_base`, of the commit at which HEAD left `ref`."""
    found = _git(place if place.is_dir() else place.parent, "rev-parse", "--show-toplevel")
    if found.returncode:
        fix = "Commit it first, or check one skill against a file."
        raise InputError.at(place, None, f"has no history to compare with ({_complaint(found)}). {fix}")
    top = Path(os.fsdecode(found.stdout.rstrip(b"\r\n"))).resolve()
    commit = _commit(top, ref)
    if commit and merge_base:
        # A shallow clone may not reach the merge base. The commit itself then blames too much, and hides nothing.
        commit = _git(top, "merge-base", commit, "HEAD").stdout.decode().strip() or commit
    with TemporaryDirectory(prefix="superqode-opt-git-") as temporary:
        checkout = Checkout(top, commit, Path(temporary).resolve() / top.name)
        try:
            yield checkout
        except InputError as error:
            error.args = (str(error).replace(f"{checkout.folder}{os.sep}", f"{PREFIX}{ref}:"),)
            raise


class Checkout:
    """A temporary copy of one commit, which is filled on demand. The repository's own index is left alone.

    It holds the files as git would write them, line ends included. Names are POSIX paths from the repository's top.
    """

    def __init__(self, top: Path, commit: str | None, folder: Path) -> None:
        self.top = top
        self.folder = folder
        self._commit = commit
        self._brought: set[str] = set()
        self._submodules: dict[str, Checkout] = {}
        rows = _listed(top, "ls-tree", "-r", "-z", commit) if commit else []
        self._entries: dict[str, tuple[str, str]] = {}
        for row in rows:
            facts, name = row.split("\t", 1)
            mode, _, object_id = facts.split()
            self._entries[name] = (mode, object_id)
        self._names = sorted(self._entries)
        # With an index of its own, git tells what is tracked in here just as it does in the repository.
        folder.mkdir(parents=True, exist_ok=True)
        long_ids = ["--object-format=sha256"] if len(commit or "") == 64 else []
        _listed(folder, "init", "--quiet", "--template=", *long_ids)
        _listed(folder, "update-index", "-z", "--index-info", given=os.fsencode("".join(f"{row}\0" for row in rows)))

    def then(self, place: Path) -> Path:
        """Where the checkout has a real path of the repository. One that lies elsewhere has no history."""
        return self.folder / place.relative_to(self.top) if place.is_relative_to(self.top) else place

    def now(self, place: Path) -> Path:
        return self.top / place.relative_to(self.folder) if place.is_relative_to(self.folder) else place

    @cached_property
    def changed(self) -> set[Path]:
        """What differs from the commit, in submodules too: edited, added, deleted, or not yet tracked."""
        changed = {self.top / name for name in (*self._differing, *_listed(self.top, *_UNTRACKED))}
        for name, (mode, _) in self._entries.items():
            if mode == _SUBMODULE and self.top / name in changed and (inner := self._submodule(name)):
                changed |= inner.changed
        return changed

    def stored(self, folder: Path) -> Iterator[Path]:
        """The commit's files under this folder of the repository, in submodules too."""
        if not folder.is_relative_to(self.top):
            return
        for name in self._names_at(folder.relative_to(self.top)):
            if self._entries[name][0] != _SUBMODULE:
                yield self.top / name
            elif inner := self._submodule(name):
                yield from inner.stored(folder if folder.is_relative_to(inner.top) else inner.top)

    def empty_submodules(self) -> list[str]:
        """Those that have changed and are not checked out, so that nobody can tell how."""
        changed = (name for name in sorted(self._differing) if self._entries.get(name, ("", ""))[0] == _SUBMODULE)
        return [name for name in changed if (self.top / name).is_dir() and self._submodule(name) is None]

    @cached_property
    def moves(self) -> dict[Path, Path]:
        """For each file that git takes to be moved, where it was."""
        if not self._commit:
            return {}
        rows = _listed(self.top, "diff", "-z", "--name-status", "--find-renames", "--diff-filter=R", self._commit, "--")
        return {self.top / new: self.top / old for old, new in zip(rows[1::3], rows[2::3], strict=True)}

    def bring(self, *places: Path) -> None:
        """Fills in files or folders of the checkout, and whatever the links in them and above them lead to."""
        names = []
        for place in places:
            if place.is_relative_to(self.folder):
                names += [name for name in self._names_at(place.relative_to(self.folder)) if name not in self._brought]
        self._brought.update(names)
        self._write([name for name in names if self._entries[name][0] != _SUBMODULE])
        for name in names:
            mode = self._entries[name][0]
            if mode == _SUBMODULE and (inner := self._submodule(name)):
                inner.bring(inner.folder)
            elif mode == _LINK and (link := self.folder / name).is_symlink():
                self._follow(link)

    def bring_ignored(self, place: Path) -> None:
        """What git ignores has no history, so a fixture that was generated is the same on both sides."""
        if not place.is_relative_to(self.folder):
            return
        live = self.now(place)
        for ignored in self._ignored:
            if not (ignored.is_relative_to(live) or live.is_relative_to(ignored)):
                continue
            source = max(ignored, live, key=lambda path: len(path.parts))
            target = self.then(source)
            if source.is_dir() and not target.exists():
                shutil.copytree(source, target, symlinks=True, copy_function=_copy)
            elif source.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                _copy(source, target)

    def file_of(self, live: Skill) -> Path | None:
        """Where the checkout has this skill's file."""
        assert live.path
        file = live.path.resolve()
        old = self.then(self.moves.get(file, file) if not self._has(file) else file)
        self.bring(old)
        if old.is_file():
            return old
        if any(file.is_relative_to(ignored) for ignored in self._ignored):  # Or it would be new, and pass, every time.
            raise InputError.at(file, None, "has no history, since git ignores it. Commit it, or give a baseline file.")
        return self._namesake(live)

    def both_versions(self, file: Path, live: Skill, root: Path) -> tuple[Skill, Skill]:
        """The skill whose file this is in the checkout, as an earlier version of `live`, and `live` to match it.

        A borrowed file that only one version points to has not changed for that, so both get it.
        """
        self.bring(file)
        old = load_skill(file, live.bounds)
        if live.folder and old.folder:
            old_root = self.then(root.resolve())
            old = with_folder(old, old_root, self.bring, nothing_ignored=self.ignores_nothing_in(self.now(old.folder)))
            old = with_borrowed(old, live.borrowed, old_root, self.bring)
            live = with_borrowed(live, old.borrowed, root)
        old = replace(old, path=live.path, warnings=(), on_disk=live.on_disk, private=live.private)
        return old.without_private_of(live), live

    def ignores_nothing_in(self, folder: Path | None) -> bool:
        """By one listing for all the skills, which says nothing of a submodule."""
        if folder is None or repository_of(folder) != self.top:
            return False
        return not any(each.is_relative_to(folder) or folder.is_relative_to(each) for each in self._ignored)

    def _has(self, file: Path) -> bool:
        return file.relative_to(self.top).as_posix() in self._entries

    @cached_property
    def _differing(self) -> set[str]:
        if not self._commit:
            return set(_listed(self.top, "ls-files", "-z"))
        flags = ("-z", "--name-only", "--no-renames", "--ignore-submodules=none")
        return set(_listed(self.top, "diff", *flags, self._commit, "--"))

    @cached_property
    def _ignored(self) -> list[Path]:
        return [self.top / name for name in _listed(self.top, *_UNTRACKED, "--ignored", "--directory")]

    def _names_at(self, inside: Path) -> list[str]:
        """The entries at this path, above it (a link or a submodule) and under it."""
        folder = inside.as_posix()
        if folder == ".":
            return self._names
        above = [each.as_posix() for each in (inside, *inside.parents) if each.as_posix() in self._entries]
        first = bisect_left(self._names, f"{folder}/")
        return above + self._names[first : bisect_left(self._names, f"{folder}0")]  # 0 follows /

    def _write(self, names: list[str]) -> None:
        """What has not changed is copied, which spares a download where git keeps large files elsewhere."""
        from_git = []
        for name in dict.fromkeys(names):
            if name in self._differing or self._entries[name][0] == _LINK:
                from_git.append(name)
            elif (self.top / name).is_file():
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                _copy(self.top / name, self.folder / name)
        if from_git:
            wanted = os.fsencode("\0".join(from_git))
            flags = ("-z", "--stdin", f"--prefix={self.folder}/")
            _listed(self.top, "checkout-index", *flags, given=wanted, index=self._index)

    @cached_property
    def _index(self) -> Path:
        assert self._commit
        index = self.folder / ".git" / "index-of-the-commit"
        _listed(self.top, "-c", "core.sparseCheckout=false", "read-tree", self._commit, index=index)
        return index

    def _follow(self, link: Path) -> None:
        """An absolute link into the repository would lead to today's file."""
        target = Path(os.path.normpath(link.parent / link.readlink()))
        if target.is_relative_to(self.top):
            target = self.then(target)
            link.unlink()
            link.symlink_to(target)
        self.bring(target)

    def _submodule(self, name: str) -> "Checkout | None":
        """None for one that is not checked out."""
        top = self.top / name
        if name not in self._submodules and (top / ".git").exists():
            commit = self._entries[name][1]
            if _git(top, "cat-file", "-e", commit).returncode:
                fix = f"Fetch it: git -C {name} fetch origin {commit}"
                raise InputError.at(top, None, f"is a submodule that lacks the commit to compare with. {fix}")
            self._submodules[name] = Checkout(top, commit, self.folder / name)
        return self._submodules.get(name)

    def _namesake(self, live: Skill) -> Path | None:
        """A copy of a skill, or one that was moved behind git's back, is no new skill: it has the old one's name."""
        for name in filter(is_skill_file, self._names):
            self.bring(self.folder / name)
            with suppress(InputError):
                if load_skill(self.folder / name).name == live.name:
                    return self.folder / name
        return None


def _copy(source: Path | str, target: Path | str) -> None:
    with suppress(OSError):
        if Path(source).stat().st_size > _LARGE_FILE:
            os.link(source, target)
            return
    shutil.copy(source, target)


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
