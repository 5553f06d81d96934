"""From an engine's finalists to the one candidate that may be staged.

One rule picks the winner: the finalists face the gate in order, and of those that pass, the objective's highest wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import format_score, listing
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.trials import run_trial
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import Fate, Objection
from superqode_opt.search.pruning import Blame, prune
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot


def screen(problem: Problem, finalists: Sequence[Finalist], experiment: Experiment) -> list[Finalist]:
    """Those that are within bounds and copy no task, led by the first without its idle edits."""
    if not problem.objective.gated:
        return list(finalists)
    guard = LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
    finalists = [_without_stuffing(problem, guard, finalist) for finalist in finalists]
    finalists = [finalist for finalist in finalists if finalist.candidate.edits]
    admitted = [finalist for finalist in finalists if _is_admissible(problem, guard, finalist.candidate)]
    # An edit is idle if no check needs it, which says nothing of one that saves something or pleases a judge.
    can_be_idle = problem.objective.seeks_gain and not problem.prefers
    # A candidate that a person gave has no search, and stands or falls whole.
    was_searched = experiment.budget.allowance["search"] > 0
    if admitted and can_be_idle and was_searched:
        experiment.announce("prune")
        admitted.insert(0, prune(problem, admitted[0]))
    return admitted


def _without_stuffing(problem: Problem, guard: LeakGuard, finalist: Finalist) -> Finalist:
    """The replies that the search has paid for tell whether an edit answers every task at once."""
    candidate = finalist.candidate
    outcomes = problem.scorer.first_samples(candidate.snapshot).values()
    replies = [outcome.output for outcome in outcomes if outcome.status != "error"]
    reasons = {edit: reason for edit in candidate.edits if (reason := guard.stuffing(edit.text, replies))}
    if not reasons:
        return finalist
    problem.ledger.record(candidate, "dropped", next(iter(reasons.values())))
    return replace(finalist, candidate=candidate.without(list(reasons)))


def _is_admissible(problem: Problem, guard: LeakGuard, candidate: Candidate) -> bool:
    """No engine is taken on trust."""
    leaks = [guard.leak(edit.text) for edit in candidate.edits if edit.origin != "example"]
    objection = next(filter(None, (*problem.artifact.violations(candidate.snapshot), *leaks)), None)
    if objection:
        problem.ledger.record(candidate, "dropped", objection)
    return not objection


@dataclass
class Contest:
    """Puts finalists on trial against the baseline, on the tasks that choose among them."""

    problem: Problem
    experiment: Experiment
    baseline: Arm
    question: Question
    repairs: bool = True
    """False for a person's candidate, which stands or falls whole."""
    winner: Trial | None = None
    latest: Trial | None = None
    _best_blocked: Trial | None = None
    _done: set[Snapshot] = field(default_factory=set)
    """Those that had a whole trial, or that the budget could not pay one for."""

    @property
    def trade(self) -> Trial | None:
        """A candidate that outranks the winner, and that `--allow-regressions` would stage."""
        if self._best_blocked and self._outranks(self._best_blocked, self.winner):
            return self._best_blocked
        return None

    def run(self, finalists: Sequence[Candidate], *, pruned: bool) -> None:
        """First makes sure of a winner, and then tries to better it.

        With `pruned`, the first finalist is the second without its idle edits.
        """
        self.experiment.announce("gate" if self.question.objective.gated else "choose")
        trials = []
        for candidate in finalists:
            if self.winner is None:
                trials.append(self._enter(candidate, stop_early=candidate != finalists[-1]))
        if pruned and self.winner and self.winner.candidate == finalists[0]:  # Noise must not undo the pruning.
            finalists = finalists[2:]
        # What is left goes to those that were passed over or stopped early. One may be a trade.
        for candidate in finalists:
            if self._may_outrank_the_best(candidate):
                self._enter(candidate, may_borrow=False)
        # A repair costs a pass over the tasks, and confirming a trade costs several.
        blocked = self.trade
        if trials and not blocked and not (self.winner and self.question.objective.seeks_gain):
            blocked = trials[0]
        while self.repairs and blocked and (cure := self._without_guilty_edits(blocked)):
            blocked = self._enter(cure)

    def settle(self, trial: Trial) -> None:
        """Gives the candidate its place, and its fate in the ledger."""
        self.latest = trial
        if not trial.may_be_staged:
            if trial.tradable and self._is_whole(trial) and self._outranks(trial, self._best_blocked):
                self._best_blocked = trial
            objection, reason = _objection(trial)
            self._note(trial, "blocked", reason, objection)
        elif self._outranks(trial, self.winner):
            if self.winner:
                self._note(self.winner, "accepted", "it passed the gate, but another scored higher")
            self._note(trial, "staged")
            self.winner = trial
        else:
            self._note(trial, "rejected", "it scored no higher than the staged candidate")

    def withdraw_if_broken(self, proof: Trial) -> None:
        """The winner's proof draws more samples of the gate's tasks, and they may show a break that the gate missed."""
        gated = {task.id for task in self.question.tasks}
        if proof.harm == "break" and gated.intersection(proof.comparison.broken):
            self.winner = None
            self.settle(proof)

    def _may_outrank_the_best(self, candidate: Candidate) -> bool:
        if self.question.tasks != self.problem.tasks:  # The search's samples say nothing of a valset.
            return True
        if not self.question.objective.seeks_gain:  # They come in the order of their savings.
            return self.winner is None
        best = self.trade or self.winner
        scorer = self.problem.scorer
        if best is None:
            return scorer.lead(candidate.snapshot, scorer.baseline) > 0
        # A longer text must lead by more than the failures that the gate has put down to chance.
        by_chance = len(best.comparison.flaky) if candidate.length > best.candidate.length else 0
        return scorer.lead(candidate.snapshot, best.comparison.candidate) > by_chance

    def _enter(self, candidate: Candidate, *, stop_early: bool = False, may_borrow: bool = True) -> Trial | None:
        """Tries the candidate, if it is new and the budget allows. `stop_early` ends that at a break."""
        if candidate.snapshot in self._done or not candidate.edits:
            return None
        trial = self._early_break(candidate) if stop_early else None
        if trial is None:
            self._done.add(candidate.snapshot)
            trial = self._trial(candidate, self.question, may_borrow=may_borrow)
        if trial is None:
            if self.question.tasks != self.problem.tasks:
                self.problem.ledger.amend(candidate, "accepted", "no budget was left to run it on the valset")
            return None
        if trial.exit_code == 0 and trial.gained == "nothing":  # Its one sample of a task may have been bad luck.
            claimed = self.problem.scorer.gains_at_a_second_try(candidate.snapshot)
            trial = replace(trial, question=replace(trial.question, claimed=claimed))
        self.settle(trial)
        return trial

    def _early_break(self, candidate: Candidate) -> Trial | None:
        """A trial on only the tasks that it could break, if it does break one. That leaves rollouts for the next."""
        breakable = set(self.problem.scorer.breakable)
        tasks = [task for task in self.question.tasks if task.id in breakable]
        saves_rollouts = 0 < len(tasks) < len(self.question.tasks)
        if not saves_rollouts or self.question.allow_regressions or not self.question.objective.gated:
            return None
        trial = self._trial(candidate, replace(self.question, tasks=tasks, totals=False), may_borrow=True)
        return trial if trial and trial.harm in ("break", "doubt") else None

    def _trial(self, candidate: Candidate, question: Question, *, may_borrow: bool) -> Trial | None:
        """None where the budget cannot pay. What it lacks may come from the rollouts that confirm a gain."""
        experiment = self.experiment
        first_pass = experiment.first_pass(self.baseline.running(candidate.snapshot), question.tasks)
        undrawn = [order for order in first_pass if not experiment.known(order)]
        lacking = undrawn[experiment.budget.left("winner") + self.problem.scorer.remaining :]
        if lacking and not (may_borrow and self._borrow(lacking)):
            return None
        return run_trial(experiment, self.baseline, candidate, question, ("winner", "search"))

    def _borrow(self, orders: Sequence[Order]) -> list[Outcome]:
        """Runs nothing where that would take over half of what is left to confirm a gain."""
        _, room = self.experiment.budget.room("confirm")
        if 2 * self.experiment.needed(orders) > room:
            return []
        return self.experiment.run_if_spare(orders, self.baseline)

    def _without_guilty_edits(self, trial: Trial) -> Candidate | None:
        def run(orders: Sequence[Order]) -> list[Outcome]:
            if self.experiment.needed(orders) <= self.problem.scorer.remaining:
                return self.experiment.run(orders, "search", control=self.baseline)
            return self._borrow(orders)

        guilty = Blame(self.problem.artifact, self.baseline, run).guilty_edits(trial)
        cure = trial.candidate.without(guilty)
        if not (
            guilty and cure.edits and cure.snapshot not in self._done and self.problem.scorer.admits(cure.snapshot)
        ):
            return None
        self.problem.ledger.record(cure, "accepted", "the guilty edit taken out", parents=[trial.candidate])
        return cure

    def _is_whole(self, trial: Trial) -> bool:
        return len(trial.question.tasks) >= len(self.question.tasks)

    def _outranks(self, trial: Trial, rival: Trial | None) -> bool:
        """Of two equals, the shorter does."""
        if rival is None:
            return True
        rank = self.question.objective.rank
        return (rank(trial.comparison), -trial.candidate.length) > (rank(rival.comparison), -rival.candidate.length)

    def _note(self, trial: Trial, fate: Fate, reason: str = "", objection: Objection | None = None) -> None:
        ledger = self.problem.ledger
        objective = self.question.objective
        if not objective.gated:  # Nothing blocks on an open scale, and the search has already given its score.
            remark = ""
            if self.question.tasks != self.problem.tasks and trial is self.latest:
                remark = f"on the valset: {format_score(objective.score(trial.comparison.candidate), objective.scale)}"
            ledger.amend(trial.candidate, "staged" if fate == "staged" else "accepted", remark)
            return
        score = None
        if self._is_whole(trial):
            score = trial.comparison.only([task.id for task in self.question.tasks]).candidate_score
        ledger.record(trial.candidate, fate, reason, score=score, broke=trial.comparison.broken, objection=objection)


def _objection(trial: Trial) -> tuple[Objection, str]:
    """Why it may not be staged, also as the end of a sentence that ends in "because"."""
    comparison = trial.comparison
    if trial.exit_code == 0:
        return "no_gain", "it did not beat the baseline"
    if trial.harm == "not checked":
        return "no_gain", "no rollout that passed anything saw its change"
    if trial.harm == "error":
        return "error", f"it could not be measured on {listing(comparison.errors)}"
    if comparison.broken:
        return "regression", f"it broke {listing(comparison.broken)}"
    if trial.harm == "doubt":
        doubted = listing(comparison.unsettled)
        return "regression", f"it failed {doubted}, and no re-runs were left to tell a break from noise"
    return "regression", "its total was significantly worse"
