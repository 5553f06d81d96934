"""`skills optimize`."""

from dataclasses import replace

from superqode_opt.artifacts.description import Description
from superqode_opt.artifacts.skill import Skill
from superqode_opt.commands.inputs import choose_files, read_harness, read_skill
from superqode_opt.commands.job import Job
from superqode_opt.commands.options import OptimizeSkillOptions
from superqode_opt.commands.pipeline import run_pipeline
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.harness.assistants import assistant_model
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.spec.loading import load_spec
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import with_stored_options
from superqode_opt.search.engine import load_engine
from superqode_opt.tasks.task import TaskFile
from superqode_opt.tasks.workspace_checks import SkillUsed

COMMAND = ("skills", "optimize")


def optimize_skill(given: OptimizeSkillOptions, monitor: Monitor) -> RunRecord | Plan:
    options = with_stored_options(given, COMMAND)
    if options.skill is None:
        raise InputError("Name the skill to optimize, or give --resume RUN. `skills list` shows the skills.")
    skill = read_skill(options.skill, load_spec(options.harness), options, options.bounds)
    triggers = options.target == "description"
    files = choose_files(options.harness, options, None if options.resume else skill, triggers=triggers)
    tasks = files.read_tasks()
    harness = read_harness(files.spec, options, skill, tasks.tasks)
    job = Job(
        command=COMMAND,
        artifact=_target(options, skill, harness, tasks),
        tasks=tasks,
        runner=harness,
        model=harness.label,
        engine=load_engine(options.engine),
        proposer=assistant_model("--reflection-lm", options.reflection_lm, harness),
        inputs={"skill": digest(skill.text), "tasks": tasks.fingerprint, "harness spec": harness.fingerprint},
        found_files=files.found,
        warnings=skill.warnings,
    )
    found_at = str(skill.path.absolute()) if skill.path else options.skill
    return run_pipeline(job, replace(options, skill=found_at, harness=files.spec_path, tasks=tasks.path), monitor)


def _target(options: OptimizeSkillOptions, skill: Skill, harness: Harness, tasks: TaskFile) -> Skill:
    """Refuses a target that these tasks cannot notice."""
    triggers = [[isinstance(check, SkillUsed) for check in task.checks] for task in tasks.tasks]
    if options.target == "body":
        if all(each and all(each) for each in triggers):
            problem = "only asks which skill is loaded, which the body cannot change. Add --target description."
            raise InputError.at(tasks.path, None, problem)
        return skill
    if not any(map(any, triggers)):
        problem = (
            'has no skill_used check. --target description needs some, or [{"query": ..., "should_trigger": ...}].'
        )
        raise InputError.at(tasks.path, None, problem)
    return Description.of(skill, (*harness.workspaces.listed, *harness.workspaces.rivals) if harness.workspaces else ())
