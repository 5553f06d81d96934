"""What a revised run takes over from the run that it revises."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.journal import Journal, RolloutKey
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import Revision
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import header_of
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.store import read_record
from superqode_opt.search.given import GivenCandidate, objections
from superqode_opt.search.shrinking.worth import Worth
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot


def revised_job(job: Optimization, revision: Revision, repeats: int) -> Optimization:
    folder, baseline = RunFolder(Path(revision.run)), job.artifact.snapshot
    record, skill = read_record(folder).advised(), job.artifact
    answer_keys = skill.on_disk - skill.files.keys() if isinstance(skill, Skill) else frozenset()
    candidate = Candidate(baseline, tuple(edit for edit in revision.edits if edit.file not in answer_keys))
    pinned = record.candidate.baseline
    if any(baseline.file(path) != pinned.file(path) for path in pinned.changed_paths(record.candidate.snapshot)):
        problem = "cannot be revised: the skill has changed since. Undo that, or gate your text with `skillopt stage`."
        raise InputError.at(folder.path, None, problem)
    written = [edit for edit in candidate.edits if edit.origin == "outside"]
    if found := objections(job.artifact, candidate, written, job.tasks):
        raise InputError.at(revision.given_as, None, " ".join(found))

    inputs, warnings = header_of(folder).inputs, list(job.warnings)
    if changed := [name for name in ("tasks", "harness spec") if inputs.get(name) != job.inputs.get(name)]:
        warnings.append(f"The {' and the '.join(changed)} changed since the run, so the baseline is measured again.")
    if folder.rulings.exists():
        warnings.append(f"The rulings on run {record.name} do not carry over. `skills overrule` makes them again.")
    known = {} if changed else _baseline_samples(folder, job, repeats)
    engine = GivenCandidate(candidate, _worths(record, baseline), _leads(record, candidate))
    return replace(job, engine=engine, proposer=None, known=known, warnings=tuple(warnings))


def _leads(record: RunRecord, candidate: Candidate) -> dict[Edit, tuple[str, ...]]:
    """An edit that a person adds to a trade is most likely there to mend what the trade broke."""
    broken = tuple(row.id for row in record.tasks if row.change == "broken" and row.split == "held-in")
    proposed = {(each.edit.file, each.start) for each in record.edits}
    return {edit: broken for edit in candidate.edits if broken and (edit.file, edit.start) not in proposed}


def _worths(record: RunRecord, baseline: Snapshot) -> dict[Passage, Worth]:
    """So that a revised shrink still lists the untested passages that it touches."""
    found = {
        (row.file, row.lines[0]): Worth(status=row.status, tasks=row.tasks, why=row.why) for row in record.passages
    }
    places = (
        ((each, (each.file or record.file_name, each.start + 1)) for each in Outline(baseline).passages)
        if found
        else ()
    )
    return {passage: found[place] for passage, place in places if place in found}


def _baseline_samples(folder: RunFolder, job: Optimization, repeats: int) -> dict[RolloutKey, Outcome]:
    """Its first pass alone. The re-runs and the fresh samples were drawn to settle another candidate."""
    arm = job.baseline
    keys = (Order(arm, task, sample).key for task in job.tasks.tasks for sample in range(repeats))
    with folder.held(), closing(Journal.reopen(folder.journal)) as journal:
        found = journal.outcomes
    return {key: found[key] for key in keys if key in found and found[key].status != "error"}
