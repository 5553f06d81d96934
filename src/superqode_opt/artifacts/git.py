"""`--baseline git:REF`: a file as it was at a commit."""

import os
import subprocess
from pathlib import Path

from superqode_opt.artifacts.skill import MAX_SKILL_BYTES
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE

PREFIX = "git:"
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""They hold only in the folder where git started the hook."""


def text_at(ref: str, file: Path) -> str | None:
    """As a checkout would write it, line ends included, and from before any move. None where the file is new."""
    file = file.resolve()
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
        return None
    shown, place = _git(top, "cat-file", "--filters", f"{commit}:{name}"), f"{PREFIX}{ref}:{name}"
    if shown.returncode:
        raise InputError.at(place, None, f"cannot be read ({_complaint(shown)}).")
    if len(shown.stdout) > MAX_SKILL_BYTES:
        raise InputError.at(place, None, f"is over the limit of {MAX_SKILL_BYTES / MEGABYTE:g} MB.")
    try:
        return shown.stdout.decode()
    except UnicodeDecodeError:
        raise InputError.at(place, None, "is not UTF-8. Give a UTF-8 copy as --baseline.") from None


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
