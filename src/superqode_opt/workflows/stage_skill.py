"""`skillopt stage`: the pipeline, with a candidate in the place of a search."""

from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.artifacts.candidate import Candidate
from superqode_opt.artifacts.skill import Skill
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.harness.spec import load_spec
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.staging.record import RunRecord
from superqode_opt.staging.run_folder import check_output
from superqode_opt.tasks.task import TaskFile
from superqode_opt.workflows.inputs import choose_files, read_harness, read_skill
from superqode_opt.workflows.job import Job
from superqode_opt.workflows.options import BoundsOptions, PipelineOptions
from superqode_opt.workflows.pipeline import run_pipeline
from superqode_opt.workflows.resuming import with_stored_options

COMMAND = ("skillopt", "stage")


@dataclass(frozen=True, kw_only=True)
class StageOptions(PipelineOptions, BoundsOptions):
    baseline: str | None = None
    candidate: str | None = None
    harness: Path | None = None
    engine: str = "outside"
    max_metric_calls: int | None = 0
    """With no rollouts to search with, nothing can be pruned or repaired: the candidate stands or falls whole."""


@dataclass(frozen=True)
class _GivenCandidate:
    candidate: Candidate

    def search(self, problem: Problem) -> SearchResult:
        return SearchResult([Finalist(self.candidate)], "the candidate was given")


def stage_skill(given: StageOptions, monitor: Monitor) -> RunRecord | Plan:
    # A resume finds both files where the run found them, and compares their contents.
    options = with_stored_options(replace(given, baseline=None, candidate=None) if given.resume else given, COMMAND)
    options = replace(
        options, baseline=given.baseline or options.baseline, candidate=given.candidate or options.candidate
    )
    if options.baseline is None or options.candidate is None:
        raise InputError("Give --baseline and --candidate, or --resume RUN.")
    spec = load_spec(options.harness)
    skill, edited = (read_skill(name, spec, options, options.bounds) for name in (options.baseline, options.candidate))
    files = choose_files(options.harness, options, *(() if options.resume else (skill, edited)))
    tasks = files.read_tasks()
    candidate = Candidate.from_text(skill.text, edited.text, "Made outside superqode-opt.")
    if objections := _objections(skill, candidate, tasks):
        raise InputError.at(edited.path or options.candidate, None, " ".join(objections))
    if options.output and edited.path:
        check_output(options.output, force=options.force, inputs=[edited.path])
    harness = read_harness(files.spec, options, skill, tasks.tasks)
    job = Job(
        command=COMMAND,
        artifact=skill,
        tasks=tasks,
        runner=harness,
        model=harness.label,
        engine=_GivenCandidate(candidate),
        proposer=None,
        inputs={
            "skill": digest(skill.text),
            "candidate": digest(edited.text),
            "tasks": tasks.fingerprint,
            "harness spec": harness.fingerprint,
        },
        found_files=files.found,
        warnings=edited.warnings,
    )
    baseline_at, candidate_at = (str(each.path.absolute()) if each.path else None for each in (skill, edited))
    stored = replace(options, harness=files.spec_path, tasks=tasks.path, baseline=baseline_at, candidate=candidate_at)
    return run_pipeline(job, stored, monitor)


def exit_code(run: RunRecord) -> int:
    """As `skillopt check`: 2 for harm, 1 where the candidate could not be measured, and 0 for a harmless one."""
    objections = {entry.objection for entry in run.candidates if entry.fate == "blocked"}
    if "error" in objections:
        return 1
    return 2 if run.verdict == "regressed" or objections - {"no_gain"} else 0


def _objections(skill: Skill, candidate: Candidate, tasks: TaskFile) -> list[str]:
    if not candidate.edits:
        return ["is the same as the baseline, so there is nothing to stage."]
    # Each split alone, as the gate sees them: words that a held-out task shares are still a held-in task's.
    guards = [LeakGuard(skill.text, tasks.in_split(split)) for split in ("held-in", "all")]
    leaks = dict.fromkeys(filter(None, (guard.leak(edit.text) for guard in guards for edit in candidate.edits)))
    copied = [f"No task could show a gain fairly, because {leak}. Reword that." for leak in leaks]
    return [*skill.violations(candidate.text), *copied]
