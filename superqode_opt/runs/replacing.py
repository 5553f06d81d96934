"""`--force`: the earlier run in a folder goes only once the new one has finished."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from superqode_opt.core.errors import CancelledError, SuperqodeOptError
from superqode_opt.experiment.journal import Journal
from superqode_opt.runs.run_folder import RunFolder


def set_aside(folder: RunFolder) -> None:
    """Move what an earlier run wrote into a run folder of its own, inside this one."""
    earlier = folder.earlier
    if earlier.holds_a_run and not folder.record.exists():
        folder.clear()  # An unfinished replacement gives way to the run that it was to replace.
    elif folder.holds_a_run:
        _discard(earlier)
        _move(folder, earlier)


@contextmanager
def replacing(folder: RunFolder, journal: Journal) -> Iterator[None]:
    """Around a run. If it fails with nothing to resume from, the run that was set aside comes back."""
    earlier = folder.earlier
    if not earlier.holds_a_run:
        yield
        return
    try:
        yield
    except SuperqodeOptError as error:
        if journal.has_results:
            raise type(error)(f"The earlier run is kept in {earlier.path} until this one ends.\n{error}") from error
        journal.close()
        folder.clear()
        _move(earlier, folder)
        _discard(earlier)
        # The error's own advice is about a run that is now gone.
        cause = "Stopped." if isinstance(error, CancelledError) else error.__cause__ or error
        raise type(error)(f"{cause}\nThe earlier run in {folder.path} is as it was.") from error
    _discard(earlier)


def _discard(earlier: RunFolder) -> None:
    """The user's draft is kept, under a name that `skills revise` will not take for a draft of the new run."""
    earlier.clear()
    if earlier.draft.exists():
        places = (earlier.path.with_name(f"earlier-draft-{number}") for number in count(1))
        earlier.draft.rename(next(place for place in places if not place.exists()))
    with suppress(OSError):  # Whatever else is in there is the user's.
        earlier.path.rmdir()


def _move(source: RunFolder, target: RunFolder) -> None:
    target.path.mkdir(exist_ok=True)
    for part in source.parts:
        if part.exists():
            part.rename(target.path / part.name)
