"""The record of a run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.text import command_line
from superqode_opt.jobs.record.advising import notes_on, summary_of, with_advice
from superqode_opt.jobs.record.candidates import candidate_record
from superqode_opt.runs.drift import file_digests
from superqode_opt.runs.held_out_uses import note_use
from superqode_opt.runs.live_files import live_snapshot
from superqode_opt.runs.record import SCHEMA_VERSION, HeldOutGate, Metadata, RunRecord, Spend, Trade
from superqode_opt.runs.results import Totals
from superqode_opt.runs.resuming import resume_command
from superqode_opt.runs.run import Run
from superqode_opt.runs.run_folder import reference_to
from superqode_opt.runs.store import read_record
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import MAIN, File
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.views import wording


def build_record(run: Run) -> RunRecord:
    job = run.job
    options = run.options
    artifact = job.artifact
    folder = run.stored.folder
    adopt_trade = command_line("skills", "adopt", *reference_to(folder, options.root), allow_regressions=True)
    live_path = _within(artifact.path, options.root) if artifact.path else None
    shown_path = (live_path or artifact.file_name).lstrip("/")

    staged = run.winner.candidate if run.winner else Candidate(artifact.snapshot)
    figures = candidate_record(run, staged, run.subject, shown_path)
    trade = None
    if run.trade and not run.winner_is_a_trade:
        trade = Trade(**vars(candidate_record(run, run.trade.candidate, run.trade, shown_path)), command=adopt_trade)
    held_out = figures.held_out or (trade.held_out if trade else None)
    record = RunRecord(
        **vars(figures),
        schema_version=SCHEMA_VERSION,
        name=folder.path.name,
        created=run.stored.header.created,
        engine=options.engine_used,
        kind=artifact.kind,
        skill_name=artifact.name,
        live_path=live_path,
        output_dir=str(folder.path),
        baseline_skill_path=str(folder.baseline / artifact.file_name),
        staged_skill_path=str(folder.staged / artifact.staged_name),
        report_json_path=str(folder.record),
        report_md_path=str(folder.markdown),
        goal=job.objective.saves or "score",
        verdict=run.conclusion.verdict or "inconclusive",
        exit_code=run.conclusion.exit_code,
        stop_reason=run.shortlist.stop_reason,
        diagnosis=run.shortlist.diagnosis,
        total_metric_calls=run.stored.journal.paid["search"],
        total_rollouts=run.stored.journal.paid.total(),
        spend=_spend(run),
        metadata=_metadata(run, held_out),
        candidates=_history(run),
        plan_warnings=run.plan.warnings,
        rulings=run.rulings,
        model_graded=tuple(task.id for task in job.tasks.tasks if needs_a_judge(task)),
        baseline_text=artifact.text,
        baseline_files=_changed_files(run),
        file_digests=file_digests(artifact),
        baseline_key=job.baseline.key,
        staged_key=job.baseline.running(staged.snapshot).key,
        trade=trade,
        revised_from=Path(options.revision.run).name if options.revision else None,
    )
    if trade or run.winner_is_a_trade:
        record = replace(record, trade_skill_path=str(folder.trade / artifact.staged_name))
    record = _with_commands(record, run)
    record = replace(record, summary=summary_of(run, record), notes=tuple(notes_on(run, record)))
    return with_advice(record, run, adopt_trade) if job.objective.gated else record


def _with_commands(record: RunRecord, run: Run) -> RunRecord:
    reference = reference_to(run.stored.folder, run.options.root)
    if _is_adoptable(run):
        record = replace(record, adopt_command=command_line("skills", "adopt", *reference))
    if run.winner and run.winner.tradable:
        resume = resume_command(run.job, run.options, run.stored)
        record = replace(record, allow_command=f"{resume} --allow-regressions")
    if record.kind == "skill" and record.live_path and (run.winner or run.trade):
        record = replace(record, revise_command=command_line("skills", "revise", *reference))
    return record


def _is_adoptable(run: Run) -> bool:
    live = run.job.artifact.path
    if run.winner is None or live is None or run.winner.exit_code:
        return False
    if run.given is None:
        return True
    # Where the baseline came from git, the edit may be in place already.
    staged = run.winner.candidate.snapshot
    changed = [path for path in run.job.artifact.snapshot.changed_paths(staged) if path != MAIN]
    now = live_snapshot(live, changed)
    return any(now.file(path) != staged.file(path) for path in (MAIN, *changed))


def _changed_files(run: Run) -> dict[str, File]:
    """The baseline's version of each file beside the main one that the winner or the trade changes."""
    artifact = run.job.artifact
    paths: set[str] = set()
    for trial in filter(None, (run.winner, run.trade)):
        paths.update(artifact.snapshot.changed_paths(trial.candidate.snapshot))
    return {path: artifact.files[path] for path in sorted(paths) if path in artifact.files}


def _history(run: Run) -> tuple[LedgerEntry, ...]:
    """A person's candidate that is harmless and gains nothing was not blocked: it only has nothing to offer."""
    entries = []
    for entry in run.candidates:
        is_harmless = run.given and entry.objection == "no_gain" and not entry.broke
        entries.append(replace(entry, fate="rejected") if is_harmless else entry)
    return tuple(entries)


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
        judge=run.plan.judge,
        root=str(options.root.resolve()),
        tasks_file=_within(job.tasks.path, options.root),
        repeats=options.repeats,
        seed=options.seed,
        max_metric_calls=run.stored.header.search_rollouts,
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
        earlier_runs=note_use(run.options.root, run.stored.folder, prompts),
        more_tasks_needed=None if run.conclusion.verdict == "improved" else wording.more_tasks_needed(totals),
    )


def _spend(run: Run) -> Spend:
    journal = run.stored.journal
    paid = journal.paid
    rollouts = {
        "baseline": paid["baseline"],
        "search": paid["search"],
        "gate" if run.job.objective.gated else "valset": paid["winner"] + paid["reruns"],
        "proof": paid["proof"] + paid["proof_reruns"],
    }
    if paid["confirm"]:
        rollouts["confirm"] = paid["confirm"]
    seconds = run.seconds
    with suppress(InputError):  # An earlier start of this run may have reached a verdict too.
        seconds += read_record(run.stored.folder).spend.seconds
    usages = (journal.task_usage, journal.proposer_usage, journal.judge_usage)
    cost = None if any(usage.calls and usage.cost is None for usage in usages) else journal.cost
    return Spend(rollouts, journal.cached, *usages, cost, round(seconds, 1), journal.cut_off)
