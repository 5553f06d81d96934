"""The record of everything that a run has paid for, written a line at a time as each call ends."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, write_atomically
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage

JOURNAL_VERSION = 2
"""A line of version 1 reads as one of version 2 whose rollout is no longer in the store."""

Phase = Literal["baseline", "search", "winner", "reruns", "proof", "proof_reruns", "confirm"]
"""What a rollout is charged to."""
Value = TypeVar("Value")
_StoredPhase = Annotated[Phase | None, Field(alias="pot")]
RolloutKey = tuple[str, str, str]
"""The arm's key, the task's id and the sample's name."""


@dataclass(frozen=True, slots=True)
class RolloutEntry:
    key: RolloutKey
    outcome: Outcome
    phase: _StoredPhase
    """What paid for it. None where an earlier command did."""
    regraded: bool = False
    """An earlier command paid for the rollout, and this one for the judge."""
    type: Literal["rollout"] = "rollout"


@dataclass(frozen=True, slots=True)
class ProposalEntry:
    key: str
    transcript: Transcript
    type: Literal["proposal"] = "proposal"


@dataclass(frozen=True, slots=True)
class UnfinishedEntry:
    """A rollout that spent something and gave no outcome."""

    key: RolloutKey
    usage: Usage
    """The calls that were answered before an outage."""
    phase: _StoredPhase = None
    """Where it counts as a rollout: it was lost with a worker, or it waits for its grades."""
    unseen_cost: float = 0.0
    """The most that a lost one can have cost."""
    rollout: str = ""
    """Its name in the store, where only its grading failed."""
    type: Literal["unfinished"] = "unfinished"


@dataclass(frozen=True, slots=True)
class JudgeEntry:
    """Calls of the judge that belong to no one rollout."""

    usage: Usage
    pair: str = ""
    preference: Preference | None = None
    type: Literal["judge"] = "judge"


Entry = RolloutEntry | ProposalEntry | UnfinishedEntry | JudgeEntry
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class Journal:
    """With no file, it remembers for this process alone."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._whole_bytes = 0
        """Of its file as it was read, up to a torn line."""
        self.name = ""
        """What the store knows its run by. Empty with no file."""
        self._counted: set[str] = set()
        self.outcomes: dict[RolloutKey, Outcome] = {}
        self.proposals: dict[str, Transcript] = {}
        self.preferences: dict[str, Preference] = {}
        self.paid: Counter[Phase] = Counter()
        self.cached = 0
        self.cut_off = 0
        self.lost: Counter[RolloutKey] = Counter()
        self.unseen_cost = 0.0
        self._payers_of_errors: dict[RolloutKey, Phase | None] = {}
        self.task_usage = Usage()
        self.judge_usage = Usage()
        self.proposer_usage = Usage()

    @classmethod
    def create(cls, path: Path, header: Mapping[str, Any]) -> "Journal":
        first_line = {"journal_version": JOURNAL_VERSION, **header, "id": uuid.uuid4().hex}
        write_atomically(path, json.dumps(first_line) + "\n")
        return cls.reopen(path)

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """It writes nothing, so the journal's run may still be going."""
        journal = cls()
        journal.name = digest(json.dumps(read_header(path)))
        with path.open("rb") as file:
            journal._whole_bytes = len(file.readline())
            for number, line in enumerate(file, start=2):
                if not line.endswith(b"\n"):
                    break  # Torn by a kill or a full disk. That one call is made again.
                try:
                    journal._absorb(_ENTRY.validate_json(line))
                except ValidationError:
                    raise InputError.at(path, f"line {number}", "is damaged. Delete that line to resume.") from None
                journal._whole_bytes += len(line)
        return journal

    @classmethod
    def reopen(cls, path: Path) -> "Journal":
        journal = cls.read(path)
        os.truncate(path, journal._whole_bytes)
        journal._file = path.open("ab", buffering=0)
        return journal

    def add(self, entry: Entry) -> None:
        line = to_json(_ENTRY, entry)
        if b"?" in line:  # It may stand for what could not be written, and a resume must see the same.
            entry = _ENTRY.validate_json(line)
        if self._file:
            _append(self._file, line + b"\n")
        self._absorb(entry)

    def forget_errors(self, *, besides: Collection[Phase]) -> None:
        """Let the rollouts that ended in an error run again, unless those phases paid. They still count as spent."""
        for key, phase in self._payers_of_errors.items():
            if phase not in besides and key in self.outcomes and self.outcomes[key].status == "error":
                del self.outcomes[key]

    @property
    def has_results(self) -> bool:
        """Whether a resume would save anything."""
        return bool(self.proposals) or any(outcome.status != "error" for outcome in self.outcomes.values())

    @property
    def cost(self) -> float | None:
        return (self.task_usage + self.judge_usage + self.proposer_usage).cost

    def close(self) -> None:
        if self._file:
            self._file.close()

    def counts(self, rollout: str) -> bool:
        """Whether the rollout of this name is already among what was spent."""
        return rollout in self._counted

    def _absorb(self, entry: Entry) -> None:
        if isinstance(entry, ProposalEntry):
            self.proposals[entry.key] = entry.transcript
            self.proposer_usage += entry.transcript.usage
        elif isinstance(entry, JudgeEntry):
            self.judge_usage += entry.usage
            if entry.preference:
                self.preferences[entry.pair] = entry.preference
        elif isinstance(entry, UnfinishedEntry):
            self._absorb_unfinished(entry)
        else:
            self._absorb_outcome(entry)

    def _absorb_unfinished(self, entry: UnfinishedEntry) -> None:
        self.task_usage += entry.usage
        self.unseen_cost += entry.unseen_cost
        if entry.phase is None:
            return
        self.paid[entry.phase] += 1
        if entry.rollout:
            self._counted.add(entry.rollout)
        else:
            self.lost[entry.key] += 1

    def _absorb_outcome(self, entry: RolloutEntry) -> None:
        outcome = entry.outcome
        self.outcomes[entry.key] = outcome
        if outcome.judge_usage and (entry.phase or entry.regraded):
            self.judge_usage += outcome.judge_usage
        if outcome.status == "error":
            self._payers_of_errors[entry.key] = entry.phase
        if self.counts(outcome.rollout):
            return
        if outcome.rollout:
            self._counted.add(outcome.rollout)
        self.cut_off += outcome.cut_off
        if entry.phase is None:
            self.cached += 1
        else:
            self.paid[entry.phase] += 1
            self.task_usage += outcome.usage


def to_json(codec: TypeAdapter[Value], value: Value) -> bytes:
    try:
        return codec.dump_json(value, by_alias=True)
    except ValueError:  # Half a surrogate pair, which no file or report can hold.
        return json.dumps(codec.dump_python(value, by_alias=True), ensure_ascii=False).encode(errors="replace")


def _append(file: BinaryIO, line: bytes) -> None:
    """All of the line or none, so that one written after a full disk has eased does not follow half of another."""
    start = file.seek(0, os.SEEK_END)
    try:
        while line:
            line = line[file.write(line) :]
    except BaseException:
        file.truncate(start)
        raise


def read_header(path: Path) -> dict[str, Any]:
    """The first line: what the run was started with."""
    try:
        with path.open("rb") as file:
            header: dict[str, Any] = json.loads(file.readline())
        version = int(header["journal_version"])
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError.at(path, None, "is not a journal that can be resumed. Start a new run.") from None
    if version > JOURNAL_VERSION:
        raise InputError.at(path, None, f"has format version {version}, which needs a newer superqode-opt. Upgrade.")
    return header
