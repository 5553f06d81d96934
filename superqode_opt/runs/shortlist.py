"""What a search leaves for the gate. It is stored, so that a run which is taken up again replays no search."""

from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.fitting import as_json, read_versioned
from superqode_opt.experiment.experiment import Checkpoint
from superqode_opt.experiment.journal import Journal
from superqode_opt.runs.passages import PassageRow
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.store import read_record
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.candidate import Edit

SHORTLIST_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    version: int = SHORTLIST_VERSION
    finalists: tuple[tuple[Edit, ...], ...]
    """The edits of each, with the most promising first."""
    pruned: bool = False
    """The first finalist is the second without its idle edits."""
    credit: tuple[tuple[Edit, tuple[str, ...]], ...] = ()
    """Edits with the tasks that the search saw them fix. It only says where to look for their evidence."""
    stop_reason: str
    diagnosis: str = ""
    notes: tuple[str, ...] = ()
    asked_for: tuple[str, ...] = ()
    """The files that the proposer wanted to edit."""
    passages: tuple[PassageRow, ...] = ()
    """What a shrink found each passage of the baseline to be worth."""
    history: tuple[LedgerEntry, ...] = ()
    history_ids: Mapping[str, int] = field(default_factory=dict)
    """The place of each version in `history`, by its digest."""
    checkpoint: Checkpoint | None = None
    """Where the experiment stood when the search ended."""


def write_shortlist(folder: RunFolder, shortlist: Shortlist) -> None:
    write_atomically(folder.shortlist, as_json(shortlist) + "\n")


def read_shortlist(folder: RunFolder) -> Shortlist | None:
    """None where the search has not ended."""
    if not folder.shortlist.exists():
        return None
    shortlist: Shortlist = read_versioned(folder.shortlist, Shortlist, SHORTLIST_VERSION, "Delete it, and resume.")
    return shortlist


def recover_shortlist(folder: RunFolder) -> None:
    """Releases up to record version 2 stored no finalists. Their winner and their trade stand in for them."""
    if folder.shortlist.exists():
        return
    with suppress(InputError):
        record = read_record(folder)
        sides = [side for side in (record.traded(), record) if side.edits]
        if not sides:
            return
        with closing(Journal.reopen(folder.journal)) as journal:
            first_pass = tuple(key for key in journal.outcomes if key[2].isdigit())
            taken = {phase: journal.paid[phase] for phase in ("baseline", "search")}
        ids = {record.candidate.baseline.digest: 0}
        for entry in record.candidates:
            if entry.fate == "staged":
                ids[record.candidate.snapshot.digest] = entry.id
        shortlist = Shortlist(
            finalists=tuple(dict.fromkeys(side.candidate.edits for side in sides)),
            credit=tuple((each.edit, each.fixes) for side in sides for each in side.edits),
            stop_reason=record.stop_reason,
            diagnosis=record.diagnosis,
            passages=record.passages,
            history=record.candidates,
            history_ids=ids,
            checkpoint=Checkpoint(first_pass, taken),  # type: ignore[arg-type]
        )
        write_shortlist(folder, shortlist)
