"""Writing a skill's live files, and undoing that."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.text import listing
from superqode_opt.runs.adoption_history import (
    Adoption,
    FileAdoption,
    history_path,
    locked,
    read_history,
    write_history,
)
from superqode_opt.runs.live_files import live_file, live_modes, live_snapshot, live_text
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.skill.description import is_neighbour
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.skill import name_by_place, parse_skill
from superqode_opt.skill.snapshot import MAIN, Snapshot

__all__ = ["Adoption", "adopt_snapshot", "adoptions", "check_adoptable", "history_path", "last_adoption", "roll_back"]


def adoptions(root: Path) -> tuple[Adoption, ...]:
    """Oldest first, those that were rolled back included."""
    return tuple(entry for entry in read_history(root) if entry.state != "interrupted")


def last_adoption(root: Path, name_or_path: str) -> Adoption | None:
    """The newest adoption that is not rolled back, for a name, a file or a skill's folder."""
    standing = []
    for entry in read_history(root):
        if entry.state == "adopted":
            standing += _skills_of(entry)
    wanted = name_or_path.casefold()
    found = [each for each in standing if wanted in (each.name.casefold(), each.adoption.name.casefold())]
    if not found:
        places = {Path(name_or_path).resolve(), (root / name_or_path).resolve()}
        places |= {(place / "SKILL.md").resolve() for place in places}
        found = [each for each in standing if each.path in places]
    if not found:
        found = [each for each in standing if name_by_place(each.path).casefold() == wanted]
    first_of_each = {each.adoption.id: str(each.path) for each in reversed(found)}
    if len(paths := sorted(set(first_of_each.values()))) > 1:
        raise InputError(f"{name_or_path} was adopted in several files: {', '.join(paths)}. Give the path of one.")
    return found[-1].adoption if found else None


class _Adopted(NamedTuple):
    name: str
    path: Path
    adoption: Adoption


def _skills_of(entry: Adoption) -> list[_Adopted]:
    """Descriptions that were adopted together are rolled back together, by the name of any of them."""
    after = entry.snapshot(adopted=True)
    texts = {(entry.path.parent / path).resolve(): after.text_of(path) for path in entry.files if is_neighbour(path)}
    if not texts:
        return [_Adopted(entry.name, entry.path, entry)]
    texts = {entry.path: entry.adopted, **texts}
    return [_Adopted(parse_skill(text, path).name, path, entry) for path, text in texts.items()]


def check_adoptable(root: Path, live: Path, new: Snapshot, *, expected: Snapshot, force: bool) -> Snapshot:
    """What the live files hold, of those that would change. Raises where `adopt_snapshot` would refuse."""
    adoptions(root)  # So that a folder which a kill left half changed is whole again.
    others = [path for path in expected.changed_paths(new) if path != MAIN]
    folder = live.resolve().parent
    _refuse_what_is_not_the_skills(folder, others, expected)
    current = live_snapshot(live, others)
    differing = [path for path in (MAIN, *others) if current.file(path) != expected.file(path)]
    if live.exists() and all(current.file(path) == new.file(path) for path in (MAIN, *others)):
        raise InputError.at(live, None, "already holds this text, so it is already adopted. Nothing changed.")
    if force or not differing:
        return current
    file = live if differing[0] == MAIN else folder / differing[0]
    if not file.exists():
        raise InputError.at(file, None, "is missing. Restore it, or use --force to write it anew.")
    remedy = "Optimize it again"
    last = last_adoption(root, str(live.absolute()))
    if last and last.replaced == expected.text and last.is_whole(adopted=True):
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
    with locked(root):
        history = read_history(root)
        current = check_adoptable(root, live, new, expected=expected, force=force)
        path = live.resolve()
        others = [each for each in expected.changed_paths(new) if each != MAIN]
        folders: set[str] = set()
        for each in others:
            folders.update(parent.as_posix() for parent in Path(each).parents)
        entry = Adoption(
            id=uuid.uuid4().hex,
            name=name,
            path=path,
            run=run,
            replaced=current.text,
            adopted=new.text,
            time=datetime.now(UTC).replace(microsecond=0),
            created=not live.exists(),
            edits=edits,
            files={each: FileAdoption(current.file(each), new.file(each)) for each in others},
            modes=live_modes(path, others),
            new_folders=tuple(sorted(each for each in folders if not (path.parent / each).is_dir())),
        )
        _change(root, entry, [*history, replace(entry, state="adopting")], adopted=True)
        return entry


def shown_place(live: Path, before: Snapshot, after: Snapshot) -> str:
    """The one file that differs, or else the folder and a count."""
    paths = before.changed_paths(after)
    if any(map(is_neighbour, paths)):
        return listing([shown_path((live.resolve().parent / (path or live.name)).resolve()) for path in paths])
    if len(paths) > 1:
        return f"{len(paths)} files of {shown_path(live.resolve().parent)}"
    return shown_path(live.resolve().parent / paths[0] if any(paths) else live)


def place_of(adoption: Adoption) -> str:
    return shown_place(adoption.path, adoption.snapshot(adopted=False), adoption.snapshot(adopted=True))


def changed_since(adoption: Adoption) -> list[str]:
    """The live files that hold neither what was adopted nor what that replaced."""
    known = {*adoption.holding(adopted=True), *adoption.holding(adopted=False)}
    return [path for path in (MAIN, *adoption.files) if path not in known]


def rollback_diff(adoption: Adoption) -> str:
    current = live_snapshot(adoption.path, adoption.files)
    return snapshot_diff(current, adoption.snapshot(adopted=False), shown_path(adoption.path).lstrip("/"))


def roll_back(root: Path, adoption: Adoption, *, force: bool = False) -> Adoption:
    """Put back what the adoption replaced. Unless forced, the live files must still hold what was adopted."""
    with locked(root):
        history = read_history(root)
        entry = _newest(history, adoption)
        for path in changed_since(entry):
            file = entry.path.parent / path if path else entry.path
            if not force:
                raise InputError.at(
                    file,
                    None,
                    f"{'changed' if file.exists() else 'was removed'} after it was adopted. "
                    f"Use --force to roll back all the same; any text that this replaces is kept in "
                    f"{history_path(root)}.",
                )
            if path == MAIN and (text := live_text(file)) is not None:
                entry = replace(entry, overwritten=(*entry.overwritten, text))
            elif later := live_file(file):
                kept = replace(entry.files[path], overwritten=(*entry.files[path].overwritten, later))
                entry = replace(entry, files=entry.files | {path: kept})
        intent = [replace(entry, state="rolling_back") if other.id == entry.id else other for other in history]
        _change(root, entry, intent, adopted=False)
        return replace(entry, state="rolled_back")


def _newest(history: Sequence[Adoption], adoption: Adoption) -> Adoption:
    """The adoption as it stands now: another process may have acted since it was looked up."""
    standing = [entry for entry in history if entry.state == "adopted" and entry.path == adoption.path]
    if all(entry.id != adoption.id for entry in standing):
        raise InputError.at(adoption.path, None, f"the adoption of {adoption.run} is already rolled back.")
    if standing[-1].id != adoption.id:
        raise InputError.at(adoption.path, None, f"{standing[-1].run} was adopted later. Roll that back first.")
    return standing[-1]


def _change(root: Path, entry: Adoption, intent: Sequence[Adoption], *, adopted: bool) -> None:
    """Record the intent, write the live files, and record what came of it."""
    target = history_path(root)
    try:
        write_history(root, intent)
        target = entry.path.parent if entry.files else entry.path
        entry.write([MAIN, *entry.files], adopted=adopted)
    except OSError as error:
        raise SuperqodeOptError(f"{target} cannot be written ({error.strerror}). Nothing changed.") from None
    finally:
        # Should this fail too, the next reader settles the intent in the same way.
        with suppress(OSError):
            write_history(root, read_history(root))
