"""`harness optimize`."""

from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.extras.metaharness.costs import cap_warning
from superqode_opt.extras.metaharness.engine import MetaharnessEngine
from superqode_opt.extras.metaharness.guidance import guidance
from superqode_opt.extras.metaharness.options import OptimizeHarnessOptions, refuse_unused_flags
from superqode_opt.extras.metaharness.project import ExportedProject, Project
from superqode_opt.harness.assistants import assistant_model
from superqode_opt.harness.spec.artifact import load_spec_artifact
from superqode_opt.harness.spec.runner import SpecRunner
from superqode_opt.jobs.adopt import adopt
from superqode_opt.jobs.inputs import choose_files
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.runs.adoption import Adoption
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import with_stored_options
from superqode_opt.search.engine import Engine, load_engine

COMMAND = ("harness", "optimize")


def optimize_harness(given: OptimizeHarnessOptions, monitor: Monitor) -> RunRecord | Plan | ExportedProject:
    if not given.resume:
        refuse_unused_flags(given)
    given = replace(given, eval_result=tuple(path.absolute() for path in given.eval_result))
    options = with_stored_options(given, COMMAND).for_the_pipeline()
    if options.spec is None:
        raise InputError("Name the spec to optimize with --spec, or give --resume RUN.")
    # With metaharness, --model is its agent's, and the tasks run on the spec's own.
    running = replace(options, model=None) if options.bridged else options
    tasks = choose_files(options.spec, options).read_tasks()
    unreadable = (
        tasks.path,
        *options.eval_result,
        *tasks.tasks[0].withheld.from_projects,
        *filter(None, [options.output]),
    )
    told, warnings = guidance(options.objective, options.eval_result, options.trace_evidence, tasks)
    artifact = replace(load_spec_artifact(options.spec, running, options.bounds, unreadable), guidance=told)
    if options.cache_evaluation and artifact.surfaces.opens_files:
        raise InputError("--cache-evaluation cannot notice a change in files that a candidate adds. Leave it out.")
    runner = SpecRunner(artifact.path, artifact.text, running, options.max_cost is not None, tasks.tasks)

    engine: Engine
    if options.bridged:
        project = Project.of(artifact, tasks, options)
        if options.export_only:
            return project.export() if options.live else project.described()
        engine, proposer = MetaharnessEngine.ready(project), None
        warnings.append(f"{options.backend} proposes, through metaharness. {cap_warning(options)}")
    else:
        engine = load_engine(options.engine)
        proposer = assistant_model("--reflection-lm", options.reflection_lm, runner.baseline)
        if told and proposer is None:
            raise InputError(
                "An objective and evidence are for the proposer, and --reflection-lm none has no proposer."
            )
    job = Optimization(
        command=COMMAND,
        artifact=artifact,
        tasks=tasks,
        runner=runner,
        model=runner.baseline.label,
        engine=engine,
        proposer=proposer,
        inputs={
            "harness spec": digest(artifact.text, runner.fingerprint),
            "tasks": tasks.fingerprint,
            "evidence": digest(told),
        },
        warnings=tuple(warnings),
        other_proposer=f"{options.backend}, through metaharness" if options.bridged else None,
    )
    return run_pipeline(job, options, monitor)


def apply_winner(run: RunRecord, root: Path) -> Adoption | None:
    """`--apply` is the user's consent. None where nothing passed the gate, or its gain did not hold."""
    if run.advice == "keep":
        return None
    return adopt(run.output_dir, root=root, force=False, confirm=lambda *_: True) if run.adopt_command else None
