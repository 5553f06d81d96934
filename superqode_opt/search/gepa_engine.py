"""The built-in engine: gepa's loop, frontier, parent selection and acceptance, driven through its hooks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import gepa
from gepa.core.adapter import EvaluationBatch
from gepa.core.state import GEPAState, ValsetEvaluation
from gepa.proposer.base import CandidateProposal
from gepa.proposer.reflective_mutation.base import CandidateSelector
from gepa.proposer.reflective_mutation.reflection_lm import ReflectionProposal
from gepa.strategies.acceptance import AcceptanceCriterion, ImprovementOrEqualAcceptance, StrictImprovementAcceptance
from gepa.strategies.proposal_sampling import ProposalTask
from gepa.utils import MaxCandidateProposalsStopper

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.metered_model import ModelBudgetError
from superqode_opt.search.editing import Editing
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.strategies import Refining, Rewriting, SearchStep, Strategy
from superqode_opt.skill.candidate import Candidate

_COMPONENT = "candidate"
_TURNS_PER_PROPOSAL = 40
"""Checks, subsets and merges take turns of gepa's loop too. The limit is a backstop: the strategy stops first."""
_BELOW_ANY_SCORE = -1e300
_CRITERIA: dict[str, type[AcceptanceCriterion]] = {
    "strict_improvement": StrictImprovementAcceptance,
    "improvement_or_equal": ImprovementOrEqualAcceptance,
}

State = GEPAState[Outcome, int]


class GepaEngine:
    def search(self, problem: Problem) -> SearchResult:
        if not problem.objective.gated:
            return self._run(problem, Rewriting(problem))
        if problem.objective.saves:
            return self._run(problem, Refining(problem))
        mended = self._run(problem, Editing(problem))
        if not problem.prefers:
            return mended
        leader = mended.finalists[0].candidate if mended.finalists else None
        refined = self._run(problem, Refining(problem, leader))
        finalists = [*refined.finalists, *mended.finalists]
        return SearchResult(finalists, refined.stop_reason, diagnosis=refined.diagnosis or mended.diagnosis)

    def _run(self, problem: Problem, strategy: Strategy) -> SearchResult:
        options = problem.options
        hooks: Any = _Hooks(problem, strategy)
        turns = _TURNS_PER_PROPOSAL * (options.max_candidate_proposals + 1) + options.max_merge_invocations
        try:
            gepa.optimize(  # type: ignore[attr-defined]
                seed_candidate=hooks.program(strategy.root),
                trainset=[task.id for task in problem.tasks],
                adapter=hooks,
                sampling_strategy=hooks,
                reflection_strategy=hooks,
                acceptance_criterion=hooks,
                logger=hooks,
                candidate_selection_strategy=options.candidate_selection,
                frontier_type=options.frontier_type,
                stop_callbacks=[hooks.should_stop, MaxCandidateProposalsStopper(turns)],
                skip_perfect_score=False,
                track_best_outputs=False,
                seed=options.seed,
            )
        except _Escape as escape:
            raise escape.error from None
        strategy.stop_reason = strategy.stop_reason or "it reached its limit of steps"
        return strategy.result()


def _score(outcome: Outcome) -> float:
    return _BELOW_ANY_SCORE if outcome.status == "error" else outcome.score


class _Escape(BaseException):
    """Carries an error past gepa, which would swallow an Exception and carry on as if the proposer had no ideas."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class _Hooks:
    """gepa's adapter, sampler, reflector, acceptance criterion and logger.

    The strategy pays for every rollout. The adapter answers from what that has measured, so that gepa's
    own re-runs of parents and its full validations cost nothing.
    """

    propose_new_texts = None

    def __init__(self, problem: Problem, strategy: Strategy) -> None:
        self._problem = problem
        self._strategy = strategy
        self._criterion = _CRITERIA[problem.options.acceptance]()
        self._index = {task.id: index for index, task in enumerate(problem.tasks)}
        self._candidates = [strategy.root]
        self._step: SearchStep | None = None

    def program(self, candidate: Candidate) -> dict[str, str]:
        """gepa holds a candidate by its number, since one may span several files."""
        if candidate not in self._candidates:
            self._candidates.append(candidate)
        return {_COMPONENT: str(self._candidates.index(candidate))}

    def _candidate(self, program: Mapping[str, str]) -> Candidate:
        return self._candidates[int(program[_COMPONENT])]

    @contextmanager
    def _spending(self) -> Iterator[None]:
        try:
            yield
        except ModelBudgetError as error:
            self._strategy.stop_reason = str(error)[0].lower() + str(error)[1:].rstrip(".")
        except BudgetError:
            self._strategy.stop_reason = self._strategy.out_of_budget
        except Exception as error:
            raise _Escape(error) from None

    def should_stop(self, gepa_state: State) -> bool:
        return bool(self._strategy.stop_reason)

    def sample_tasks(self, state: State, selector: CandidateSelector, *_: object) -> list[ProposalTask[int, str]]:
        step = None
        with self._spending():
            step = self._step = self._strategy.plan(partial(self._select_parent, selector))
        if step is None:
            return []
        program = self.program(step.parent)
        indexes = [self._index[task_id] for task_id in step.task_ids]
        # A step may keep two children, of which gepa is told one. The ledger has the true lineage.
        known = state.program_candidates
        return [ProposalTask(known.index(program) if program in known else 0, program, indexes, list(step.task_ids))]

    def _select_parent(self, selector: CandidateSelector, candidates: Sequence[Candidate]) -> Candidate:
        """gepa scores a candidate once. Here samples keep coming in, so its selector gets a fresh frontier."""
        first, *others = candidates
        state: State = GEPAState(
            self.program(first), self._validation(first), frontier_type=self._problem.options.frontier_type
        )
        for candidate in others:
            state.update_state_with_new_program([0], self.program(candidate), self._validation(candidate), None, 0)
        return candidates[selector.select_candidate_idx(state)]

    def _validation(self, candidate: Candidate) -> ValsetEvaluation[Outcome, int]:
        batch = self.evaluate(list(self._index), self.program(candidate))
        columns = (batch.outputs, batch.scores, batch.objective_scores or [])
        return ValsetEvaluation(*cast(Any, (dict(enumerate(column)) for column in columns)))

    def evaluate(
        self, batch: list[str], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Outcome, Outcome]:
        known = self._strategy.outcomes(self._candidate(candidate))
        outcomes = [known[task_id] for task_id in batch]
        return EvaluationBatch(outcomes, list(map(_score, outcomes)), outcomes, list(map(self._objectives, outcomes)))

    def _objectives(self, outcome: Outcome) -> dict[str, float]:
        """The score, each kind of check and each tag: a candidate that leads in one stays on the frontier."""
        tags = self._problem.tasks[self._index[outcome.task_id]].tags
        objectives = {"score": _score(outcome)} | {f"tag {tag}": outcome.score for tag in tags}
        for check in outcome.checks:
            objectives[f"check {check.kind}"] = min(objectives.get(f"check {check.kind}", 1.0), float(check.passed))
        return objectives

    def make_reflective_dataset(self, *_: object) -> Mapping[str, Sequence[Mapping[str, SearchStep | None]]]:
        return {_COMPONENT: [{"step": self._step}]}

    def reflect(self, *_: object) -> tuple[ReflectionProposal, "_Hooks"]:
        assert self._step
        with self._spending():
            if child := self._step.make_child():
                return ReflectionProposal(self.program(child)), self
        return ReflectionProposal({}), self

    def should_accept(self, proposal: CandidateProposal[int], state: State) -> bool:
        assert self._step
        wins = bool(self._criterion.should_accept(proposal, state))
        with self._spending():
            return self._strategy.judge(self._step, self._candidate(proposal.candidate), wins_minibatch=wins)
        return False

    def log(self, message: str) -> None:
        """gepa's running commentary is not shown: the ledger has the facts."""
