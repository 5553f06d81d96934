"""The run record, from the findings and the journal."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.command_line import command_line
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, plural
from superqode_opt.experiment.journal import Journal
from superqode_opt.gate.comparison import Verdict
from superqode_opt.jobs.record.advising import way_on, with_advice, with_size
from superqode_opt.jobs.record.edits import edit_records
from superqode_opt.jobs.record.findings import Findings, results_of
from superqode_opt.runs.drift import file_digests
from superqode_opt.runs.held_out_uses import note_use
from superqode_opt.runs.live_files import live_snapshot
from superqode_opt.runs.open_results import Measured, ScoreTotals, example_rows, open_summary, seed_failure
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import OUTSIDE, PipelineOptions
from superqode_opt.runs.record import (
    SCHEMA_VERSION,
    BlockedGain,
    BoundsCheck,
    HeldOutGate,
    Metadata,
    ModelResult,
    RunRecord,
    Spend,
    Trade,
)
from superqode_opt.runs.results import Fresh, TaskRow, Totals, task_rows
from superqode_opt.runs.resuming import OpenRun
from superqode_opt.runs.run_folder import reference_to
from superqode_opt.runs.store import read_record
from superqode_opt.runs.triggering import Triggering, TriggeringChange
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.bounds import measure
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import Description
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.tasks.examples import SINGLE_TASK
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.models import by_model
from superqode_opt.views import wording


@dataclass(frozen=True)
class _Results:
    summary: str
    baseline_score: float
    best_score: float
    tasks: tuple[TaskRow, ...]
    held_in: Totals | None = None
    held_out: Totals | None = None
    scores: tuple[ScoreTotals, ...] = ()
    notes: tuple[str, ...] = ()


def _gated_results(job: Optimization, findings: Findings, verdict: Verdict) -> _Results:
    tasks = job.tasks.in_split("held-in")
    held_in, held_out, rows = Totals.of(findings.deciding), None, task_rows(findings.deciding, tasks)
    if findings.proof:
        held_in, held_out, rows = results_of(findings.proof)
    summary = wording.summary(verdict, held_in, held_out, findings.stop_reason, findings.candidates)
    return _Results(summary, held_in.baseline_score, held_in.best_score, rows, held_in, held_out)


def _open_results(job: Optimization, findings: Findings, verdict: Verdict) -> _Results:
    seeded, deciding, examples = bool(job.artifact.text), findings.deciding, job.tasks.tasks
    measured = [Measured("one task" if examples == (SINGLE_TASK,) else "dataset", examples, findings.searched)]
    if job.valset:
        measured.append(Measured("valset", job.valset, deciding))
    scores = tuple(ScoreTotals.of(each, seeded=seeded) for each in measured)
    failures = (seed_failure(each.comparison.baseline) for each in measured if seeded)
    return _Results(
        open_summary(scores[-1], findings.stop_reason, won=verdict != "unchanged", seeded=seeded),
        deciding.baseline.merit.score,
        deciding.candidate.merit.score,
        tuple(row for each in measured for row in example_rows(each, seeded=seeded)),
        scores=scores,
        notes=tuple(dict.fromkeys(filter(None, failures))),
    )


def build_record(
    job: Optimization,
    options: PipelineOptions,
    run: OpenRun,
    findings: Findings,
    plan: Plan,
    resume: str,
    seconds: float,
) -> RunRecord:
    artifact, folder, winner, proof = job.artifact, run.folder, findings.selection.winner, findings.proof
    candidate = winner.candidate if winner else Candidate(artifact.snapshot)
    verdict, staged = findings.verdict, candidate.snapshot
    results = (_gated_results if job.objective.gated else _open_results)(job, findings, verdict)
    if options.engine_used == OUTSIDE and not winner:
        findings = replace(findings, candidates=tuple(map(_unblocked_if_harmless, findings.candidates)))
        results = replace(results, summary=wording.given_and_not_staged(findings.candidates))
    held_out_gate = _held_out_gate(job, options, run, findings)
    live_path = _within(artifact.path, options.root) if artifact.path else None
    size, violations = measure(artifact.snapshot, staged), artifact.violations(staged) if winner else ()
    changed = [path for path in artifact.snapshot.changed_paths(staged) if path != MAIN]
    adopt, revise = (command_line("skills", verb, *reference_to(folder, options.root)) for verb in ("adopt", "revise"))
    adoptable = winner and verdict != "regressed" and artifact.path and not (proof and proof.decision.objection)
    if options.engine_used == OUTSIDE and artifact.path and _in_place(artifact.path, staged, changed):
        adoptable = False  # The baseline came from git, and the edit is already in place.

    def diff(version: Snapshot) -> str:
        return snapshot_diff(artifact.snapshot, version, (live_path or artifact.file_name).lstrip("/"))

    blocked_gain = trade = None
    if blocked := findings.trade:
        held_in, held_out, rows = results_of(blocked)
        blocked_gain = BlockedGain(held_in, diff(blocked.candidate.snapshot), f"{resume} --allow-regressions")
        if not findings.winner_is_a_trade:
            edits, fresh = (
                tuple(edit_records(job, blocked.candidate, blocked)),
                Fresh.of(blocked.decision.on_these_tasks),
            )
            trade = Trade(held_in, blocked_gain.diff, f"{adopt} --allow-regressions", edits, held_out, fresh, rows)
            paths = artifact.snapshot.changed_paths(blocked.candidate.snapshot)
            changed = sorted({*changed, *paths} - {MAIN})
    summary = results.summary
    if not isinstance(artifact, Description):  # There the loading is what is measured.
        summary = wording.with_loading(summary, findings.deciding.candidate)
    record = RunRecord(
        schema_version=SCHEMA_VERSION if changed else 1,
        name=folder.path.name,
        created=run.header.created,
        engine=options.engine_used,
        kind=artifact.kind,
        skill_name=artifact.name,
        live_path=live_path,
        output_dir=str(folder.path),
        baseline_skill_path=str(folder.baseline / artifact.file_name),
        staged_skill_path=str(folder.staged / artifact.staged_name),
        verdict=verdict,
        summary=summary,
        stop_reason=findings.stop_reason,
        diagnosis=findings.diagnosis,
        baseline_score=results.baseline_score,
        best_score=results.best_score,
        total_metric_calls=run.journal.paid["search"],
        total_rollouts=run.journal.paid.total(),
        held_in=results.held_in,
        held_out=results.held_out,
        edits=tuple(edit_records(job, candidate, proof)),
        check=BoundsCheck(not violations, violations, size.hunks, size.changed_lines, size.bytes),
        notes=(
            *results.notes,
            *findings.notes,
            *_diagnosis(findings),
            *plan.warnings,
            *_notes(held_out_gate),
            *_locked_files(job, findings),
        ),
        adopt_command=adopt if adoptable else None,
        blocked_gain=blocked_gain,
        spend=_spend(run.journal, _seconds_before(run) + seconds, "gate" if job.objective.gated else "valset"),
        metadata=Metadata(
            heldout_gate=held_out_gate,
            model=job.models,
            proposer=str(job.proposer) if job.proposer else None,
            judge=plan.judge,
            root=str(options.root.resolve()),
            tasks_file=_within(job.tasks.path, options.root),
            repeats=options.repeats,
            seed=options.seed,
            max_metric_calls=run.header.search_rollouts,
            allow_regressions=options.allow_regressions,
        ),
        diff=diff(staged),
        candidates=findings.candidates,
        tasks=results.tasks,
        baseline_text=artifact.text,
        scores=results.scores,
        triggering=tuple(_triggering(job, findings)),
        model_graded=tuple(task.id for task in job.tasks.tasks if statements_of(task)),
        allow_command=f"{resume} --allow-regressions" if proof and proof.decision.tradable else None,
        report_json_path=str(folder.record),
        report_md_path=str(folder.markdown),
        baseline_files={path: artifact.files[path] for path in changed if path in artifact.files},
        file_digests=file_digests(artifact),
        baseline_key=job.baseline.key,
        staged_key=job.baseline.running(staged).key,
        fresh=Fresh.of(proof.decision.on_these_tasks) if proof else None,
        trade=trade,
        revise_command=revise if artifact.kind == "skill" and artifact.path and (winner or trade) else None,
        revised_from=Path(options.revision.run).name if options.revision else None,
        trade_skill_path=str(folder.trade / artifact.staged_name) if trade or findings.winner_is_a_trade else None,
    )
    if job.also_on:
        models = tuple(_on_each_model(job, findings))
        gains = [each.summary for each in models if winner]
        record = replace(record, models=models, summary=" ".join((record.summary, *gains)))
    if not job.objective.gated:
        return record
    if job.token_count:
        record = with_size(record, job, job.token_count, findings, candidate)
    going_on = way_on(job, options, run, plan, resume)
    return with_advice(record, job, findings, going_on, f"{adopt} --allow-regressions")


def _on_each_model(job: Optimization, findings: Findings) -> Iterator[ModelResult]:
    comparison = findings.proof.decision.comparison if findings.proof else findings.deciding
    for model, tasks in by_model(task for task in job.tasks.tasks if task.id in comparison.baseline.samples).items():
        held_in, held_out = ([task.id for task in tasks if task.split == split] for split in ("held-in", "held-out"))
        unseen = Totals.of(comparison.only(held_out)) if held_out else None
        yield ModelResult(model or job.model, Totals.of(comparison.only(held_in)), unseen)


def _in_place(live: Path, staged: Snapshot, changed: list[str]) -> bool:
    now = live_snapshot(live, changed)
    return all(now.file(path) == staged.file(path) for path in (MAIN, *changed))


def _diagnosis(findings: Findings) -> Iterator[str]:
    if findings.diagnosis:
        yield f"The proposer's diagnosis: {findings.diagnosis}"


def _locked_files(job: Optimization, findings: Findings) -> Iterator[str]:
    if flags := {path: flag for path in findings.asked_for if (flag := job.artifact.flag_to_edit(path))}:
        yield f"The proposer wanted to edit {listing(list(flags))}. To allow that, add {' '.join(flags.values())}."


def _unblocked_if_harmless(entry: LedgerEntry) -> LedgerEntry:
    return replace(entry, fate="rejected") if entry.objection == "no_gain" and not entry.broke else entry


def _seconds_before(run: OpenRun) -> float:
    with suppress(InputError):
        return read_record(run.folder).spend.seconds
    return 0.0


def _triggering(job: Optimization, findings: Findings) -> Iterator[TriggeringChange]:
    def of(card: Scorecard | None) -> Triggering | None:
        return Triggering.of(card, job.tasks.tasks, job.artifact.name) if card else None

    winner, held_out = findings.selection.winner, [task.id for task in job.tasks.in_split("held-out")]
    sides = {"held-in": (findings.searched.baseline, winner.comparison.candidate if winner else None)}
    if findings.proof and held_out:
        unseen = findings.proof.decision.comparison.only(held_out)
        sides["held-out"] = unseen.baseline, unseen.candidate
    for split, (before, after) in sides.items():
        if job.artifact.kind == "skill" and (baseline := of(before)):
            yield TriggeringChange(split, baseline, of(after))


def _within(path: Path, root: Path) -> str:
    """Relative where it can be, so that the record outlives a move of the project. A symlinked file stays one."""
    for absolute, base in ((path.absolute(), root.absolute()), (path.resolve(), root.resolve())):
        if absolute.is_relative_to(base) and ".." not in absolute.parts:
            return absolute.relative_to(base).as_posix()
    return str(path.resolve())


def _held_out_gate(job: Optimization, options: PipelineOptions, run: OpenRun, findings: Findings) -> HeldOutGate:
    tasks, proved = job.tasks.in_split("held-out"), findings.proof or findings.trade
    prompts, totals = [task.prompt for task in tasks], results_of(proved)[1] if proved else None
    fingerprint, earlier = digest(*sorted(prompts)), note_use(options.root, run.folder, prompts) if totals else 0
    settled = totals is not None and (options.allow_regressions or not totals.unsettled)
    passed = settled and findings.proof is not None and not findings.proof.decision.objection
    return HeldOutGate(
        ran=totals is not None,
        passed=passed,
        accepted=passed,
        task_count=len(tasks),
        baseline_score=totals.baseline_score if totals else None,
        candidate_score=totals.best_score if totals else None,
        regressions=totals.broken if totals else (),
        fingerprint=fingerprint,
        earlier_runs=earlier,
        more_tasks_needed=None if findings.verdict == "improved" else wording.more_tasks_needed(totals),
    )


def _notes(gate: HeldOutGate) -> Iterator[str]:
    if gate.ran and gate.earlier_runs:
        yield (
            f"{plural(gate.earlier_runs, 'earlier run')} used the same held-out tasks, or most of them. "
            "Picking the best of several runs by them overstates the gain."
        )


def _spend(journal: Journal, seconds: float, chooser: str) -> Spend:
    paid = journal.paid
    rollouts = {
        "baseline": paid["baseline"],
        "search": paid["search"],
        chooser: paid["winner"] + paid["reruns"],
        "proof": paid["proof"] + paid["proof_reruns"],
    }
    if paid["confirm"]:
        rollouts["confirm"] = paid["confirm"]
    usages = (journal.task_usage, journal.proposer_usage, journal.judge_usage)
    cost = None if any(usage.calls and usage.cost is None for usage in usages) else journal.cost
    return Spend(rollouts, journal.cached, *usages, cost, round(seconds, 1), journal.cut_off)
