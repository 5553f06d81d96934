"""Reading and writing the files that a run or an adoption names."""

import stat
from collections.abc import Iterable
from pathlib import Path

from superqode_opt.core.files import MEGABYTE, read_text, write_atomically
from superqode_opt.skill.folder import read_file
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

MAX_LIVE_BYTES = 50 * MEGABYTE


def live_text(path: Path) -> str | None:
    return read_text(path, MAX_LIVE_BYTES) if path.exists() else None


def live_file(path: Path) -> File | None:
    return read_file(path) if path.is_file() else None


def live_snapshot(main: Path, others: Iterable[str]) -> Snapshot:
    files = {path: live_file(main.resolve().parent / path) for path in others}
    return Snapshot(live_text(main) or "", {path: file for path, file in files.items() if file})


def live_modes(main: Path, others: Iterable[str]) -> dict[str, int]:
    places = {MAIN: main} | {path: main.parent / path for path in others}
    return {path: stat.S_IMODE(place.stat().st_mode) for path, place in places.items() if place.is_file()}


def write_file(path: Path, file: File, earlier_mode: int | None = None) -> None:
    """A file that is there keeps its mode, but for the run bits. One that is put back gets its `earlier_mode`."""
    is_there = path.exists()

    def mode(old: int) -> int:
        same_run_bit = bool(old & stat.S_IXUSR) == file.executable
        if earlier_mode is not None and not (is_there and same_run_bit):
            return earlier_mode
        if same_run_bit:
            return old
        return old | (old & 0o444) >> 2 if file.executable else old & ~0o111

    write_atomically(path, file.data, mode)
