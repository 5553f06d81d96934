"""The file that remembers each adoption, with the text that it replaced.

A change to a live file is three writes: the intent here, the live file, the result here. After a kill between two of
them, the live file shows whether the change happened.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import MEGABYTE, read_text, write_atomically

SCHEMA_VERSION = 1
MAX_LIVE_BYTES = 50 * MEGABYTE
MAX_HISTORY_BYTES = 500 * MEGABYTE
LOCK_SECONDS = 30

State = Literal["adopting", "adopted", "rolling_back", "rolled_back", "interrupted"]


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


_ENTRIES = TypeAdapter(list[Adoption])


def history_path(root: Path) -> Path:
    return root / ".superqode" / "adoptions.json"


def live_text(path: Path) -> str | None:
    return read_text(path, MAX_LIVE_BYTES) if path.exists() else None


@contextmanager
def locked(root: Path) -> Iterator[None]:
    lock = FileLock(history_path(root).with_suffix(".lock"), timeout=LOCK_SECONDS)
    try:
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
    settled = (_settle(replace(entry, path=root.resolve() / entry.path)) for entry in stored)
    return [entry for entry in settled if entry]


def write_history(root: Path, entries: Sequence[Adoption]) -> None:
    """Paths inside the project are stored relative to it, so that the folder can move."""
    base = root.resolve()
    stored = [
        replace(entry, path=entry.path.relative_to(base)) if entry.path.is_relative_to(base) else entry
        for entry in entries
    ]
    document = {"schema_version": SCHEMA_VERSION, "adoptions": _ENTRIES.dump_python(stored, mode="json")}
    write_atomically(history_path(root), json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def _settle(entry: Adoption) -> Adoption | None:
    if entry.state not in ("adopting", "rolling_back"):
        return entry
    live = live_text(entry.path)
    if entry.state == "rolling_back":
        if live == entry.before:
            return replace(entry, state="rolled_back")
        return replace(entry, state="adopted", overwritten=tuple(text for text in entry.overwritten if text != live))
    if live == entry.before:
        return None
    # Where the file was also edited since, nothing shows whether it was adopted: keep the texts and claim nothing.
    return replace(entry, state="adopted" if live == entry.adopted else "interrupted")
