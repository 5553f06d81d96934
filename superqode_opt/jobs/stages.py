"""The stages of a run: measure the baseline, search, gate the finalists, and prove the winner on fresh samples."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from superqode_opt.core.errors import CapError, InputError, RolloutError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.text import dollars, listing
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import in_cents
from superqode_opt.experiment.executor import NotInJournalError
from superqode_opt.experiment.journal import Phase
from superqode_opt.experiment.plan import SMALLEST_SEARCH, price_of_a_proposal
from superqode_opt.experiment.trials import preferring, run_trial
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question
from superqode_opt.gate.totals import Gain
from superqode_opt.gate.trial import Trial
from superqode_opt.jobs.advising import seed_failure
from superqode_opt.runs.resuming import as_started
from superqode_opt.runs.rows import passage_rows
from superqode_opt.runs.run import Run
from superqode_opt.runs.store import Shortlist, read_rulings, read_shortlist, write_shortlist
from superqode_opt.search.engine import Engine, Memory, Problem, Scorer, run_engine
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.proposer import Proposer
from superqode_opt.search.pruning import Blame
from superqode_opt.search.selection import Contest, screen
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

NO_PRICE = (
    "--goal cost needs to know what a rollout costs, and this model has no price. Put dollars a million tokens in the "
    "spec, as `model_policy.config.price: {input: 1.0, output: 4.0}`, or use --goal time."
)
_TASKS_PER_EDIT = 6
_ROLLOUTS_PER_EDIT = 36
_ROLLOUTS_FOR_ALL_EDITS = 36
"""An edit's own proof changes no advice, so by default it stops at this many, less what the pruning borrowed."""


def carry_out(run: Run, proposer: Proposer | None) -> None:
    job = run.job
    experiment = run.experiment
    experiment.announce("measure")
    problem = _problem(run, job.baseline, proposer)
    if job.search_on:
        experiment.budget.least_price = experiment.budget.cost / experiment.budget.taken.total()
    if job.artifact.text and (failure := seed_failure(problem.scorer.baseline)):
        logging.getLogger(__name__).warning("%s", failure)

    if isinstance(job.engine, Shortlist):
        run.shortlist = job.engine
        experiment.restate(run.design, every_task=True)
    else:
        run.shortlist = read_shortlist(run.folder) or _search(run, job.engine, problem)
    if run.shortlist.checkpoint:
        experiment.restore(run.shortlist.checkpoint)
    # The rulings count only from here on, since other grades would lead a resumed search off its journal.
    run.rulings = read_rulings(run.folder)
    experiment.overrule(run.rulings, job.tasks.tasks)

    contest = _gate(run, _problem(run, job.baseline, proposer))
    if job.objective.gated:
        _prove_the_best(run, contest)
    run.candidates = tuple(contest.problem.ledger.entries)
    run.subject = run.winner
    if run.is_given:
        run.subject = run.winner or run.trade or contest.latest


def _problem(run: Run, arm: Arm, proposer: Proposer | None) -> Problem:
    """Measure the baseline on the held-in tasks, which costs nothing the second time."""
    job = run.job
    experiment = run.experiment
    tasks = job.tasks.in_split("held-in")
    if arm is job.search_on:
        tasks = tuple(task for task in tasks if not task.model)
    baseline = _measure(run, arm, tasks, "baseline")
    return Problem(
        artifact=job.artifact,
        tasks=tasks,
        scorer=Scorer(experiment, arm, job.artifact, tasks, baseline),
        options=run.options,
        proposer=proposer,
        ledger=Ledger(experiment, job.artifact.snapshot, job.objective.score(baseline)),
        allow_regressions=as_started(run.options, run.header).allow_regressions,
        memory=Memory(experiment.journal, experiment.budget),
        objective=job.objective,
    )


def _measure(run: Run, baseline: Arm, tasks: Sequence[Task], phase: Phase) -> Scorecard:
    objective = run.job.objective
    if not objective.gated and not baseline.snapshot.text:  # Any text that runs beats an error.
        run.experiment.assume_errors(baseline, tasks, "There was no seed.")
    (card,) = run.experiment.measure([baseline], tasks, (phase,))
    errors = card.with_status("error")
    if errors and objective.gated:
        raise RolloutError(
            f"The baseline cannot be measured on {listing(errors)}, so no candidate could pass the gate: "
            f"{card.typical(errors[0]).reason}"
        )
    # Only its first bill tells whether an agent reports one.
    if objective.saves == "cost" and not any(card.typical(task.id).usage.cost for task in tasks):
        raise InputError(NO_PRICE)
    return card


def _search(run: Run, engine: Engine, problem: Problem) -> Shortlist:
    job = run.job
    if run.options.replay:
        raise NotInJournalError("The run has no stored finalists, so its search must run again.")
    has_work = not job.objective.seeks_gain or len(problem.scorer.solved) < len(problem.tasks)
    if has_work:
        run.experiment.restate(run.design, every_task=not job.objective.seeks_gain)
        _require_money_for_a_search(run)
    notes = []
    if (arm := job.search_on) and (has_work or problem.prefers):
        problem = _problem(run, arm, problem.proposer)
        notes.append(
            f"The search ran on {arm.model}, and the scores of the candidates that it tried are that model's. "
            f"The gate, the proof and the advice are those of {job.models}."
        )
    run.experiment.announce("search")
    result = run_engine(engine, problem)
    finalists = screen(problem, result.finalists, run.experiment)
    credit: dict[Edit, tuple[str, ...]] = {}
    for finalist in reversed(finalists):
        credit.update(finalist.credit)
    shortlist = Shortlist(
        finalists=tuple(dict.fromkeys(finalist.candidate.edits for finalist in finalists)),
        pruned=bool(finalists) and finalists[0].candidate not in [each.candidate for each in result.finalists],
        credit=tuple(credit.items()),
        stop_reason=result.stop_reason,
        diagnosis=result.diagnosis,
        notes=(*result.notes, *notes),
        asked_for=tuple(problem.proposer.asked_for) if problem.proposer else (),
        passages=passage_rows(result.passages),
        history=tuple(problem.ledger.entries),
        history_ids=problem.ledger.ids,
        checkpoint=run.experiment.checkpoint(),
    )
    write_shortlist(run.folder, shortlist)
    return shortlist


def _require_money_for_a_search(run: Run) -> None:
    """The baseline may show that rollouts cost more than the plan said. To search anyway would advise `keep`."""
    budget = run.experiment.budget
    allowed = budget.left("search")
    if budget.max_cost is None or not allowed:
        return
    proposal = price_of_a_proposal(run.job.proposer, run.job.baseline) or 0.0
    least = budget.cap_for(min(allowed, SMALLEST_SEARCH), "search") + proposal
    if least <= budget.max_cost:
        return
    enough = in_cents(budget.cap_for(allowed, "search") + max(proposal, run.design.helping))
    todays = run.experiment.purse.cap
    if todays is not None and todays < least:
        price = dollars(budget.cost / budget.taken.total())
        raise CapError(
            f"A rollout costs {price}, so --max-cost {todays:g} cannot pay for a search, the gate and the proof. "
            f"The least is {in_cents(least):.2f}.",
            enough,
        )
    # Every later resume must steer the search alike, whatever cap it is given.
    budget.max_cost = enough


def _gate(run: Run, problem: Problem) -> Contest:
    job = run.job
    shortlist = run.shortlist
    if shortlist.history:
        problem.ledger.restore(shortlist.history, shortlist.history_ids)
    baseline = problem.scorer.baseline
    deciding = _measure(run, job.baseline, job.valset, "winner") if job.valset else baseline
    run.unchanged = Comparison(deciding, deciding)
    run.searched = Comparison(baseline, baseline)

    tasks = job.valset or problem.tasks
    question = Question(tasks, job.objective, run.options.allow_regressions, reworded=job.artifact.kind == "skill")
    contest = Contest(problem, run.experiment, job.baseline, question, repairs=not run.is_given)
    contest.run([Candidate(job.artifact.snapshot, edits) for edits in shortlist.finalists], pruned=shortlist.pruned)
    run.winner = contest.winner
    if run.winner and job.valset:  # This is free, because a finalist has run on every task of the search.
        (card,) = run.experiment.measure([job.baseline.running(run.winner.candidate.snapshot)], problem.tasks)
        run.searched = Comparison(baseline, card)
    return contest


def _prove_the_best(run: Run, contest: Contest) -> None:
    """The held-out tasks see only one candidate, so that they choose nothing."""
    # Once the winner is chosen, a resumed run has no steps left to retrace, so a raised cap may buy samples.
    budget = run.experiment.budget
    budget.max_rollouts = run.options.max_rollouts
    budget.max_cost = run.options.firm_cap
    budget.pay_for_a_proposal(run.experiment.journal.proposer_usage.cost)

    tasks = run.job.tasks.tasks
    if contest.winner:
        proved = _prove(run, contest.winner, tasks)
        contest.withdraw_if_broken(proved)
        run.winner = proved if contest.winner else None
        if run.winner is None and proved.tradable:
            run.trade = proved
        elif contest.trade and proved.advice != "keep":  # It would meet no held-out task, and win on the easier test.
            run.trade = _with_blame(run, contest.trade)
        elif contest.trade:
            run.trade = _prove(run, contest.trade, run.job.tasks.in_split("held-in"))
    elif contest.trade:
        run.trade = _prove(run, contest.trade, tasks)
        if run.trade.may_be_staged:  # More samples cleared what the gate could not settle.
            contest.settle(run.trade)
            run.winner = run.trade
            run.trade = None
    elif run.is_given and contest.latest and contest.latest.exit_code == 0:
        # It changes nothing on the held-in tasks, but it may gain or break on the others.
        contest.settle(_prove(run, contest.latest, tasks))
        run.winner = contest.winner
        run.trade = contest.trade


def _prove(run: Run, gated: Trial, tasks: Sequence[Task]) -> Trial:
    """Confirm the candidate's gain, and each edit's, on samples that did not choose it."""
    experiment = run.experiment
    baseline = run.job.baseline
    experiment.announce("prove")
    borrowed = experiment.budget.taken["confirm"]
    experiment.budget.close("search", "winner")
    pool: Phase = "reruns"
    if any(task.split == "held-out" for task in tasks):
        experiment.budget.close("reruns")
        pool = "proof_reruns"
    question = replace(gated.question, tasks=tasks, proof=True)
    trial = run_trial(experiment, baseline, gated.candidate, question, ("proof",), pool)
    if trial.comparison.unsettled and not trial.comparison.broken:
        # The advice hangs on the re-runs. So they get more, and a higher --confirm-rollouts can settle it.
        experiment.budget.share_extra("confirm", pool)
        trial = run_trial(experiment, baseline, gated.candidate, question, ("proof",), pool)
    trial = _with_blame(run, replace(trial, led_at_the_gate=gated.gained != "nothing"))
    trial = replace(trial, gain_of_edit=_weigh_edits(run, trial, gated, _ROLLOUTS_FOR_ALL_EDITS - borrowed))
    if run.job.guards_cuts:
        return with_untested_cuts(trial, baseline.snapshot)
    return trial


def _with_blame(run: Run, trial: Trial) -> Trial:
    baseline = run.job.baseline
    blame = Blame(run.job.artifact, baseline, partial(run.experiment.run_if_spare, control=baseline))
    with suppress(NotInJournalError):
        return replace(trial, breaks_of_edit=blame.guilty_edits(trial))
    return trial


def _weigh_edits(run: Run, trial: Trial, gated: Trial, room: int) -> dict[Edit, Gain]:
    candidate = trial.candidate
    decision = trial.decision
    if len(candidate.edits) == 1 and decision.on_these_tasks:  # Without its one edit it is the baseline.
        return {candidate.edits[0]: decision.on_these_tasks}
    if trial.advice == "keep" or decision.loss or decision.saving or trial.comparison.errors:
        return {}

    gains = {}
    experiment = run.experiment
    with_it = run.job.baseline.running(candidate.snapshot)
    enough = experiment.budget.taken["confirm"] + room
    credit = dict(run.shortlist.credit)
    for edit in candidate.edits:
        # The search's credit rests on the samples that chose the edit, so it is a lead and no evidence.
        leads = set(credit.get(edit, ())) - candidate.examples
        if not leads or len(candidate.edits) == 1:
            leads = {task_id for task_id, gain in gated.comparison.gains.items() if gain > 0}
        tasks = [task for task in trial.question.tasks if task.id in leads][:_TASKS_PER_EDIT]
        has_room = experiment.budget.taken["confirm"] < enough or run.options.confirm_rollouts is not None
        if not (tasks and has_room):
            continue
        without = with_it.running(candidate.without([edit]).snapshot)
        objective = preferring(trial.question.objective, experiment, (without, with_it), tasks)
        question = replace(trial.question, tasks=tasks, objective=objective)
        with suppress(NotInJournalError):  # A replay spends nothing, and its verdict stands without this.
            gains[edit] = experiment.weigh_edit(without, with_it, question, _ROLLOUTS_PER_EDIT)
    return gains


def with_untested_cuts(trial: Trial, baseline: Snapshot) -> Trial:
    """A candidate that drops a passage which no task tests is not advised, whatever the tasks say."""
    if trial.advice not in ("adopt", "trade"):
        return trial
    gain = trial.decision.gain
    gained = gain is not None and gain.standing == "shown"
    cuts = untested_cuts(baseline, trial.candidate.snapshot, trial.question.tasks, gained=gained)
    return replace(trial, untested_cuts=tuple(cuts))
