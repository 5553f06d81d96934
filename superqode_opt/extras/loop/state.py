"""A loop's state, which is one JSON document that is replaced whole under a lock, and where the loop stands by it."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import ge
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ConfigDict, Field, model_validator

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import MEGABYTE, make_ignored_folder, remove_drafts, run_git, write_atomically
from superqode_opt.core.fitting import read_versioned
from superqode_opt.core.outcome import Merit, Outcome, Status, merit

SCHEMA_VERSION = 1
MAX_STATE_BYTES = 500 * MEGABYTE
LOCK_SECONDS = 60
PLATEAU = 3
_ROUNDING = 1e-9
"""0.57 - 0.56 is a gain of 0.01, though not in floating point."""


class _Stored(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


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
    traces: list[Trace]
    """One for each task, in their order."""


class LoopState(_Stored):
    schema_version: int = SCHEMA_VERSION
    loop_id: str
    objective: str
    seed_path: str
    rules: StopRules
    tasks: dict[str, str] = Field(min_length=1)
    """For each task, its example as JSON."""
    candidates: list[LoopCandidate] = Field(min_length=1)
    evaluations: list[Evaluation] = []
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

    @property
    def pending(self) -> list[int]:
        return sorted(set(range(len(self.candidates))) - set(self.latest))

    def candidate(self, number: int) -> LoopCandidate:
        if number >= len(self.candidates):
            raise InputError(f"There is no candidate {number}. The last is {len(self.candidates) - 1}.")
        return self.candidates[number]


def read_state(path: Path) -> LoopState:
    """This needs no lock, since a write is atomic."""
    _require(path)
    remedy = "Check that --state names a state file of `loop`, and undo any edit to it."
    state: LoopState = read_versioned(path, LoopState, SCHEMA_VERSION, remedy, key="schema_version")
    return state


def _require(path: Path) -> None:
    if not path.is_file():
        raise InputError.at(path, None, "does not exist. Check --state, or run `loop init` first.")
    if path.stat().st_size > MAX_STATE_BYTES:
        raise InputError.at(path, None, f"is over {MAX_STATE_BYTES // MEGABYTE} MB, as no state is. Check --state.")


def write_state(path: Path, state: LoopState) -> None:
    """The caller holds the lock."""
    text = state.model_dump_json(indent=1) + "\n"
    if len(text.encode()) > MAX_STATE_BYTES:
        problem = f"would pass {MAX_STATE_BYTES // MEGABYTE} MB. Export the best, and start a new loop from it."
        raise InputError.at(path, None, problem)
    _keep_out_of_git(path.resolve())
    remove_drafts(path.resolve())
    write_atomically(path, text)


def _keep_out_of_git(path: Path) -> None:
    """The state holds examples and all that the evaluator said, and lies among the user's own files."""
    try:
        found = run_git(path.parent, "rev-parse", "--show-prefix", "--git-path", "info/exclude")
    except FileNotFoundError:
        return
    if found.returncode:  # It is in no repository.
        return
    prefix, exclude = os.fsdecode(found.stdout).splitlines()
    try:
        _add_rules(path.parent / exclude, prefix, path.name)
    except OSError:  # An agent's sandbox may keep `.git` read-only.
        _add_rules(path.with_name(".gitignore"), "", path.name)


def _add_rules(file: Path, folder: str, name: str) -> None:
    """Has git ignore the file of that name, and what a kill may leave of writing it."""
    escaped = re.sub(r"([\\*?\[ ])", r"\\\1", f"\n/{folder}{name}\n/{folder}.{name}.")
    rules = os.fsencode(f"{escaped}*\n")
    if not file.exists() or rules not in file.read_bytes():
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(rules)


def companion(path: Path, name: str) -> Path:
    """A lock or a journal, in a folder beside the state that git ignores."""
    real = path.resolve()
    return make_ignored_folder(real.with_name(f".{real.name}.locks")) / name


@contextmanager
def locked(path: Path, *, creating: bool = False) -> Iterator[None]:
    if not creating:
        _require(path)
    try:
        with FileLock(companion(path, "state"), timeout=LOCK_SECONDS):
            yield
    except Timeout:
        raise SuperqodeOptError(f"Another command has held {path} for {LOCK_SECONDS} s. Try again.") from None


def claim(path: Path, state: LoopState, asked: int | None, claims: ExitStack) -> LoopCandidate:
    """The candidate that this process alone may now evaluate. The claim lapses if the process dies."""
    wanted = state.pending[::-1] if asked is None else [state.candidate(asked).id]
    for number in wanted:
        with suppress(Timeout):
            claims.enter_context(FileLock(companion(path, f"candidate-{number}"), blocking=False))
            return state.candidates[number]
    if wanted:
        raise InputError(f"Another `loop eval` is running candidate {wanted[0]}. Wait for it, then see `loop status`.")
    raise InputError("Every candidate has been evaluated. Add one with `loop mutate`, or give --candidate-id.")


@dataclass(frozen=True, slots=True)
class CandidateRow:
    id: int
    parent: int | None
    why: str
    score: float | None = None
    """None until it is evaluated."""
    errors: int = 0


class LoopStatus:
    """Its attributes are the keys of `loop status --json`."""

    def __init__(self, state: LoopState) -> None:
        latest = state.latest
        merits = {number: merit(trace.outcome for trace in each.traces) for number, each in latest.items()}
        ran = [number for number in merits if -merits[number].minus_errors < len(state.tasks)]
        ranked = sorted(ran, key=lambda number: (merits[number], -number), reverse=True)
        best = merits[ranked[0]] if ranked else None
        self.schema_version = state.schema_version
        self.objective = state.objective
        self.iteration = len(merits.keys() - {0})
        """How many candidates besides the seed have been evaluated."""
        self.task_count = len(state.tasks)
        self.best_id = next(iter(ranked), None)
        self.best_score = best and best.score
        self.best_by_task = _leaders(list(state.tasks), {number: latest[number] for number in ranked})
        wins = Counter(number for numbers in self.best_by_task.values() for number in numbers)
        children = Counter(state.candidates[number].parent for number in merits)
        self.pareto_frontier = [number for number in ranked if number in wins]
        # Each gets turns in proportion to the tasks that it leads, as in GEPA, but with no dice.
        self.next_parent = max(self.pareto_frontier, key=lambda each: wins[each] / (1 + children[each]), default=0)
        self.pending = state.pending
        reasons = _stop_reasons(list(merits.values()), best, self.iteration, state.rules)
        self.stop_reasons = [{"rule": rule, "message": message} for rule, message in reasons]
        self.should_stop = bool(self.stop_reasons)
        self.warnings = list(_warnings(state, merits.get(0)))
        self.candidates = [_row(candidate, merits.get(candidate.id)) for candidate in state.candidates]


def _row(candidate: LoopCandidate, own: Merit | None) -> CandidateRow:
    if own is None:
        return CandidateRow(candidate.id, candidate.parent, candidate.why)
    return CandidateRow(candidate.id, candidate.parent, candidate.why, own.score, -own.minus_errors)


def _leaders(tasks: list[str], ranked: Mapping[int, Evaluation]) -> dict[str, list[int]]:
    """For each task, who scores best on it, of the candidates that no other matches or beats everywhere."""
    kept: dict[int, list[Merit]] = {}
    for number, evaluation in ranked.items():  # The best first, so only an earlier one can dominate.
        row = [merit([trace.outcome]) for trace in evaluation.traces]
        if not any(all(map(ge, other, row)) for other in kept.values()):
            kept[number] = row
    leaders = {}
    for index, task in enumerate(tasks):
        top = max((row[index] for row in kept.values()), default=None)
        leaders[task] = [number for number, row in kept.items() if row[index] == top and not row[index].minus_errors]
    return leaders


def _stop_reasons(
    history: list[Merit], best: Merit | None, iteration: int, rules: StopRules
) -> Iterator[tuple[str, str]]:
    if rules.target is not None and best and not best.minus_errors and best.score >= rules.target - _ROUNDING:
        yield "target", f"the best score has reached the target of {rules.target:g}"
    if rules.max_iterations is not None and iteration >= rules.max_iterations:
        yield "max_iterations", f"--max-iterations {rules.max_iterations} is used up"
    records = list(accumulate(history, max))[-PLATEAU - 1 :]
    if len(records) <= PLATEAU or records[0].minus_errors != records[-1].minus_errors:
        return
    if records[0] == records[-1]:
        yield "plateau", f"the last {PLATEAU} candidates did not beat the best"
    elif all(after.score - before.score < rules.min_gain - _ROUNDING for before, after in pairwise(records)):
        yield "small_gains", f"each of the last {PLATEAU} candidates gained under {rules.min_gain:g}"


def _warnings(state: LoopState, seed: Merit | None) -> Iterator[str]:
    if seed and seed.minus_errors:
        where = f" on {-seed.minus_errors} of {len(state.tasks)} tasks" if len(state.tasks) > 1 else ""
        yield (
            f"THE EVALUATOR FAILED ON THE SEED{where}, so any candidate that runs will beat it. If the evaluator is "
            "at fault, fix it and run `loop eval --candidate-id 0`."
        )
    if len({evaluation.evaluator for evaluation in state.latest.values()}) > 1:
        yield "The scores come from different evaluator commands. `loop eval --candidate-id N` scores one again."
