"""The stages of a run: measure, search, gate and prove."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.core.errors import CapError, InputError, RolloutError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.text import dollars, listing
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import in_cents
from superqode_opt.experiment.executor import NotInJournalError
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Phase
from superqode_opt.experiment.plan import SMALLEST_SEARCH, Design, price_of_a_proposal
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.jobs.proving import Prover
from superqode_opt.runs.open_results import seed_failure
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import OUTSIDE, PipelineOptions
from superqode_opt.runs.passages import passage_rows
from superqode_opt.runs.resuming import OpenRun, as_started
from superqode_opt.runs.rulings import read_rulings
from superqode_opt.runs.run import Run
from superqode_opt.runs.shortlist import Shortlist, read_shortlist, write_shortlist
from superqode_opt.search.engine import Memory, Problem, run_engine
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.proposer import Proposer
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.selection import Contest, screen
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.tasks.task import Task

NO_PRICE = (
    "--goal cost needs to know what a rollout costs, and this model has no price. Put dollars a million tokens in the "
    "spec, as `model_policy.config.price: {input: 1.0, output: 4.0}`, or use --goal time."
)


@dataclass(frozen=True)
class Stages:
    job: Optimization
    options: PipelineOptions
    design: Design
    stored: OpenRun
    experiment: Experiment
    proposer: Proposer | None

    def run(self) -> Run:
        started = time.monotonic()
        job = self.job
        self.experiment.announce("measure")
        problem = self._problem(job.baseline)
        if job.search_on:
            self.experiment.budget.least_price = self.experiment.budget.cost / self.experiment.budget.taken.total()
        if job.artifact.text and (failure := seed_failure(problem.scorer.baseline)):
            logging.getLogger(__name__).warning("%s", failure)

        shortlist = read_shortlist(self.stored.folder) or self._search(problem)
        if shortlist.checkpoint:
            self.experiment.restore(shortlist.checkpoint)
        # The rulings count only from here on, since other grades would lead a resumed search off its journal.
        rulings = read_rulings(self.stored.folder)
        self.experiment.overrule(rulings, job.tasks.tasks)
        problem = self._problem(job.baseline)
        if shortlist.history:
            problem.ledger.restore(shortlist.history, shortlist.history_ids)

        baseline = problem.scorer.baseline
        deciding = self._measure_baseline(job.baseline, job.valset, "winner") if job.valset else baseline
        contest = self._gate(problem, shortlist)
        searched = Comparison(baseline, self._on_the_dataset(contest.winner) or baseline)
        winner, trade, last = self._prove(contest, shortlist)
        return Run(
            job=job,
            options=self.options,
            plan=self.design.plan,
            stored=self.stored,
            shortlist=shortlist,
            candidates=tuple(problem.ledger.entries),
            rulings=rulings,
            searched=searched,
            unchanged=Comparison(deciding, deciding),
            winner=winner,
            trade=trade,
            given=(winner or trade or last) if self._is_given else None,
            seconds=time.monotonic() - started,
        )

    @property
    def _is_given(self) -> bool:
        return self.options.engine_used == OUTSIDE

    def _problem(self, arm: Arm) -> Problem:
        """Measures the baseline on the held-in tasks, which costs nothing the second time."""
        job = self.job
        experiment = self.experiment
        tasks = job.tasks.in_split("held-in")
        if arm.runner is job.search_on:
            tasks = tuple(task for task in tasks if not task.model)
        baseline = self._measure_baseline(arm, tasks, "baseline")
        return Problem(
            artifact=job.artifact,
            tasks=tasks,
            scorer=Scorer(experiment, arm, job.artifact, tasks, baseline),
            options=self.options,
            proposer=self.proposer,
            ledger=Ledger(experiment, job.artifact.snapshot, job.objective.score(baseline)),
            allow_regressions=as_started(self.options, self.stored.header).allow_regressions,
            memory=Memory(self.stored.journal, experiment.budget),
            objective=job.objective,
        )

    def _measure_baseline(self, arm: Arm, tasks: Sequence[Task], phase: Phase) -> Scorecard:
        job = self.job
        if not job.objective.gated and not job.artifact.text:  # Any text that runs beats an error.
            self.experiment.assume_errors(arm, tasks, "There was no seed.")
        (card,) = self.experiment.measure([arm], tasks, (phase,))
        errors = card.with_status("error")
        if errors and job.objective.gated:
            raise RolloutError(
                f"The baseline cannot be measured on {listing(errors)}, so no candidate could pass the gate: "
                f"{card.typical(errors[0]).reason}"
            )
        # Only its first bill tells whether an agent reports one.
        if job.objective.saves == "cost" and not any(card.typical(task.id).usage.cost for task in tasks):
            raise InputError(NO_PRICE)
        return card

    def _search(self, problem: Problem) -> Shortlist:
        if self.options.replay and not self._is_given:
            raise NotInJournalError("The run has no stored finalists, so its search must run again.")
        baseline = problem.scorer.baseline
        has_work = not self.job.objective.seeks_gain or len(problem.scorer.solved) < len(baseline.samples)
        if has_work:
            self.experiment.restate(self.design, every_task=not self.job.objective.seeks_gain or self._is_given)
            self._require_money_for_a_search()
        notes = []
        if (arm := self.job.search_baseline) and (has_work or problem.prefers):
            problem = self._problem(arm)
            notes.append(
                f"The search ran on {arm.model}, and the scores of the candidates that it tried are that model's. "
                f"The gate, the proof and the advice are those of {self.job.models}."
            )
        self.experiment.announce("search")
        result = run_engine(self.job.engine, problem)
        finalists = screen(problem, result.finalists, self.experiment)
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
            asked_for=tuple(self.proposer.asked_for) if self.proposer else (),
            passages=passage_rows(result.passages),
            history=tuple(problem.ledger.entries),
            history_ids=problem.ledger.ids,
            checkpoint=self.experiment.checkpoint(),
        )
        write_shortlist(self.stored.folder, shortlist)
        return shortlist

    def _require_money_for_a_search(self) -> None:
        """The baseline may show that rollouts cost more than the plan said. To search anyway would advise `keep`."""
        budget = self.experiment.budget
        allowed = budget.left("search")
        if budget.max_cost is None or not allowed:
            return
        proposal = price_of_a_proposal(self.job.proposer, self.job.baseline) or 0.0
        least = budget.cap_for(min(allowed, SMALLEST_SEARCH), "search") + proposal
        if least <= budget.max_cost:
            return
        enough = in_cents(budget.cap_for(allowed, "search") + max(proposal, self.design.helping))
        todays = self.experiment.purse.cap
        if todays is not None and todays < least:
            price = dollars(budget.cost / budget.taken.total())
            raise CapError(
                f"A rollout costs {price}, so --max-cost {todays:g} cannot pay for a search, the gate and the proof. "
                f"The least is {in_cents(least):.2f}.",
                enough,
            )
        # Every later resume must steer the search alike, whatever cap it is given.
        budget.max_cost = enough

    def _gate(self, problem: Problem, shortlist: Shortlist) -> Contest:
        job = self.job
        tasks = job.valset or problem.tasks
        question = Question(tasks, job.objective, self.options.allow_regressions, reworded=job.artifact.kind == "skill")
        contest = Contest(problem, self.experiment, job.baseline, question, repairs=not self._is_given)
        contest.run([Candidate(job.artifact.snapshot, edits) for edits in shortlist.finalists], pruned=shortlist.pruned)
        return contest

    def _on_the_dataset(self, winner: Trial | None) -> Scorecard | None:
        """For a winner that a valset chose. It is free, because a finalist has run on every task of the search."""
        if not (winner and self.job.valset):
            return None
        arm = self.job.baseline.running(winner.candidate.snapshot)
        return self.experiment.measure([arm], self.job.tasks.in_split("held-in"))[0]

    def _prove(self, contest: Contest, shortlist: Shortlist) -> tuple[Trial | None, Trial | None, Trial | None]:
        """The winner, the trade and the last candidate that was tried."""
        job = self.job
        if not job.objective.gated:
            return contest.winner, None, contest.latest
        self._follow_todays_caps()
        credit = dict(shortlist.credit)
        in_full = self.options.confirm_rollouts is not None
        prover = Prover(self.experiment, job.artifact, job.baseline, job.tasks.tasks, credit, job.guards_cuts, in_full)
        last = contest.latest
        if self._is_given and last and last.exit_code == 0 and not contest.winner:
            # It changes nothing on the held-in tasks, but it may gain or break on the others.
            contest.settle(prover.prove(last))
            return contest.winner, contest.trade, contest.latest
        winner, trade = prover.prove_both(contest.winner, contest.trade)
        if trade and trade.may_be_staged and not winner:  # More samples cleared what the gate could not settle.
            contest.settle(trade)
            return trade, None, last
        return winner, trade, last

    def _follow_todays_caps(self) -> None:
        """Once the winner is chosen, a resumed run has no steps left to retrace, so a raised cap may buy samples."""
        budget = self.experiment.budget
        budget.max_rollouts = self.options.max_rollouts
        budget.max_cost = self.options.firm_cap
        budget.pay_for_a_proposal(self.stored.journal.proposer_usage.cost)
