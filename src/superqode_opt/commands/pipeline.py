"""The one pipeline: measure, search, gate, prove, stage."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace

from superqode_opt.backends.connect import connect
from superqode_opt.commands.job import Job
from superqode_opt.commands.open_scale import OpenScaleJob, choose_by_score, plan_open_scale
from superqode_opt.commands.planning import plan_job
from superqode_opt.commands.recording import Findings, build_record
from superqode_opt.core.errors import CancelledError, RolloutError, SuperqodeOptError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.experiment.budget import CapError
from superqode_opt.experiment.cache import OutcomeCache
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.opening import evaluating, executing
from superqode_opt.gate.comparison import Comparison
from superqode_opt.reports.files import stage
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import OpenRun, as_started, check_run, open_run, resume_command
from superqode_opt.search.engine import Memory, Problem, run_engine
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.open_scale import measure_seed
from superqode_opt.search.proposer import PromptTemplate, Proposer
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.selection import select


def run_pipeline(job: Job, options: PipelineOptions, monitor: Monitor) -> RunRecord | Plan:
    """Without `live`, checks the inputs and gives the plan."""
    template = PromptTemplate(options.proposer_template, rewrites=job.artifact.open_scale)
    if options.proposer_template:
        job = replace(job, inputs={**job.inputs, "proposer template": digest(template.source)})
    resumed = check_run(job, options)
    started_with = as_started(options, resumed)
    plan, pots = plan_open_scale(job) if isinstance(job, OpenScaleJob) else plan_job(job, started_with)
    plan = replace(plan, max_cost=options.max_cost, warnings=(*plan.warnings, *_idle_flags(options)))
    monitor.planned(plan)
    if not options.live:
        return plan

    started = time.monotonic()
    with ExitStack() as stack:
        executor = stack.enter_context(executing(job.runner, options))
        backend = job.proposer and connect(job.proposer, timeout=options.model_timeout, max_workers=1)
        if backend:
            stack.enter_context(closing(backend))
        run = stack.enter_context(open_run(job, options, resumed, pots["search"]))
        cache = OutcomeCache(options.root, job.runner.fingerprint) if options.cache_evaluation else None
        evaluator = stack.enter_context(
            evaluating(
                job.runner,
                pots,
                options,
                monitor,
                executor=executor,
                journal=run.journal,
                cache=cache,
                started_with=started_with,
            )
        )
        proposer = None
        if job.proposer and backend:
            advisor = MeteredModel(job.proposer, backend, evaluator, options.max_reflection_cost)
            proposer = Proposer(job.artifact, advisor, template)
        resume = resume_command(job, options, run)
        try:
            findings = _optimize(job, options, run, evaluator, proposer)
            record = build_record(job, options, run, findings, plan, resume, time.monotonic() - started)
            run.folder.record.unlink(missing_ok=True)  # An earlier finish's record must not describe the new files.
            stage(run.folder, record)
        except (KeyboardInterrupt, CancelledError):
            raise CancelledError(f"Stopped. Nothing that finished is lost. To go on:\n  {resume}") from None
        except CapError as error:
            cap = "max_rollouts" if "--max-rollouts" in str(error) else "max_cost"
            raised = resume_command(job, options, run, **{cap: "MORE"})
            raise CapError(f"{error}\nNothing that finished is lost. Put the new cap for MORE:\n  {raised}") from error
        except (SuperqodeOptError, OSError) as error:
            raise _resumable(error, run, resume) from error
    return record


def _idle_flags(options: PipelineOptions) -> list[str]:
    found = []
    if options.max_merge_invocations != PipelineOptions.max_merge_invocations and not options.use_merge:
        found.append("--max-merge-invocations does nothing without --use-merge.")
    if options.force and not (options.names_a_destination or options.resume):
        found.append("--force does nothing without --output.")
    return found


def _resumable(error: SuperqodeOptError | OSError, run: OpenRun, resume: str) -> SuperqodeOptError:
    advice = f"Nothing that finished is lost. Once that is mended, go on with:\n  {resume}"
    if isinstance(error, OSError):
        return SuperqodeOptError(f"{error.filename or run.folder.path}: {error.strerror or error}.\n{advice}")
    return type(error)(f"{error}\n{advice}")


def _optimize(
    job: Job, options: PipelineOptions, run: OpenRun, evaluator: Experiment, proposer: Proposer | None
) -> Findings:
    artifact, held_in, held_out = job.artifact, job.tasks.in_split("held-in"), job.tasks.in_split("held-out")
    evaluator.announce("measure")
    measure = measure_seed if artifact.open_scale else _measure_baseline
    baseline = measure(Gate(evaluator, artifact.text, held_in, ("baseline",), "reruns"))

    evaluator.announce("search")
    ledger = Ledger(evaluator, artifact.text, baseline.merit.clean_score if artifact.open_scale else baseline.score)
    searched_allowing = as_started(options, run.header).allow_regressions
    scorer = Scorer(evaluator, artifact, held_in, baseline)
    problem = Problem(artifact, held_in, scorer, options, proposer, ledger, searched_allowing, Memory(run.journal))
    result = run_engine(job.engine, problem)

    if isinstance(job, OpenScaleJob):
        selection, measured = choose_by_score(job, problem, result, evaluator)
        return Findings(baseline, result.stop_reason, selection, None, tuple(ledger.entries), measured)

    gate = Gate(evaluator, artifact.text, held_in, ("winner", "search"), "reruns")
    selection = select(problem, result, gate, allow_regressions=options.allow_regressions)

    proof: Comparison | None = None
    if selection.winner and held_out:
        evaluator.announce("prove")
        proof = Gate(evaluator, artifact.text, held_out, ("proof",), "proof_reruns").compare(
            selection.winner.candidate.text
        )
    return Findings(baseline, result.stop_reason, selection, proof, tuple(ledger.entries))


def _measure_baseline(gate: Gate) -> Scorecard:
    (baseline,) = gate.measure(gate.baseline)
    if errors := baseline.with_status("error"):
        raise RolloutError(
            f"The baseline cannot be measured on {listing(errors)}, so no candidate could pass the gate: "
            f"{baseline.typical(errors[0]).reason}"
        )
    return baseline
