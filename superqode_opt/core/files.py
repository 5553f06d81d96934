"""Files: text byte for byte, our state folder, and what git knows of the user's project."""

import glob
import hashlib
import os
import posixpath
import re
import shutil
import stat
import subprocess
import uuid
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from superqode_opt.core.errors import InputError

MEGABYTE = 1_000_000
STATE_FOLDER = ".superqode"
_LOOSE_FILES = ("/.gitignore", "/adoptions.*", "/.adoptions.*", "/triggers.html")
"""Ours, among what else the folder holds. The user's skills and harnesses in there stay trackable."""
_SET_FOR_HOOKS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
"""They hold only in the folder where git started the hook."""
_NEVER_WALKED = re.compile(r"\.(?!agents$|claude$|codex$).*|node_modules|venv|site-packages|__pycache__")
_MOST_FOLDERS_WALKED = 5_000


def read_text(path: Path, max_bytes: int) -> str:
    """The file as UTF-8, with its BOM and line ends as they are. This is for a file that may be written back."""
    return _read(path, max_bytes, "utf-8")


def read_plain(path: Path, max_bytes: int = 50 * MEGABYTE) -> str:
    """The file as UTF-8, without a BOM and with one kind of line end."""
    return _read(path, max_bytes, "utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")


def _read(path: Path, max_bytes: int, encoding: str) -> str:
    if "\0" in str(path):
        raise InputError(f"The path {str(path)!r} holds a NUL character. Remove it.")
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError.at(path, None, f"cannot be read ({error.strerror}). Check the path.") from None
    if len(data) > max_bytes:
        raise InputError.at(path, None, f"is over the limit of {max_bytes / MEGABYTE:g} MB. Split or shorten it.")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError.at(path, f"line {line}", "is not UTF-8. Save the file as UTF-8.") from None


def write_atomically(path: Path, content: str | bytes, mode: Callable[[int], int] | None = None) -> None:
    """Replace the file whole or not at all, through a symlink. It keeps its owner and, but for `mode`, its mode."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                _copy_owner(target, draft)
                shutil.copymode(target, draft)
            if mode:
                draft.chmod(mode(stat.S_IMODE(draft.stat().st_mode)))
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """What a kill left of writing that file."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 32}.tmp"):
        draft.unlink(missing_ok=True)


def _copy_owner(source: Path, target: Path) -> None:
    """As far as this user may: only root can give a file away, and any member can give it to a group."""
    if hasattr(os, "chown"):
        status = source.stat()
        with suppress(OSError):
            os.chown(target, -1, status.st_gid)
            os.chown(target, status.st_uid, -1)


def same_file(path: Path, other: Path | None) -> bool:
    return other is not None and path.exists() and other.exists() and path.samefile(other)


def digest(*parts: str) -> str:
    """A short name for some content."""
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:20]


def make_ignored_folder(folder: Path) -> Path:
    """Make a folder that is all ours, and that git ignores."""
    folder.mkdir(parents=True, exist_ok=True)
    rules = folder / ".gitignore"
    if not rules.exists():
        rules.write_text("*\n")
    return folder


def make_state_folder(root: Path) -> Path:
    """Make the project's `.superqode`, with rules for the files that lie directly in it."""
    folder = root / STATE_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    rules = folder / ".gitignore"
    if not rules.exists():
        rules.write_text("\n".join(_LOOSE_FILES) + "\n")
        return folder
    lines = rules.read_text(errors="replace").splitlines()
    missing = [rule for rule in _LOOSE_FILES[1:] if rule not in lines]
    if missing:
        with rules.open("a") as file:
            file.write("\n" + "\n".join(missing) + "\n")
    return folder


def repository_of(folder: Path) -> Path | None:
    """The top of the repository that holds the folder."""
    for above in (folder, *folder.parents):
        if os.path.exists(above / ".git"):  # noqa: PTH110 (Path.exists raises where a folder may not be entered)
            return above
    return None


def run_git(
    folder: Path, *arguments: str, given: bytes = b"", index: Path | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Raises FileNotFoundError where git is not installed."""
    environment = {name: value for name, value in os.environ.items() if name not in _SET_FOR_HOOKS}
    if index:
        environment["GIT_INDEX_FILE"] = str(index)
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    return subprocess.run(command, input=given, capture_output=True, env=environment, check=False)


def project_files(root: Path, wanted: Callable[[str], bool]) -> list[Path]:
    """The project's files whose names are wanted, in order, without those that git ignores."""
    paths = _known_to_git(root) or _walked(root)
    files = (root / path for path in sorted(paths) if wanted(posixpath.basename(path)))
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113 (never raises)


def _known_to_git(root: Path) -> set[str]:
    if repository_of(root.resolve()) is None:
        return set()
    try:
        found = run_git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    except OSError:
        return set()
    return set(os.fsdecode(found.stdout).split("\0")[:-1])


def _walked(root: Path) -> set[str]:
    """The nearest folders come first, so that the limit only cuts off what is deep in a very large tree."""
    paths = set()
    folders = [""]
    for folder in islice(folders, _MOST_FOLDERS_WALKED):
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in sorted(entries, key=lambda entry: entry.name):
                if not entry.is_dir(follow_symlinks=False):
                    paths.add(folder + entry.name)
                elif not _NEVER_WALKED.fullmatch(entry.name):
                    folders.append(f"{folder}{entry.name}/")
    return paths


def shown_path(path: Path) -> str:
    """From the working folder, where it lies under that."""
    absolute = path.absolute()
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else absolute)
