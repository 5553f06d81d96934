"""Writing a live file, and undoing that."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import write_atomically
from superqode_opt.runs.adoption_history import (
    Adoption,
    history_path,
    live_text,
    locked,
    read_history,
    write_history,
)

__all__ = ["Adoption", "adopt_text", "adoptions", "check_adoptable", "history_path", "last_adoption", "roll_back"]


def adoptions(root: Path) -> tuple[Adoption, ...]:
    """Oldest first, those that were rolled back included."""
    return tuple(entry for entry in read_history(root) if entry.state != "interrupted")


def last_adoption(root: Path, name_or_path: str) -> Adoption | None:
    """The newest adoption that is not rolled back, for a name, a file or a skill's folder."""
    standing = [entry for entry in read_history(root) if entry.state == "adopted"]
    found = [entry for entry in standing if entry.name.casefold() == name_or_path.casefold()]
    if not found:
        places = {Path(name_or_path).resolve(), (root / name_or_path).resolve()}
        places |= {(place / "SKILL.md").resolve() for place in places}
        found = [entry for entry in standing if entry.path in places]
    if not found:
        found = [entry for entry in standing if _name_on_disk(entry.path).casefold() == name_or_path.casefold()]
    if len(paths := sorted({str(entry.path) for entry in found})) > 1:
        raise InputError(f"{name_or_path} was adopted in several files: {', '.join(paths)}. Give the path of one.")
    return found[-1] if found else None


def _name_on_disk(file: Path) -> str:
    """A skill also goes by this, which need not be the name in its frontmatter."""
    return file.parent.name if file.name.casefold() == "skill.md" else file.stem


def check_adoptable(root: Path, live: Path, text: str, *, expected: str, force: bool) -> str | None:
    """What the live file holds. Raises where `adopt_text` would refuse to replace it."""
    current = live_text(live)
    if current == text:
        raise InputError.at(live, None, "already holds this text, so it is already adopted. Nothing changed.")
    if force or (current or "") == expected:
        return current
    if current is None:
        raise InputError.at(live, None, "is missing. Restore it, or use --force to write it anew.")
    last = last_adoption(root, str(live.absolute()))
    undoable = last and (last.replaced, last.adopted) == (expected, current)
    remedy = f"Roll back the adoption of {last.run}" if last and undoable else "Optimize it again"
    problem = f"changed since the baseline was taken. {remedy}, or use --force to replace those changes."
    raise InputError.at(live, None, problem)


def adopt_text(
    root: Path,
    live: Path,
    text: str,
    *,
    expected: str,
    name: str,
    run: str,
    force: bool = False,
    edits: tuple[int, ...] = (),
) -> Adoption:
    """Replace the live file with `text`. Unless forced, it must still hold `expected`, the baseline."""
    with locked(root):
        history = read_history(root)
        current = check_adoptable(root, live, text, expected=expected, force=force)
        now = datetime.now(UTC).replace(microsecond=0)
        entry = Adoption(
            uuid.uuid4().hex, name, live.resolve(), run, current or "", text, now, created=current is None, edits=edits
        )
        _change(root, entry.path, text, intent=[*history, replace(entry, state="adopting")])
        return entry


def roll_back(root: Path, adoption: Adoption, *, force: bool = False) -> Adoption:
    """Put back what the adoption replaced. Unless forced, the live file must still hold what was adopted."""
    with locked(root):
        history = read_history(root)
        entry = _newest(history, adoption)
        current = live_text(entry.path)
        if current not in (entry.adopted, entry.before):
            if not force:
                raise InputError.at(
                    entry.path,
                    None,
                    f"{'was removed' if current is None else 'changed'} after it was adopted. "
                    f"Use --force to roll back all the same; any text that this replaces is kept in "
                    f"{history_path(root)}.",
                )
            if current is not None:
                entry = replace(entry, overwritten=(*entry.overwritten, current))
        intent = [replace(entry, state="rolling_back") if other.id == entry.id else other for other in history]
        _change(root, entry.path, entry.before, intent=intent)
        return replace(entry, state="rolled_back")


def _newest(history: Sequence[Adoption], adoption: Adoption) -> Adoption:
    """The adoption as it stands now: another process may have acted since it was looked up."""
    standing = [entry for entry in history if entry.state == "adopted" and entry.path == adoption.path]
    if all(entry.id != adoption.id for entry in standing):
        raise InputError.at(adoption.path, None, f"the adoption of {adoption.run} is already rolled back.")
    if standing[-1].id != adoption.id:
        raise InputError.at(adoption.path, None, f"{standing[-1].run} was adopted later. Roll that back first.")
    return standing[-1]


def _change(root: Path, live: Path, text: str | None, *, intent: Sequence[Adoption]) -> None:
    """Record the intent, write the live file (None removes it), and record what came of it."""
    target = history_path(root)
    try:
        write_history(root, intent)
        target = live
        if text is None:
            live.unlink(missing_ok=True)
        else:
            write_atomically(live, text)
    except OSError as error:
        raise SuperqodeOptError(f"{target} cannot be written ({error.strerror}). Nothing changed.") from None
    finally:
        # Should this fail too, the next reader settles the intent in the same way.
        with suppress(OSError):
            write_history(root, read_history(root))
