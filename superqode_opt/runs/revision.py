"""What a revised run takes over from the run that it revises."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.journal import Journal, RolloutKey
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import Revision
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import header_of
from superqode_opt.runs.rulings import read_rulings
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.shortlist import Shortlist
from superqode_opt.runs.store import read_record
from superqode_opt.search.given import WAS_GIVEN, objections
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.judge_check import Judged


def revised_job(job: Optimization, revision: Revision, repeats: int) -> Optimization:
    folder = RunFolder(Path(revision.run))
    record = read_record(folder).advised()
    candidate = _candidate(job, revision, record)
    warnings = list(job.warnings)
    inputs = header_of(folder).inputs
    known = {}
    if changed := [name for name in ("tasks", "harness spec") if inputs.get(name) != job.inputs.get(name)]:
        warnings.append(f"The {' and the '.join(changed)} changed since the run, so the baseline is measured again.")
    else:
        known = _baseline_samples(folder, job, repeats)
    shortlist = Shortlist(
        finalists=(candidate.edits,),
        credit=_leads(record, candidate),
        stop_reason=WAS_GIVEN,
        passages=record.passages,  # So that a revised shrink still lists the untested passages that it touches.
    )
    rulings = _rulings_that_apply(folder, job, candidate)
    job = replace(job, proposer=None, search_on=None)
    return replace(job, shortlist=shortlist, rulings=rulings, known=known, warnings=tuple(warnings))


def _candidate(job: Optimization, revision: Revision, record: RunRecord) -> Candidate:
    """Raises where it may not run."""
    skill = job.artifact
    answer_keys = skill.on_disk - skill.files.keys() if isinstance(skill, Skill) else frozenset()
    candidate = Candidate(skill.snapshot, tuple(edit for edit in revision.edits if edit.file not in answer_keys))
    pinned = record.candidate.baseline
    if any(skill.snapshot.file(path) != pinned.file(path) for path in pinned.changed_paths(record.candidate.snapshot)):
        problem = "cannot be revised: the skill has changed since. Undo that, or gate your text with `skillopt stage`."
        raise InputError.at(revision.run, None, problem)
    written = [edit for edit in candidate.edits if edit.origin == "outside"]
    if found := objections(skill, candidate, written, job.tasks):
        raise InputError.at(revision.given_as, None, " ".join(found))
    return candidate


def _leads(record: RunRecord, candidate: Candidate) -> tuple[tuple[Edit, tuple[str, ...]], ...]:
    """An edit that a person adds to a trade is most likely there to mend what the trade broke."""
    broken = tuple(row.id for row in record.tasks if row.change == "broken" and row.split == "held-in")
    proposed = {(each.edit.file, each.start) for each in record.edits}
    return tuple((edit, broken) for edit in candidate.edits if broken and (edit.file, edit.start) not in proposed)


def _rulings_that_apply(folder: RunFolder, job: Optimization, candidate: Candidate) -> tuple[Ruling, ...]:
    """A ruling is about an answer, so it holds for the revision as long as its check asks the same."""
    statements = {}
    for task in job.tasks.tasks:
        for number, check in enumerate(task.checks, start=1):
            if isinstance(check, Judged):
                statements[task.id, check.statement] = number
    arms = {"baseline": job.baseline.key, "candidate": job.baseline.running(candidate.snapshot).key}
    return tuple(
        replace(ruling, arm=arms[ruling.side], check=statements[ruling.task, ruling.statement])
        for ruling in read_rulings(folder)
        if (ruling.task, ruling.statement) in statements
    )


def _baseline_samples(folder: RunFolder, job: Optimization, repeats: int) -> dict[RolloutKey, Outcome]:
    """Its first pass alone. The re-runs and the fresh samples were drawn to settle another candidate."""
    arm = job.baseline
    keys = (Order(arm, task, sample).key for task in job.tasks.tasks for sample in range(repeats))
    with folder.held(), closing(Journal.reopen(folder.journal)) as journal:
        found = journal.outcomes
    return {key: found[key] for key in keys if key in found and found[key].status != "error"}
