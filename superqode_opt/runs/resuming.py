"""Opening a run: anew, where it stopped, or as a revision of an earlier one."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import fields, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import command_line, flag_of
from superqode_opt.experiment.arm import Order
from superqode_opt.experiment.journal import JOURNAL_VERSION, Journal, RolloutEntry, RolloutKey
from superqode_opt.experiment.keeper import UNFINISHED_SECONDS
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.options import PipelineOptions, Revision
from superqode_opt.runs.record import RunRecord, read_record
from superqode_opt.runs.run import Optimization, Run
from superqode_opt.runs.run_folder import (
    RunFolder,
    all_runs,
    check_output,
    find_run,
    make_folder,
    replacing,
    resume_words,
    set_aside,
)
from superqode_opt.runs.store import (
    Options,
    RunHeader,
    Shortlist,
    header_of,
    read_rulings,
    recover_shortlist,
    write_rulings,
)
from superqode_opt.search.engine import WAS_GIVEN
from superqode_opt.search.leaks import objections
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.judge_check import Judged

FOLDER_INPUT = "skill's folder"
_FINGERPRINTED_ANEW = ("tasks", "harness spec", "other models")
"""A release may fingerprint these otherwise than the one before."""
_OF_THIS_START = ("live", "force", "resume", "output", "root", "replay")
_MAY_CHANGE = (
    "allow_regressions",
    "max_workers",
    "executor",
    "scheduler",
    "timeout",
    "max_rollouts",
    "max_cost",
    "confirm_rollouts",
)
"""Any other flag would steer the search off its journal. Files may move: their fingerprints are what is compared."""
_log = logging.getLogger(__name__)


def with_stored_options(given: Options, command: tuple[str, ...]) -> Options:
    """The options that the run was started with, and those of the given ones that may change."""
    if given.resume is None:
        return given
    folder = find_run(given.root, given.resume)
    header = header_of(folder)
    if header.command != command:
        raise InputError.at(folder.path, None, f"was made by `{' '.join(header.command)}`. Resume it with that.")
    stored = header.options_as(type(given))
    changes: dict[str, Any] = {}
    for field in fields(given):
        value = getattr(given, field.name)
        before = getattr(stored, field.name)
        if value in (field.default, before):
            continue
        if not (field.name in (*_MAY_CHANGE, *_OF_THIS_START, "skill", "more_skills") or isinstance(value, Path)):
            flag = flag_of(field.name)
            started = f"without {flag}" if before is None or before is False else f"with {flag} {before}"
            problem = f"was started {started}. Leave that flag out, or start a new run."
            raise InputError.at(folder.path, None, problem)
        changes[field.name] = value
    if given.output and given.output.resolve() != folder.path.resolve():
        raise InputError.at(folder.path, None, "goes on in its own folder. Leave --output out.")
    changes["capped_later"] = stored.firm_cap is None
    changes |= {"resume": str(folder.path), "output": None, "live": given.live}
    return replace(stored, **changes)


def as_started(options: Options, header: RunHeader | None) -> Options:
    """A resumed search must retrace its steps, so it keeps the caps and the choice that shaped it."""
    if header is None:
        return options
    kept = {name: header.options[name] for name in ("allow_regressions", "max_rollouts", "max_cost")}
    return replace(options, **kept)


def resume_command(run: Run, **instead: object) -> str:
    """It repeats the flags that differ from the run's first start, since the journal does not hold them."""
    flags = {name: getattr(run.options, name) for name in _MAY_CHANGE}
    changed = {name: value for name, value in flags.items() if value != run.header.options.get(name)}
    return command_line(*resume_words(run.job.command, run.reference), **changed | instead)


def stopped_run(job: Optimization, options: PipelineOptions) -> RunFolder | None:
    """A killed run cannot say how to go on, so its command is typed again. That must not pay for it all anew."""
    # No fingerprint covers the project's code, so only its user knows whether such a run's rollouts still apply.
    if options.resume or options.output or job.baseline.runner.runs_project_code:
        return None
    this = new_header(job, options, 0)
    for folder in all_runs(options.root):
        with suppress(InputError):  # It is damaged, or still going.
            if not _is_the_same_run(header_of(folder), this):
                continue
            if folder.record.exists() or time.time() - folder.last_active > UNFINISHED_SECONDS:
                return None
            with folder.held():
                if Journal.read(folder.journal).has_results:
                    return folder
    return None


def going_on_with(folder: RunFolder, options: Options) -> Options:
    _log.warning("This goes on with the unfinished run %s. --force starts anew.", folder.path.name)
    stored = header_of(folder).options_as(type(options))
    return replace(options, resume=str(folder.path), capped_later=stored.firm_cap is None)


def _is_the_same_run(old: RunHeader, new: RunHeader) -> bool:
    steering = new.options.keys() - {*_MAY_CHANGE, *_OF_THIS_START}
    same_flags = all(old.options.get(name) == new.options[name] for name in steering)
    return same_flags and old.command == new.command and old.inputs == new.inputs


def check_folder(job: Optimization, options: PipelineOptions) -> None:
    if options.output:
        check_output(options.output, force=options.force, inputs=[job.artifact.path, job.tasks.path])


def resumed_job(job: Optimization, folder: RunFolder, header: RunHeader) -> Optimization:
    """Raises where an input has changed. An earlier release's run goes on where that is in doubt, with new rollouts."""
    changed = [name for name, now in job.inputs.items() if header.inputs.get(name) != now]
    doubtful = [name for name in changed if name in _FINGERPRINTED_ANEW]
    if header.journal_version < JOURNAL_VERSION:
        changed = [name for name in changed if name in header.inputs and name not in doubtful]
    if changed:
        problem = f"cannot be resumed: the {' and the '.join(changed)} changed. Undo that, or start a new run."
        raise InputError.at(folder.path, None, problem)
    if not doubtful:
        return job
    warning = (
        f"An earlier release started this run, and the {' and the '.join(doubtful)} may have changed since. "
        "So its rollouts are drawn again."
    )
    renamed = replace(job.baseline, name=digest(*job.inputs.values()))  # The journal has nothing under this name.
    return replace(job, baseline=renamed, warnings=(*job.warnings, warning))


def new_header(job: Optimization, options: PipelineOptions, search_rollouts: int) -> RunHeader:
    paths: dict[str, Any] = {name: value.absolute() for name, value in vars(options).items() if isinstance(value, Path)}
    stored = TypeAdapter(type(options)).dump_python(replace(options, **paths), mode="json")
    now = datetime.now(UTC)
    created = now.replace(microsecond=0)
    return RunHeader(job.command, job.artifact.name, created, stored, dict(job.inputs), search_rollouts, now)


@contextmanager
def open_run(job: Optimization, options: PipelineOptions, header: RunHeader) -> Iterator[tuple[RunFolder, Journal]]:
    """Hold the run's folder, with its journal open."""
    if options.resume:
        folder = RunFolder(Path(options.resume))
    else:
        folder = make_folder(options.root, job.artifact.name, options.output)
    with folder.held():
        journal = _reopen(folder, job, options) if options.resume else _start(folder, job, options, header)
        with closing(journal), replacing(folder, journal):
            for key in job.known.keys() - journal.outcomes.keys():
                journal.add(RolloutEntry(key, job.known[key], None))
            yield folder, journal


def _start(folder: RunFolder, job: Optimization, options: PipelineOptions, header: RunHeader) -> Journal:
    check_folder(job, options)  # Again, under the lock: another run may have finished there since.
    set_aside(folder)
    journal = Journal.create(folder.journal, TypeAdapter(RunHeader).dump_python(header, mode="json"))
    if job.rulings:
        write_rulings(folder, job.rulings)
    return journal


def _reopen(folder: RunFolder, job: Optimization, options: PipelineOptions) -> Journal:
    recover_shortlist(folder)
    journal = Journal.reopen(folder.journal)
    # Without a gate an error is a result, and the cap has no room for a second try.
    if job.objective.gated and not options.replay:
        # Errors get another try, except those that the search has already acted on.
        searched = journal.proposals or journal.paid["search"] or journal.paid["winner"]
        journal.forget_errors(besides=("baseline", "search") if searched else ())
    return journal


def revised_job(job: Optimization, revision: Revision, repeats: int) -> Optimization:
    """The job with a person's version in the place of the search, and what the earlier run paid for or was told."""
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
    job = replace(job, engine=shortlist, proposer=None, search_on=None)
    return replace(job, rulings=rulings, known=known, warnings=tuple(warnings))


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
    with folder.held():
        found = Journal.read(folder.journal).outcomes
    return {key: found[key] for key in keys if key in found and found[key].status != "error"}
