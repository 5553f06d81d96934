"""The run record, `report.json`: the stored projection of a run, which every report and view reads."""

from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from pathlib import PurePath
from typing import Any, Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import shown_path
from superqode_opt.core.fitting import as_json, read_versioned
from superqode_opt.core.text import Scale, command_line
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.gate.loss import Loss
from superqode_opt.gate.saving import Saving
from superqode_opt.gate.trial import Advice, Verdict
from superqode_opt.runs.options import OUTSIDE
from superqode_opt.runs.results import Fresh, ModelTotals, ScoreTotals, Totals, TriggeringChange
from superqode_opt.runs.rows import PassageRow, TaskRow, WithAndWithout
from superqode_opt.runs.run_folder import RunFolder, resume_words
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.candidate import Candidate, Edit, Origin
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

SCHEMA_VERSION = 3
OUT_OF_DATE = "Out of date, because a person's ruling calls for more samples."


@dataclass(frozen=True, kw_only=True)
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
    fixes: tuple[str, ...] = ()
    """Tasks that do worse without it, on samples that did not choose it. None unless the gain held as a whole."""
    tested: int = 0
    """Tasks that were run without it. In older records, with none, `fixes` is the search's own credit."""
    tokens: int
    """About how many it adds to each prompt."""
    expected_phrases: tuple[str, ...]
    """Texts that a check looks for and that the edit spells out."""
    file: str
    """Its path in the skill's folder."""
    beside: bool = False
    """That is not the main file."""
    whole: File | None = None
    removes_file: bool = False
    code: bool = False
    """The file is one that may be run."""
    fresh: Fresh | None = None
    """Without it and with it."""
    trials: tuple[WithAndWithout, ...] = ()
    """The outputs for the first few of `fixes`."""
    breaks: tuple[str, ...] = ()
    """The broken tasks that come back without it."""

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


@dataclass(frozen=True, kw_only=True)
class HeldOutGate:
    ran: bool = False
    passed: bool = False
    accepted: bool = False
    """`passed`, under SuperQode's name."""
    task_count: int
    baseline_score: float | None = None
    candidate_score: float | None = None
    regressions: tuple[str, ...] = ()
    fingerprint: str
    earlier_runs: int = 0
    """That were proved on the same tasks. Each one makes them less unseen."""
    more_tasks_needed: int | None = None
    """To settle an inconclusive gain, if it is real."""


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
class NextJob:
    kind: Literal["review", "untested", "harder", "cost", "shrink"]
    command: str


@dataclass(frozen=True, kw_only=True)
class CandidateRecord:
    """Every figure that depends on which candidate is meant."""

    baseline_score: float
    best_score: float
    """Both on the held-in tasks or, on an open scale, on the examples that chose the winner."""
    held_in: Totals | None = None
    """None on an open scale."""
    held_out: Totals | None = None
    """None where another candidate took the held-out tasks, which see only one."""
    fresh: Fresh | None = None
    """The gain on the user's own tasks, where the held-out ones were too few."""
    loss: Loss | None = None
    """Of a candidate that saves something, where the advice rests on that."""
    saving: Saving | None = None
    """With `--goal cost` or `time`, on fresh pairs."""
    cost_before: float | None = None
    cost_after: float | None = None
    """US dollars for one rollout, without its checks, and at one rate of cache hits. None with no known price."""
    seconds_before: float | None = None
    seconds_after: float | None = None
    """For one rollout. All four are of the saving's fresh pairs where there are any, and else of every sample."""
    scores: tuple[ScoreTotals, ...] = ()
    """Only on an open scale: for each set of examples. The last chose the winner."""
    models: tuple[ModelTotals, ...] = ()
    """With `--also-model`, the result on each. The other scores are then over all the models."""
    triggering: tuple[TriggeringChange, ...] = ()
    """For each split that was run and that asks whether the skill is loaded."""
    skill_never_loaded: bool = False
    """The agent loaded the skill in no rollout, so the figures say nothing of its instructions."""
    tokens_before: int | None = None
    tokens_after: int | None = None
    """On each use of the skill. Only `skills shrink` and `skillopt stage` count them."""
    tokens_counted: str = ""
    """How."""
    edits: tuple[EditRecord, ...] = ()
    check: BoundsCheck
    diff: str
    passages: tuple[PassageRow, ...] = ()
    """Of the baseline, after a shrink."""
    tasks: tuple[TaskRow, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Trade(CandidateRecord):
    """A candidate that scored higher than what is staged, but that the gate stopped."""

    command: str
    """Takes it, breaks and all."""


@dataclass(frozen=True, kw_only=True)
class _Heading:
    """What a record starts with. Its first two keys are how a run's report.json is told from any other."""

    schema_version: int
    name: str
    created: datetime
    engine: str
    kind: str
    skill_name: str
    """The artifact's name, whatever its kind."""
    goal: Literal["score", "cost", "time"] = "score"
    verdict: Verdict
    exit_code: int
    summary: str = ""
    """The verdict in one sentence."""
    advice: Advice | None = None
    """None on an open scale, where no sample is fresh, and in the first release's records."""
    advice_reason: str = ""
    advice_command: str | None = None
    next_jobs: tuple[NextJob, ...] = ()
    """Where a search found nothing to advise, what else is worth running. The first is `advice_command`."""
    outdated: bool = False
    """A person's ruling calls for samples that the run has yet to draw."""


@dataclass(frozen=True, kw_only=True)
class RunRecord(CandidateRecord, _Heading):
    """Its own figures are those of what is staged, or of a given candidate that the gate blocked."""

    live_path: str | None
    """Relative to the root, where it lies inside it."""
    output_dir: str
    baseline_skill_path: str
    staged_skill_path: str
    report_json_path: str | None = None
    report_md_path: str | None = None
    stop_reason: str
    diagnosis: str = ""
    """What the proposer says is wrong, where no edit would help."""
    total_metric_calls: int
    total_rollouts: int
    notes: tuple[str, ...] = ()
    """What a reviewer should know besides. There is one for each ruling first."""
    plan_warnings: tuple[str, ...] = ()
    """Those of the notes that came with the plan."""
    rulings: tuple[Ruling, ...] = ()
    adopt_command: str | None = None
    allow_command: str | None = None
    """For a regressed run: stages it all the same, where allowing its breaks would change the verdict."""
    revise_command: str | None = None
    revised_from: str | None = None
    """The name of the run whose change a person revised into this one."""
    spend: Spend
    metadata: Metadata
    candidates: tuple[LedgerEntry, ...]
    model_graded: tuple[str, ...] = ()
    """The tasks that have a judge check."""
    trade: Trade | None = None
    trade_skill_path: str | None = None
    """Holds `trade` or, where that is None, the winner that broke a held-out task. The first release staged neither."""
    baseline_text: str
    baseline_files: dict[str, File] = field(default_factory=dict)
    """Of the other files that an edit or the trade changes, those that the baseline has."""
    file_digests: dict[str, str | None] | None = None
    """Of each file beside the baseline's SKILL.md; None for one that was withheld, and in older records."""
    baseline_key: str | None = None
    staged_key: str | None = None
    """What the journal files each side's rollouts under."""

    def document(self) -> str:
        return as_json(self)

    def traded(self) -> "RunRecord":
        """As if the trade were what is staged."""
        record = replace(self, staged_skill_path=self.trade_skill_path or self.staged_skill_path, trade=None)
        if self.trade is None:
            return record
        return replace(record, **{each.name: getattr(self.trade, each.name) for each in fields(CandidateRecord)})

    @property
    def _advises_on_the_trade(self) -> bool:
        return self.trade_skill_path is not None and (self.advice == "trade" or not self.edits)

    def advised(self) -> "RunRecord":
        """With the candidate that the advice is about in the place of what is staged."""
        return self.traded() if self._advises_on_the_trade else self

    def unadvised(self) -> "RunRecord | None":
        """Where the run has a second candidate to show, with that one."""
        if self.trade is None:
            return None
        if self._advises_on_the_trade:
            return self if self.edits else None
        return self.traded()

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


def read_record(folder: RunFolder) -> RunRecord:
    """An older record is migrated as it is read, and its file is left as it is."""
    remedy = "It has no journal to resume from. Start a new run."
    if isinstance(command := folder.header.get("command"), list):
        resume = command_line(*resume_words(tuple(map(str, command)), [shown_path(folder.path)]))
        remedy = f"{'To write it anew' if folder.record.exists() else 'To go on'}:\n  {resume}"
    if not folder.record.exists():
        raise InputError.at(folder.path, None, f"did not finish. {remedy}")
    record: RunRecord = read_versioned(
        folder.record, RunRecord, SCHEMA_VERSION, remedy, key="schema_version", migrate=_migrated
    )
    return record


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1 or 2. Keys that they lack and that have a default are left to it."""
    record: dict[str, Any] = stored | {"schema_version": SCHEMA_VERSION}
    record["outdated"] = stored.get("advice_reason") == OUT_OF_DATE  # Version 2 had no key for this fact.
    record["exit_code"] = 2 if stored["verdict"] == "regressed" else 0
    gate = record["metadata"]["heldout_gate"]
    gate["accepted"] = gate["passed"]
    for edit in record["edits"]:
        edit.setdefault("file", PurePath(stored["baseline_skill_path"]).name)

    blocked_gain = record.pop("blocked_gain")
    trade = stored.get("trade")
    if trade is None and not (stored.get("trade_skill_path") or record["outdated"]):
        trade = blocked_gain  # The first release kept only its totals, its diff and the command that stages it.
    if trade:
        record["trade"] = _with_its_own_figures(trade, stored)
    return record


def _with_its_own_figures(trade: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """An older trade borrowed these from what was staged."""
    figures = {
        "baseline_score": trade["held_in"]["baseline_score"],
        "best_score": trade["held_in"]["best_score"],
        "check": stored["check"],
    }
    if before := stored.get("tokens_before"):
        figures["tokens_before"] = before
        figures["tokens_after"] = before + sum(edit["tokens"] for edit in trade["edits"])
        figures["tokens_counted"] = stored["tokens_counted"]
    return trade | figures
