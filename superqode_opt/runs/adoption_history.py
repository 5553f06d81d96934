"""The file that remembers each adoption, with the text that it replaced.

A change is the intent here, then each live file, then the result here. After a kill, the live files show whether the
change happened, and `recover` puts back a folder that it left half changed.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import MEGABYTE, make_state_folder, read_text, remove_drafts, write_atomically
from superqode_opt.runs.live_files import live_file, live_text, write_file
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

SCHEMA_VERSION = 2
"""Version 1 had no other files of a folder."""
MAX_HISTORY_BYTES = 500 * MEGABYTE
LOCK_SECONDS = 30

State = Literal["adopting", "adopted", "rolling_back", "rolled_back", "interrupted"]


@dataclass(frozen=True, slots=True)
class FileAdoption:
    """A side is None where the file is absent."""

    before: File | None
    after: File | None
    overwritten: tuple[File, ...] = ()
    """Later versions that a forced rollback replaced."""


@dataclass(frozen=True, slots=True)
class Adoption:
    id: str
    name: str
    path: Path
    """The live file, with links resolved."""
    run: str
    replaced: str
    adopted: str
    time: datetime
    state: State = "adopted"
    created: bool = False
    """There was no live file before."""
    overwritten: tuple[str, ...] = ()
    """Later versions of the live file that a forced rollback replaced."""
    edits: tuple[int, ...] = ()
    """The numbers of the run's edits, where only some were adopted."""
    files: dict[str, FileAdoption] = field(default_factory=dict, hash=False)
    """The other files that changed, by their path beside the live file."""
    new_folders: tuple[str, ...] = ()
    modes: dict[str, int] = field(default_factory=dict, hash=False)
    """The permission bits of each file before the adoption."""

    @property
    def rolled_back(self) -> bool:
        return self.state == "rolled_back"

    def stands_for(self, run: str, started: datetime) -> bool:
        """The time tells the run from an earlier one in the same folder."""
        return self.state == "adopted" and self.run == run and self.time >= started

    @property
    def before(self) -> str | None:
        """What `live_text` gave before this adoption."""
        return None if self.created else self.replaced

    def snapshot(self, *, adopted: bool) -> Snapshot:
        files = {path: each.after if adopted else each.before for path, each in self.files.items()}
        return Snapshot(self.adopted if adopted else self.replaced, {path: f for path, f in files.items() if f})

    def holding(self, *, adopted: bool) -> list[str]:
        """The paths whose live file is as it was adopted, or as it was before."""
        wanted = self.snapshot(adopted=adopted)
        paths = [path for path in self.files if live_file(self.path.parent / path) == wanted.file(path)]
        text = self.adopted if adopted else self.before
        if live_text(self.path) == text:
            return [MAIN, *paths]
        return paths

    def is_whole(self, *, adopted: bool) -> bool:
        return len(self.holding(adopted=adopted)) == 1 + len(self.files)

    def write(self, paths: Sequence[str], *, adopted: bool) -> None:
        """Removals go first, since a folder may take the name of a file."""
        wanted = self.snapshot(adopted=adopted)
        folder = self.path.parent
        modes = {} if adopted else self.modes
        for path in paths:
            if wanted.file(path) is None and (folder / path).is_file():
                (folder / path).unlink()
        if not adopted:
            for name in sorted(self.new_folders, reverse=True):
                with suppress(OSError):
                    (folder / name).rmdir()
        for path in paths:
            if path in wanted.files:
                write_file(folder / path, wanted.files[path], modes.get(path))
        if MAIN in paths and self.created and not adopted:
            self.path.unlink(missing_ok=True)
        elif MAIN in paths and live_text(self.path) != wanted.text:
            mode = None if self.path.exists() else modes.get(MAIN)
            write_atomically(self.path, wanted.text, lambda usual: mode or usual)


_ENTRIES = TypeAdapter(list[Adoption])


def history_path(root: Path) -> Path:
    return root / ".superqode" / "adoptions.json"


@contextmanager
def locked(root: Path) -> Iterator[None]:
    lock = FileLock(history_path(root).resolve().with_suffix(".lock"), timeout=LOCK_SECONDS, is_singleton=True)
    try:
        make_state_folder(root)
        lock.acquire()
    except Timeout:
        raise SuperqodeOptError(f"Another adoption or rollback holds {lock.lock_file}. Try again.") from None
    except OSError as error:
        raise SuperqodeOptError(f"{lock.lock_file} cannot be written ({error.strerror}). Nothing changed.") from None
    try:
        yield
    finally:
        lock.release()


def read_history(root: Path) -> list[Adoption]:
    """Oldest first, with each unfinished change settled."""
    recover(root)
    return [entry for entry in map(_settle, _stored(root)) if entry]


def recover(root: Path) -> None:
    """Puts back the files of a folder that a kill left half changed."""
    if not any(map(_is_unfinished, _stored(root))):
        return
    with locked(root):  # A change that is only under way has ended by the time that this is held.
        for entry in filter(_is_unfinished, _stored(root)):
            for path in (entry.path.name, *entry.files):
                remove_drafts(entry.path.parent / path)
            if not entry.is_whole(adopted=True):
                entry.write([*entry.holding(adopted=True), *_saved_elsewhere(entry)], adopted=False)
        write_history(root, [entry for entry in map(_settle, _stored(root)) if entry])


def _saved_elsewhere(entry: Adoption) -> list[str]:
    """The live files of which a forced rollback has kept a copy, so that they may be overwritten."""
    paths = [path for path, each in entry.files.items() if live_file(entry.path.parent / path) in each.overwritten]
    if live_text(entry.path) in entry.overwritten:
        paths.append(MAIN)
    return paths


def _is_unfinished(entry: Adoption) -> bool:
    return entry.state in ("adopting", "rolling_back") and bool(entry.files)


def _stored(root: Path) -> list[Adoption]:
    path = history_path(root)
    if not path.exists():
        return []
    text = read_text(path, MAX_HISTORY_BYTES)
    try:
        document = json.loads(text.removeprefix("\ufeff"))
        if (version := document["schema_version"]) > SCHEMA_VERSION:
            problem = f"has version {version}, and this release reads {SCHEMA_VERSION}. Upgrade superqode-opt."
            raise InputError.at(path, None, problem)
        stored = _ENTRIES.validate_python(document["adoptions"])
    except (ValueError, KeyError, TypeError, RecursionError):
        problem = "is damaged. Restore it, or move it aside to start a new history; it holds the replaced texts."
        raise InputError.at(path, None, problem) from None
    return [replace(entry, path=root.resolve() / entry.path) for entry in stored]


def write_history(root: Path, entries: Sequence[Adoption]) -> None:
    """Paths inside the project are stored relative to it, so that the folder can move."""
    base = root.resolve()
    stored = [
        replace(entry, path=entry.path.relative_to(base)) if entry.path.is_relative_to(base) else entry
        for entry in entries
    ]
    document = {
        "schema_version": SCHEMA_VERSION,
        "adoptions": _ENTRIES.dump_python(stored, mode="json"),
    }
    write_atomically(history_path(root), json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def _settle(entry: Adoption) -> Adoption | None:
    if entry.state not in ("adopting", "rolling_back"):
        return entry
    live = live_text(entry.path)
    if entry.state == "rolling_back":
        if entry.is_whole(adopted=False):
            return replace(entry, state="rolled_back")
        return replace(entry, state="adopted", overwritten=tuple(text for text in entry.overwritten if text != live))
    if entry.is_whole(adopted=False):
        return None
    # Where the file was also edited since, nothing shows whether it was adopted: keep the texts and claim nothing.
    return replace(entry, state="adopted" if entry.is_whole(adopted=True) else "interrupted")
