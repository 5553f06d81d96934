"""The one pipeline: measure, search, gate, prove, stage."""

import shlex
import time
from contextlib import ExitStack, closing
from dataclasses import replace

from superqode_opt.backends.connect import connect
from superqode_opt.core.errors import CancelledError, RolloutError, SuperqodeOptError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.evaluation.advisor import Advisor
from superqode_opt.evaluation.cache import OutcomeCache
from superqode_opt.evaluation.confirmation import Gate
from superqode_opt.evaluation.evaluator import Evaluator
from superqode_opt.gate.comparison import Comparison
from superqode_opt.search.engine import Problem, run_engine
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.proposer import PromptTemplate, Proposer
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.selection import select
from superqode_opt.staging.record import RunRecord
from superqode_opt.staging.run_folder import reference_to
from superqode_opt.staging.store import stage
from superqode_opt.workflows.job import Job
from superqode_opt.workflows.options import PipelineOptions
from superqode_opt.workflows.planning import plan_job
from superqode_opt.workflows.recording import Findings, build_record
from superqode_opt.workflows.resuming import OpenRun, check_run, open_run
from superqode_opt.workflows.spending import evaluating


def run_pipeline(job: Job, options: PipelineOptions, monitor: Monitor) -> RunRecord | Plan:
    """Without `live`, checks the inputs and gives the plan."""
    resumed = check_run(job, options)
    plan, pots = plan_job(job, replace(options, max_metric_calls=resumed.search_rollouts) if resumed else options)
    template = PromptTemplate(options.proposer_template)
    monitor.planned(plan)
    if not options.live:
        return plan

    started = time.monotonic()
    with ExitStack() as stack:
        job.runner.open()
        backend = job.proposer and connect(job.proposer, timeout=options.model_timeout, max_workers=1)
        if backend:
            stack.enter_context(closing(backend))
        run = stack.enter_context(open_run(job, options, resumed, pots["search"]))
        cache = OutcomeCache(options.root, job.runner.fingerprint) if options.cache_evaluation else None
        evaluator = stack.enter_context(
            evaluating(job.runner, pots, options, monitor, journal=run.journal, cache=cache)
        )
        proposer = None
        if job.proposer and backend:
            advisor = Advisor(job.proposer, backend, evaluator, options.max_reflection_cost)
            proposer = Proposer(job.artifact, advisor, template)
        resume = shlex.join(
            ["superqode-opt", *job.command, "--resume", *reference_to(run.folder, options.root), "--live"]
        )
        try:
            findings = _optimize(job, options, run, evaluator, proposer)
            record = build_record(job, options, run, findings, plan, resume, time.monotonic() - started)
            stage(run.folder, record)
        except KeyboardInterrupt:
            raise CancelledError(f"Stopped. Nothing that finished is lost. To go on:\n  {resume}") from None
        except (SuperqodeOptError, OSError) as error:
            kind = type(error) if isinstance(error, SuperqodeOptError) else SuperqodeOptError
            raise kind(
                f"{error}\nNothing that finished is lost. Once that is mended, go on with:\n  {resume}"
            ) from error
    return record


def _optimize(
    job: Job, options: PipelineOptions, run: OpenRun, evaluator: Evaluator, proposer: Proposer | None
) -> Findings:
    artifact, held_in, held_out = job.artifact, job.tasks.in_split("held-in"), job.tasks.in_split("held-out")
    evaluator.announce("measure")
    baseline = _measure_baseline(Gate(evaluator, artifact.text, held_in, ("baseline",), "reruns"))

    evaluator.announce("search")
    ledger = Ledger(evaluator, artifact.text, baseline.score)
    # A resumed search must retrace its steps, so it keeps the choice that it was started with.
    searched_allowing = bool(run.header.options["allow_regressions"])
    scorer = Scorer(evaluator, artifact, held_in, baseline)
    problem = Problem(artifact, held_in, scorer, options, proposer, ledger, searched_allowing)
    result = run_engine(job.engine, problem)

    gate = Gate(evaluator, artifact.text, held_in, ("winner", "search"), "reruns")
    selection = select(problem, result.finalists, gate, allow_regressions=options.allow_regressions)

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
