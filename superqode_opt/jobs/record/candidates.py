"""All that a record says of one candidate. The winner and the trade get theirs in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from superqode_opt.core.usage import estimate_tokens
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.saving import Bills, Saving
from superqode_opt.gate.trial import Trial
from superqode_opt.runs.open_results import Measured, ScoreTotals, example_rows
from superqode_opt.runs.passages import with_fates
from superqode_opt.runs.record import BoundsCheck, CandidateRecord, EditRecord, ModelTotals
from superqode_opt.runs.results import Fresh, Totals, WithAndWithout, split_totals, task_rows
from superqode_opt.runs.run import Run
from superqode_opt.runs.triggering import Triggering, TriggeringChange
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.skill.bounds import measure
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import Description
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.snapshot import MAIN, is_code, split_lines
from superqode_opt.tasks.loading import SINGLE_TASK
from superqode_opt.tasks.task import Task, by_model
from superqode_opt.views import sizes

_PAIRS_OF_AN_EDIT = 6


def candidate_record(run: Run, candidate: Candidate, trial: Trial | None, shown_path: str) -> CandidateRecord:
    """The change is the candidate's and the figures are the trial's. With no trial they are the baseline's."""
    job = run.job
    baseline = job.artifact.snapshot
    size = measure(baseline, candidate.snapshot)
    violations = job.artifact.violations(candidate.snapshot) if candidate.edits else ()
    comparison = trial.comparison if trial else run.unchanged
    record = CandidateRecord(
        edits=tuple(_edit_records(run, candidate, trial)),
        check=BoundsCheck(not violations, violations, size.hunks, size.changed_lines, size.bytes),
        diff=snapshot_diff(baseline, candidate.snapshot, shown_path),
        baseline_score=comparison.baseline.merit.score,
        best_score=comparison.candidate.merit.score,
    )
    if not job.objective.gated:
        return _on_an_open_scale(record, run, comparison)

    tasks = [task for task in job.tasks.tasks if task.id in comparison.baseline.samples]
    tasks.sort(key=lambda task: task.split == "held-out")
    held_in, held_out = split_totals(trial.decision, tasks) if trial else (Totals.of(comparison), None)
    assert held_in
    record = replace(
        record,
        baseline_score=held_in.baseline_score,
        best_score=held_in.best_score,
        held_in=held_in,
        held_out=held_out,
        tasks=task_rows(comparison, tasks),
        fresh=Fresh.of(trial.decision.on_these_tasks) if trial else None,
        loss=trial.decision.loss if trial else None,
        triggering=tuple(_triggering(run, comparison, tasks, tried=trial is not None)),
        models=tuple(_on_each_model(run, comparison, tasks)),
        skill_never_loaded=comparison.candidate.skill_never_loaded and not isinstance(job.artifact, Description),
        passages=with_fates(run.shortlist.passages, candidate),
    )
    record = _with_bills(record, comparison, trial.decision.saving if trial else None)
    if job.token_count is None:
        return record
    return replace(
        record,
        tokens_before=job.token_count.of(baseline),
        tokens_after=job.token_count.of(candidate.snapshot),
        tokens_counted=sizes.counted(job.token_count, comparison if candidate.edits else None),
    )


def _with_bills(record: CandidateRecord, comparison: Comparison, saving: Saving | None) -> CandidateRecord:
    bills = saving.bills if saving and saving.bills else Bills.of_every_sample(comparison)
    if bills is None:
        return record
    return replace(record, saving=saving, **vars(bills))


def _on_an_open_scale(record: CandidateRecord, run: Run, deciding: Comparison) -> CandidateRecord:
    job = run.job
    examples = job.tasks.tasks
    if job.valset:
        sets = [Measured("dataset", examples, run.searched), Measured("valset", job.valset, deciding)]
    else:
        sets = [Measured("one task" if examples == (SINGLE_TASK,) else "dataset", examples, deciding)]
    seeded = bool(job.artifact.text)
    rows = []
    for measured in sets:
        rows += list(example_rows(measured, seeded=seeded))
    return replace(record, tasks=tuple(rows), scores=tuple(ScoreTotals.of(each, seeded=seeded) for each in sets))


def _on_each_model(run: Run, comparison: Comparison, tasks: Sequence[Task]) -> Iterator[ModelTotals]:
    if not run.job.also_on:
        return
    for model, own in by_model(tasks).items():
        held_in = Totals.of(comparison.only([task.id for task in own if task.split == "held-in"]))
        unseen = [task.id for task in own if task.split == "held-out"]
        held_out = Totals.of(comparison.only(unseen)) if unseen else None
        yield ModelTotals(model or run.job.model, held_in, held_out)


def _triggering(run: Run, comparison: Comparison, tasks: Sequence[Task], *, tried: bool) -> Iterator[TriggeringChange]:
    artifact = run.job.artifact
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
    is_searched_here = not (run.given or run.job.search_on)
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
