"""The strategy for a text on an open scale: whole rewrites, each validated in full once it wins its minibatch.

A rewrite may change the result of every task, so here nothing is expected of a child until it has run.
"""

from collections.abc import Iterable, Mapping
from random import Random

from superqode_opt.core.outcome import Outcome, merit
from superqode_opt.core.text import format_score, one_line
from superqode_opt.search.briefing import Attempt, Briefing, Case
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.replies import ReplyError
from superqode_opt.search.steps import SearchStep, SelectParent, Strategy
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.snapshot import split_lines

_UNUSABLE_IN_A_ROW = 5


class Rewriting(Strategy):
    budget_flags = "--max-calls"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._tasks = {task.id: task for task in problem.tasks}
        self._rng = Random(problem.options.seed)
        self._outcomes = {self.root: {task_id: self._scorer.baseline.typical(task_id) for task_id in self._tasks}}
        self._accepted = [self.root]
        self._seen = {problem.artifact.text}
        self._rejections: list[Attempt] = []
        self._unusable = 0

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        if self._scorer.remaining < len(self._tasks):
            self.stop(self.out_of_budget)
        elif self._unusable >= _UNUSABLE_IN_A_ROW:
            self.stop(f"the proposer gave nothing new {_UNUSABLE_IN_A_ROW} times in a row")
        elif reason := self._out_of_proposals:
            self.stop(reason)
        else:
            parent = select_parent(self._accepted)
            task_ids = self._minibatch(parent)
            return SearchStep(parent, task_ids, lambda: self._rewrite(parent, task_ids))
        return None

    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        return self._outcomes[candidate]

    def judge(self, step: SearchStep, child: Candidate, *, wins_minibatch: bool) -> bool:
        if wins_minibatch:
            self._measure(child, self._tasks)
            self._accepted.append(child)
        outcomes = self._outcomes[child].values()
        crash, score = next((each for each in outcomes if each.status == "error"), None), merit(outcomes).clean_score
        if wins_minibatch:
            reason = f"{crash.task_id}: {crash.reason}" if crash else ""
        elif crash:
            reason, change = crash.reason, describe_change(step.parent, child)
            self._rejections.append(Attempt(change, "the evaluator failed on it", (self._case(crash),)))
        else:
            before = merit(map(self._outcomes[step.parent].__getitem__, step.task_ids)).clean_score
            reason = f"it scored {format_score(score, 'open')} against {format_score(before, 'open')}"
            self._rejections.append(Attempt(describe_change(step.parent, child), reason))
        self._problem.ledger.record(
            child,
            "accepted" if wins_minibatch else "rejected",
            one_line(reason, 200),
            parents=[step.parent],
            score=score if len(outcomes) == len(self._tasks) else None,
        )
        return wins_minibatch

    def result(self) -> SearchResult:
        ranked = sorted(self._accepted[1:], key=lambda each: merit(self._outcomes[each].values()), reverse=True)
        return SearchResult([Finalist(each) for each in ranked], self._why_stopped)

    def _minibatch(self, parent: Candidate) -> tuple[str, ...]:
        """All errors or all scores: gepa sums a minibatch, and beside an error that stays no gain would show."""
        crashed = {task_id: outcome.status == "error" for task_id, outcome in self._outcomes[parent].items()}
        kind = self._rng.choice(list(crashed.values()))
        alike = [task_id for task_id in crashed if crashed[task_id] == kind]
        return tuple(self._rng.sample(alike, min(len(alike), self._options.minibatch_size)))

    def _rewrite(self, parent: Candidate, task_ids: tuple[str, ...]) -> Candidate | None:
        problem = self._problem
        assert problem.proposer, "a rewrite needs a proposer"
        self._proposals += 1
        self._unusable += 1
        cases = [self._case(self._outcomes[parent][task_id]) for task_id in task_ids]
        try:
            text = problem.proposer.rewrite(parent, Briefing(cases, rejections=self._rejections).fitted())
        except ReplyError as error:
            problem.ledger.drop(parent, "", f"the proposer's reply was not used: {error}")
            return None
        if text in self._seen:
            problem.ledger.drop(parent, "", "the proposer repeated an earlier text")
            return None
        self._seen.add(text)
        if violations := problem.artifact.violations(text):
            problem.ledger.drop(parent, "", f"out of bounds: {violations[0]}")
            return None
        self._unusable = 0
        # One edit: its hunks were never scored apart, so none may be adopted alone.
        child = self.root.plus([Edit(0, len(split_lines(problem.artifact.text)), text, "The proposer's rewrite.")])
        self._measure(child, task_ids)
        return child

    def _measure(self, candidate: Candidate, task_ids: Iterable[str]) -> None:
        outcomes = self._scorer.run([(candidate.snapshot, task_id) for task_id in task_ids])
        self._outcomes[candidate] = {outcome.task_id: outcome for outcome in outcomes}

    def _case(self, outcome: Outcome) -> Case:
        return Case.of(self._tasks[outcome.task_id], outcome)
