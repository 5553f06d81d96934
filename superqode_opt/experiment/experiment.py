"""The one door to rollouts: each is budgeted, run once, and journaled."""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

from superqode_opt.core.errors import BudgetError, CallError, TimedOutError, UnavailableError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.progress import Monitor, Progress
from superqode_opt.core.text import plural, trim
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm, Order, Sides
from superqode_opt.experiment.budget import Budget, CapError, Caps, Phase
from superqode_opt.experiment.cache import OutcomeCache
from superqode_opt.experiment.dispatch import Pending, dispatch
from superqode_opt.experiment.executor import Executor, LostError
from superqode_opt.experiment.journal import Journal, RolloutEntry, RolloutKey, UnfinishedEntry
from superqode_opt.experiment.rulings import Ruling, under_rulings
from superqode_opt.gate.decision import Decision, Question, decide, weigh_edit
from superqode_opt.gate.samples import Draw, Pool, Sample, Samples, Wanted
from superqode_opt.gate.totals import Gain
from superqode_opt.tasks.duplicates import twins
from superqode_opt.tasks.task import Task

Answer = TypeVar("Answer")

KEPT_OUTPUT_CHARACTERS = 20_000
_MOST_TIMEOUTS = 32
"""In a row. Past that it is an outage, and waiting for a whole pass to time out would take hours."""
_MOST_LOSSES = 3
"""Of one rollout, which may be what ends its workers."""
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checkpoint:
    """Where an experiment stood. From here a later one makes the same choices, without retracing what came before."""

    asked: tuple[RolloutKey, ...]
    taken: Mapping[Phase, int]
    cost: float = 0.0
    money: float | None = None
    """What the proposals so far had left of the cost cap."""


class Experiment:
    def __init__(
        self,
        executor: Executor,
        budget: Budget,
        journal: Journal,
        monitor: Monitor,
        *,
        repeats: int = 1,
        caps: Caps | None = None,
        cache: OutcomeCache | None = None,
        tolerated_outages: int = 0,
    ) -> None:
        """Up to `tolerated_outages` unanswered rollouts in a row become errors; one more stops the run."""
        self.budget, self.journal, self.repeats = budget, journal, repeats
        self._executor, self._monitor, self._cache = executor, monitor, cache
        self._caps = caps or Caps(cost=budget.max_cost)
        self._tolerated_outages, self._outages = tolerated_outages, 0
        self._seen: dict[RolloutKey, Outcome] = {}
        self.rulings: Sequence[Ruling] = ()
        self._timeouts = 0
        self._phase = ""
        self._best_score: float | None = None
        self._started, self._paid_at_start = time.monotonic(), journal.paid.total()
        planned = sum(budget.allowance.values()) + sum(budget.extra.values())
        self._most = min(planned, self._caps.rollouts or budget.max_rollouts or planned) - journal.cached

    def known(self, rollout: Order) -> Outcome | None:
        """Its outcome, if the run has asked for it before."""
        return self._seen.get(rollout.key)

    def checkpoint(self) -> Checkpoint:
        budget = self.budget
        return Checkpoint(tuple(self._seen), dict(budget.taken), budget.cost, budget.max_cost)

    def restore(self, checkpoint: Checkpoint) -> None:
        outcomes = self.journal.outcomes
        self._seen |= {key: outcomes[key] for key in checkpoint.asked if key in outcomes}
        self.budget.taken = Counter(checkpoint.taken)
        self.budget.cost = checkpoint.cost
        if checkpoint.money is not None:
            self.budget.max_cost = checkpoint.money

    def needed(self, rollouts: Sequence[Order]) -> int:
        """How many of these the budget would be charged for."""
        return len({rollout.key for rollout in rollouts if rollout.key not in self._seen})

    def run(self, rollouts: Sequence[Order], *phases: Phase, control: Arm | None = None) -> list[Outcome]:
        """Raises BudgetError, with nothing run, where the phases cannot pay for all of them.

        A rollout that times out while `control` still gets an answer is its own arm's error, and no outage.
        """
        keys = [rollout.key for rollout in rollouts]
        new = {key: rollout for key, rollout in zip(keys, rollouts, strict=True) if key not in self._seen}
        payers = self.budget.take(len(new), phases)
        jobs = [
            Pending(key, rollout, phase, self.ceiling(rollout))
            for (key, rollout), phase in zip(new.items(), payers, strict=True)
            if not self._recall(key, rollout)
        ]

        def finished(job: Pending, outcome: Outcome) -> None:
            self._keep(job, outcome)
            if self._cache and self._cache.keeps(job.rollout) and outcome.status != "error":
                self._cache.put(job.rollout, self._seen[job.key])
            self.announce()

        slow: dict[RolloutKey, tuple[Pending, TimedOutError]] = {}

        def unavailable(job: Pending, error: UnavailableError) -> None:
            if control and job.rollout.arm is not control and isinstance(error, TimedOutError):
                slow[job.key] = (job, error)
                self._timeouts += 1
                if self._timeouts > _MOST_TIMEOUTS:
                    raise error
            else:
                self._unanswered(job, error)

        losses: Counter[RolloutKey] = Counter()
        while jobs := self._without_unaffordable_repeats(jobs):
            self._hold_caps(jobs)
            lost = dispatch(
                jobs,
                self._executor,
                money_left=self.money_left,
                finished=finished,
                unfinished=self._count_unfinished,
                unavailable=unavailable,
            )
            jobs = self._to_redo(lost, losses)
        if control and slow:
            self._blame_timeouts([slow[key] for key in new if key in slow], control)
        searched = (key for key, phase in zip(new, payers, strict=True) if phase == "search")
        self.budget.forfeit(sum(self.journal.lost[key] for key in searched), "search")
        self.budget.cost += sum(self._seen[key].cost for key in new)
        for key, rollout in new.items():
            self._seen[key] = under_rulings(self.rulings, key[0], rollout.task, self._seen[key])
        return [self._seen[key] for key in keys]

    def overrule(self, rulings: Sequence[Ruling], tasks: Sequence[Task]) -> None:
        """From now on these outrank the judge, in the outcomes so far and in later ones."""
        self.rulings, by_id = rulings, {task.id: task for task in tasks}
        for key, outcome in self._seen.items():
            if key[1] in by_id:
                self._seen[key] = under_rulings(rulings, key[0], by_id[key[1]], outcome)

    def assume_errors(self, arm: Arm, tasks: Sequence[Task], reason: str) -> None:
        """For an arm that has nothing to run. It is charged nothing."""
        self._seen |= {each.key: Outcome(each.task.id, "error", 0.0, reason) for each in self.first_pass(arm, tasks)}

    def first_pass(self, arm: Arm, tasks: Sequence[Task]) -> list[Order]:
        return [Order(arm, task, sample) for task in tasks for sample in range(self.repeats)]

    def measure(
        self,
        arms: Sequence[Arm],
        tasks: Sequence[Task],
        phases: Sequence[Phase] = ("baseline",),
        pool: Phase = "reruns",
        control: Arm | None = None,
    ) -> list[Scorecard]:
        """The first pass of each arm. A sample that ends in an error gets one more try, from the pool."""
        passes = [self.first_pass(arm, tasks) for arm in arms]
        self.run([rollout for rollouts in passes for rollout in rollouts], *phases, control=control)
        cards = []
        for rollouts in passes:
            outcomes = [self._seen[rollout.key] for rollout in rollouts]
            failed = [at for at, outcome in enumerate(outcomes) if outcome.status == "error"]
            retries = [replace(rollouts[at], series="retry") for at in failed]
            if self.needed(retries) <= self.budget.left(pool):
                for at, outcome in zip(failed, self.run(retries, pool, control=control), strict=True):
                    outcomes[at] = outcome
            each = iter(outcomes)
            cards.append(Scorecard({task.id: tuple(next(each) for _ in range(self.repeats)) for task in tasks}))
        return cards

    def compare(
        self,
        baseline: Arm,
        candidate: Arm,
        question: Question,
        phases: Sequence[Phase] = ("baseline",),
        pool: Phase = "reruns",
        *,
        sharing: int = 1,
    ) -> Decision:
        """Draws what the decision asks for. `sharing` comparisons, this one among them, have a claim on the pool."""
        self.measure([baseline, candidate], question.tasks, phases, pool, self._control(baseline))
        repeated = twins(question.tasks) if question.confirm or question.proof else {}
        room = self._room(pool, self.ceiling(Order(candidate, question.tasks[0])) if question.tasks else 0.0)
        room["reruns"] = -(-room["reruns"] // sharing)
        asked = replace(question, repeats=self.repeats, twins=repeated, room=room)
        return self._answer(partial(decide, asked), Sides(baseline, candidate, question.tasks, question.reworded), pool)

    def weigh_edit(self, without: Arm, with_it: Arm, tasks: Sequence[Task], most: int, *, reworded: bool) -> Gain:
        """What one edit adds on these tasks, from at most `most` fresh samples."""
        room = min(most, self._room("confirm", self.ceiling(Order(with_it, tasks[0])))["gain"])
        ask = partial(weigh_edit, [task.id for task in tasks], room)
        return self._answer(ask, Sides(without, with_it, tasks, reworded), "confirm")

    def _control(self, baseline: Arm) -> Arm | None:
        """Where outages are ridden out, a timeout is already an error and no end."""
        return None if self._tolerated_outages else baseline

    def _room(self, pool: Phase, ceiling: float) -> dict[Pool, int]:
        """Where the caps cannot spare both extras, a gain gets what it needs of three quarters, and breaks the rest."""
        budget, spare = self.budget, self.budget.spare(ceiling)
        for_reruns = budget.extra.get(pool, 0) if pool != "confirm" else 0
        for_a_gain = budget.extra.get("confirm", 0)
        reruns = int(min(for_reruns, max(spare / 4, spare - for_a_gain)))
        return {"reruns": budget.left(pool) + reruns, "gain": int(min(for_a_gain, spare - reruns))}

    def _answer(self, ask: Callable[[Samples], Answer | Wanted], sides: Sides, pool: Phase) -> Answer:
        paid_now: set[RolloutKey] = set()

        @cache
        def rollout(draw: Draw) -> tuple[Order, RolloutKey]:
            found = sides.rollout(draw)
            return found, found.key

        def sample(draw: Draw) -> Sample | None:
            key = rollout(draw)[1]
            return Sample(self._seen[key], free=key not in paid_now) if key in self._seen else None

        while isinstance(answer := ask(sample), Wanted):
            rollouts, keys = zip(*map(rollout, answer.draws), strict=True)
            payer: Phase = "confirm" if answer.pool == "gain" else pool
            paid_now.update(keys)
            self.budget.make_room(len(keys), payer)
            self.run(rollouts, payer, control=self._control(sides.baseline))
        return answer

    def ceiling(self, rollout: Order) -> float:
        """What a cost cap must set aside for it."""
        if self._caps.cost is None:
            return 0.0
        quote = rollout.arm.runner.quote(rollout.arm.snapshot, rollout.task)
        return quote.ceiling if quote else math.inf

    def money_left(self) -> float:
        if self._caps.cost is None:
            return math.inf
        return self._caps.cost - (self.journal.cost or 0.0) - self.journal.unseen_cost

    def announce(self, phase: str | None = None, *, best_score: float | None = None) -> None:
        self._phase = phase or self._phase
        self._best_score = self._best_score if best_score is None else best_score
        spent, set_aside = self.journal.paid.total(), sum(self.budget.allowance.values())
        timed = spent - self._paid_at_start
        seconds_left = (time.monotonic() - self._started) / timed * max(0, set_aside - spent) if timed else None
        self._monitor.progressed(Progress(self._phase, spent, max(spent, self._most), self._best_score, seconds_left))

    def _hold_caps(self, jobs: Sequence[Pending]) -> None:
        """The journal may hold rollouts that a resumed run no longer asks for. They were paid for all the same."""
        paid, cap = self.journal.paid, self._caps.rollouts
        if cap is not None and (total := paid.total() + len(jobs)) > cap:
            enough = total + self.budget.left(*self.budget.allowance)
            raise CapError(
                f"The next step passes --max-rollouts {cap}. Raise it: {enough} is sure to be enough.", "max_rollouts"
            )
        searching = sum(job.phase == "search" for job in jobs)
        if searching and paid["search"] + searching > self.budget.allowance["search"]:
            self.budget.taken["search"] = self.budget.allowance["search"]
            raise BudgetError("Going on would pass --max-metric-calls.")

    def _recall(self, key: RolloutKey, rollout: Order) -> bool:
        outcome = self.journal.outcomes.get(key)
        if outcome is None and self._cache and self._cache.keeps(rollout) and (outcome := self._cache.get(rollout)):
            self.journal.add(RolloutEntry(key, outcome, None))
        if outcome:
            self._seen[key] = outcome
        return outcome is not None

    def _keep(self, job: Pending, outcome: Outcome) -> None:
        if len(outcome.output) > KEPT_OUTPUT_CHARACTERS:
            outcome = replace(outcome, output=trim(outcome.output, KEPT_OUTPUT_CHARACTERS))
        self.journal.add(RolloutEntry(job.key, outcome, job.phase))
        self._seen[job.key] = self.journal.outcomes[job.key]
        self._outages = self._timeouts = 0

    def _count_unfinished(self, job: Pending, error: BaseException) -> None:
        if isinstance(error, LostError):
            self.journal.add(UnfinishedEntry(job.key, Usage(), job.phase, job.ceiling))
        elif isinstance(error, CallError) and error.usage != Usage():
            self.journal.add(UnfinishedEntry(job.key, error.usage))

    def _without_unaffordable_repeats(self, jobs: list[Pending]) -> list[Pending]:
        """A lost rollout of the search that its cap cannot pay for again is an error, and the run goes on."""
        searching = [job for job in jobs if job.phase == "search"]
        excess = self.journal.paid["search"] + len(searching) - self.budget.allowance.get("search", 0)
        for job in [job for job in searching if self.journal.lost[job.key]][: max(0, excess)]:
            reason = "Its worker was lost, and --max-metric-calls has no room to run it again."
            self._seen[job.key] = Outcome(job.rollout.task.id, "error", 0.0, reason)
        return [job for job in jobs if job.key not in self._seen]

    def _to_redo(self, lost: Sequence[Pending], losses: Counter[RolloutKey]) -> list[Pending]:
        if lost:
            _log.warning("A worker was lost with %s, counted as spent.", plural(len(lost), "rollout"))
        losses.update(job.key for job in lost)
        for job in lost:
            if losses[job.key] >= _MOST_LOSSES:
                reason = f"Its worker was lost {_MOST_LOSSES} times. See the workers' logs: it may use up their memory."
                self._seen[job.key] = Outcome(job.rollout.task.id, "error", 0.0, reason)
        return [job for job in lost if job.key not in self._seen]

    def _blame_timeouts(self, slow: Sequence[tuple[Pending, TimedOutError]], control: Arm) -> None:
        """The control runs in the place of the first, which was never paid for."""
        (first, outage), answers = slow[0], []
        rollout = Order(control, first.rollout.task)
        dispatch(
            [Pending(first.key, rollout, first.phase, self.ceiling(rollout))],
            self._executor,
            money_left=self.money_left,
            finished=lambda _, outcome: answers.append(outcome),
            unfinished=self._count_unfinished,
            unavailable=lambda *_: None,
        )
        if not answers:
            raise outage
        for job, error in slow:
            outcome = Outcome(job.rollout.task.id, "error", 0.0, f"{error}, though the baseline got an answer")
            if job is first:
                outcome = replace(outcome, usage=answers[0].usage, judge_usage=answers[0].judge_usage)
            self._keep(job, outcome)

    def _unanswered(self, job: Pending, error: UnavailableError) -> None:
        self._outages += 1
        if self._outages > self._tolerated_outages:
            raise error
        self._seen[job.key] = Outcome(job.rollout.task.id, "error", 0.0, str(error))
