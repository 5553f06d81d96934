"""The one pipeline: plan a run, open its folder, take it through its stages, and write its record."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from superqode_opt.core.errors import CancelledError, CapError, InputError, SuperqodeOptError
from superqode_opt.core.files import digest
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.executor import NoCalls
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import RolloutEntry
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import Design, design_search
from superqode_opt.jobs.measuring import caps_of, executing, keeper_for
from superqode_opt.jobs.record.building import build_record
from superqode_opt.jobs.stages import Stages
from superqode_opt.models.base import Model
from superqode_opt.models.connect import connect
from superqode_opt.models.prices import price_of
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import (
    FOLDER_INPUT,
    OpenRun,
    as_started,
    check_run,
    open_run,
    resume_command,
    without_doubtful_rollouts,
)
from superqode_opt.runs.revision import revised_job
from superqode_opt.runs.rulings import write_rulings
from superqode_opt.runs.shortlist import recover_shortlist, write_shortlist
from superqode_opt.search.proposer import PromptTemplate, Proposer
from superqode_opt.tasks.task import require_checks, tasks_in
from superqode_opt.views.files import stage


def run_pipeline(job: Optimization, options: PipelineOptions, monitor: Monitor) -> RunRecord | Plan:
    """Without `live`, checks the inputs and gives the plan."""
    job = job.across_models()
    template = PromptTemplate(options.proposer_template, rewrites=not job.objective.gated)
    if options.proposer_template:
        job = replace(job, inputs={**job.inputs, "proposer template": digest(template.source)})
    if options.revision:
        job = revised_job(job, options.revision, options.repeats)
    resumed = check_run(job, options)
    job = without_doubtful_rollouts(job, resumed)
    started_with = as_started(options, resumed)
    if options.firm_cap is not None or options.max_reflection_cost is not None:
        require_a_priced_proposer(job.proposer)
    design = (job.design or _design(job, started_with)).capped(options)
    if job.other_proposer or job.design:  # Nothing says what these proposals will cost.
        design = design.helped(None)
    plan = _completed(design.plan, job, options)
    design = replace(design, plan=plan)
    monitor.planned(plan)
    if not options.live:
        return plan

    with ExitStack() as stack:
        executor = NoCalls() if options.replay else stack.enter_context(executing(design.runners, options))
        backend = None
        if job.proposer and not options.replay:
            backend = connect(job.proposer, timeout=options.model_timeout, max_workers=1)
            stack.enter_context(closing(backend))
        stored = stack.enter_context(open_run(job, options, resumed, design.allowance["search"]))
        _take_over(job, stored, resumed=resumed is not None)
        # A resumed run is held to the caps given now, but makes its choices by those that it was started with.
        experiment = Experiment(
            executor,
            Budget(design.allowance, started_with.firm_cap, started_with.max_rollouts, design.extra),
            stored.journal,
            monitor,
            repeats=options.repeats,
            caps=caps_of(design, options),
            keeper=stack.enter_context(keeper_for(stored.journal, options, "first samples")),
        )
        proposer = None
        if job.proposer and backend:
            model = MeteredModel(job.proposer, backend, experiment, options.max_reflection_cost)
            tools = job.baseline.runner.readiness(job.baseline.snapshot).tools
            proposer = Proposer(job.artifact, model, template, tools)
        with _saying_how_to_go_on(job, options, stored):
            record = build_record(Stages(job, options, design, stored, experiment, proposer).run())
            stored.folder.record.unlink(missing_ok=True)  # An earlier finish's record must not describe the new files.
            stage(stored.folder, record)
    return record


def _take_over(job: Optimization, stored: OpenRun, *, resumed: bool) -> None:
    """Puts into the run what an earlier one paid for, or was told."""
    for key in job.known.keys() - stored.journal.outcomes.keys():
        stored.journal.add(RolloutEntry(key, job.known[key], None))
    if job.rulings and not resumed:
        write_rulings(stored.folder, job.rulings)
    if job.shortlist:
        write_shortlist(stored.folder, job.shortlist)
    elif resumed:
        recover_shortlist(stored.folder)


@contextmanager
def _saying_how_to_go_on(job: Optimization, options: PipelineOptions, stored: OpenRun) -> Iterator[None]:
    resume = resume_command(job, options, stored)
    try:
        yield
    except (KeyboardInterrupt, CancelledError):
        raise CancelledError(f"Stopped. Nothing that finished is lost. To go on:\n  {resume}") from None
    except CapError as error:
        raised = resume_command(job, options, stored, **{error.setting: f"{error.enough:.12g}"})
        raise SuperqodeOptError(f"{error}\nNothing that finished is lost. To go on:\n  {raised}") from error
    except (SuperqodeOptError, OSError) as error:
        raise _with_way_on(error, job, options, stored, resume) from error


def _design(job: Optimization, options: PipelineOptions) -> Design:
    tasks_in(job.tasks, "held-in")
    require_checks(job.tasks, job.tasks.tasks)
    subject = f"{job.artifact.kind} {job.artifact.name}"
    design = design_search(
        subject,
        job.baseline,
        job.tasks.tasks,
        options,
        options.max_metric_calls,
        proposer=job.proposer,
        search_on=job.search_baseline,
        for_a_gain=job.objective.seeks_gain,
        resumed=bool(options.resume),
    )
    return replace(design, plan=_less_known(design.plan, len(job.known)))


def _less_known(plan: Plan, known: int) -> Plan:
    expected = plan.expected_rollouts - known
    most = plan.most_rollouts - known
    cost = plan.expected_cost and plan.expected_cost * expected / plan.expected_rollouts
    return replace(plan, expected_rollouts=expected, most_rollouts=most, expected_cost=cost) if known else plan


def require_a_priced_proposer(proposer: Model | None) -> None:
    if proposer and price_of(proposer) is None:
        raise InputError(
            f"A cost cap needs a known price, and the proposer {proposer} has none. Use a --reflection-lm with "
            "a listed price, or the harness's own model with `model_policy.config.price` in the spec."
        )


def _completed(plan: Plan, job: Optimization, options: PipelineOptions) -> Plan:
    return replace(
        plan,
        proposer=str(job.proposer or job.other_proposer or "none"),
        found_files=job.found_files,
        warnings=tuple(dict.fromkeys((*job.warnings, *job.tasks.warnings, *plan.warnings, *_idle_flags(options)))),
    )


def _idle_flags(options: PipelineOptions) -> list[str]:
    found = []
    if options.max_merge_invocations != PipelineOptions.max_merge_invocations and not options.use_merge:
        found.append("--max-merge-invocations does nothing without --use-merge.")
    if options.force and not (options.names_a_destination or options.resume):
        found.append("--force does nothing without --output.")
    return found


def _with_way_on(
    error: SuperqodeOptError | OSError, job: Optimization, options: PipelineOptions, run: OpenRun, resume: str
) -> SuperqodeOptError:
    """The cure may be one that a resume refuses."""
    crashes_count = not job.objective.gated  # Without a gate an error is a result, which a resume keeps.
    if run.journal.has_results or options.resume or (crashes_count and run.journal.outcomes):
        fixed = ", the ".join(name for name in job.inputs if name != FOLDER_INPUT)
        advice = (
            f"Nothing that finished is lost. A change to the {fixed} or a model takes a new run. "
            f"After any other cure, go on with:\n  {resume}"
        )
    else:
        force = ", with --force" if options.output and not options.force else ""
        advice = f"Nothing was measured. Once that is mended, run the command again{force}."
    if isinstance(error, OSError):
        return SuperqodeOptError(f"{error.filename or run.folder.path}: {error.strerror or error}.\n{advice}")
    return type(error)(f"{error}\n{advice}")
