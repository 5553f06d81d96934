"""What gepa's loop needs from a strategy, and the two short ones. The one for failures is in editing.py."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from random import Random

from superqode_opt.core.outcome import Outcome, merit
from superqode_opt.core.text import format_score, listing, one_line, plural
from superqode_opt.gate.comparison import Preferred
from superqode_opt.gate.samples import Pair
from superqode_opt.gate.saving import amounts, share_saved
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.proposer import Briefing, Case, bill_of
from superqode_opt.search.results import Results, mean_score
from superqode_opt.search.suggestions import Suggester
from superqode_opt.skill.candidate import Candidate
from superqode_opt.tasks.judge_check import criteria_of

_MOST_TASKS = 12
"""Work that passes is compared on no more than these. The gate runs the others."""
_CLEAR_LEAD = 0.2
_SMALLEST_LEAD = 0.03
"""A lead between the two gets a second sample of each task, and must then still be above this."""
_MISSES_IN_A_ROW = 3

SelectParent = Callable[[Sequence[Candidate]], Candidate]


@dataclass(frozen=True)
class SearchStep:
    parent: Candidate
    task_ids: tuple[str, ...]
    make_child: Callable[[], Candidate | None]


class Strategy(ABC):
    budget_flags = "--max-metric-calls, and any other cap that you gave"

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._scorer = problem.scorer
        self._options = problem.options
        self._results = Results(problem)
        self._suggester = Suggester(problem, self._results)
        self.root = self._results.root
        self._accepted = [self.root]
        self._misses = 0
        """Proposals since the last that gained something."""
        self.stop_reason = ""

    @abstractmethod
    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        """None means that this turn only measured, or that `stop_reason` is set."""

    @abstractmethod
    def result(self) -> SearchResult: ...

    def judge(self, step: SearchStep, child: Candidate, *, wins_minibatch: bool) -> bool:
        """Whether the child is accepted. By default a step gives no child that has not beaten its parent."""
        return True

    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        """By task. Nothing is run."""
        outcomes = {}
        for task_id, samples in self._results.expected(candidate).items():
            outcomes[task_id] = replace(samples[-1], score=mean_score(samples)) if samples[1:] else samples[0]
        return outcomes

    @property
    def out_of_budget(self) -> str:
        proposals = self._suggester.proposals
        advice = f", too few to say much: raise {self.budget_flags}" if proposals <= 2 else ""
        return f"the budget ran out after {plural(proposals, 'proposal')}{advice}"

    def _limit_reached(self, rollouts_needed: int, most_misses: float) -> str:
        """Why no further step can be taken, or an empty text."""
        if self._scorer.remaining < rollouts_needed:
            return self.out_of_budget
        if self._misses >= most_misses:
            return f"{most_misses} proposals in a row gained nothing"
        if self._suggester.proposals >= self._options.max_candidate_proposals:
            return f"it reached the cap of {plural(self._suggester.proposals, 'proposal')}"
        return ""

    def _record(
        self,
        child: Candidate,
        parents: Sequence[Candidate],
        reason: str,
        lost: Sequence[str],
        *,
        accepted: bool,
        score: float | None = None,
    ) -> None:
        """Tells the proposer and the ledger what became of the child."""
        self._suggester.remember(parents[0], child, reason, lost, accepted=accepted)
        breaks = self._results.breaks(child) if self._problem.objective.gated else []
        self._problem.ledger.record(
            child,
            "accepted" if accepted else "rejected",
            reason,
            parents=parents,
            score=score,
            estimated=len(self._results.own(child)) < len(self._problem.tasks),
            broke=[task_id for task_id in lost if task_id in breaks],
        )
        if accepted:
            self._accepted.append(child)


class Rewriting(Strategy):
    """For a text on an open scale: whole rewrites. One may change every result, so each winner runs every task."""

    budget_flags = "--max-calls"

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._rng = Random(problem.options.seed)

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        self.stop_reason = self._limit_reached(len(self._problem.tasks), math.inf) or self._suggester.why_not_ask
        if self.stop_reason:
            return None
        parent = select_parent(self._accepted)
        task_ids = self._minibatch(parent)
        return SearchStep(parent, task_ids, lambda: self._child_of(parent, task_ids))

    def judge(self, step: SearchStep, child: Candidate, *, wins_minibatch: bool) -> bool:
        results = self._results
        if wins_minibatch:
            results.run(child, list(results.baseline))
        outcomes = [samples[0] for samples in results.own(child).values()]
        score = merit(outcomes).clean_score
        crashes = [outcome for outcome in outcomes if outcome.status == "error"][:1]
        reason = ""
        if crashes:
            reason = one_line(f"{crashes[0].task_id}: {crashes[0].reason}", 200)
        elif not wins_minibatch:
            before = merit(map(self.outcomes(step.parent).__getitem__, step.task_ids)).clean_score
            reason = f"it scored {format_score(score, 'open')} against {format_score(before, 'open')}"
        if len(outcomes) < len(results.baseline):
            score = None
        lost = [crash.task_id for crash in crashes]
        self._record(child, [step.parent], reason, lost, accepted=wins_minibatch, score=score)
        return wins_minibatch

    def result(self) -> SearchResult:
        ranked = sorted(self._accepted[1:], key=lambda each: merit(self.outcomes(each).values()), reverse=True)
        return SearchResult([Finalist(each) for each in ranked], self.stop_reason)

    def _minibatch(self, parent: Candidate) -> tuple[str, ...]:
        """All errors or all scores: gepa sums a minibatch, and beside an error that stays no gain would show."""
        crashed = {task_id: outcome.status == "error" for task_id, outcome in self.outcomes(parent).items()}
        kind = self._rng.choice(list(crashed.values()))
        alike = [task_id for task_id in crashed if crashed[task_id] == kind]
        return tuple(self._rng.sample(alike, min(len(alike), self._options.minibatch_size)))

    def _child_of(self, parent: Candidate, task_ids: Sequence[str]) -> Candidate | None:
        child = self._suggester.rewrite(parent, task_ids)
        if child:
            self._results.add(child, parent)
            self._results.run(child, task_ids)
        return child


class Refining(Strategy):
    """For work that passes and could still be better: cheaper, faster, or preferred by a judge.

    No grade tells two such outcomes apart, so a child meets its parent task by task, and the pairs are weighed.
    """

    def __init__(self, problem: Problem, start: Candidate | None = None) -> None:
        """It goes on from `start`, which another strategy has found."""
        super().__init__(problem)
        self._saves = problem.objective.saves
        self._tasks = {task.id: task for task in problem.tasks}
        self.root = start or self.root
        self._results.add(self.root, self._results.root)
        self._accepted = [self.root]
        aimed_at = [each for each in self._results.baseline if self._saves or criteria_of(self._tasks[each])]
        self._compared = aimed_at[:_MOST_TASKS]

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        leader = self._accepted[-1]
        self._results.run(leader, self._compared)
        if self._problem.proposer is None:
            self.stop_reason = "only a proposer can better work that passes, and there is none (--reflection-lm none)"
        elif self._suggester.diagnosis:
            self.stop_reason = "the proposer said that no edit would help"
        else:
            self.stop_reason = self._limit_reached(len(self._compared), _MISSES_IN_A_ROW)
        if self.stop_reason:
            return None
        return SearchStep(leader, tuple(self._compared), lambda: self._child_of(leader))

    def result(self) -> SearchResult:
        finalists = [Finalist(each) for each in reversed(self._accepted[1:])]
        # Beside a finalist, a diagnosis only says that no more is to be had.
        return SearchResult(finalists, self.stop_reason, diagnosis="" if finalists else self._suggester.diagnosis)

    def _child_of(self, parent: Candidate) -> Candidate | None:
        results = self._results
        self._misses += 1
        shown = self._to_show(parent)
        briefing = Briefing(list(map(self._case, shown)), aim=self._saves or "preference")
        found = self._suggester.ask(parent, briefing, [outcome.task_id for outcome in shown])
        if found is None or found.child in self._accepted:
            return None
        child = found.child
        results.add(child, parent)
        ran = results.run(child, [task_id for task_id in self._compared if task_id in results.own(parent)])
        if lost := results.confirm_losses(child, parent, ran):
            self._record(child, [parent], f"it lost a check of {listing(lost)}", lost, accepted=False)
            return None
        lead, reason = self._weigh(child, parent)
        if 0 < lead < _CLEAR_LEAD:
            results.resample(child, ran, up_to=2)
            lead, reason = self._weigh(child, parent)
        self._record(child, [parent], reason, (), accepted=lead > _SMALLEST_LEAD)
        if lead <= _SMALLEST_LEAD:
            return None
        self._misses = 0
        return child

    def _to_show(self, parent: Candidate) -> list[Outcome]:
        """For a saving, the dearest rollouts come first. Only those that the parent itself made are shown."""
        own = self._results.own(parent)
        shown = [own[task_id][-1] for task_id in own if self._saves or task_id in self._compared]
        if self._saves:
            taken = amounts(self._saves, [(outcome, outcome) for outcome in shown])
            by_task = {outcome.task_id: amount for outcome, amount in zip(shown, taken, strict=True)}
            shown.sort(key=lambda outcome: by_task[outcome.task_id], reverse=True)
        return shown[: self._options.minibatch_size]

    def _case(self, outcome: Outcome) -> Case:
        task = self._tasks[outcome.task_id]
        case = Case.of(task, outcome)
        rollout = self._scorer.rollout_of(outcome)
        if self._saves:
            return replace(case, bill=bill_of(outcome, rollout.transcript if rollout else None))
        files = [f"{file.path}:\n{file.text or '(not text)'}" for file in rollout.files] if rollout else []
        return replace(case, work="\n\n".join(files), criteria=tuple(text for text, _ in criteria_of(task)))

    def _pairs(self, child: Candidate, parent: Candidate) -> Iterator[Pair]:
        """Each of the child's samples meets one of the parent's. An error is cheap and quick, and is no gain."""
        for task_id, samples in self._results.own(child).items():
            for old, new in zip(cycle(self._results.own(parent)[task_id]), samples):
                if "error" not in (old.status, new.status):
                    yield old, new

    def _weigh(self, child: Candidate, parent: Candidate) -> tuple[float, str]:
        """The child's lead, as the share that it saves or the share of the pairs by which it is ahead; and in words."""
        pairs = list(self._pairs(child, parent))
        tried = plural(len(self._results.own(child)), "task")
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
