"""The strategy for a text on an open scale: whole rewrites, each validated in full once it wins its minibatch.

A rewrite may change the result of every task, so here a child inherits nothing from its parent.
"""

from collections.abc import Callable, Iterable
from random import Random

from superqode_opt.artifacts.candidate import Candidate, Edit, split_lines
from superqode_opt.core.outcome import Outcome, merit
from superqode_opt.core.scale import format_score
from superqode_opt.core.text import one_line
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.lineage import Belief, Node
from superqode_opt.search.proposer import Failure, Rejection
from superqode_opt.search.replies import ReplyError
from superqode_opt.search.steps import Step, Strategy

_UNUSABLE_IN_A_ROW = 5


class Rewriting(Strategy):
    budget_flag = "--max-calls"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._tasks = {task.id: task for task in problem.tasks}
        self._rng = Random(problem.options.seed)
        self._seen = {problem.artifact.text}
        self._rejections: list[Rejection] = []
        self._unusable = 0

    def plan(self, select_parent: Callable[[], Node]) -> list[Step]:
        if self._scorer.remaining < len(self._tasks):
            return self.stop(self.out_of_budget)
        if self._unusable >= _UNUSABLE_IN_A_ROW:
            return self.stop(f"the proposer gave nothing new {_UNUSABLE_IN_A_ROW} times in a row")
        if reason := self._out_of_proposals:
            return self.stop(reason)
        parent = select_parent()
        task_ids = self._minibatch(parent)
        return [Step((parent,), task_ids, lambda: self._rewrite(parent, task_ids))]

    def accept(self, step: Step, child: Node) -> None:
        child.own = self._measured(child.candidate, list(self._tasks))
        self.nodes.append(child)
        outcomes, parents = child.outcomes.values(), [step.parents[0].candidate]
        crash, score = _first_error(outcomes), merit(outcomes).clean_score
        reason = one_line(f"{crash.task_id}: {crash.reason}", 200) if crash else ""
        self._problem.ledger.record(child.candidate, "accepted", reason, parents=parents, score=score)

    def reject(self, step: Step, child: Node) -> None:
        parent, outcomes = step.parents[0], [belief.outcome for belief in child.own.values()]
        crash, score = _first_error(outcomes), merit(outcomes).clean_score
        before = merit(map(parent.outcomes.__getitem__, step.task_ids)).clean_score
        scores = f"it scored {format_score(score, 'open')} against {format_score(before, 'open')}"
        change = describe_change(parent.candidate, child.candidate)
        self._rejections.append(
            Rejection(change, "the evaluator failed on it", self._failure(crash))
            if crash
            else Rejection(change, scores)
        )
        self._problem.ledger.record(
            child.candidate,
            "rejected",
            one_line(crash.reason, 200) if crash else scores,
            parents=[parent.candidate],
            score=score if len(outcomes) == len(self._tasks) else None,
        )

    def result(self) -> SearchResult:
        ranked = sorted(self.nodes[1:], key=lambda node: merit(node.outcomes.values()), reverse=True)
        return SearchResult([Finalist(node.candidate) for node in ranked], self._why_stopped)

    def _minibatch(self, parent: Node) -> tuple[str, ...]:
        """All errors or all scores: gepa sums a minibatch, and beside an error that stays no gain would show."""
        crashed = {task_id: outcome.status == "error" for task_id, outcome in parent.outcomes.items()}
        kind = self._rng.choice(list(crashed.values()))
        alike = [task_id for task_id in crashed if crashed[task_id] == kind]
        return tuple(self._rng.sample(alike, min(len(alike), self._options.minibatch_size)))

    def _rewrite(self, parent: Node, task_ids: tuple[str, ...]) -> Node | None:
        problem, outcomes = self._problem, parent.outcomes
        assert problem.proposer, "a rewrite needs a proposer"
        self._proposals += 1
        self._unusable += 1
        failures = [self._failure(outcomes[task_id]) for task_id in task_ids]
        try:
            text = problem.proposer.rewrite(parent.candidate, failures, self._rejections)
        except ReplyError as error:
            problem.ledger.drop(parent.candidate, "", f"the proposer's reply was not used: {error}")
            return None
        if text in self._seen:
            problem.ledger.drop(parent.candidate, "", "the proposer repeated an earlier text")
            return None
        self._seen.add(text)
        if violations := problem.artifact.violations(text):
            problem.ledger.drop(parent.candidate, "", f"out of bounds: {violations[0]}")
            return None
        self._unusable = 0
        # One edit: its hunks were never scored apart, so none may be adopted alone.
        whole = Edit(0, len(split_lines(problem.artifact.text)), text, "The proposer's rewrite.")
        candidate = Candidate(problem.artifact.snapshot, (whole,))
        return Node(candidate, parent, self._measured(candidate, list(task_ids)))

    def _measured(self, candidate: Candidate, task_ids: list[str]) -> dict[str, Belief]:
        outcomes = self._scorer.run([(candidate.snapshot, task_id) for task_id in task_ids])
        return {outcome.task_id: Belief(outcome, candidate) for outcome in outcomes}

    def _failure(self, outcome: Outcome) -> Failure:
        return Failure.of(self._tasks[outcome.task_id], outcome)


def _first_error(outcomes: Iterable[Outcome]) -> Outcome | None:
    return next((outcome for outcome in outcomes if outcome.status == "error"), None)
