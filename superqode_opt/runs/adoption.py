"""Writing a skill's live files and undoing that, with the history that holds each replaced text.

A change is the intent in the history, then each live file, then the result in the history. After a kill the live files
show whether the change happened, and the next reader puts back a folder that was left half changed.
"""

import os
import stat
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import MEGABYTE, make_state_folder, read_text, remove_drafts, shown_path, write_atomically
from superqode_opt.core.fitting import as_json, read_versioned
from superqode_opt.core.text import listing
from superqode_opt.skill.description import is_neighbour
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.folder import read_file, write_file
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.skill import SKILL_FILE, name_by_place, parse_skill
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

HISTORY_VERSION = 2
"""Version 1 had no other files of a folder."""
MAX_LIVE_BYTES = 50 * MEGABYTE
LOCK_SECONDS = 30

State = Literal["adopting", "adopted", "rolling_back", "rolled_back", "interrupted"]
_UNDER_WAY = ("adopting", "rolling_back")


def live_place(main: Path, path: str) -> Path:
    """Where the file of this path in a snapshot lies."""
    if path == MAIN:
        return main
    return main.resolve().parent / path


def live_file(main: Path, path: str) -> File | None:
    """Read one file of a snapshot from the disk. The main file is only its text."""
    place = live_place(main, path)
    if path == MAIN:
        return File(read_text(place, MAX_LIVE_BYTES)) if place.exists() else None
    return read_file(place) if place.is_file() else None


def live_snapshot(main: Path, paths: Iterable[str]) -> Snapshot:
    """Read the main file, and those of the other paths that are there."""
    files = {path: file for path in (MAIN, *paths) if (file := live_file(main, path))}
    return Snapshot(files.pop(MAIN, File("")).text, files)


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
    def changes(self) -> dict[str, FileAdoption]:
        """Every file, in the order of writing. The main one is last, since it points to the others."""
        before = None if self.created else File(self.replaced)
        return {**self.files, MAIN: FileAdoption(before, File(self.adopted), tuple(map(File, self.overwritten)))}

    def side(self, *, adopted: bool) -> dict[str, File | None]:
        return {path: each.after if adopted else each.before for path, each in self.changes.items()}

    def differing(self, *, adopted: bool) -> list[str]:
        """The paths whose live file is not as it was adopted, or not as it was before."""
        return [path for path, file in self.side(adopted=adopted).items() if live_file(self.path, path) != file]

    def changed_since(self) -> list[str]:
        """The paths whose live file holds neither what was adopted nor what that replaced."""
        return sorted(set(self.differing(adopted=True)) & set(self.differing(adopted=False)))

    @property
    def place(self) -> str:
        return shown_place(self.path, [path for path, each in self.changes.items() if each.before != each.after])

    def rollback_diff(self) -> str:
        files = {path: each.before for path, each in self.files.items() if each.before}
        return live_diff(self.path, self.files, Snapshot(self.replaced, files))


@dataclass(frozen=True)
class _History:
    schema_version: int
    adoptions: list[Adoption]


def shown_place(live: Path, paths: Sequence[str]) -> str:
    """Name the files of these paths, or else their folder and a count."""
    if any(map(is_neighbour, paths)):
        return listing([shown_path(live_place(live, path).resolve()) for path in sorted(paths)])
    if len(paths) > 1:
        return f"{len(paths)} files of {shown_path(live.resolve().parent)}"
    return shown_path(live_place(live, paths[0] if paths else MAIN))


def live_diff(live: Path, paths: Collection[str], new: Snapshot) -> str:
    """What writing the main file and these others would change."""
    files = {path: file for path, file in new.files.items() if path in paths}
    return snapshot_diff(live_snapshot(live, paths), Snapshot(new.text, files), shown_path(live).lstrip("/"))


def adoptions(root: Path) -> tuple[Adoption, ...]:
    """Oldest first, those that were rolled back included. A change that a kill cut short is settled first."""
    return tuple(entry for entry in _settled_history(root) if entry.state != "interrupted")


def last_adoption(root: Path, name_or_path: str) -> Adoption | None:
    """The newest adoption that is not rolled back, for a name, a file or a skill's folder."""
    wanted = name_or_path.casefold()
    places = {Path(name_or_path).resolve(), (root / name_or_path).resolve()}
    places |= {(place / SKILL_FILE).resolve() for place in places}
    by_name: dict[Path, Adoption] = {}
    by_place: dict[Path, Adoption] = {}
    for entry in adoptions(root):
        if entry.rolled_back:
            continue
        for name, path in _skills_of(entry):
            if wanted == name.casefold():
                by_name[path] = entry
            elif path in places or wanted == name_by_place(path).casefold():
                by_place[path] = entry
    found = by_name or by_place
    if len(found) > 1:
        paths = ", ".join(sorted(map(str, found)))
        raise InputError(f"{name_or_path} was adopted in several files: {paths}. Give the path of one.")
    return next(iter(found.values()), None)


def _skills_of(entry: Adoption) -> Iterator[tuple[str, Path]]:
    """Descriptions that were adopted together are rolled back together, by the name of any of them."""
    yield entry.name, entry.path
    if not any(map(is_neighbour, entry.files)):
        return
    for path, each in entry.changes.items():
        if each.after and (path == MAIN or is_neighbour(path)):
            place = live_place(entry.path, path).resolve()
            yield parse_skill(each.after.text, place).name, place


def check_adoptable(root: Path, live: Path, new: Snapshot, *, expected: Snapshot, force: bool) -> list[str]:
    """Give the paths that `adopt_snapshot` would write beside the main file. Raises where it would refuse."""
    adoptions(root)  # So that a folder which a kill left half changed is whole again.
    others = [path for path in expected.changed_paths(new) if path != MAIN]
    _refuse_what_is_not_the_skills(live.resolve().parent, others, expected)
    current = live_snapshot(live, others)
    if live.exists() and all(current.file(path) == new.file(path) for path in (MAIN, *others)):
        raise InputError.at(live, None, "already holds this text, so it is already adopted. Nothing changed.")
    differing = [path for path in (MAIN, *others) if current.file(path) != expected.file(path)]
    if force or not differing:
        return others
    file = live_place(live, differing[0])
    if not file.exists():
        raise InputError.at(file, None, "is missing. Restore it, or use --force to write it anew.")
    remedy = "Optimize it again"
    last = last_adoption(root, str(live.absolute()))
    if last and last.replaced == expected.text and not last.differing(adopted=True):
        remedy = f"Roll back the adoption of {last.run}"
    problem = f"changed since the baseline was taken. {remedy}, or use --force to replace those changes."
    raise InputError.at(file, None, problem)


def _refuse_what_is_not_the_skills(folder: Path, paths: Sequence[str], expected: Snapshot) -> None:
    private = PrivateFiles(folder)
    for path in paths:
        place = folder / path
        beside = is_neighbour(path) and path in expected.files
        meant = Path(os.path.normpath(place)) if beside else place
        if place.resolve() != meant:
            raise InputError.at(place, None, "is behind a link or outside the folder, so it is not written.")
        if not beside and place.exists() and path in private:
            problem = "is private, since git ignores it or it is named like a secret, so it is never changed."
            raise InputError.at(place, None, f"{problem} Stage the candidate again.")


def adopt_snapshot(
    root: Path,
    live: Path,
    new: Snapshot,
    *,
    expected: Snapshot,
    name: str,
    run: str,
    force: bool = False,
    edits: tuple[int, ...] = (),
) -> Adoption:
    """Write the files in which `new` differs from the baseline. Unless forced, they must still be as `expected`."""
    with _locked(root):
        others = check_adoptable(root, live, new, expected=expected, force=force)
        live = live.resolve()
        current = live_snapshot(live, others)
        places = {path: live_place(live, path) for path in (MAIN, *others)}
        folders = {parent.as_posix() for path in others for parent in Path(path).parents}
        entry = Adoption(
            id=uuid.uuid4().hex,
            name=name,
            path=live,
            run=run,
            replaced=current.text,
            adopted=new.text,
            time=datetime.now(UTC).replace(microsecond=0),
            created=not live.exists(),
            edits=edits,
            files={path: FileAdoption(current.file(path), new.file(path)) for path in others},
            modes={path: stat.S_IMODE(place.stat().st_mode) for path, place in places.items() if place.is_file()},
            new_folders=tuple(sorted(each for each in folders if not (live.parent / each).is_dir())),
        )
        _change(root, replace(entry, state="adopting"))
        return entry


def roll_back(root: Path, adoption: Adoption, *, force: bool = False) -> Adoption:
    """Put back what the adoption replaced. Unless forced, the live files must still hold what was adopted."""
    with _locked(root):
        # Another process may have acted since the adoption was looked up.
        standing = [each for each in adoptions(root) if each.path == adoption.path and not each.rolled_back]
        if all(each.id != adoption.id for each in standing):
            raise InputError.at(adoption.path, None, f"the adoption of {adoption.run} is already rolled back.")
        entry = standing[-1]
        if entry.id != adoption.id:
            raise InputError.at(adoption.path, None, f"{entry.run} was adopted later. Roll that back first.")
        for path in entry.changed_since():
            later = live_file(entry.path, path)
            if not force:
                problem = (
                    f"{'changed' if later else 'was removed'} after it was adopted. Use --force to roll back all the "
                    f"same; any text that this replaces is kept in {history_path(root)}."
                )
                raise InputError.at(live_place(entry.path, path), None, problem)
            if later and path == MAIN:
                entry = replace(entry, overwritten=(*entry.overwritten, later.text))
            elif later:
                kept = replace(entry.files[path], overwritten=(*entry.files[path].overwritten, later))
                entry = replace(entry, files=entry.files | {path: kept})
        _change(root, replace(entry, state="rolling_back"))
        return replace(entry, state="rolled_back")


def _change(root: Path, intent: Adoption) -> None:
    """Record the intent, write the live files, and record what came of it."""
    history = {entry.id: entry for entry in _settled_history(root)}
    history[intent.id] = intent
    target = history_path(root)
    try:
        _write_history(root, history.values())
        target = intent.path.parent if intent.files else intent.path
        _write_files(intent, adopted=intent.state == "adopting")
    except OSError as error:
        raise SuperqodeOptError(f"{target} cannot be written ({error.strerror}). Nothing changed.") from None
    finally:
        with suppress(OSError):  # Should this fail too, the next reader settles the intent in the same way.
            _settled_history(root)


def _write_files(entry: Adoption, *, adopted: bool, sparing: Collection[str] = ()) -> None:
    """Removals go first, since a folder may take the name of a file."""
    side = entry.side(adopted=adopted)
    wanted = {path: side[path] for path in entry.differing(adopted=adopted) if path not in sparing}
    modes = {} if adopted else entry.modes
    for path, file in wanted.items():
        if file is None:
            live_place(entry.path, path).unlink()
    if not adopted:
        for name in sorted(entry.new_folders, reverse=True):
            with suppress(OSError):
                (entry.path.parent / name).rmdir()
    for path, file in wanted.items():
        if file and path != MAIN:
            write_file(live_place(entry.path, path), file, modes.get(path))
    if main := wanted.get(MAIN):
        mode = None if entry.path.exists() else modes.get(MAIN)
        write_atomically(entry.path, main.text, lambda usual: mode or usual)


def _settled_history(root: Path) -> list[Adoption]:
    history = _read_history(root)
    if not any(entry.state in _UNDER_WAY for entry in history):
        return history
    with _locked(root):  # A change that is only under way has ended by the time that this is held.
        history = list(filter(None, map(_settle, _read_history(root))))
        with suppress(OSError):  # The live files tell the next reader the same.
            _write_history(root, history)
    return history


def _settle(entry: Adoption) -> Adoption | None:
    """Give the entry the state that its live files show. An adoption that never happened is dropped."""
    if entry.state not in _UNDER_WAY:
        return entry
    for path in entry.changes:
        remove_drafts(live_place(entry.path, path))
    if entry.files and entry.differing(adopted=True):
        # A later edit stays, unless a forced rollback has kept a copy of it.
        edited = entry.changed_since()
        unsaved = [path for path in edited if live_file(entry.path, path) not in entry.changes[path].overwritten]
        _write_files(entry, adopted=False, sparing=unsaved)
    is_as_before = not entry.differing(adopted=False)
    if entry.state == "rolling_back":
        return replace(entry, state="rolled_back" if is_as_before else "adopted")
    if is_as_before:
        return None
    # Where a file was also edited since, nothing shows whether it was adopted: keep the texts and claim nothing.
    return replace(entry, state="interrupted" if entry.differing(adopted=True) else "adopted")


def history_path(root: Path) -> Path:
    return root / ".superqode" / "adoptions.json"


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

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


def _read_history(root: Path) -> list[Adoption]:
    path = history_path(root)
    if not path.exists():
        return []
    remedy = "Restore it, or move it aside to start a new history; it holds the replaced texts."
    stored: _History = read_versioned(path, _History, HISTORY_VERSION, remedy, key="schema_version")
    return [replace(entry, path=root.resolve() / entry.path) for entry in stored.adoptions]


def _write_history(root: Path, entries: Iterable[Adoption]) -> None:
    """Paths inside the project are stored relative to it, so that the folder can move."""
    stored = []
    for entry in entries:
        with suppress(ValueError):
            entry = replace(entry, path=entry.path.relative_to(root.resolve()))
        stored.append(entry)
    write_atomically(history_path(root), as_json(_History(HISTORY_VERSION, stored)) + "\n")
