"""The strategy for work that passes and could still be better: cheaper, faster, or preferred by a judge.

No grade tells two such outcomes apart, so a child meets its parent task by task, and the pairs are weighed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random

from superqode_opt.core.outcome import Outcome, merit
from superqode_opt.core.text import format_score, listing, one_line, plural
from superqode_opt.gate.comparison import Preferred
from superqode_opt.gate.samples import Pair
from superqode_opt.gate.saving import amounts, share_saved
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.ledger import Fate, describe_change
from superqode_opt.search.proposer import Attempt, Briefing, Case, ReplyError, bill_of
from superqode_opt.search.results import Results
from superqode_opt.search.suggestions import Suggester
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.snapshot import split_lines
from superqode_opt.tasks.judge_check import criteria_of

SelectParent = Callable[[Sequence[Candidate]], Candidate]


@dataclass(frozen=True)
class SearchStep:
    parent: Candidate
    task_ids: tuple[str, ...]
    make_child: Callable[[], Candidate | None]


class Strategy(ABC):
    budget_flags = "--max-metric-calls, and any other cap that you gave"

    def __init__(self, problem: Problem) -> None:
        self._problem, self._scorer, self._options = problem, problem.scorer, problem.options
        self._proposals = 0
        self.root = problem.candidate(problem.artifact.text)
        self.stop_reason: str | None = None

    @abstractmethod
    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        """None means that this turn only measured, or that the search is over."""

    @abstractmethod
    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        """By task. Nothing is run."""

    def judge(self, step: SearchStep, child: Candidate, *, wins_minibatch: bool) -> bool:
        """Whether the child is accepted. By default a step gives no child that has not beaten its parent."""
        return True

    @abstractmethod
    def result(self) -> SearchResult: ...

    def stop(self, reason: str) -> None:
        self.stop_reason = reason

    @property
    def out_of_budget(self) -> str:
        advice = f", too few to say much: raise {self.budget_flags}" if self._proposals <= 2 else ""
        return f"the budget ran out after {plural(self._proposals, 'proposal')}{advice}"

    @property
    def _out_of_proposals(self) -> str | None:
        reached = self._proposals >= self._options.max_candidate_proposals
        return f"it reached the cap of {plural(self._proposals, 'proposal')}" if reached else None

    @property
    def _why_stopped(self) -> str:
        return self.stop_reason or "it reached its limit of steps"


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


_MOST_TASKS = 12
"""A child meets its parent on no more than these. The gate runs the others."""
_CLEAR_LEAD = 0.2
_SMALLEST_LEAD = 0.03
"""A lead between the two gets a second sample of each task, and must then still be above this."""
_MISSES_IN_A_ROW = 3


class Refining(Strategy):
    def __init__(self, problem: Problem, start: Candidate | None = None) -> None:
        """It goes on from `start`, which another strategy has found."""
        super().__init__(problem)
        self._saves = problem.objective.saves
        self._tasks = {task.id: task for task in problem.tasks}
        self._results = Results(problem)
        self._suggester = Suggester(problem, self._results)
        self.root = start or self.root
        self._results.add(self.root, self._results.root)
        self._line = [self.root]
        """Each is the child of the one before."""
        aimed_at = [each for each in self._results.baseline if self._saves or criteria_of(self._tasks[each])]
        self._compared = aimed_at[:_MOST_TASKS]
        self._misses = 0

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        leader = self._line[-1]
        self._results.run(leader, self._compared)
        if reason := self._why_not_go_on():
            self.stop(reason)
            return None
        return SearchStep(leader, tuple(self._compared), lambda: self._child_of(leader))

    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        return {task_id: samples[-1] for task_id, samples in self._results.expected(candidate).items()}

    def result(self) -> SearchResult:
        finalists = [Finalist(each) for each in reversed(self._line[1:])]
        if finalists:  # A diagnosis then only says that no more is to be had.
            return SearchResult(finalists, self._why_stopped)
        return SearchResult([], self._why_stopped, diagnosis=self._suggester.diagnosis)

    def _why_not_go_on(self) -> str | None:
        if self._problem.proposer is None:
            return "only a proposer can better work that passes, and there is none (--reflection-lm none)"
        if self._suggester.diagnosis:
            return "the proposer said that no edit would help"
        if self._misses >= _MISSES_IN_A_ROW:
            return f"{_MISSES_IN_A_ROW} proposals in a row gained nothing"
        if self._scorer.remaining < len(self._compared):
            return self.out_of_budget
        return self._out_of_proposals

    def _child_of(self, parent: Candidate) -> Candidate | None:
        self._proposals += 1
        self._misses += 1
        task_ids, briefing = self._briefing(parent)
        found = self._suggester.ask(parent, briefing, task_ids)
        if found is None or found.child in self._line:
            return None
        child = found.child
        self._results.add(child, parent)
        ran = self._results.run(child, [task_id for task_id in self._compared if task_id in self._results.own(parent)])
        lost = self._results.confirm_losses(child, parent, ran)
        lead, reason = (0.0, f"it lost a check of {listing(lost)}") if lost else self._weigh(child, parent)
        if 0 < lead < _CLEAR_LEAD:
            self._results.resample(child, self._compared_on(child, parent), up_to=2)
            lead, reason = self._weigh(child, parent)
        accepted = lead > _SMALLEST_LEAD

        self._suggester.remember(parent, child, reason, lost, accepted=accepted)
        broke = [task_id for task_id in lost if task_id in self._results.breaks(child)]
        fate: Fate = "accepted" if accepted else "rejected"
        self._problem.ledger.record(child, fate, reason, parents=[parent], broke=broke)
        if not accepted:
            return None
        self._misses = 0
        self._line.append(child)
        return child

    def _briefing(self, parent: Candidate) -> tuple[list[str], Briefing]:
        """For a saving, the dearest rollouts come first. Only those that the parent itself made are shown."""
        own = self._results.own(parent)
        shown = [own[task_id][-1] for task_id in own if self._saves or task_id in self._compared]
        if self._saves:
            taken = amounts(self._saves, [(outcome, outcome) for outcome in shown])
            by_task = {outcome.task_id: amount for outcome, amount in zip(shown, taken, strict=True)}
            shown.sort(key=lambda outcome: by_task[outcome.task_id], reverse=True)
        del shown[self._options.minibatch_size :]
        briefing = Briefing(list(map(self._case, shown)), aim=self._saves or "preference")
        return [outcome.task_id for outcome in shown], briefing

    def _case(self, outcome: Outcome) -> Case:
        task = self._tasks[outcome.task_id]
        case = Case.of(task, outcome)
        rollout = self._scorer.rollout_of(outcome)
        if self._saves:
            return replace(case, bill=bill_of(outcome, rollout.transcript if rollout else None))
        files = [f"{file.path}:\n{file.text or '(not text)'}" for file in rollout.files] if rollout else []
        return replace(case, work="\n\n".join(files), criteria=tuple(text for text, _ in criteria_of(task)))

    def _compared_on(self, child: Candidate, parent: Candidate) -> list[str]:
        return [task_id for task_id in self._results.own(child) if task_id in self._results.own(parent)]

    def _pairs(self, child: Candidate, parent: Candidate) -> list[Pair]:
        """Each of the child's samples meets one of the parent's. An error is cheap and quick, and is no gain."""
        pairs = []
        for task_id in self._compared_on(child, parent):
            old = self._results.own(parent)[task_id]
            for number, new in enumerate(self._results.own(child)[task_id]):
                pairs.append((old[number % len(old)], new))
        return [(old, new) for old, new in pairs if "error" not in (old.status, new.status)]

    def _weigh(self, child: Candidate, parent: Candidate) -> tuple[float, str]:
        """The child's lead, as the share that it saves or the share of the pairs by which it is ahead; and in words."""
        pairs = self._pairs(child, parent)
        tried = plural(len(self._compared_on(child, parent)), "task")
        if self._saves:
            lead = share_saved(amounts(self._saves, pairs))
            return lead, f"its {self._saves} was {abs(lead):.0%} {'lower' if lead > 0 else 'higher'} on {tried}"
        preferences = self._scorer.prefer(pairs)
        found = Preferred.of([each for each in preferences if not each.error])
        if found is None:
            errors = [each.error for each in preferences]
            return 0.0, f"its work could not be compared. {one_line(''.join(errors[:1]), 200)}"
        tally = f"the judge preferred it {found.wins} to {found.losses} on {tried}: {one_line(found.reason, 300)}"
        return (found.wins - found.losses) / len(pairs), tally
