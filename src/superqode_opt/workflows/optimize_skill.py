"""`skills optimize`."""

from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.harness.assistants import assistant_model
from superqode_opt.harness.spec import load_spec
from superqode_opt.search.engine import load_engine
from superqode_opt.staging.record import RunRecord
from superqode_opt.workflows.inputs import read_harness, read_skill, read_tasks
from superqode_opt.workflows.job import Job
from superqode_opt.workflows.options import OptimizeSkillOptions
from superqode_opt.workflows.pipeline import run_pipeline
from superqode_opt.workflows.resuming import with_stored_options

COMMAND = ("skills", "optimize")


def optimize_skill(given: OptimizeSkillOptions, monitor: Monitor) -> RunRecord | Plan:
    options = with_stored_options(given, COMMAND)
    if options.skill is None:
        raise InputError("Name the skill to optimize, or give --resume RUN. `skills list` shows the skills.")
    spec = load_spec(options.harness)
    skill = read_skill(options.skill, spec, options, options.bounds)
    tasks = read_tasks(options, spec, skill)
    harness = read_harness(spec, options, skill, tasks.tasks)
    job = Job(
        command=COMMAND,
        artifact=skill,
        tasks=tasks,
        runner=harness,
        model=harness.label,
        engine=load_engine(options.engine),
        proposer=assistant_model("--reflection-lm", options.reflection_lm, harness),
        inputs={"skill": digest(skill.text), "tasks": tasks.fingerprint, "harness spec": harness.fingerprint},
        warnings=skill.warnings,
    )
    found_at = str(skill.path.absolute()) if skill.path else options.skill
    return run_pipeline(job, replace(options, skill=found_at, tasks=tasks.path), monitor)
