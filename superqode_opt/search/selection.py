"""From an engine's finalists to the one candidate that may be staged."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.scale import format_score
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.pruning import Evidence, prune
from superqode_opt.search.results import Results
from superqode_opt.search.scorer import Scorer
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.snapshot import Snapshot


@dataclass(frozen=True)
class Judged:
    candidate: Candidate
    decision: Decision

    @property
    def comparison(self) -> Comparison:
        return self.decision.comparison


@dataclass(frozen=True)
class Selection:
    winner: Judged | None = None
    evidence: Mapping[Edit, Evidence] = field(default_factory=dict)
    trade: Judged | None = None
    """A candidate that scored higher than what is staged, and that `--allow-regressions` would stage."""


@dataclass(frozen=True)
class Gate:
    """Compares finalists with the baseline, on the tasks that choose among them."""

    experiment: Experiment
    baseline: Arm
    question: Question

    def affords(self, candidate: Candidate, scorer_left: int, only: Collection[str] | None = None) -> bool:
        experiment, wanted = self.experiment, None if only is None else set(only)
        tasks = [task for task in self.question.tasks if wanted is None or task.id in wanted]
        needed = experiment.needed(experiment.first_pass(self.baseline.running(candidate.snapshot), tasks))
        return needed <= experiment.budget.left("winner") + scorer_left

    def judge(self, candidate: Candidate, question: Question | None = None) -> Judged:
        asked, arm = (
            replace(question or self.question, examples=candidate.examples),
            self.baseline.running(candidate.snapshot),
        )
        return Judged(candidate, self.experiment.compare(self.baseline, arm, asked, ("winner", "search")))


def select(problem: Problem, result: SearchResult, gate: Gate) -> Selection:
    objective = gate.question.objective
    if not objective.seeks_gain:
        return _shortest_to_pass(problem, result, gate)
    return (_first_to_pass if objective.gated else _highest)(problem, result, gate)


def _shortest_to_pass(problem: Problem, result: SearchResult, gate: Gate) -> Selection:
    """An edit that changes no outcome is the aim here, so nothing is pruned."""
    gate.experiment.announce("gate")
    contest, guard = _Contest(problem, gate), LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
    for finalist in result.finalists:
        if not contest.winner and _admissible(problem, guard, finalist.candidate):
            contest.enter(finalist.candidate, stop_early=False)
    return Selection(contest.winner)


def _highest(problem: Problem, result: SearchResult, gate: Gate) -> Selection:
    """Where nothing can break, every finalist is compared."""
    gate.experiment.announce("choose")
    objective, entered = gate.question.objective, []
    for candidate in (finalist.candidate for finalist in result.finalists):
        if not gate.affords(candidate, problem.scorer.remaining):
            problem.ledger.amend(candidate, "accepted", "no budget was left to run it on the valset")
            continue
        entered.append(judged := gate.judge(candidate))
        if gate.question.tasks != problem.tasks:
            score = format_score(objective.score(judged.comparison.candidate), objective.scale)
            problem.ledger.amend(candidate, "accepted", f"on the valset: {score}")
    better = (judged for judged in entered if not judged.decision.objection)
    if best := max(better, key=lambda judged: objective.rank(judged.comparison), default=None):
        problem.ledger.amend(best.candidate, "staged")
    return Selection(best)


def _first_to_pass(problem: Problem, result: SearchResult, gate: Gate) -> Selection:
    """Prune the leader and gate it. When it fails, try it without the guilty edit, and then the next finalists."""
    scorer, guard = problem.scorer, LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
    finalists = [finalist for finalist in result.finalists if _admissible(problem, guard, finalist.candidate)]
    credited = [result.trade, *(finalist.credit for finalist in reversed(finalists))]
    evidence = {edit: Evidence(tasks) for credit in credited for edit, tasks in credit.items()}
    candidates, leader = [finalist.candidate for finalist in finalists], Candidate(problem.artifact.snapshot)
    if finalists:
        gate.experiment.announce("prune")
        leader = candidates[0]
        with suppress(BudgetError):  # A resumed run may have paid for rollouts that this search never asked for.
            leader, found = prune(problem, finalists[0], keep=_cost_of_fallback(scorer, candidates))
            evidence |= found

    gate.experiment.announce("gate")
    contest = _Contest(problem, gate)
    queue = list(dict.fromkeys([leader, *candidates]))
    while queue and not contest.winner:
        candidate = queue.pop(0)
        fallback = _cost_of_fallback(scorer, queue)
        if contest.tried and not gate.affords(candidate, scorer.remaining - fallback, scorer.breakable):
            continue
        judged = contest.enter(candidate, stop_early=bool(fallback or contest.tried))
        if judged and not contest.winner and (repaired := _without_guilty_edit(problem, judged, keep=fallback)):
            queue.insert(0, repaired)
    # What is left goes to the higher scorers that were passed over or stopped early. One may be a trade.
    for candidate in dict.fromkeys([leader, *candidates]):
        margin = 1 if candidate != leader and candidate in candidates[:1] else 0  # Noise must not undo the pruning.
        if scorer.lead(candidate.snapshot, contest.best or scorer.baseline) > margin:
            contest.enter(candidate, stop_early=False)
    if result.trade and _admissible(problem, guard, trade := leader.plus(result.trade)):
        contest.enter(trade, stop_early=False)
    if contest.winner and len(contest.winner.candidate.edits) == 1:
        # Without its one edit the winner is the baseline, so the gate has already left it out on every task.
        evidence[contest.winner.candidate.edits[0]] = Evidence(contest.winner.comparison.fixed, len(problem.tasks))
    return Selection(contest.winner, evidence, contest.trade)


@dataclass
class _Contest:
    problem: Problem
    gate: Gate
    tried: dict[Snapshot, bool] = field(default_factory=dict)
    """Whether each has been judged on all the tasks."""
    winner: Judged | None = None
    _blocked: Judged | None = None

    @property
    def trade(self) -> Judged | None:
        return self._blocked if self._blocked and _outscores(self._blocked, self.winner) else None

    @property
    def best(self) -> Scorecard | None:
        judged = self.trade or self.winner
        return judged.comparison.candidate if judged else None

    def enter(self, candidate: Candidate, *, stop_early: bool) -> Judged | None:
        """Gate the candidate, if it is new and the budget allows. `stop_early` ends that at a break."""
        problem, ledger = self.problem, self.problem.ledger
        affordable = self.gate.affords(candidate, problem.scorer.remaining)
        if self.tried.get(candidate.snapshot) or not candidate.edits or not affordable:
            return None
        judged = _judge(problem, self.gate, candidate, stop_early=stop_early)
        comparison, decision = judged.comparison, judged.decision
        whole = self.tried[candidate.snapshot] = len(comparison.candidate.samples) == len(problem.tasks)
        score = comparison.candidate_score if whole else None
        if kind := decision.objection:
            ledger.record(candidate, "blocked", decision.reason, score=score, broke=comparison.broken, objection=kind)
            if decision.tradable and whole and _outscores(judged, self._blocked):
                self._blocked = judged
        elif _outscores(judged, self.winner):
            if self.winner:
                ledger.record(self.winner.candidate, "accepted", "it passed the gate, but another scored higher")
            ledger.record(candidate, "staged", score=score, broke=comparison.broken)
            self.winner = judged
        else:
            ledger.record(candidate, "rejected", "it scored no higher than the staged candidate", score=score)
        return judged


def _outscores(judged: Judged, rival: Judged | None) -> bool:
    return rival is None or judged.comparison.candidate_score > rival.comparison.candidate_score


def _cost_of_fallback(scorer: Scorer, candidates: Sequence[Candidate]) -> int:
    """What it takes to gate the first that has already run every task that it could break."""
    checked = (each.snapshot for each in candidates if all(scorer.samples(each.snapshot, t) for t in scorer.breakable))
    return next(map(scorer.unmeasured, checked), 0)


def _admissible(problem: Problem, guard: LeakGuard, candidate: Candidate) -> bool:
    """No engine is taken on trust."""
    leaks = (guard.leak(edit.text) for edit in candidate.edits if edit.origin != "example")
    objection = next(iter(problem.artifact.violations(candidate.snapshot)), None) or next(filter(None, leaks), None)
    if objection:
        problem.ledger.record(candidate, "dropped", objection)
    return not objection


def _judge(problem: Problem, gate: Gate, candidate: Candidate, *, stop_early: bool) -> Judged:
    breakable = set(problem.scorer.breakable)
    if stop_early and 0 < len(breakable) < len(problem.tasks) and not gate.question.allow_regressions:
        tasks = [task for task in problem.tasks if task.id in breakable]
        so_far = gate.judge(candidate, replace(gate.question, tasks=tasks, totals=False))
        if so_far.comparison.broken or so_far.comparison.unsettled:
            return so_far
    return gate.judge(candidate)


def _without_guilty_edit(problem: Problem, judged: Judged, *, keep: int) -> Candidate | None:
    candidate, broken = judged.candidate, judged.comparison.broken
    if not broken or problem.scorer.remaining - keep <= len(problem.tasks) // 2:
        return None
    results = Results(problem)
    before = judged.comparison.baseline.samples[broken[0]]
    if cure := results.first_to_keep(before, results.subsets(candidate, broken[0]), results.root):
        problem.ledger.record(cure, "accepted", "the guilty edit taken out", parents=[candidate])
    return cure
