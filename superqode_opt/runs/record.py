"""The run record, `report.json`: the one source for every report and view of a run."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import PurePath

from superqode_opt.core.scale import Scale
from superqode_opt.core.usage import Usage
from superqode_opt.gate.comparison import Verdict
from superqode_opt.gate.decision import Advice
from superqode_opt.gate.loss import Loss
from superqode_opt.runs.open_results import ScoreTotals
from superqode_opt.runs.options import OUTSIDE
from superqode_opt.runs.passages import PassageRow
from superqode_opt.runs.results import Fresh, TaskRow, Totals, Trial
from superqode_opt.runs.triggering import TriggeringChange
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.candidate import Candidate, Edit, Origin
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

SCHEMA_VERSION = 2
"""Adds edits to other files. A run with none is written as version 1, which the first release can read."""


@dataclass(frozen=True)
class EditRecord:
    number: int
    """From 1, in the order of the text. `skills adopt --edits` takes these."""
    start: int
    end: int
    """It replaces its file's lines from `start` up to `end`, counted from 0."""
    removed: str
    text: str
    why: str
    origin: Origin
    example_of: str | None
    fixes: tuple[str, ...]
    """Tasks that do worse without it, on samples that did not choose it. None unless the gain held as a whole."""
    tested: int
    """Tasks that were run without it. In older records, with none, `fixes` is the search's own credit."""
    tokens: int
    """About how many it adds to each prompt."""
    expected_phrases: tuple[str, ...]
    """Texts that a check looks for and that the edit spells out."""
    file: str = ""
    """Its path in the skill's folder."""
    beside: bool = False
    """That is not the main file."""
    whole: File | None = None
    removes_file: bool = False
    code: bool = False
    """The file is one that may be run."""
    fresh: Fresh | None = None
    """Without it and with it."""
    trials: tuple[Trial, ...] = ()
    """The outputs for the first few of `fixes`."""

    @property
    def edit(self) -> Edit:
        path = self.file if self.beside else MAIN
        said = (self.start, self.end, self.text, self.why, self.origin, self.example_of)
        return Edit(*said, path, self.whole, self.removes_file)


@dataclass(frozen=True)
class BoundsCheck:
    ok: bool
    errors: tuple[str, ...]
    edit_hunks: int
    changed_lines: int
    candidate_bytes: int


@dataclass(frozen=True)
class BlockedGain:
    """A candidate that scored higher than what is staged, but that the gate stopped."""

    held_in: Totals
    diff: str
    command: str
    """Stages it, without a new search."""


@dataclass(frozen=True)
class Trade(BlockedGain):
    """The same candidate, staged under `trade/`. Its `command` adopts it."""

    edits: tuple[EditRecord, ...]
    held_out: Totals | None
    """None where the winner took the held-out tasks, which see one candidate."""
    fresh: Fresh | None
    tasks: tuple[TaskRow, ...]


@dataclass(frozen=True)
class Spend:
    rollouts: dict[str, int]
    """By phase."""
    cached_rollouts: int
    """Taken from earlier runs, and not counted above."""
    tasks: Usage
    proposer: Usage
    judge: Usage
    cost: float | None
    """US dollars, or None where a model has no known price."""
    seconds: float
    """Of each start that reached a verdict. One that was stopped left no time behind."""
    cut_off: int = 0
    """Replies that were graded though the spec's `max_tokens` cut them off."""


@dataclass(frozen=True)
class HeldOutGate:
    ran: bool
    passed: bool
    task_count: int
    baseline_score: float | None
    candidate_score: float | None
    regressions: tuple[str, ...]
    fingerprint: str
    earlier_runs: int
    """That were proved on the same tasks. Each one makes them less unseen."""
    more_tasks_needed: int | None
    """To settle an inconclusive gain, if it is real."""
    accepted: bool | None = None
    """`passed`, under SuperQode's name."""


@dataclass(frozen=True)
class Metadata:
    heldout_gate: HeldOutGate
    model: str
    proposer: str | None
    judge: str | None
    root: str
    tasks_file: str
    repeats: int
    seed: int
    max_metric_calls: int
    allow_regressions: bool


@dataclass(frozen=True, slots=True)
class ModelResult:
    model: str
    held_in: Totals
    held_out: Totals | None

    @property
    def summary(self) -> str:
        totals, split = (self.held_out, "held-out") if self.held_out else (self.held_in, "held-in")
        return f"On {self.model}, {split} tasks went from {totals.baseline_score:.0%} to {totals.best_score:.0%}."


@dataclass(frozen=True)
class RunRecord:
    schema_version: int
    name: str
    created: datetime
    engine: str
    kind: str
    skill_name: str
    """The artifact's name, whatever its kind."""
    live_path: str | None
    """Relative to the root, where it lies inside it."""
    output_dir: str
    baseline_skill_path: str
    staged_skill_path: str
    verdict: Verdict
    summary: str
    """The verdict in one sentence."""
    stop_reason: str
    baseline_score: float
    best_score: float
    """Both on the held-in tasks or, on an open scale, on the examples that chose the winner."""
    total_metric_calls: int
    total_rollouts: int
    held_in: Totals | None
    """None on an open scale."""
    held_out: Totals | None
    edits: tuple[EditRecord, ...]
    check: BoundsCheck
    notes: tuple[str, ...]
    """What a reviewer should know besides."""
    adopt_command: str | None
    blocked_gain: BlockedGain | None
    spend: Spend
    metadata: Metadata
    diff: str
    candidates: tuple[LedgerEntry, ...]
    tasks: tuple[TaskRow, ...]
    baseline_text: str
    scores: tuple[ScoreTotals, ...] = ()
    """Only on an open scale: for each set of examples. The last chose the winner."""
    triggering: tuple[TriggeringChange, ...] = ()
    """For each split that was run and that asks whether the skill is loaded."""
    model_graded: tuple[str, ...] = ()
    """The tasks that have a judge check."""
    allow_command: str | None = None
    """For a regressed run: stages it all the same, where allowing its breaks would change the verdict."""
    report_json_path: str | None = None
    report_md_path: str | None = None
    baseline_files: dict[str, File] = field(default_factory=dict)
    """Of the other files that an edit or the trade changes, those that the baseline has."""
    file_digests: dict[str, str | None] | None = None
    """Of each file beside the baseline's SKILL.md; None for one that was withheld, and in older records."""
    diagnosis: str = ""
    """What the proposer says is wrong, where no edit would help."""
    baseline_key: str | None = None
    staged_key: str | None = None
    """What the journal files each side's rollouts under."""
    advice: Advice | None = None
    """None on an open scale, where no sample is fresh, and in older records."""
    advice_reason: str = ""
    advice_command: str | None = None
    fresh: Fresh | None = None
    """The staged gain on the user's own tasks, where the held-out ones were too few."""
    trade: Trade | None = None
    trade_skill_path: str | None = None
    """Holds `trade` or, where that is None, the winner that broke a held-out task."""
    models: tuple[ModelResult, ...] = ()
    """With `--also-model`, the result on each. The other scores are then over all the models."""
    tokens_before: int | None = None
    tokens_after: int | None = None
    """On each use of the skill. Only `skills shrink` and `skillopt stage` count them."""
    tokens_counted: str = ""
    """How."""
    loss: Loss | None = None
    """Of a shorter candidate, where the advice rests on that."""
    passages: tuple[PassageRow, ...] = ()
    """Of the baseline, after a shrink."""
    revise_command: str | None = None
    revised_from: str | None = None
    """The name of the run whose change a person revised into this one."""

    @property
    def offer(self) -> BlockedGain | None:
        """The net gain that the gate blocked. Older records did not stage it."""
        return self.trade or self.blocked_gain

    def document(self) -> str:
        from superqode_opt.runs.store import record_json  # That module imports this one.

        return record_json(self)

    def traded(self) -> "RunRecord":
        """As if the trade were what is staged."""
        if self.trade_skill_path is None:
            return self
        record = replace(self, staged_skill_path=self.trade_skill_path, trade=None, blocked_gain=None)
        if trade := self.trade:
            results = {"held_in": trade.held_in, "held_out": trade.held_out, "fresh": trade.fresh, "tasks": trade.tasks}
            record = replace(record, edits=trade.edits, diff=trade.diff, **results)  # type: ignore[arg-type]
        return record

    def advised(self) -> "RunRecord":
        """With the candidate that the advice is about in the place of what is staged."""
        return self.traded() if self.advice == "trade" or not self.edits else self

    def unadvised(self) -> "RunRecord | None":
        """Where the run staged both a winner and a trade, with the other of the two."""
        if not (self.edits and self.trade):
            return None
        return self if self.advice == "trade" else self.traded()

    @property
    def searched(self) -> bool:
        return self.engine != OUTSIDE

    @property
    def scale(self) -> Scale:
        return "open" if self.scores else "share"

    @property
    def candidate(self) -> Candidate:
        """What is staged. Of the other files, it has only those that changed."""
        return Candidate(Snapshot(self.baseline_text, self.baseline_files), tuple(edit.edit for edit in self.edits))

    @property
    def file_name(self) -> str:
        return PurePath(self.baseline_skill_path).name
