"""`--baseline git:REF`: a skill's folder as it was at a commit."""

import os
import posixpath
import subprocess
from dataclasses import replace
from pathlib import Path

from superqode_opt.artifacts.folder import belongs, refuse_oversize, scope_of
from superqode_opt.artifacts.skill import MAX_SKILL_BYTES, Skill, parse_skill
from superqode_opt.artifacts.snapshot import File
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE

PREFIX = "git:"
_EXECUTABLE, _LINK = "100755", "120000"
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""They hold only in the folder where git started the hook."""


def skill_at(ref: str, live: Skill, root: Path) -> Skill | None:
    """As a checkout would write it, line ends included, and from before any move. None where the skill is new."""
    assert live.path
    file = live.path.resolve()
    found = _git(file.parent, "rev-parse", "--show-toplevel")
    if found.returncode:
        raise InputError.at(file, None, f"has no history to compare with ({_complaint(found)}). Give a baseline file.")
    top = Path(os.fsdecode(found.stdout.rstrip(b"\r\n"))).resolve()
    commit, current = _commit(top, ref), file.relative_to(top).as_posix()
    name = commit and _name_at(top, commit, current)
    if not name:
        # Or it would be new, and pass, every time.
        if _listed(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", current):
            raise InputError.at(file, None, "has no history, since git ignores it. Commit it, or give a baseline file.")
        name = commit and _namesake(top, commit, live)
    if not commit or not name:
        return None
    main, place = _file_at(top, commit, name), f"{PREFIX}{ref}:{name}"
    if main.size > MAX_SKILL_BYTES:
        raise InputError.at(place, None, f"is over the limit of {MAX_SKILL_BYTES / MEGABYTE:g} MB.")
    if main.binary:
        raise InputError.at(place, None, "is not UTF-8. Give a UTF-8 copy as --baseline.")
    skill = parse_skill(main.text, live.path, live.bounds)
    if live.folder is None:
        return skill
    files = _folder_at(top, commit, posixpath.dirname(name), live, scope_of(main.text, live.folder, root))
    return replace(skill, files=files, on_disk=live.on_disk)


def _folder_at(top: Path, commit: str, folder: str, live: Skill, scope: set[str] | None) -> dict[str, File]:
    """What has not changed, and what git ignores, is taken from the live folder."""
    assert live.folder
    here = live.folder.relative_to(top).as_posix()
    stored = {}
    for row in _listed(top, "ls-tree", "-r", "-l", "-z", commit, "--", folder or "."):
        facts, name = row.split("\t", 1)
        mode, kind, _, size = facts.split()
        if kind == "blob" and belongs(path := posixpath.relpath(name, folder or "."), scope):
            stored[path] = (name, mode, int(size))
    refuse_oversize(f"{PREFIX}{commit[:12]}:{folder}", len(stored), sum(size for _, _, size in stored.values()))
    changed = set(_listed(top, "diff", "-z", "--name-only", "--no-renames", commit, "--", folder or "."))
    ignored = _listed(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", here)
    files = {path: live.files[path] for name in ignored if (path := posixpath.relpath(name, here)) in live.files}
    for path, (name, mode, _) in stored.items():
        if path in live.files and here == (folder or ".") and name not in changed:
            files[path] = live.files[path]
        elif mode != _LINK:
            files[path] = _file_at(top, commit, name, executable=mode == _EXECUTABLE)
    for path, (name, mode, _) in stored.items():
        if mode == _LINK:
            target = posixpath.normpath(posixpath.join(posixpath.dirname(path), _file_at(top, commit, name).text))
            if target in files:
                files[path] = files[target]
    return dict(sorted(files.items()))


def _file_at(top: Path, commit: str, name: str, *, executable: bool = False) -> File:
    shown = _git(top, "cat-file", "--filters", f"{commit}:{name}")
    if shown.returncode:
        raise InputError.at(f"{PREFIX}{commit[:12]}:{name}", None, f"cannot be read ({_complaint(shown)}).")
    return File.of(shown.stdout, executable=executable)


def _namesake(top: Path, commit: str, live: Skill) -> str | None:
    """A copy of a skill, or one that was moved behind git's back, is no new skill: it has the old one's name."""
    found = _git(top, "grep", "-z", "-l", "-F", "-e", live.name, commit, "--")
    names = (row.removeprefix(f"{commit}:") for row in os.fsdecode(found.stdout).split("\0"))
    skills = (name for name in names if posixpath.basename(name).lower() == "skill.md")
    return next((name for name in skills if _name_in(top, commit, name) == live.name), None)


def _name_in(top: Path, commit: str, name: str) -> str:
    return parse_skill(_file_at(top, commit, name).text, top / name).name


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


def _name_at(top: Path, commit: str, name: str) -> str | None:
    if _listed(top, "ls-tree", "-z", "--name-only", commit, "--", name):
        return name
    moves = _listed(top, "diff", "-z", "--name-status", "--find-renames", "--diff-filter=R", commit, "--")
    return dict(zip(moves[2::3], moves[1::3], strict=True)).get(name)


def _listed(top: Path, *arguments: str) -> list[str]:
    """A failure must not read as "the file is new", which passes."""
    found = _git(top, *arguments)
    if found.returncode:
        raise InputError.at(top, None, f"git cannot read its history ({_complaint(found)}).")
    return os.fsdecode(found.stdout).split("\0")[:-1]


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    try:
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment, check=False)
    except FileNotFoundError:
        raise InputError(f"--baseline {PREFIX}REF needs git. Install it, or give a baseline file.") from None


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return result.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
