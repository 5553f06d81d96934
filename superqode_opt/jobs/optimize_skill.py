"""`skills optimize` and `skills shrink`: the pipeline on a skill, for a better score, a lower bill or fewer tokens."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.experiment.arm import Arm
from superqode_opt.gate.loss import fewest_tasks, least_passes
from superqode_opt.gate.objective import Objective, fewer_tokens
from superqode_opt.gate.saving import Resource
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.routing import assistant_model
from superqode_opt.jobs.options import USUAL_MARGIN, OptimizeSkillOptions, ShrinkOptions
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.jobs.project import Project, load_project
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.jobs.stages import NO_PRICE
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import FOLDER_INPUT, with_stored_options
from superqode_opt.runs.run import Optimization
from superqode_opt.runs.store import Shortlist
from superqode_opt.search.engine import Engine, load_engine
from superqode_opt.search.shrinking.ablation import usual_budget
from superqode_opt.search.shrinking.engine import Shrinker
from superqode_opt.skill.description import Description
from superqode_opt.skill.folder import Editable
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.skill import Artifact, Shrinkable, Skill
from superqode_opt.skill.snapshot import Snapshot, is_code
from superqode_opt.tasks.tool_checks import SkillUsed

OPTIMIZE = ("skills", "optimize")
SHRINK = ("skills", "shrink")
MAX_PASSAGES = 5000
_ROOM_FOR_NOISE = 5
"""A bound on the loss may take this many times the rollouts that it needs on a model with no noise."""

Options = TypeVar("Options", bound=OptimizeSkillOptions)


def optimize_skill(given: OptimizeSkillOptions, monitor: Monitor) -> RunRecord | Plan:
    options = with_stored_options(given, OPTIMIZE)
    job, options = _skill_job(OPTIMIZE, options, load_engine(options.engine))
    if options.goal != "score":
        job = _saving(job, options, options.goal)
        options = _with_room_for_a_bound(options, job, USUAL_MARGIN)
    elif options.cut_untested:
        raise InputError("--cut-untested goes with --goal cost or time. To cut passages, use `skills shrink`.")
    return run_pipeline(job, options, monitor)


def _saving(job: Optimization, options: OptimizeSkillOptions, goal: Resource) -> Optimization:
    if options.target == "description":
        raise InputError(f"--goal {goal} edits the body. Leave --target description out.")
    if job.proposer is None and not options.revision and options.engine == OptimizeSkillOptions.engine:
        raise InputError(f"--goal {goal} needs a proposer, since no hint says what to save. Give --reflection-lm.")
    harness = job.baseline.runner
    assert isinstance(harness, Harness)
    has_a_price = harness.quote(job.artifact.snapshot, job.tasks.tasks[0]) is not None
    if goal == "cost" and harness.kind == "builtin" and not has_a_price:
        raise InputError(NO_PRICE)
    objective = Objective(seeks_gain=False, margin=USUAL_MARGIN / 100, saves=goal)
    return replace(job, objective=objective, guards_cuts=not options.cut_untested)


def shrink_skill(given: ShrinkOptions, monitor: Monitor) -> RunRecord | Plan:
    options = with_stored_options(given, SHRINK)
    job, options = _skill_job(SHRINK, options, Shrinker(options.cut_untested))
    assert isinstance(job.artifact, Skill)
    harness = job.baseline.runner
    assert isinstance(harness, Harness)
    count = harness.token_count
    tasks = len(job.tasks.tasks)
    skill = Shrinkable.of(job.artifact, count)
    outline = Outline(job.artifact.snapshot)
    models = 1 + len(job.baseline.others)
    usual = usual_budget(models * len(job.tasks.in_split("held-in")), len(passages_of(skill, outline)))
    job = replace(
        job,
        artifact=skill,
        objective=fewer_tokens(options.margin, or_a_gain=False),
        token_count=count,
        warnings=(*job.warnings, *_limits(skill, outline, tasks, options.margin)),
    )
    searching = usual if options.max_metric_calls is None else options.max_metric_calls
    options = _with_room_for_a_bound(options, job, options.margin)
    return run_pipeline(job, replace(options, max_metric_calls=searching), monitor)


def _limits(skill: Shrinkable, outline: Outline, tasks: int, points: float) -> Iterator[str]:
    if ENOUGH_HELD_OUT <= tasks < (fewest := fewest_tasks(points / 100)):
        yield f"It takes {fewest:,} tasks to show a loss under {points:g} points, so the best advice is `measure`."
    if locked := [path for path in outline.files[1:] if skill.flag_to_edit(path)]:
        yield f"Only --edit lets {listing(locked)} be shortened too."
    if not skill.count.with_linked_files and skill.flag_to_edit("references/new.md"):
        yield "To let rarely needed sections move into references, add --edit 'references/*.md'."


def passages_of(skill: Skill, outline: Outline) -> tuple[Passage, ...]:
    """Refuses a skill with none that could go, or with too many."""
    if all(each.protected for each in outline.passages):
        problem = "has no text outside its frontmatter and keep blocks, so there is nothing to leave out."
        raise InputError.at(skill.path or skill.name, None, problem)
    if len(outline.passages) > MAX_PASSAGES:
        problem = f"has {len(outline.passages):,} passages, and the limit is {MAX_PASSAGES:,}. Split the skill."
        raise InputError.at(skill.path or skill.name, None, problem)
    return outline.passages


def _with_room_for_a_bound(options: Options, job: Optimization, points: float) -> Options:
    """Enough tasks can bound a loss by the margin, which takes more rollouts than a gain does."""
    tasks = len(job.tasks.tasks)
    if options.confirm_rollouts is not None or tasks < max(ENOUGH_HELD_OUT, fewest_tasks(points / 100)):
        return options
    passes = (1 + len(job.baseline.others)) * least_passes(tasks, points / 100)
    return replace(options, confirm_rollouts=_ROOM_FOR_NOISE * 2 * tasks * passes)


def job_on(
    project: Project, command: tuple[str, ...], artifact: Artifact, engine: Engine | Shortlist, inputs: dict[str, str]
) -> Optimization:
    """`inputs` are the fingerprints of the artifact."""
    harness, *others = project.harnesses
    job = Optimization(
        command=command,
        artifact=artifact,
        tasks=replace(project.task_file, tasks=project.tasks),
        baseline=Arm(harness, artifact.snapshot, model=harness.label, others={other.label: other for other in others}),
        engine=engine,
        inputs={**inputs, "tasks": project.task_file.fingerprint, "harness spec": harness.fingerprint},
        found_files=project.found_files,
    )
    options = project.options
    if not isinstance(options, OptimizeSkillOptions):  # Nothing is searched for.
        return job
    if cheaper := project.search_harness(options.search_model):  # Its name keeps its samples from the gate.
        job = replace(job, search_on=Arm(cheaper, artifact.snapshot, f"search on {cheaper.label}", cheaper.label))
    return replace(job, proposer=assistant_model("--reflection-lm", options.reflection_lm, harness))


def _skill_job(command: tuple[str, ...], options: Options, engine: Engine) -> tuple[Optimization, Options]:
    """The job, and the options to store with its run."""
    if options.skill is None:
        raise InputError(f"Name the skill to {command[-1]}, or give --resume RUN. `skills list` shows the skills.")
    if options.more_skills:
        from superqode_opt.jobs.library.tuning import joint_job

        return joint_job(command, options, engine)
    skill = read_skill(options.skill, options.root, skills_dir_of(options.harness), options.bounds)
    triggers = options.target == "description"
    project = load_project(options, options.harness, skill, triggers=triggers, resumed=bool(options.resume))
    skill = project.skill
    options = replace(options, edit=tuple(_in_folder(glob, skill) for glob in options.edit))
    inputs = {"skill": digest(skill.text), FOLDER_INPUT: Snapshot("", skill.files).digest}
    job = job_on(project, command, _target(project, options), engine, inputs)
    if isinstance(job.artifact, Description):
        from superqode_opt.jobs.library.tuning import with_neighbours

        job = with_neighbours(replace(job, warnings=skill.warnings), job.artifact, options)
    else:
        job = _with_editable(job, project, options.edit)
    found_at = str(skill.path.absolute()) if skill.path else options.skill
    return job, replace(options, skill=found_at, harness=project.spec_path, tasks=project.task_file.path)


def _in_folder(glob: str, skill: Skill) -> str:
    """A shell completes a path from the working folder, so that is taken too."""
    if (folder := skill.folder) is None or any(map(Editable((glob,)).names, skill.files)):
        return glob
    if (typed := Path(glob).resolve()).is_relative_to(folder) and not Path.cwd().is_relative_to(folder):
        return typed.relative_to(folder).as_posix() if typed != folder else "**"
    if not (inside := Path(os.path.normpath(folder / glob))).is_relative_to(folder):
        raise InputError(f"--edit {glob} is outside the skill's folder, {folder}. Only files in there can be edited.")
    return inside.relative_to(folder).as_posix() if inside != folder else "**"


def _with_editable(job: Optimization, project: Project, globs: tuple[str, ...]) -> Optimization:
    skill = project.skill
    if globs and skill.folder is None:
        raise InputError.at(skill.path or skill.name, None, "is a lone file, with no folder to edit. Leave --edit out.")
    runners = [*project.harnesses, (job.search_on or job.baseline).runner]
    confined = all(isinstance(runner, Harness) and runner.confines_scripts for runner in runners)
    editable = Editable(globs or project.spec.optimization.edit, code=confined)
    scripts = [path for path, file in skill.files.items() if editable.names(path) and is_code(path, file)]
    if scripts and not confined:
        raise InputError(
            f"A proposer's code runs only in a sandbox, and this harness would run {listing(scripts)} outside one. "
            "Use the builtin, claude or codex runtime with its sandbox, or take the code out of --edit."
        )
    warnings = skill.warnings
    if idle := [glob for glob in globs if not any(map(Editable((glob,)).names, ("", *skill.files)))]:
        warnings += (f"--edit {listing(idle)} matches no file in the skill's folder, so it only allows new ones.",)
    return replace(job, artifact=replace(skill, editable=editable), warnings=warnings)


def _target(project: Project, options: OptimizeSkillOptions) -> Skill:
    """Refuses a target that these tasks cannot notice."""
    path = project.task_file.path
    triggers = [[isinstance(check, SkillUsed) for check in task.checks] for task in project.tasks]
    if options.target == "body":
        if all(each and all(each) for each in triggers):
            problem = "only asks which skill is loaded, which the body cannot change. Add --target description."
            raise InputError.at(path, None, problem)
        return project.skill
    if options.edit:
        raise InputError("With --target description only the description changes. Leave --edit out.")
    project.harness.require_descriptions()
    if not any(map(any, triggers)):
        wanted = 'some, or [{"query": ..., "should_trigger": ...}]'
        raise InputError.at(path, None, f"has no skill_used check. --target description needs {wanted}.")
    workspaces = project.harness.workspaces
    return Description.of(project.skill, (*workspaces.listed, *workspaces.rivals) if workspaces else ())
