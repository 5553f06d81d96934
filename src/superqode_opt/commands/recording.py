"""Putting what the pipeline found into the run record."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.artifacts.bounds import measure
from superqode_opt.artifacts.candidate import Candidate
from superqode_opt.artifacts.diff import unified_diff
from superqode_opt.artifacts.lines import split_lines
from superqode_opt.commands.job import Job
from superqode_opt.core.command_line import command_line
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.experiment.journal import Journal
from superqode_opt.gate.comparison import Comparison, Verdict, verdict_on
from superqode_opt.reports import wording
from superqode_opt.runs.adoption_history import live_text
from superqode_opt.runs.open_results import Measured, ScoreTotals, example_rows, open_summary
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import (
    OUTSIDE,
    SCHEMA_VERSION,
    BlockedGain,
    BoundsCheck,
    EditRecord,
    HeldOutGate,
    Metadata,
    RunRecord,
    Spend,
)
from superqode_opt.runs.results import TaskRow, Totals, task_rows
from superqode_opt.runs.resuming import OpenRun
from superqode_opt.runs.run_folder import all_runs, reference_to
from superqode_opt.runs.store import read_record
from superqode_opt.runs.triggering import Triggering, TriggeringChange
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.search.open_scale import seed_failure
from superqode_opt.search.pruning import Evidence
from superqode_opt.search.selection import Selection
from superqode_opt.tasks.judge_check import statements_of


@dataclass(frozen=True)
class Findings:
    baseline: Scorecard
    stop_reason: str
    selection: Selection
    proof: Comparison | None
    candidates: tuple[LedgerEntry, ...]
    measured: tuple[Measured, ...] = ()
    """On an open scale, in the place of a gate and a proof."""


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


def _gated_results(job: Job, findings: Findings, verdict: Verdict) -> _Results:
    winner, proof = findings.selection.winner, findings.proof
    gate = winner.comparison if winner else Comparison(findings.baseline, findings.baseline, {})
    held_in, held_out = Totals.of(gate), Totals.of(proof) if proof else None
    rows = task_rows(gate, job.tasks.in_split("held-in"))
    rows += task_rows(proof, job.tasks.in_split("held-out")) if proof else ()
    summary = wording.summary(verdict, held_in, held_out, findings.stop_reason, findings.candidates)
    return _Results(summary, held_in.baseline_score, held_in.best_score, rows, held_in, held_out)


def _open_results(job: Job, findings: Findings, verdict: Verdict) -> _Results:
    seeded, deciding = bool(job.artifact.text), findings.measured[-1].comparison
    scores = tuple(ScoreTotals.of(each, seeded=seeded) for each in findings.measured)
    failures = (seed_failure(each.comparison.baseline) for each in findings.measured if seeded)
    return _Results(
        open_summary(scores[-1], findings.stop_reason, won=verdict != "unchanged", seeded=seeded),
        deciding.baseline.merit.score,
        deciding.candidate.merit.score,
        tuple(row for each in findings.measured for row in example_rows(each, seeded=seeded)),
        scores=scores,
        notes=tuple(dict.fromkeys(filter(None, failures))),
    )


def build_record(
    job: Job, options: PipelineOptions, run: OpenRun, findings: Findings, plan: Plan, resume: str, seconds: float
) -> RunRecord:
    artifact, folder, winner, proof = job.artifact, run.folder, findings.selection.winner, findings.proof
    candidate = winner.candidate if winner else Candidate(artifact.text)
    verdict = verdict_on(proof, allow_regressions=options.allow_regressions) if winner else "unchanged"
    results = (_open_results if artifact.open_scale else _gated_results)(job, findings, verdict)
    if options.engine == OUTSIDE and not winner:
        findings = replace(findings, candidates=tuple(map(_unblocked_if_harmless, findings.candidates)))
        results = replace(results, summary=wording.given_and_not_staged(findings.candidates))
    allowable = verdict == "regressed" and verdict_on(proof, allow_regressions=True) != "regressed"
    held_out_gate = _held_out_gate(job, options, run, proof, results.held_out)
    live_path = _within(artifact.path, options.root) if artifact.path else None
    size, violations = measure(artifact.text, candidate.text), artifact.violations(candidate.text) if winner else ()
    adoptable = winner and verdict != "regressed" and artifact.path
    if options.engine == OUTSIDE and artifact.path and live_text(artifact.path) == candidate.text:
        adoptable = False  # The baseline came from git, and the edit is already in place.

    def diff(text: str) -> str:
        return unified_diff(artifact.text, text, (live_path or artifact.file_name).lstrip("/"))

    blocked_gain = None
    if blocked := findings.selection.blocked_gain:
        command = f"{resume} --allow-regressions"
        blocked_gain = BlockedGain(Totals.of(blocked.comparison), diff(blocked.candidate.text), command)
    return RunRecord(
        schema_version=SCHEMA_VERSION,
        name=folder.path.name,
        created=run.header.created,
        engine=options.engine,
        kind=artifact.kind,
        skill_name=artifact.name,
        live_path=live_path,
        output_dir=str(folder.path),
        baseline_skill_path=str(folder.baseline / artifact.file_name),
        staged_skill_path=str(folder.staged / artifact.staged_name),
        verdict=verdict,
        summary=results.summary,
        stop_reason=findings.stop_reason,
        baseline_score=results.baseline_score,
        best_score=results.best_score,
        total_metric_calls=run.journal.paid["search"],
        total_rollouts=run.journal.paid.total(),
        held_in=results.held_in,
        held_out=results.held_out,
        edits=tuple(_edits(job, candidate, findings.selection)),
        check=BoundsCheck(not violations, violations, size.hunks, size.changed_lines, size.bytes),
        notes=(*results.notes, *plan.warnings, *_notes(held_out_gate)),
        adopt_command=command_line("skills", "adopt", *reference_to(folder, options.root)) if adoptable else None,
        blocked_gain=blocked_gain,
        spend=_spend(run.journal, _seconds_before(run) + seconds, "valset" if artifact.open_scale else "gate"),
        metadata=Metadata(
            heldout_gate=held_out_gate,
            model=job.model,
            proposer=str(job.proposer) if job.proposer else None,
            judge=plan.judge,
            root=str(options.root.resolve()),
            tasks_file=_within(job.tasks.path, options.root),
            repeats=options.repeats,
            seed=options.seed,
            max_metric_calls=run.header.search_rollouts,
            allow_regressions=options.allow_regressions,
        ),
        diff=diff(candidate.text),
        candidates=findings.candidates,
        tasks=results.tasks,
        baseline_text=artifact.text,
        scores=results.scores,
        triggering=tuple(_triggering(job, findings)),
        model_graded=tuple(task.id for task in job.tasks.tasks if statements_of(task)),
        allow_command=f"{resume} --allow-regressions" if allowable else None,
        report_json_path=str(folder.record),
        report_md_path=str(folder.markdown),
    )


def _unblocked_if_harmless(entry: LedgerEntry) -> LedgerEntry:
    return replace(entry, fate="rejected") if entry.objection == "no_gain" and not entry.broke else entry


def _seconds_before(run: OpenRun) -> float:
    with suppress(InputError):
        return read_record(run.folder).spend.seconds
    return 0.0


def _triggering(job: Job, findings: Findings) -> Iterator[TriggeringChange]:
    def of(card: Scorecard | None) -> Triggering | None:
        return Triggering.of(card, job.tasks.tasks, job.artifact.name) if card else None

    winner, proof = findings.selection.winner, findings.proof
    sides = {"held-in": (findings.baseline, winner.comparison.candidate if winner else None)}
    sides |= {"held-out": (proof.baseline, proof.candidate)} if proof else {}
    for split, (before, after) in sides.items():
        if job.artifact.kind == "skill" and (baseline := of(before)):
            yield TriggeringChange(split, baseline, of(after))


def _within(path: Path, root: Path) -> str:
    """Relative where it can be, so that the record outlives a move of the project. A symlinked file stays one."""
    for absolute, base in ((path.absolute(), root.absolute()), (path.resolve(), root.resolve())):
        if absolute.is_relative_to(base) and ".." not in absolute.parts:
            return absolute.relative_to(base).as_posix()
    return str(path.resolve())


def _edits(job: Job, candidate: Candidate, selection: Selection) -> Iterator[EditRecord]:
    lines, guard = split_lines(candidate.baseline), LeakGuard(candidate.baseline, job.tasks.in_split("held-in"))
    for number, edit in enumerate(candidate.edits, start=1):
        removed, evidence = "".join(lines[edit.start : edit.end]), selection.evidence.get(edit, Evidence())
        yield EditRecord(
            number=number,
            start=edit.start,
            end=edit.end,
            removed=removed,
            text=edit.text,
            why=edit.why,
            origin=edit.origin,
            example_of=edit.example_of,
            fixes=evidence.fixes,
            tested=evidence.tested,
            tokens=estimate_tokens(edit.text) - estimate_tokens(removed),
            expected_phrases=guard.expected_phrases(edit.text),
        )


def _held_out_gate(
    job: Job, options: PipelineOptions, run: OpenRun, proof: Comparison | None, totals: Totals | None
) -> HeldOutGate:
    tasks = job.tasks.in_split("held-out")
    fingerprint = digest(*sorted(task.prompt for task in tasks))
    earlier = 0
    for other in all_runs(options.root):
        if other.path.resolve() != run.folder.path.resolve():
            with suppress(InputError):
                gate = read_record(other).metadata.heldout_gate
                earlier += gate.ran and gate.fingerprint == fingerprint
    passed = proof is not None and not proof.worse and proof.passes(allow_regressions=options.allow_regressions)
    return HeldOutGate(
        ran=proof is not None,
        passed=passed,
        accepted=passed,
        task_count=len(tasks),
        baseline_score=totals.baseline_score if totals else None,
        candidate_score=totals.best_score if totals else None,
        regressions=totals.broken if totals else (),
        fingerprint=fingerprint,
        earlier_runs=earlier,
        more_tasks_needed=wording.more_tasks_needed(totals),
    )


def _notes(gate: HeldOutGate) -> Iterator[str]:
    if gate.ran and gate.earlier_runs:
        yield (
            f"{plural(gate.earlier_runs, 'earlier run')} used the same held-out tasks. "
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
    usages = (journal.task_usage, journal.proposer_usage, journal.judge_usage)
    cost = None if any(usage.calls and usage.cost is None for usage in usages) else journal.cost
    return Spend(rollouts, journal.cached, *usages, cost, round(seconds, 1))
