"""From an engine's finalists to the one candidate that may be staged."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.core.text import listing
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.gate.comparison import Comparison
from superqode_opt.search.blame import cures
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import Objection
from superqode_opt.search.pruning import Evidence, prune
from superqode_opt.search.words import WordIndex


@dataclass(frozen=True)
class Judged:
    candidate: Candidate
    comparison: Comparison


@dataclass(frozen=True)
class Selection:
    winner: Judged | None = None
    evidence: Mapping[Edit, Evidence] = field(default_factory=dict)
    blocked_gain: Judged | None = None
    """A candidate that scored higher than what is staged, and that `--allow-regressions` would stage."""


def select(problem: Problem, result: SearchResult, gate: Gate, *, allow_regressions: bool) -> Selection:
    """Prune the leader and gate it. When it fails, try it without the guilty edit, and then the next finalists."""
    guard = LeakGuard(problem.artifact.text, problem.tasks)
    finalists = [finalist for finalist in result.finalists if _admissible(problem, guard, finalist.candidate)]
    credited = [result.trade, *(finalist.credit for finalist in reversed(finalists))]
    evidence = {edit: Evidence(tasks) for credit in credited for edit, tasks in credit.items()}
    leader = Candidate(problem.artifact.text)
    if finalists:
        gate.evaluator.announce("prune")
        texts = [finalist.candidate.text for finalist in finalists]
        pruned = prune(problem, finalists[0], keep=problem.scorer.cost_of_fallback(texts))
        leader, evidence = pruned.candidate, {**evidence, **pruned.evidence}

    gate.evaluator.announce("gate")
    contest = _Contest(problem, gate, allow_regressions)
    queue = [leader, *(finalist.candidate for finalist in finalists)]
    while queue and not contest.winner:
        candidate = _next_to_gate(problem, queue, first=not contest.tried)
        # The leader is measured in full, so that the report can say what a trade would gain.
        judged = contest.enter(candidate, stop_early=bool(contest.tried) and not allow_regressions)
        if judged and not contest.winner and (repaired := _without_guilty_edit(problem, judged)):
            queue.insert(0, repaired)
    if result.trade and _admissible(problem, guard, trade := leader.plus(result.trade)):
        contest.enter(trade, stop_early=False)
    if contest.winner and len(contest.winner.candidate.edits) == 1:
        # Without its one edit the winner is the baseline, so the gate has already left it out on every task.
        evidence[contest.winner.candidate.edits[0]] = Evidence(contest.winner.comparison.fixed, len(problem.tasks))
    return Selection(contest.winner, evidence, contest.blocked_gain)


@dataclass
class _Contest:
    problem: Problem
    gate: Gate
    allow_regressions: bool
    tried: set[str] = field(default_factory=set)
    winner: Judged | None = None
    _blocked: Judged | None = None

    @property
    def blocked_gain(self) -> Judged | None:
        return self._blocked if self._blocked and _outscores(self._blocked, self.winner) else None

    def enter(self, candidate: Candidate, *, stop_early: bool) -> Judged | None:
        """Gate the candidate, if it is new and the budget allows."""
        problem, ledger = self.problem, self.problem.ledger
        if candidate.text in self.tried or not candidate.edits or not _affordable(problem, self.gate, candidate):
            return None
        self.tried.add(candidate.text)
        comparison = _compare(problem, self.gate, candidate, stop_early=stop_early)
        judged = Judged(candidate, comparison)
        score = comparison.candidate_score if len(comparison.candidate.samples) == len(problem.tasks) else None
        if objection := _objection(comparison, allow_regressions=self.allow_regressions):
            kind, reason = objection
            ledger.record(candidate, "blocked", reason, score=score, broke=comparison.broken, objection=kind)
            tradable = not stop_early and not _objection(comparison, allow_regressions=True)
            if tradable and _outscores(judged, self._blocked):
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


def _next_to_gate(problem: Problem, queue: list[Candidate], *, first: bool) -> Candidate:
    """The most promising, unless its failing would leave too little to gate one that is known to be safe."""
    scorer, texts = problem.scorer, [candidate.text for candidate in queue]
    safe = next((at for at, text in enumerate(texts) if scorer.is_safe(text)), 0)
    risky = scorer.unmeasured(texts[0]) + scorer.unmeasured(texts[safe]) > scorer.remaining
    return queue.pop(safe if risky and not first else 0)


def _admissible(problem: Problem, guard: LeakGuard, candidate: Candidate) -> bool:
    """No engine is taken on trust."""
    leaks = (guard.leak(edit.text) for edit in candidate.edits if edit.origin != "example")
    objection = next(iter(problem.artifact.violations(candidate.text)), None) or next(filter(None, leaks), None)
    if objection:
        problem.ledger.record(candidate, "dropped", objection)
    return not objection


def _affordable(problem: Problem, gate: Gate, candidate: Candidate) -> bool:
    return problem.scorer.unmeasured(candidate.text) <= gate.evaluator.budget.left("winner") + problem.scorer.remaining


def _compare(problem: Problem, gate: Gate, candidate: Candidate, *, stop_early: bool) -> Comparison:
    if stop_early:
        solved = [task for task in problem.tasks if task.id in problem.scorer.solved]
        so_far = replace(gate, tasks=solved).compare(candidate.text, candidate.examples, totals=False)
        if so_far.broken or so_far.unsettled:
            return so_far
    return gate.compare(candidate.text, candidate.examples)


def _objection(comparison: Comparison, *, allow_regressions: bool) -> tuple[Objection, str] | None:
    if comparison.broken and not allow_regressions:
        return "regression", f"it broke {listing(comparison.broken)}"
    if comparison.errors:
        return "error", f"it could not be measured on {listing(comparison.errors)}"
    if comparison.unsettled and not allow_regressions:
        unsettled = listing(comparison.unsettled)
        return "regression", f"it failed {unsettled}, and no re-runs were left to tell a break from noise"
    if comparison.worse:
        return "regression", "its total was significantly worse"
    return None if comparison.net_gain else ("no_gain", "it did not beat the baseline")


def _without_guilty_edit(problem: Problem, judged: Judged) -> Candidate | None:
    candidate, broken = judged.candidate, judged.comparison.broken
    if not broken or len(candidate.edits) < 2 or problem.scorer.remaining <= len(problem.tasks) // 2:
        return None
    index = WordIndex({task.id: task.prompt for task in problem.tasks})
    likeliest = sorted(candidate.edits, key=lambda edit: -index.affinity(edit.text, broken[:1])[broken[0]])
    versions = [candidate.without([edit]) for edit in likeliest]
    cure = cures(problem.scorer, broken[0], [version.text for version in versions])
    if cure is None:
        return None
    problem.ledger.record(versions[cure], "accepted", "the guilty edit taken out", parents=[candidate])
    return versions[cure]
