"""The strategy for work that passes and could still be better: cheaper, faster, or preferred by a judge.

No grade tells two such outcomes apart, so a child meets its parent task by task, and the pairs are weighed.
"""

from collections.abc import Mapping
from dataclasses import replace

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.gate.comparison import Preferred
from superqode_opt.gate.samples import Pair
from superqode_opt.gate.saving import amounts, share_saved
from superqode_opt.search.bills import bill_of
from superqode_opt.search.briefing import Briefing, Case
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.ledger import Fate
from superqode_opt.search.results import Results
from superqode_opt.search.steps import SearchStep, SelectParent, Strategy
from superqode_opt.search.suggestions import Suggester
from superqode_opt.skill.candidate import Candidate
from superqode_opt.tasks.judge_check import criteria_of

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
