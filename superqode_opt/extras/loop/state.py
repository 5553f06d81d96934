"""The state file of `loop`: one JSON document, replaced whole under a lock."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import MEGABYTE, make_ignored_folder, read_plain, write_atomically
from superqode_opt.core.outcome import Outcome, Status
from superqode_opt.core.text import one_line

SCHEMA_VERSION = 1
MAX_STATE_BYTES = 500 * MEGABYTE
LOCK_SECONDS = 60


class _Stored(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class StopRules(_Stored):
    target: float | None = None
    max_iterations: int | None = None
    min_gain: float = 0.01


class LoopCandidate(_Stored):
    id: int
    parent: int | None
    why: str = ""
    text: str


class Trace(_Stored):
    task: str
    status: Status
    score: float
    diagnostics: str

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.task, self.status, self.score, self.diagnostics)


class Evaluation(_Stored):
    candidate: int
    evaluator: str
    """A digest: the command itself may hold a key."""
    traces: tuple[Trace, ...]
    """One for each task, in their order."""


class LoopState(_Stored):
    schema_version: int = SCHEMA_VERSION
    loop_id: str
    objective: str
    seed_path: str
    rules: StopRules
    tasks: dict[str, str] = Field(min_length=1)
    """For each task, its example as JSON."""
    candidates: tuple[LoopCandidate, ...] = Field(min_length=1)
    evaluations: tuple[Evaluation, ...] = ()
    """In the order that they finished. A candidate's latest one counts."""

    @model_validator(mode="after")
    def _hangs_together(self) -> "LoopState":
        ids = range(len(self.candidates))
        if [candidate.id for candidate in self.candidates] != list(ids):
            raise ValueError("candidates are not numbered from 0")
        for evaluation in self.evaluations:
            if evaluation.candidate not in ids or [trace.task for trace in evaluation.traces] != list(self.tasks):
                raise ValueError("an evaluation fits no candidate or other tasks")
        return self

    @property
    def latest(self) -> dict[int, Evaluation]:
        """For each candidate that has been evaluated, in the order of their first evaluations."""
        return {evaluation.candidate: evaluation for evaluation in self.evaluations}

    def candidate(self, number: int) -> LoopCandidate:
        if not 0 <= number < len(self.candidates):
            raise InputError(f"There is no candidate {number}. The last is {len(self.candidates) - 1}.")
        return self.candidates[number]

    @property
    def pending(self) -> list[int]:
        return sorted(set(range(len(self.candidates))) - set(self.latest))


@dataclass(frozen=True, slots=True)
class StateFile:
    path: Path

    def read(self) -> LoopState:
        """Needs no lock, since a write is atomic."""
        self._require()
        try:
            data = json.loads(read_plain(self.path, MAX_STATE_BYTES))
        except (ValueError, RecursionError):
            data = None
        version = data.get("schema_version") if isinstance(data, dict) else None
        if not isinstance(version, int):
            raise InputError.at(self.path, None, "is not a state file of `loop`. Check --state, or run `loop init`.")
        if version != SCHEMA_VERSION:
            problem = f"has version {version}, and this release reads {SCHEMA_VERSION}. Upgrade superqode-opt."
            raise InputError.at(self.path, None, problem)
        try:
            return LoopState.model_validate(data)
        except ValidationError as error:
            fault = error.errors()[0]
            problem = f"is damaged ({one_line(fault['msg'])}). Undo the edit, or run `loop init --force`."
            raise InputError.at(self.path, ".".join(map(str, fault["loc"])), problem) from None

    def write(self, state: LoopState) -> None:
        """Only inside `locked`."""
        text = state.model_dump_json(indent=1) + "\n"
        if len(text.encode()) > MAX_STATE_BYTES:
            problem = f"would pass {MAX_STATE_BYTES // MEGABYTE} MB. Export the best, and start a new loop from it."
            raise InputError.at(self.path, None, problem)
        write_atomically(self.path, text)

    @contextmanager
    def locked(self, *, creating: bool = False) -> Iterator[None]:
        if not creating:
            self._require()
        lock = self._lock("state")
        try:
            lock.acquire(timeout=LOCK_SECONDS)
        except Timeout:
            raise SuperqodeOptError(f"Another command has held {self.path} for {LOCK_SECONDS} s. Try again.") from None
        try:
            yield
        finally:
            lock.release()

    def claim(self, candidate: int) -> FileLock | None:
        """The held right to evaluate that candidate, or None if it is taken. It lapses if its process dies."""
        lock = self._lock(f"candidate-{candidate}")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def journal(self, candidate: int) -> Path:
        """Where the holder of its claim keeps each example's result, until they are all in the state."""
        return self._beside(f"candidate-{candidate}.jsonl")

    def _require(self) -> None:
        if not self.path.exists():
            raise InputError.at(self.path, None, "does not exist. Check --state, or run `loop init` first.")

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._beside(name))

    def _beside(self, name: str) -> Path:
        real = self.path.resolve()
        return make_ignored_folder(real.with_name(f".{real.name}.locks")) / name
