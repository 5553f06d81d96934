"""What a run stores beside its record, and taking a finished run up again from all of that."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, make_ignored_folder, shown_path, write_atomically
from superqode_opt.core.fitting import as_json, read_versioned
from superqode_opt.core.text import listing, trim
from superqode_opt.experiment.experiment import Checkpoint
from superqode_opt.experiment.journal import JOURNAL_VERSION, Journal, read_header
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.adoption import Adoption, adoptions
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import RunRecord, read_record
from superqode_opt.runs.rows import STORED_CHARACTERS, PassageRow
from superqode_opt.runs.run_folder import RUNS, RunFolder, all_runs, find_run, reference_to
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.candidate import Edit
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import Artifact, Skill, parse_skill, with_folder
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import check_ids

RULINGS_VERSION = 1
SHORTLIST_VERSION = 1
_HELD_OUT_USES = "held-out-uses.jsonl"
"""Which held-out prompts each run was proved on. It outlives the runs, so `--force` does not reset the count."""

Options = TypeVar("Options", bound=PipelineOptions)


@dataclass(frozen=True)
class RunHeader:
    """The journal's first line."""

    command: tuple[str, ...]
    name: str
    created: datetime
    options: dict[str, Any]
    inputs: dict[str, str]
    search_rollouts: int
    started: datetime | None = None
    """`created` to the microsecond, which orders the runs of one second."""
    journal_version: int = JOURNAL_VERSION

    def options_as(self, kind: type[Options]) -> Options:
        return TypeAdapter(kind).validate_python(self.options)


def header_of(folder: RunFolder) -> RunHeader:
    try:
        return TypeAdapter(RunHeader).validate_python(read_header(folder.journal))
    except ValidationError:
        raise InputError.at(folder.journal, "line 1", "is damaged. Start a new run.") from None


@dataclass(frozen=True)
class _RulingsFile:
    version: int
    rulings: tuple[Ruling, ...]


def read_rulings(folder: RunFolder) -> tuple[Ruling, ...]:
    if not folder.rulings.exists():
        return ()
    remedy = "Delete it, and rule again with `skills overrule`."
    stored: _RulingsFile = read_versioned(folder.rulings, _RulingsFile, RULINGS_VERSION, remedy)
    return stored.rulings


def write_rulings(folder: RunFolder, rulings: Sequence[Ruling]) -> None:
    write_atomically(folder.rulings, as_json(_RulingsFile(RULINGS_VERSION, tuple(rulings))) + "\n")


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    """What a search leaves for the gate. It is stored, so that a run which is taken up again replays no search."""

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


def note_use(root: Path, folder: RunFolder, prompts: Sequence[str]) -> int:
    """Note that the run was proved on these prompts, and count the others that were proved on at least half of them."""
    file = make_ignored_folder(root / RUNS) / _HELD_OUT_USES
    uses = {}
    for line in file.read_bytes().splitlines() if file.exists() else ():
        with suppress(ValueError, KeyError, TypeError):  # A line that a crash tore.
            use = json.loads(line)
            uses[use["run"]] = set(use["prompts"])
    ours = _digests(prompts)
    if _name(folder) not in uses:
        with file.open("a", encoding="utf-8") as opened:
            opened.write(f"\n{json.dumps({'run': _name(folder), 'prompts': sorted(ours)})}")
    for other in all_runs(root):
        if _name(other) not in uses:  # The first release kept no such file.
            with suppress(InputError):
                rows = read_record(other).tasks
                uses[_name(other)] = _digests([row.prompt for row in rows if row.split == "held-out"])
    uses.pop(_name(folder), None)
    return sum(2 * len(ours & theirs) >= len(ours) for theirs in uses.values())


def _name(folder: RunFolder) -> str:
    """It stays when the folder moves, and changes when `--force` puts another run there."""
    return f"{folder.started:.6f}"


def _digests(prompts: Sequence[str]) -> set[str]:
    return {digest(trim(prompt, STORED_CHARACTERS))[:12] for prompt in prompts}


def file_digests(artifact: Artifact) -> dict[str, str | None] | None:
    if not isinstance(artifact, Skill) or artifact.folder is None:
        return None
    measured = {path: file.digest[:16] for path, file in artifact.files.items()}
    return {**dict.fromkeys(sorted(artifact.on_disk)), **measured}


@dataclass(frozen=True)
class FinishedRun:
    folder: RunFolder
    record: RunRecord
    root: Path
    """The root that the user gave, or the working folder."""

    @classmethod
    def find(cls, root: Path, run: str | Path) -> "FinishedRun":
        folder = find_run(root, run)
        return cls(folder, read_record(folder), root)

    @property
    def reference(self) -> list[str]:
        return reference_to(self.folder, self.root)

    @cached_property
    def header(self) -> RunHeader:
        return header_of(self.folder)

    @cached_property
    def project(self) -> Path:
        """Where the run's live file belongs now: the project may have been moved or copied since."""
        root = self.root
        place = self.folder.path.resolve()
        if place.parent == (root / RUNS).resolve():
            return root
        if place.parent.parts[-len(RUNS.parts) :] == RUNS.parts:
            return place.parents[len(RUNS.parts)]
        first_root = Path(self.record.metadata.root)
        is_here = place.is_relative_to(root.resolve()) and (root / (self.record.live_path or "")).exists()
        return root if is_here or not first_root.is_dir() else first_root

    @property
    def live_path(self) -> Path:
        return self.project / (self.record.live_path or "")

    @property
    def tasks_path(self) -> Path:
        return self.project / self.record.metadata.tasks_file

    @cached_property
    def adoption(self) -> Adoption | None:
        """None where the run was never adopted, or was rolled back."""
        standing = [each for each in adoptions(self.project) if each.stands_for(self.record.name, self.record.created)]
        return standing[-1] if standing else None

    def options(self, kind: type[Options]) -> Options:
        """Its options, for the project where it is now. That moves between CI and a checkout."""
        stored = self.header.options_as(kind)
        first_root = Path(self.record.metadata.root)
        changes: dict[str, Any] = {}
        for name, value in vars(stored).items():
            is_place = isinstance(value, Path) or (name in ("skill", "baseline", "candidate") and value)
            if is_place and Path(value).is_absolute() and Path(value).resolve().is_relative_to(first_root):
                inside = Path(value) if Path(value).is_relative_to(first_root) else Path(value).resolve()
                changes[name] = type(value)(self.project.absolute() / inside.relative_to(first_root))
        changes |= {"root": self.project, "allow_regressions": self.record.metadata.allow_regressions}
        return replace(stored, **changes)

    def baseline(self, bounds: Bounds) -> Skill:
        """The record holds the files that the run changed. The others are taken as they are now."""
        live = with_folder(parse_skill(self.record.baseline_text, self.live_path, bounds), self.project)
        changed = {edit.file for edit in self.record.edits}
        untouched = {path: file for path, file in live.files.items() if path not in changed}
        return replace(live, files=dict(sorted((untouched | self.record.baseline_files).items())))

    def drift(self) -> list[str]:
        """Warn of what has changed in the project since the run, so that its results may not hold."""
        return [*self._changed_files(), *self._new_checks()]

    def _changed_files(self) -> Iterator[str]:
        """Only those that the run leaves alone. A change to one that it edits is a conflict, which is refused."""
        record = self.record
        then = record.file_digests
        if then is None or record.live_path is None:
            return
        try:
            now = file_digests(with_folder(parse_skill(record.baseline_text, self.live_path), self.project)) or {}
        except InputError as error:
            yield f"The skill's folder cannot be compared with what this run measured. {error}"
            return
        changed = []
        for path in sorted({*then, *now} - {edit.file for edit in record.edits}):
            if path not in then and now[path]:
                changed.append(f"{path} (new)")
            elif then.get(path) and then[path] != now.get(path):
                changed.append(f"{path} ({'changed' if path in now else 'removed'})")
        if changed:
            named = listing(changed)
            yield f"The skill's other files have changed since this run, so its results may not hold: {named}."

    def _new_checks(self) -> Iterator[str]:
        record = self.record
        names_its_checks = any(row.checks for row in record.tasks)  # An open scale has none, nor has record version 1.
        if not (record.edits and names_its_checks) or record.kind == "descriptions":  # Those have several task files.
            return
        try:
            task_file = load_tasks(self.tasks_path)
        except InputError:  # A project may keep its tasks elsewhere, or no longer.
            return
        if task_file.fingerprint == self.folder.header.get("inputs", {}).get("tasks"):
            return
        faced = {row.id: {check.id for check in row.checks} for row in record.tasks}
        if unfaced := [task.id for task in task_file.tasks if set(check_ids(task)) - faced.get(task.id, set())]:
            yield (
                f"{shown_path(task_file.path)} now has checks that this change has not faced, in {listing(unfaced)}. "
                "To test it on them, give its file to `skillopt check` as the --candidate."
            )
