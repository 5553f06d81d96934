"""The one pipeline: measure, search, gate, prove, stage."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from superqode_opt.core.errors import CancelledError, InputError, RolloutError, SuperqodeOptError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.experiment.budget import Budget, CapError, Caps, Phase
from superqode_opt.experiment.cache import OutcomeCache
from superqode_opt.experiment.executor import Executor
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import RolloutEntry
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import Design, design_search
from superqode_opt.experiment.replay import NoCalls
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question
from superqode_opt.jobs.proving import prove
from superqode_opt.jobs.record.building import build_record
from superqode_opt.jobs.record.findings import Findings
from superqode_opt.jobs.running import executing
from superqode_opt.models.base import Backend, Model
from superqode_opt.models.connect import connect
from superqode_opt.models.prices import price_of
from superqode_opt.runs.open_results import seed_failure
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import (
    FOLDER_INPUT,
    OpenRun,
    as_recorded,
    as_started,
    check_run,
    open_run,
    resume_command,
)
from superqode_opt.runs.revision import revised_job
from superqode_opt.runs.rulings import note_on, read_rulings
from superqode_opt.search.engine import Memory, Problem, run_engine
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.proposer import PromptTemplate, Proposer
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.selection import Gate, select
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.usable import require_checks, tasks_in
from superqode_opt.views.files import stage


def run_pipeline(job: Optimization, options: PipelineOptions, monitor: Monitor) -> RunRecord | Plan:
    """Without `live`, checks the inputs and gives the plan."""
    job = job.across_models()
    template = PromptTemplate(options.proposer_template, rewrites=job.artifact.open_scale)
    if options.proposer_template:
        job = replace(job, inputs={**job.inputs, "proposer template": digest(template.source)})
    if options.revision:
        job = revised_job(job, options.revision, options.repeats)
    resumed = check_run(job, options)
    job, started_with = as_recorded(job, resumed), as_started(options, resumed)
    design = job.design or _design(job, started_with)
    plan = _completed(design.plan, job, options)
    monitor.planned(plan)
    if not options.live:
        return plan

    started = time.monotonic()
    with ExitStack() as stack:
        executor, backend = (NoCalls(), NoCalls()) if options.replay else _connect(job, design, options, stack)
        run = stack.enter_context(open_run(job, options, resumed, design.allowance["search"]))
        for key in job.known.keys() - run.journal.outcomes.keys():
            run.journal.add(RolloutEntry(key, job.known[key], None))
        # A resumed run is held to the caps given now, but makes its choices by those that it was started with.
        experiment = Experiment(
            executor,
            Budget(design.allowance, started_with.max_cost, started_with.max_rollouts, design.extra),
            run.journal,
            monitor,
            repeats=options.repeats,
            caps=Caps(options.max_rollouts, options.max_cost),
            cache=OutcomeCache(options.root, options.max_cost is not None) if options.cache_evaluation else None,
        )
        proposer = None
        if job.proposer and backend:
            model = MeteredModel(job.proposer, backend, experiment, options.max_reflection_cost)
            proposer = Proposer(
                job.artifact, model, template, job.baseline.runner.readiness(job.baseline.snapshot).tools
            )
        resume = resume_command(job, options, run)
        try:
            findings = _optimize(job, options, run, experiment, proposer)
            record = build_record(job, options, run, findings, plan, resume, time.monotonic() - started)
            record = replace(record, notes=(*map(note_on, experiment.rulings), *record.notes))
            run.folder.record.unlink(missing_ok=True)  # An earlier finish's record must not describe the new files.
            stage(run.folder, record)
        except (KeyboardInterrupt, CancelledError):
            raise CancelledError(f"Stopped. Nothing that finished is lost. To go on:\n  {resume}") from None
        except CapError as error:
            raised = resume_command(job, options, run, **{error.setting: "MORE"})
            raise CapError(f"{error}\nNothing that finished is lost. Put the new cap for MORE:\n  {raised}") from error
        except (SuperqodeOptError, OSError) as error:
            raise _with_way_on(error, job, options, run, resume) from error
    return record


def _connect(
    job: Optimization, design: Design, options: PipelineOptions, stack: ExitStack
) -> tuple[Executor, Backend | None]:
    executor = stack.enter_context(executing(design.runners, options))
    backend = job.proposer and connect(job.proposer, timeout=options.model_timeout, max_workers=1)
    return executor, stack.enter_context(closing(backend)) if backend else None


def _design(job: Optimization, options: PipelineOptions) -> Design:
    tasks_in(job.tasks, "held-in")
    require_checks(job.tasks, job.tasks.tasks)
    if options.max_cost is not None or options.max_reflection_cost is not None:
        require_a_priced_proposer(job.proposer)
    subject = f"{job.artifact.kind} {job.artifact.name}"
    design = design_search(
        subject,
        job.models,
        job.baseline,
        job.tasks.tasks,
        options,
        options.max_metric_calls,
        for_a_gain=job.objective.seeks_gain,
    )
    return replace(design, plan=_less_known(design.plan, len(job.known)))


def _less_known(plan: Plan, known: int) -> Plan:
    expected, most = plan.expected_rollouts - known, plan.most_rollouts - known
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
        max_cost=options.max_cost,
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


def _optimize(
    job: Optimization, options: PipelineOptions, run: OpenRun, experiment: Experiment, proposer: Proposer | None
) -> Findings:
    artifact, held_in = job.artifact, job.tasks.in_split("held-in")
    arm, objective = job.baseline, job.objective
    experiment.announce("measure")
    baseline = _measure_baseline(job, held_in, experiment, "baseline")

    experiment.announce("search")
    ledger = Ledger(experiment, arm.snapshot, objective.score(baseline))
    searched_allowing = as_started(options, run.header).allow_regressions
    scorer = Scorer(experiment, arm, artifact, held_in, baseline)
    problem = Problem(
        artifact, held_in, scorer, options, proposer, ledger, searched_allowing, Memory(run.journal, experiment.budget)
    )
    result = run_engine(job.engine, problem)

    if rulings := read_rulings(run.folder):  # Only now, since other grades would lead the search off its journal.
        experiment.overrule(rulings, job.tasks.tasks)
        baseline = _measure_baseline(job, held_in, experiment, "baseline")

    deciding = _measure_baseline(job, job.valset, experiment, "winner") if job.valset else baseline
    question = Question(job.valset or held_in, objective, options.allow_regressions, reworded=artifact.kind == "skill")
    selection = select(problem, result, Gate(experiment, arm, question))
    findings = Findings(
        searched=Comparison(baseline, baseline, {}),
        deciding=Comparison(deciding, deciding, {}),
        stop_reason=result.stop_reason,
        diagnosis=result.diagnosis,
        passages=result.passages,
        notes=result.notes,
        selection=selection,
        candidates=tuple(ledger.entries),
        asked_for=tuple(proposer.asked_for if proposer else ()),
    )
    if winner := selection.winner:
        searched = winner.comparison
        if job.valset:  # Free: a finalist has run on every task of the search.
            searched = Comparison(baseline, experiment.measure([arm.running(winner.candidate.snapshot)], held_in)[0])
        findings = replace(findings, searched=searched, deciding=winner.comparison)
    if not objective.gated:
        return findings
    _follow_todays_caps(experiment.budget, options, as_started(options, run.header))
    proof, trade = prove(experiment, arm, replace(question, tasks=job.tasks.tasks, proof=True), selection)
    return replace(findings, proof=proof, trade=trade)


def _follow_todays_caps(budget: Budget, options: PipelineOptions, started_with: PipelineOptions) -> None:
    """Once the winner is chosen, a resumed run has no steps left to retrace, so a raised cap may buy more samples."""
    budget.max_rollouts = options.max_rollouts
    if budget.max_cost is not None:
        budget.max_cost += (options.max_cost or 0.0) - (started_with.max_cost or 0.0)


def _measure_baseline(job: Optimization, tasks: Sequence[Task], experiment: Experiment, phase: Phase) -> Scorecard:
    seedless = not job.objective.gated and not job.artifact.text
    if seedless:  # Any text that runs beats an error.
        experiment.assume_errors(job.baseline, tasks, "There was no seed.")
    (card,) = experiment.measure([job.baseline], tasks, (phase,))
    if (errors := card.with_status("error")) and job.objective.gated:
        raise RolloutError(
            f"The baseline cannot be measured on {listing(errors)}, so no candidate could pass the gate: "
            f"{card.typical(errors[0]).reason}"
        )
    if errors and not seedless:
        logging.getLogger(__name__).warning("%s", seed_failure(card))
    return card
