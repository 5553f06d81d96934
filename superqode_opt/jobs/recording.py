"""Projecting a run onto its record."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.saving import Bills
from superqode_opt.gate.trial import Trial
from superqode_opt.jobs.advising import trade_command, with_words
from superqode_opt.runs.options import OUTSIDE
from superqode_opt.runs.record import (
    SCHEMA_VERSION,
    BoundsCheck,
    CandidateRecord,
    EditRecord,
    HeldOutGate,
    Metadata,
    RunRecord,
    Spend,
    Trade,
    read_record,
)
from superqode_opt.runs.results import (
    ExampleSet,
    Fresh,
    MeanScore,
    ModelTotals,
    ScoreTotals,
    Totals,
    Triggering,
    TriggeringChange,
    split_totals,
)
from superqode_opt.runs.rows import WithAndWithout, example_rows, task_rows, with_fates
from superqode_opt.runs.run import Run
from superqode_opt.runs.store import file_digests, note_use
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.bounds import measure
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import Description
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.skill import Artifact
from superqode_opt.skill.snapshot import MAIN, is_code, split_lines
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.loading import SINGLE_TASK
from superqode_opt.tasks.task import Task, by_model
from superqode_opt.views import wording

_PAIRS_OF_AN_EDIT = 6


def build_record(run: Run) -> RunRecord:
    job = run.job
    options = run.options
    artifact = job.artifact
    folder = run.folder
    journal = run.experiment.journal
    staged = run.winner.candidate if run.winner else Candidate(artifact.snapshot)
    figures = _candidate_record(run, staged, run.subject)
    trade = None
    if run.trade and not run.winner_is_a_trade:
        trade = Trade(**vars(_candidate_record(run, run.trade.candidate, run.trade)), command=trade_command(run))
    edited = {edit.file for trial in (run.winner, run.trade) if trial for edit in trial.candidate.edits}
    record = RunRecord(
        **vars(figures),
        schema_version=SCHEMA_VERSION,
        name=folder.path.name,
        created=run.header.created,
        engine=OUTSIDE if run.is_given else options.engine,
        kind=artifact.kind,
        skill_name=artifact.name,
        live_path=_live_path(run),
        output_dir=str(folder.path),
        baseline_skill_path=str(folder.baseline / artifact.file_name),
        staged_skill_path=str(folder.staged / artifact.staged_name),
        trade_skill_path=str(folder.trade / artifact.staged_name) if trade or run.winner_is_a_trade else None,
        report_json_path=str(folder.record),
        report_md_path=str(folder.markdown),
        goal=job.objective.saves or "score",
        verdict=run.conclusion.verdict or "inconclusive",
        exit_code=run.conclusion.exit_code,
        stop_reason=run.shortlist.stop_reason,
        diagnosis=run.shortlist.diagnosis,
        total_metric_calls=journal.paid["search"],
        total_rollouts=journal.paid.total(),
        spend=_spend(run),
        metadata=_metadata(run, figures.held_out or (trade.held_out if trade else None)),
        candidates=tuple(_history(run)),
        plan_warnings=run.design.plan.warnings,
        rulings=run.rulings,
        model_graded=tuple(task.id for task in job.tasks.tasks if needs_a_judge(task)),
        baseline_text=artifact.text,
        baseline_files={path: artifact.files[path] for path in sorted(edited) if path in artifact.files},
        file_digests=file_digests(artifact),
        baseline_key=job.baseline.key,
        staged_key=job.baseline.running(staged.snapshot).key,
        trade=trade,
        revised_from=Path(options.revision.run).name if options.revision else None,
    )
    return with_words(record, run)


def _history(run: Run) -> Iterator[LedgerEntry]:
    """A person's candidate that is harmless and gains nothing was not blocked: it only has nothing to offer."""
    for entry in run.candidates:
        is_harmless = run.is_given and entry.objection == "no_gain" and not entry.broke
        yield replace(entry, fate="rejected") if is_harmless else entry


def _live_path(run: Run) -> str | None:
    path = run.job.artifact.path
    return _within(path, run.options.root) if path else None


def _within(path: Path, root: Path) -> str:
    """Relative where it can be, so that the record outlives a move of the project. A symlinked file stays one."""
    for absolute, base in ((path.absolute(), root.absolute()), (path.resolve(), root.resolve())):
        if absolute.is_relative_to(base) and ".." not in absolute.parts:
            return absolute.relative_to(base).as_posix()
    return str(path.resolve())


def _metadata(run: Run, held_out: Totals | None) -> Metadata:
    job = run.job
    options = run.options
    return Metadata(
        heldout_gate=_held_out_gate(run, held_out),
        model=job.models,
        proposer=str(job.proposer) if job.proposer else None,
        judge=run.design.plan.judge,
        root=str(options.root.resolve()),
        tasks_file=_within(job.tasks.path, options.root),
        repeats=options.repeats,
        seed=options.seed,
        max_metric_calls=run.header.search_rollouts,
        allow_regressions=options.allow_regressions,
    )


def _held_out_gate(run: Run, totals: Totals | None) -> HeldOutGate:
    prompts = [task.prompt for task in run.job.tasks.in_split("held-out")]
    gate = HeldOutGate(task_count=len(prompts), fingerprint=digest(*sorted(prompts)))
    if totals is None:
        return gate
    passed = run.subject is not None and run.subject.exit_code == 0
    return replace(
        gate,
        ran=True,
        passed=passed,
        accepted=passed,
        baseline_score=totals.baseline_score,
        candidate_score=totals.best_score,
        regressions=totals.broken,
        earlier_runs=note_use(run.options.root, run.folder, prompts),
        more_tasks_needed=None if run.conclusion.verdict == "improved" else wording.more_tasks_needed(totals),
    )


def _spend(run: Run) -> Spend:
    journal = run.experiment.journal
    paid = journal.paid
    rollouts = {
        "baseline": paid["baseline"],
        "search": paid["search"],
        "gate" if run.job.objective.gated else "valset": paid["winner"] + paid["reruns"],
        "proof": paid["proof"] + paid["proof_reruns"],
    }
    if paid["confirm"]:
        rollouts["confirm"] = paid["confirm"]
    seconds = time.monotonic() - run.started
    with suppress(InputError):  # An earlier start of this run may have reached a verdict too.
        seconds += read_record(run.folder).spend.seconds
    usages = (journal.task_usage, journal.proposer_usage, journal.judge_usage)
    cost = None if any(usage.calls and usage.cost is None for usage in usages) else journal.cost
    return Spend(rollouts, journal.cached, *usages, cost, round(seconds, 1), journal.cut_off)


def _candidate_record(run: Run, candidate: Candidate, trial: Trial | None) -> CandidateRecord:
    """The change is the candidate's and the figures are the trial's. With no trial they are the baseline's."""
    job = run.job
    artifact = job.artifact
    size = measure(artifact.snapshot, candidate.snapshot)
    violations = artifact.violations(candidate.snapshot) if candidate.edits else ()
    comparison = trial.comparison if trial else run.unchanged
    record = CandidateRecord(
        edits=tuple(_edit_records(run, candidate, trial)),
        check=BoundsCheck(not violations, violations, size.hunks, size.changed_lines, size.bytes),
        diff=snapshot_diff(artifact.snapshot, candidate.snapshot, (_live_path(run) or artifact.file_name).lstrip("/")),
        baseline_score=comparison.baseline.merit.score,
        best_score=comparison.candidate.merit.score,
    )
    if not job.objective.gated:
        return _on_an_open_scale(record, run, comparison)

    tasks = [task for task in job.tasks.tasks if task.id in comparison.baseline.samples]
    tasks.sort(key=lambda task: task.split == "held-out")
    decision = trial.decision if trial else Decision(comparison)
    held_in, held_out = split_totals(comparison, tasks, decision.on_new_tasks)
    assert held_in
    record = replace(
        record,
        baseline_score=held_in.baseline_score,
        best_score=held_in.best_score,
        held_in=held_in,
        held_out=held_out,
        tasks=task_rows(comparison, tasks),
        fresh=Fresh.of(decision.on_these_tasks),
        loss=decision.loss,
        triggering=tuple(_triggering(artifact, comparison, tasks, tried=trial is not None)),
        models=tuple(_on_each_model(job.baseline.model, comparison, tasks)) if job.baseline.others else (),
        skill_never_loaded=comparison.candidate.skill_never_loaded and not isinstance(artifact, Description),
        passages=with_fates(run.shortlist.passages, candidate),
    )
    if bills := (decision.saving and decision.saving.bills) or Bills.of_every_sample(comparison):
        record = replace(record, saving=decision.saving, **vars(bills))
    if job.token_count is None:
        return record
    return replace(
        record,
        tokens_before=job.token_count.of(artifact.snapshot),
        tokens_after=job.token_count.of(candidate.snapshot),
        tokens_counted=wording.counted(job.token_count, comparison if candidate.edits else None),
    )


def _on_an_open_scale(record: CandidateRecord, run: Run, deciding: Comparison) -> CandidateRecord:
    job = run.job
    examples = job.tasks.tasks
    sets: list[tuple[ExampleSet, Comparison, Sequence[Task]]]
    if job.valset:
        sets = [("dataset", run.searched, examples), ("valset", deciding, job.valset)]
    else:
        sets = [("one task" if examples == (SINGLE_TASK,) else "dataset", deciding, examples)]
    seeded = bool(job.artifact.text)
    for name, comparison, tasks in sets:
        rows = tuple(example_rows(name, comparison, tasks, seeded=seeded))
        changes = Counter(row.change for row in rows)
        seed = MeanScore.of(comparison.baseline) if seeded else MeanScore(None, 0)
        best = seed if comparison.candidate is comparison.baseline else MeanScore.of(comparison.candidate)
        totals = ScoreTotals(name, len(rows), seed, best, changes["higher"], changes["lower"])
        record = replace(record, tasks=(*record.tasks, *rows), scores=(*record.scores, totals))
    return record


def _on_each_model(first: str, comparison: Comparison, tasks: Sequence[Task]) -> Iterator[ModelTotals]:
    for model, own in by_model(tasks).items():
        held_in, held_out = split_totals(comparison, own)
        assert held_in
        yield ModelTotals(model or first, held_in, held_out)


def _triggering(
    artifact: Artifact, comparison: Comparison, tasks: Sequence[Task], *, tried: bool
) -> Iterator[TriggeringChange]:
    if artifact.kind != "skill":
        return
    for split in ("held-in", "held-out"):
        own = [task for task in tasks if task.split == split]
        before = Triggering.of(comparison.baseline, own, artifact.name)
        after = Triggering.of(comparison.candidate, own, artifact.name) if tried else None
        if before:
            yield TriggeringChange(split, before, after)


def _edit_records(run: Run, candidate: Candidate, trial: Trial | None) -> Iterator[EditRecord]:
    guard = LeakGuard(candidate.baseline.all_text, run.job.tasks.in_split("held-in"))
    for number, edit in enumerate(candidate.edits, start=1):
        lines = split_lines(candidate.baseline.text_of(edit.file))
        removed = "".join(lines[edit.start : edit.end])
        record = EditRecord(
            number=number,
            start=edit.start,
            end=edit.end,
            removed=removed,
            text=edit.text,
            why=edit.why,
            origin=edit.origin,
            example_of=edit.example_of,
            tokens=estimate_tokens(edit.text) - estimate_tokens(removed),
            expected_phrases=guard.expected_phrases(edit.text),
            file=edit.file or run.job.artifact.file_name,
            beside=edit.file != MAIN,
            whole=edit.whole,
            removes_file=edit.removes_file,
            code=is_code(edit.file, candidate.snapshot.file(edit.file) or candidate.baseline.file(edit.file)),
        )
        yield _with_evidence(record, trial, run) if trial else record


def _with_evidence(record: EditRecord, trial: Trial, run: Run) -> EditRecord:
    record = replace(record, breaks=trial.breaks_of_edit.get(record.edit, ()))
    gain = trial.gain_of_edit.get(record.edit)
    is_searched_here = not (run.is_given or run.job.search_on)
    if gain is None and is_searched_here and trial.advice != "keep":
        return replace(record, fixes=dict(run.shortlist.credit).get(record.edit, ()))
    if gain is None:
        return record
    gains = gain.differences
    fixes = []
    if gain.standing == "shown":
        fixes = [task_id for task_id in gains if gains[task_id] > 0]
    clearest = sorted(fixes, key=lambda task_id: -gains[task_id])[:_PAIRS_OF_AN_EDIT]
    pairs = tuple(WithAndWithout.of(gain, task_id) for task_id in clearest)
    return replace(record, fixes=tuple(fixes), trials=pairs, tested=len(gains), fresh=Fresh.of(gain))
