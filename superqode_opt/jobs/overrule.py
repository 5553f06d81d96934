"""`skills overrule`: store a person's ruling, and put the run's finalists through the gate again with nothing spent."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import command_line, listing, one_line, printable
from superqode_opt.experiment.executor import NotInJournalError
from superqode_opt.experiment.journal import Journal, RolloutKey
from superqode_opt.experiment.rulings import Ruling, answer_of, was_judged
from superqode_opt.jobs.advising import note_on
from superqode_opt.jobs.comment import task_named
from superqode_opt.jobs.options import OverruleOptions
from superqode_opt.jobs.stage_skill import command_of
from superqode_opt.runs.record import OUT_OF_DATE, RunRecord
from superqode_opt.runs.run_folder import RunFolder, resume_words
from superqode_opt.runs.store import FinishedRun, read_rulings, recover_shortlist, write_rulings
from superqode_opt.tasks.grading import results_by_place
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, with_copies
from superqode_opt.views.page import stage


def overrule(options: OverruleOptions) -> RunRecord:
    """Raises NotInJournalError, with the ruling stored, where the verdict now needs samples that the run lacks."""
    if options.passed == options.failed:
        raise InputError("Give one of --pass and --fail.")
    if not options.why.strip():
        raise InputError("--why is empty. Say why, for whoever reads the report.")
    run = FinishedRun.find(options.root, options.run)
    folder = run.folder
    record = run.record
    kind, command = command_of(run)
    if run.adoption:
        raise InputError.at(folder.path, None, "was adopted. Undo that with `skills rollback`, and then rule.")
    resumed = kind(resume=str(folder.path), root=options.root, allow_regressions=record.metadata.allow_regressions)
    command(resumed, Monitor())  # Only a plan, which refuses inputs that have changed since the run.
    other_models = {row.model for row in record.tasks} - {""}
    task = task_named(options.task, with_copies(load_tasks(run.tasks_path), sorted(other_models)))
    with folder.held():
        rulings = _with_ruling(folder, record, task, options)
        recover_shortlist(folder)
        write_rulings(folder, rulings)
        # Until the replay has ended, no view may offer the old verdict as current.
        resume = command_line(*resume_words(run.header.command, run.reference))
        stage(folder, _out_of_date(record, rulings, resume))
    try:
        result: RunRecord = command(replace(resumed, live=True, replay=True), Monitor())
    except NotInJournalError:
        problem = "The ruling is stored, but the verdict now needs samples that the run does not have."
        raise NotInJournalError(f"{problem} Nothing was spent. To draw them:\n  {resume}") from None
    return result


def _out_of_date(record: RunRecord, rulings: list[Ruling], resume: str) -> RunRecord:
    summary = record.summary if record.outdated else f"{OUT_OF_DATE} Run `{resume}`. Before it: {record.summary}"
    notes = (*map(note_on, rulings), *record.notes[len(record.rulings) :])
    return replace(
        record,
        outdated=True,
        summary=summary,
        advice="measure",
        advice_reason=OUT_OF_DATE,
        advice_command=resume,
        adopt_command=None,
        trade=None,
        trade_skill_path=None,
        rulings=tuple(rulings),
        notes=tuple(dict.fromkeys(notes)),
    )


def _with_ruling(folder: RunFolder, record: RunRecord, task: Task, options: OverruleOptions) -> list[Ruling]:
    """The run's rulings, with this one in the place of any on the same check and side."""
    number, statement = _check(task, options.check)
    earlier = {(each.task, each.check, each.side): each for each in read_rulings(folder)}
    with closing(Journal.reopen(folder.journal)) as journal:
        outcomes = {key: each for key, each in journal.outcomes.items() if key[1] == task.id and was_judged(each)}
    baseline = record.baseline_key or digest(record.baseline_text)
    arms = {"baseline": baseline, "candidate": _candidate_arm(record, baseline, outcomes)}
    if replaced := earlier.pop((task.id, number, options.side), None):
        arms[options.side] = replaced.arm
    arm = arms.pop(options.side)
    own = [outcome for key, outcome in outcomes.items() if key[0] == arm]
    if not own:
        raise InputError(f'Run {record.name} has no judged answer of the {options.side} to "{one_line(task.id)}".')
    others = {answer_of(outcome) for key, outcome in outcomes.items() if key[0] in arms.values()}
    answers = tuple(dict.fromkeys(map(answer_of, own)))
    results = (results_by_place(task, outcome).get(number - 1) for outcome in own)
    said = Counter(result.passed if result and not result.unsure else None for result in results)
    ruling = Ruling(
        task=task.id,
        check=number,
        statement=statement,
        side=options.side,
        passed=options.passed,
        why=printable(options.why.strip()),
        judge=record.metadata.judge,
        judge_passed=said.most_common(1)[0][0],
        created=datetime.now(UTC).replace(microsecond=0),
        arm=arm,
        answers=answers,
        shared=tuple(answer for answer in answers if answer in others),
    )
    return [*earlier.values(), ruling]


def _check(task: Task, number: int | None) -> tuple[int, str]:
    judged = {place: check.statement for place, check in enumerate(task.checks, start=1) if isinstance(check, Judged)}
    if not judged:
        raise InputError(f'"{one_line(task.id)}" has no judge check. To change another kind, edit the task file.')
    if number is None and len(judged) == 1:
        (number,) = judged
    if number not in judged:
        choices = listing([f'{place} ("{one_line(statement, 60)}")' for place, statement in judged.items()], 20)
        raise InputError(f'Give --check the number of a judge check of "{one_line(task.id)}": {choices}.')
    return number, judged[number]


def _candidate_arm(record: RunRecord, baseline: str, outcomes: Mapping[RolloutKey, Outcome]) -> str:
    """The staged one. Where the gate let none through, the one that it ran most often on this task."""
    if record.edits:
        return record.staged_key or record.candidate.snapshot.digest
    samples = Counter(key[0] for key in reversed(list(outcomes)) if key[0] != baseline)
    return max(samples, key=samples.__getitem__, default="")
