"""The record of everything that a run has paid for, written a line at a time as each call ends."""

import json
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Literal

from pydantic import Field, TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.budget import Phase

JOURNAL_VERSION = 1

_StoredPhase = Annotated[Phase | None, Field(alias="pot")]
RolloutKey = tuple[str, str, str]
"""The arm's key, the task's id and the sample's name."""


@dataclass(frozen=True, slots=True)
class RolloutEntry:
    key: RolloutKey
    outcome: Outcome
    phase: _StoredPhase
    """What paid for it. None where it came from an earlier run's cache."""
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
    """Where it was lost with a worker, and so counts as a rollout."""
    unseen_cost: float = 0.0
    """The most that a lost one can have cost."""
    type: Literal["unfinished"] = "unfinished"


Entry = RolloutEntry | ProposalEntry | UnfinishedEntry
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="type")])


class Journal:
    """With no file, it remembers for this process alone."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file = file
        self.outcomes: dict[RolloutKey, Outcome] = {}
        self.proposals: dict[str, Transcript] = {}
        self.paid: Counter[Phase] = Counter()
        self.cached = self.cut_off = 0
        self.lost: Counter[RolloutKey] = Counter()
        self.unseen_cost = 0.0
        self._payers_of_errors: dict[RolloutKey, Phase] = {}
        self.task_usage = self.judge_usage = self.proposer_usage = Usage()

    @classmethod
    def create(cls, path: Path, header: Mapping[str, Any]) -> "Journal":
        write_atomically(path, json.dumps({"journal_version": JOURNAL_VERSION, **header}) + "\n")
        return cls(path.open("ab", buffering=0))

    @classmethod
    def reopen(cls, path: Path) -> "Journal":
        read_header(path)
        journal = cls()
        with path.open("r+b") as file:
            whole = len(file.readline())
            for number, line in enumerate(file, start=2):
                if not line.endswith(b"\n"):
                    break  # Torn by a kill or a full disk. That one call is made again.
                try:
                    journal._absorb(_ENTRY.validate_json(line))
                except ValidationError:
                    raise InputError.at(path, f"line {number}", "is damaged. Delete that line to resume.") from None
                whole += len(line)
            file.truncate(whole)
        journal._file = path.open("ab", buffering=0)
        return journal

    def add(self, entry: Entry) -> None:
        try:
            line = _ENTRY.dump_json(entry, by_alias=True)
        except ValueError:  # Half a surrogate pair, which no file or report can hold.
            line = json.dumps(_ENTRY.dump_python(entry, by_alias=True), ensure_ascii=False).encode(errors="replace")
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

    def _absorb(self, entry: Entry) -> None:
        if isinstance(entry, ProposalEntry):
            self.proposals[entry.key] = entry.transcript
            self.proposer_usage += entry.transcript.usage
            return
        if isinstance(entry, UnfinishedEntry):
            self.task_usage += entry.usage
            self.unseen_cost += entry.unseen_cost
            if entry.phase:
                self.paid[entry.phase] += 1
                self.lost[entry.key] += 1
            return
        self.outcomes[entry.key] = entry.outcome
        self.cut_off += entry.outcome.cut_off
        if entry.phase is None:
            self.cached += 1
            return
        self.paid[entry.phase] += 1
        if entry.outcome.status == "error":
            self._payers_of_errors[entry.key] = entry.phase
        self.task_usage += entry.outcome.usage
        if entry.outcome.judge_usage:
            self.judge_usage += entry.outcome.judge_usage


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
