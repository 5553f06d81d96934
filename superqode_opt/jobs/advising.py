"""What a record says in words: the summary, the advice with its reason, the commands and the notes."""

from collections.abc import Iterator
from dataclasses import replace

from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.text import command_line, listing, one_line, plural
from superqode_opt.experiment.plan import confirm_pool
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.jobs.project import draft_command, harness_flags, name_or_path
from superqode_opt.runs.adoption import live_file
from superqode_opt.runs.record import NextJob, RunRecord
from superqode_opt.runs.resuming import resume_command
from superqode_opt.runs.run import Run
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import Description
from superqode_opt.skill.passages import Outline
from superqode_opt.skill.skill import Skill
from superqode_opt.views import wording
from superqode_opt.views.advice import NOTHING_TESTED, GoingOn, advise, saved, untested_in, with_causes


def with_words(record: RunRecord, run: Run) -> RunRecord:
    if _is_adoptable(run):
        record = replace(record, adopt_command=command_line("skills", "adopt", *run.reference))
    if run.winner and run.winner.tradable:
        record = replace(record, allow_command=resume_command(run, allow_regressions=True))
    if record.kind == "skill" and record.live_path and (run.winner or run.trade):
        record = replace(record, revise_command=command_line("skills", "revise", *run.reference))
    record = replace(record, notes=tuple(_notes(run, record)))
    if not run.job.objective.gated:
        return replace(record, summary=_open_summary(record))

    advice = run.advised.advice if run.advised else "keep"
    reason, command = _reason_and_command(run, record)
    jobs = _next_jobs(run, record) if advice == "keep" else ()
    return replace(
        record,
        summary=_summary(run, record),
        advice=advice,
        advice_reason=reason,
        advice_command=jobs[0].command if jobs else command,
        next_jobs=jobs,
    )


def trade_command(run: Run) -> str:
    return command_line("skills", "adopt", *run.reference, allow_regressions=True)


def _is_adoptable(run: Run) -> bool:
    artifact = run.job.artifact
    if run.winner is None or artifact.path is None or run.winner.exit_code:
        return False
    if not run.is_given:
        return True
    # Where the baseline came from git, the edit may be in place already.
    staged = run.winner.candidate.snapshot
    return any(live_file(artifact.path, path) != staged.file(path) for path in artifact.snapshot.changed_paths(staged))


def _summary(run: Run, record: RunRecord) -> str:
    job = run.job
    none_was_blocked = all(each.fate != "blocked" for each in record.candidates)
    if record.verdict == "not checked":
        summary = NOTHING_TESTED
    elif run.winner and record.saving and run.winner.may_be_staged:
        summary = saved(record.saving)
    elif not (run.winner or run.is_given or job.objective.seeks_gain or job.objective.saves) and none_was_blocked:
        summary = wording.nothing_to_cut(record)
    else:
        stop_reason = record.stop_reason if record.searched else ""
        summary = wording.summary(record.verdict, record.held_in, record.held_out, stop_reason, record.candidates)
    if record.skill_never_loaded:  # Any edit then passes the gate.
        summary = f"{summary} {wording.NEVER_LOADED}"
    if run.winner:
        return " ".join((summary, *(each.summary for each in record.models)))
    return summary


def _open_summary(record: RunRecord) -> str:
    deciding = record.scores[-1]
    where = "" if deciding.name == "one task" else f" on the {deciding.name}"
    if not record.edits:
        found = f"Nothing beat the seed{where}" if deciding.baseline.score is not None else "No text got a score"
        return f"{found}; the search stopped because {record.stop_reason}."
    if not record.baseline_text:
        change = f"The best draft scored {deciding.best}{where}"
    elif deciding.baseline.score is None:
        change = f"The evaluator failed on the seed, and the best text scored {deciding.best}{where}"
    else:
        change = f"The score{where} went from {deciding.baseline} to {deciding.best}"
    return f"{change}; these runs chose the winner, so it is untested on fresh ones."


def _reason_and_command(run: Run, record: RunRecord) -> tuple[str, str | None]:
    trial = run.advised
    if trial is None:
        objective = run.job.objective
        wanted = "edit that helps" if objective.seeks_gain else "shorter version that does as well"
        if objective.saves:
            wanted = f"edit that lowers the {objective.saves}"
        return f"The search found no {wanted} and breaks nothing.", None
    untested = untested_in(trial.witness, record.skill_name)
    if trial.verdict == "not checked":
        return with_causes(NOTHING_TESTED, trial.verdict, untested), None
    is_a_trade = trial is run.trade or run.winner_is_a_trade
    figures = record.traded() if is_a_trade else record
    reason, command = advise(trial, figures.held_out, _way_on(run))
    if trial.decision.loss and not trial.decision.saving:
        reason = f"{wording.saving(figures)} {reason}"
    if trial.advice in ("adopt", "trade"):
        reason = " ".join([reason, *(each.summary for each in untested)])
        command = trade_command(run) if is_a_trade and record.live_path else record.adopt_command
    return reason, command


def _way_on(run: Run) -> GoingOn:
    job = run.job
    options = run.options
    plan = run.design.plan
    confirm = GoingOn.doubled(confirm_pool(job.tasks.tasks, options))
    more = max(0, confirm - run.experiment.journal.paid["confirm"])
    caps = {"confirm_rollouts": str(confirm)}
    if options.max_rollouts is not None:
        caps["max_rollouts"] = str(options.max_rollouts + more)
    if isinstance(options.max_cost, float) and plan.expected_cost:
        extra = plan.cost_of(more) or 0.0
        caps["max_cost"] = f"{options.max_cost + extra + 0.005:.2f}"
    draft = draft_command(job.artifact, options) if isinstance(job.artifact, Skill) else None
    return GoingOn(resume_command(run), resume_command(run, **caps), more, plan, draft)


def _notes(run: Run, record: RunRecord) -> Iterator[str]:
    """Those on the rulings come first, one for each."""
    job = run.job
    yield from map(note_on, run.rulings)
    if job.artifact.text and not job.objective.gated:
        failures = [seed_failure(each.baseline) for each in (run.searched, run.unchanged)]
        yield from dict.fromkeys(filter(None, failures))
    yield from run.shortlist.notes
    if record.diagnosis:
        yield f"The proposer's diagnosis: {record.diagnosis}"
    yield from run.design.plan.warnings
    gate = record.metadata.heldout_gate
    if gate.ran and gate.earlier_runs:
        yield (
            f"{plural(gate.earlier_runs, 'earlier run')} used the same held-out tasks, or most of them. "
            "Picking the best of several runs by them overstates the gain."
        )
    if gate.task_count and not gate.ran and record.searched and job.objective.seeks_gain:
        yield (
            f"It did not run your {plural(gate.task_count, 'held-out task')}, which only test a change. If `harness "
            "eval` shows one to fail, give it `split: held-in`, so that an edit can be based on it."
        )
    if record.passages and run.winner:
        yield from _files_left_unread(run.winner.candidate)
    if flags := {path: flag for path in run.shortlist.asked_for if (flag := job.artifact.flag_to_edit(path))}:
        yield f"The proposer wanted to edit {listing(list(flags))}. To allow that, add {' '.join(flags.values())}."
    cuts_untested = any(row.status == "untested" and row.fate == "cut" for row in record.passages)
    if record.verdict == "regressed" and cuts_untested:
        yield "A task may need a passage that no held-in task does. Leave --cut-untested out, or hold that task in."


def _files_left_unread(candidate: Candidate) -> Iterator[str]:
    still_read = Outline(candidate.snapshot).files
    if unread := [path for path in Outline(candidate.baseline).files if path not in still_read]:
        yield f"Nothing points to {listing(unread)} any more, so all that it says is lost to the agent."


def note_on(ruling: Ruling) -> str:
    judge = {None: "gave no ruling", ruling.passed: "said the same"}.get(ruling.judge_passed, "said otherwise")
    answers = plural(len(ruling.answers), "answer")
    return (
        f"A person ruled that the {ruling.side} {'passes' if ruling.passed else 'fails'} check {ruling.check} of "
        f'{one_line(ruling.task)} ("{one_line(ruling.statement)}"), for {answers}. The judge {judge}. '
        f"Why: {one_line(ruling.why, 500)}"
    )


def seed_failure(card: Scorecard) -> str | None:
    if not (errors := card.with_status("error")):
        return None
    where = f" on {len(errors):,} of {plural(len(card.samples), 'example')}" if len(card.samples) > 1 else ""
    return (
        f"THE EVALUATOR FAILED ON THE SEED{where}, so any text that runs beats it. "
        f"{one_line(card.typical(errors[0]).reason, 400)}"
    )


def _next_jobs(run: Run, record: RunRecord) -> tuple[NextJob, ...]:
    """What else is worth running, the best first. Each has this run's inputs, and spends nothing."""
    skill = run.job.artifact
    if not isinstance(skill, Skill) or isinstance(skill, Description) or not (skill.path and record.searched):
        return ()
    if record.skill_never_loaded:  # Its description comes first, which the warning says.
        return ()
    options = run.options
    name = name_or_path(skill, options.root)
    flags = harness_flags(getattr(options, "harness", None), options) | {"tasks": options.tasks}
    # Drafting and saving need a model that writes, so a run that had none passes none on.
    writer = options.reflection_lm if run.job.proposer else None
    drafting = flags | {"reflection_lm": writer, "user_lm": None}
    objective = run.job.objective
    was_a_shrink = not (objective.seeks_gain or objective.saves)

    jobs = []
    if not objective.saves and record.spend.tasks.cost:
        command = command_line("skills", "optimize", name, goal="cost", reflection_lm=writer, **flags)
        jobs.append(NextJob("cost", command))
    if not was_a_shrink:
        command = command_line("skills", "shrink", name, reflection_lm=options.reflection_lm, **flags)
        jobs.append(NextJob("shrink", command))
    harder = NextJob("harder", command_line("tasks", "draft", name, harder=True, **drafting))
    if unsolved := [row.id for row in record.tasks if row.before.pass_rate == 0]:
        review = command_line("skills", "review", *run.reference, task=unsolved[0])
        jobs.insert(0, NextJob("review", review))
    else:
        jobs.insert(0 if objective.seeks_gain else len(jobs), harder)
    if was_a_shrink and any(row.status == "untested" for row in record.passages):
        jobs.insert(0, NextJob("untested", command_line("tasks", "draft", name, untested=True, **drafting)))
    return tuple(jobs)
