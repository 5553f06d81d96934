"""The one pipeline: plan a run, open its folder, take it through its stages, and write its record."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import CancelledError, CapError, InputError, SuperqodeOptError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import NoCalls
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import Design, design_search
from superqode_opt.jobs.measuring import caps_of, executing, keeper_for
from superqode_opt.jobs.recording import build_record
from superqode_opt.jobs.stages import carry_out
from superqode_opt.models.base import Model
from superqode_opt.models.connect import connect
from superqode_opt.models.prices import price_of
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import (
    FOLDER_INPUT,
    as_started,
    check_folder,
    going_on_with,
    new_header,
    open_run,
    resume_command,
    resumed_job,
    revised_job,
    stopped_run,
)
from superqode_opt.runs.run import Optimization, Run
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.store import header_of
from superqode_opt.search.proposer import PromptTemplate, Proposer
from superqode_opt.tasks.task import require_checks, tasks_in, with_copies
from superqode_opt.views.page import stage


def run_pipeline(job: Optimization, options: PipelineOptions, monitor: Monitor) -> RunRecord | Plan:
    """Without `live`, checks the inputs and gives the plan."""
    if others := job.baseline.others:  # Each task gets a copy for each of them.
        inputs = {**job.inputs, "other models": digest(*(runner.fingerprint for runner in others.values()))}
        job = replace(job, tasks=with_copies(job.tasks, others), inputs=inputs)
    template = PromptTemplate(options.proposer_template, rewrites=not job.objective.gated)
    if options.proposer_template:
        job = replace(job, inputs={**job.inputs, "proposer template": digest(template.source)})
    if options.revision:
        job = revised_job(job, options.revision, options.repeats)
    check_folder(job, options)
    stopped = stopped_run(job, options)
    if stopped and not options.force:
        options = going_on_with(stopped, options)
    if options.force and not (stopped or options.names_a_destination or options.resume):
        job = replace(job, warnings=(*job.warnings, "--force does nothing without --output."))
    header = None
    if options.resume:
        folder = RunFolder(Path(options.resume))
        header = header_of(folder)
        job = resumed_job(job, folder, header)
    # A resumed run is held to the caps given now, but makes its choices by those that it was started with.
    started_with = as_started(options, header)
    design = _design(job, options, started_with)
    monitor.planned(design.plan)
    if not options.live:
        return design.plan

    header = header or new_header(job, options, design.allowance["search"])
    with ExitStack() as stack:
        executor = NoCalls() if options.replay else stack.enter_context(executing(design.runners, options))
        backend = None
        if job.proposer and not options.replay:
            backend = connect(job.proposer, timeout=options.model_timeout, max_workers=1)
            stack.enter_context(closing(backend))
        folder, journal = stack.enter_context(open_run(job, options, header))
        experiment = Experiment(
            executor,
            Budget(design.allowance, started_with.firm_cap, started_with.max_rollouts, design.extra),
            journal,
            monitor,
            repeats=options.repeats,
            caps=caps_of(design, options),
            keeper=stack.enter_context(keeper_for(journal, options, "first samples")),
        )
        experiment.scale = design.plan.scale
        proposer = None
        if job.proposer and backend:
            model = MeteredModel(job.proposer, backend, experiment, options.max_reflection_cost)
            tools = job.baseline.runner.readiness(job.artifact.snapshot).tools
            proposer = Proposer(job.artifact, model, template, tools)
        run = Run(job, options, design, folder, header, experiment)
        with _saying_how_to_go_on(run):
            carry_out(run, proposer)
            record = build_record(run)
            folder.record.unlink(missing_ok=True)  # An earlier finish's record must not describe the new files.
            stage(folder, record)
    return record


def _design(job: Optimization, options: PipelineOptions, started_with: PipelineOptions) -> Design:
    if options.firm_cap is not None or options.max_reflection_cost is not None:
        require_a_priced_proposer(job.proposer)
    design = (job.design or _of_a_search(job, started_with)).capped(options)
    if job.other_proposer or job.design:  # Nothing says what these proposals will cost.
        design = design.helped(None)
    warnings = [*job.warnings, *job.tasks.warnings, *design.plan.warnings]
    if options.max_merge_invocations != PipelineOptions.max_merge_invocations and not options.use_merge:
        warnings.append("--max-merge-invocations does nothing without --use-merge.")
    plan = replace(
        design.plan,
        proposer=str(job.proposer or job.other_proposer or "none"),
        found_files=job.found_files,
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return replace(design, plan=plan)


def _of_a_search(job: Optimization, options: PipelineOptions) -> Design:
    tasks_in(job.tasks, "held-in")
    require_checks(job.tasks, job.tasks.tasks)
    design = design_search(
        f"{job.artifact.kind} {job.artifact.name}",
        job.baseline,
        job.tasks.tasks,
        options,
        options.max_metric_calls,
        proposer=job.proposer,
        search_on=job.search_on,
        for_a_gain=job.objective.seeks_gain,
        resumed=bool(options.resume),
    )
    if not job.known:
        return design
    plan = design.plan
    expected = plan.expected_rollouts - len(job.known)
    cost = plan.cost_of(expected)
    return design.showing(
        expected_rollouts=expected, most_rollouts=plan.most_rollouts - len(job.known), expected_cost=cost
    )


def require_a_priced_proposer(proposer: Model | None) -> None:
    if proposer and price_of(proposer) is None:
        raise InputError(
            f"A cost cap needs a known price, and the proposer {proposer} has none. Use a --reflection-lm with "
            "a listed price, or the harness's own model with `model_policy.config.price` in the spec."
        )


@contextmanager
def _saying_how_to_go_on(run: Run) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, CancelledError):
        raise CancelledError(f"Stopped. Nothing that finished is lost. To go on:\n  {resume_command(run)}") from None
    except CapError as error:
        raised = resume_command(run, **{error.setting: f"{error.enough:.12g}"})
        raise SuperqodeOptError(f"{error}\nNothing that finished is lost. To go on:\n  {raised}") from error
    except SuperqodeOptError as error:
        raise type(error)(f"{error}\n{_way_on(run)}") from error
    except OSError as error:
        problem = f"{error.filename or run.folder.path}: {error.strerror or error}."
        raise SuperqodeOptError(f"{problem}\n{_way_on(run)}") from error


def _way_on(run: Run) -> str:
    """The cure for an error may be one that a resume refuses."""
    options = run.options
    journal = run.experiment.journal
    crashes_count = not run.job.objective.gated  # Without a gate an error is a result, which a resume keeps.
    if journal.has_results or options.resume or (crashes_count and journal.outcomes):
        fixed = ", the ".join(name for name in run.job.inputs if name != FOLDER_INPUT)
        return (
            f"Nothing that finished is lost. A change to the {fixed} or a model takes a new run. "
            f"After any other cure, go on with:\n  {resume_command(run)}"
        )
    force = ", with --force" if options.output and not options.force else ""
    return f"Nothing was measured. Once that is mended, run the command again{force}."
