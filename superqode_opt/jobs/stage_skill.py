"""`skillopt stage`: the pipeline, with a candidate in the place of a search."""

import sys
from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.jobs.gating import objective_of
from superqode_opt.jobs.options import StageOptions
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.jobs.project import load_project
from superqode_opt.jobs.skills import read_change, skills_dir_of
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import FOLDER_INPUT, with_stored_options
from superqode_opt.runs.run_folder import check_output
from superqode_opt.search.given import GivenCandidate, objections
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill import git
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.views import sizes
from superqode_opt.views.ci_files import ci_files

COMMAND = ("skillopt", "stage")
ANY_CUT = Bounds(max_edits=sys.maxsize, max_changed_lines=sys.maxsize, max_removed_share=1)
"""For a candidate that is shorter, since the usual bounds forbid a large cut."""


def stage_skill(given: StageOptions, monitor: Monitor) -> RunRecord | Plan:
    with ci_files(" ".join(COMMAND), given.root, given.junit, given.summary, given.page) as files:
        result = _stage(replace(given, junit=None, summary=None), monitor)
        if isinstance(result, Plan):
            files.write_unrun(result.subject)
        else:
            files.write_staged(result, result.exit_code)
    return result


def _stage(given: StageOptions, monitor: Monitor) -> RunRecord | Plan:
    if given.split == "held-out":
        raise InputError(
            "--split held-out cannot stage a candidate, because it must pass the gate on the held-in tasks first. "
            "Use --split all, or `skillopt check --split held-out`."
        )
    # A resume finds both files where the run found them, and compares their contents.
    options = with_stored_options(replace(given, baseline=None, candidate=None) if given.resume else given, COMMAND)
    options = replace(
        options, baseline=given.baseline or options.baseline, candidate=given.candidate or options.candidate
    )
    if options.baseline is None or options.candidate is None:
        raise InputError("Give --baseline and --candidate, or --resume RUN.")
    skills_dir = skills_dir_of(options.harness)
    skill, edited = read_change(options.baseline, options.candidate, options.root, skills_dir, options.bounds)
    if skill is None:
        problem = f"is not in {options.baseline}, so it has no baseline. Name one with --baseline."
        raise InputError.at(edited.path or options.candidate, None, problem)
    project = load_project(options, options.harness, skill, edited, split=options.split, resumed=bool(options.resume))
    skill, edited = project.versions
    tasks = project.task_file
    harness = project.harness
    candidate = Candidate.between(skill.snapshot, edited.snapshot, "Made outside superqode-opt.")
    objective = objective_of(project, options.margin)
    warnings = edited.warnings
    if objective.margin is not None:
        skill = replace(skill, bounds=replace(ANY_CUT, **options.given_bounds))
    warnings += sizes.dropped_untested(untested_cuts(skill.snapshot, edited.snapshot, tasks.tasks))
    if not options.revision and (found := objections(skill, candidate, candidate.edits, tasks)):
        raise InputError.at(edited.path or options.candidate, None, " ".join(found))
    if options.output and edited.path:
        check_output(options.output, force=options.force, inputs=[edited.path])
    job = Optimization(
        command=COMMAND,
        artifact=skill,
        tasks=replace(tasks, tasks=project.tasks),
        runner=harness,
        model=harness.label,
        engine=GivenCandidate(candidate),
        proposer=None,
        inputs={
            "skill": digest(skill.text),
            FOLDER_INPUT: digest(*(Snapshot("", side.files).digest for side in (skill, edited))),
            "candidate": digest(edited.text),
            "tasks": tasks.fingerprint,
            "harness spec": harness.fingerprint,
        },
        found_files=project.found_files,
        warnings=warnings,
        objective=objective,
        token_count=harness.token_count,
        guards_cuts=not options.cut_untested,
    )
    baseline_at, candidate_at = (str(each.path.absolute()) if each.path else None for each in (skill, edited))
    if options.baseline.startswith(git.PREFIX):
        baseline_at = options.baseline
    stored = replace(options, harness=project.spec_path, tasks=tasks.path, baseline=baseline_at, candidate=candidate_at)
    return run_pipeline(job, stored, monitor)
