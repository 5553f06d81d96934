"""`harness optimize`."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.extras.metaharness.costs import cap_warning
from superqode_opt.extras.metaharness.engine import MetaharnessEngine
from superqode_opt.extras.metaharness.guidance import guidance
from superqode_opt.extras.metaharness.options import OptimizeHarnessOptions, ScoreOptions, refuse_unused_flags
from superqode_opt.extras.metaharness.project import SPEC, Bridge, ExportedProject, score_exported
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.spec.artifact import SpecRunner, load_spec_artifact
from superqode_opt.jobs.adopt import Adopted, adopt_run
from superqode_opt.jobs.options import AdoptOptions
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.jobs.project import load_project
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import with_stored_options
from superqode_opt.search.engine import Engine, load_engine

COMMAND = ("harness", "optimize")


@dataclass(frozen=True)
class HarnessRun:
    record: RunRecord
    asked_to_apply: bool
    adopted: Adopted | None = None

    @property
    def exit_code(self) -> int:
        return self.record.exit_code

    def document(self) -> dict[str, object]:
        return {**json.loads(self.record.document()), "applied": self.adopted is not None}


@dataclass(frozen=True)
class ScoredTask:
    status: str
    reason: str
    exit_code: int


def optimize_and_apply(given: OptimizeHarnessOptions, monitor: Monitor) -> HarnessRun | Plan | ExportedProject:
    if given.dry_run and given.live:
        raise UsageError("--dry-run and --live contradict each other.")
    if given.apply and given.export_only:
        raise UsageError("--apply cannot be used with --export-only, which runs nothing.")
    # These two belong to this start alone, so the run does not store them.
    result = optimize_harness(replace(given, live=not given.dry_run, dry_run=False, apply=False), monitor)
    if not isinstance(result, RunRecord):
        return result
    if not given.apply or result.advice == "keep" or not result.adopt_command:
        return HarnessRun(result, given.apply)
    # --apply is the user's consent, so this monitor does not ask.
    adopted = adopt_run(AdoptOptions(run=result.output_dir, root=given.root), Monitor())
    return HarnessRun(result, given.apply, adopted)


def optimize_harness(given: OptimizeHarnessOptions, monitor: Monitor) -> RunRecord | Plan | ExportedProject:
    if not given.resume:
        refuse_unused_flags(given)
    given = replace(given, eval_result=tuple(path.absolute() for path in given.eval_result))
    options = with_stored_options(given, COMMAND).for_the_pipeline()
    if options.spec is None:
        raise InputError("Name the spec to optimize with --spec, or give --resume RUN.")
    # With metaharness, --model is its agent's, and the tasks run on the spec's own.
    running = replace(options, model=None) if options.bridged else options
    tasks = load_project(options, options.spec).task_file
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
    runner = SpecRunner(artifact.path, artifact.text, running, options.firm_cap is not None, tasks.tasks)

    engine: Engine
    if options.bridged:
        project = Bridge.of(artifact, tasks, options)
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


def score_task(options: ScoreOptions) -> ScoredTask:
    outcome = score_exported(options.project, options.number, Path(SPEC))
    return ScoredTask(outcome.status, outcome.reason, exit_code=int(not outcome.passed))
