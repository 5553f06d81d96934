"""The one door to rollouts: each is budgeted, run once, and journaled."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

from superqode_opt.core.errors import BudgetError, CallError, CapError, TimedOutError, UnavailableError
from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.core.progress import Monitor, Progress
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import Scale, plural, printable
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm, Order, Sides
from superqode_opt.experiment.budget import Budget, Caps, Purse
from superqode_opt.experiment.executor import Executor, LostError, RolloutJob, dispatch
from superqode_opt.experiment.journal import Journal, Phase, RolloutEntry, RolloutKey, UnfinishedEntry
from superqode_opt.experiment.judging import Judging, Pair
from superqode_opt.experiment.keeper import Keeper
from superqode_opt.experiment.plan import Design, revised
from superqode_opt.experiment.rulings import Ruling, under_rulings
from superqode_opt.gate.decision import Decision, Question, decide, weigh_edit
from superqode_opt.gate.samples import Draw, Pool, Sample, Samples, Undrawn
from superqode_opt.gate.totals import Gain
from superqode_opt.tasks.task import Task, twins

Answer = TypeVar("Answer")

_MOST_TIMEOUTS = 32
"""In a row. Past that it is an outage, and waiting for a whole pass to time out would take hours."""
_MOST_LOSSES = 3
"""Of one rollout, which may be what ends its workers."""
_PROBE = Task("version", "Reply with the word OK, and do nothing else.")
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
        keeper: Keeper | None = None,
        tolerated_outages: int = 0,
    ) -> None:
        """Up to `tolerated_outages` unanswered rollouts in a row become errors; one more stops the run."""
        self.budget = budget
        self.journal = journal
        self.repeats = repeats
        self.keeper = keeper or Keeper(None, journal)
        self._caps = caps or Caps(cost=budget.max_cost)
        self.purse = Purse(journal, self._caps, monitor)
        self.judging = Judging(executor, journal, self.keeper, self.purse)
        self._executor = executor
        self._monitor = monitor
        self._tolerated_outages = tolerated_outages
        self._outages = 0
        self._seen: dict[RolloutKey, Outcome] = {}
        self.rulings: Sequence[Ruling] = ()
        self._current: dict[tuple[str, str], bool] = {}
        self._timeouts = 0
        self._phase = ""
        self.to_restate: Design | None = None
        """A plan to say again once a comparison has had its first pass, and wants more."""
        self.scale: Scale = "share"
        """How the best score so far is shown."""
        self._best_score: float | None = None
        self._started = time.monotonic()
        self._paid_at_start = journal.paid.total()
        self._expected = sum(budget.allowance.values())
        planned = self._expected + sum(budget.extra.values())
        self.most_rollouts = min(planned, self._caps.rollouts or budget.max_rollouts or planned) - journal.cached

    def known(self, order: Order) -> Outcome | None:
        """Its outcome, if the run has asked for it before."""
        return self._seen.get(order.key)

    def checkpoint(self) -> Checkpoint:
        budget = self.budget
        return Checkpoint(tuple(self._seen), dict(budget.taken), budget.cost, budget.max_cost)

    def restore(self, checkpoint: Checkpoint) -> None:
        outcomes = self.journal.outcomes
        self._seen |= {key: outcomes[key] for key in checkpoint.asked if key in outcomes}
        self.budget.taken = Counter(checkpoint.taken)
        self.budget.make_room(0, "confirm")  # The pruning may have borrowed.
        self.budget.cost = checkpoint.cost
        if checkpoint.money is not None:
            self.budget.max_cost = checkpoint.money

    def needed(self, orders: Sequence[Order]) -> int:
        """How many of these the budget would be charged for."""
        return len({order.key for order in orders if order.key not in self._seen})

    def run(self, orders: Sequence[Order], *phases: Phase, control: Arm | None = None) -> list[Outcome]:
        """Raises BudgetError, with nothing run, where the phases cannot pay for all of them.

        A rollout that times out while `control` still gets an answer is its own arm's error, and no outage.
        """
        new = {order.key: order for order in orders if order.key not in self._seen}
        payers = self.budget.take(len(new), phases)
        jobs = [self._job_for(order, phase) for order, phase in zip(new.values(), payers, strict=True)]
        # A version's tasks run together, so that the provider still has its text in the prefix cache.
        by_version: defaultdict[str, list[RolloutJob]] = defaultdict(list)
        for job in filter(None, jobs):
            by_version[job.order.arm.key].append(job)
        self._carry_out([job for together in by_version.values() for job in together], control)
        searched = (key for key, phase in zip(new, payers, strict=True) if phase == "search")
        self.budget.forfeit(sum(self.journal.lost[key] for key in searched), "search")
        self.budget.cost += sum(self._seen[key].cost for key in new)
        for key, order in new.items():
            self._seen[key] = under_rulings(self.rulings, order.arm.key, order.task, self._seen[key])
        return [self._seen[order.key] for order in orders]

    def _job_for(self, order: Order, phase: Phase) -> RolloutJob | None:
        """None where the journal or the store already has all that the outcome needs."""
        if outcome := self.journal.outcomes.get(order.key):
            self._seen[order.key] = outcome
            self.purse.note(outcome.cost)
            return None
        job = RolloutJob(order, phase)
        outcome = self.keeper.recall(job, self.known(order.first_try()), self._is_current)
        if outcome:
            self._keep(job, outcome)
            return None
        if job.rollout:
            job.ceiling = self.judging.ceiling(order)
        else:
            job.ceiling = self._ceiling(order)
        return job

    def _is_current(self, order: Order, version: str) -> bool:
        """A provider may change the model behind a name. One short reply says which it is today."""
        key = (order.arm.model, version)
        probe = Order(order.arm, _PROBE)

        def finished(job: RolloutJob, answer: Rollout) -> None:
            self.journal.add(UnfinishedEntry(job.key, answer.transcript.usage))
            self._current[key] = answer.transcript.model == version
            if not self._current[key]:
                _log.warning("The stored rollouts of %s are drawn again: it did not answer today.", printable(version))

        if version and key not in self._current:
            job = RolloutJob(probe, None, self._ceiling(probe))
            self.judging.ask([job], lambda _, site: site.roll_out(probe.arm, probe.task), finished)
        return self._current.get(key, True)

    def _carry_out(self, jobs: list[RolloutJob], control: Arm | None) -> None:
        slow: dict[RolloutJob, TimedOutError] = {}
        losses: Counter[RolloutKey] = Counter()

        def finished(job: RolloutJob, outcome: Outcome) -> None:
            self._keep(job, outcome)
            self.announce()

        def unavailable(job: RolloutJob, error: UnavailableError) -> None:
            if control and job.order.arm is not control.on(job.order.task.model) and isinstance(error, TimedOutError):
                slow[job] = error
                self._timeouts += 1
                if self._timeouts > _MOST_TIMEOUTS:
                    raise error
            else:
                self._unanswered(job, error)

        waiting = jobs
        while waiting := self._without_unaffordable_repeats(waiting):
            self._hold_caps([job for job in waiting if not job.rollout])
            waiting = self._to_redo(self._dispatch(waiting, finished, unavailable), losses)
        if control and slow:
            self._blame_timeouts([(job, slow[job]) for job in jobs if job in slow], control)

    def _dispatch(
        self,
        jobs: Sequence[RolloutJob],
        finished: Callable[[RolloutJob, Outcome], None],
        unavailable: Callable[[RolloutJob, UnavailableError], None],
    ) -> list[RolloutJob]:
        return dispatch(
            jobs,
            self._executor,
            work=self.keeper.work,
            purse=self.purse,
            finished=finished,
            unfinished=self._count_unfinished,
            unavailable=unavailable,
        )

    def overrule(self, rulings: Sequence[Ruling], tasks: Sequence[Task]) -> None:
        """From now on these outrank the judge, in the outcomes so far and in later ones."""
        self.rulings = rulings
        by_id = {task.id: task for task in tasks}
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
            retries = [rollouts[at].retry() for at in failed]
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
        self.measure([candidate], question.tasks, phases, pool, self._control(baseline))
        repeated = twins(question.tasks) if question.confirm or question.proof else {}
        for_reruns, for_a_gain = self.budget.room(pool)
        room: dict[Pool, int] = {"reruns": math.ceil(for_reruns / sharing), "gain": for_a_gain}
        asked = replace(question, repeats=self.repeats, twins=repeated, room=room)
        sides = Sides(baseline, candidate, question.tasks, question.reworded)
        return self._answer(
            partial(decide, asked), sides, {"first pass": phases, "reruns": [pool], "gain": ["confirm"]}
        )

    def weigh_edit(self, without: Arm, with_it: Arm, question: Question, most: int) -> Gain:
        """What one edit adds on the question's tasks, from at most `most` fresh samples."""
        tasks = question.tasks
        _, room = self.budget.room("confirm")
        ask = partial(weigh_edit, [task.id for task in tasks], min(most, room), question.objective)
        return self._answer(ask, Sides(without, with_it, tasks, question.reworded), {"gain": ["confirm"]})

    def prefer(self, arm: Arm, pairs: Sequence[Pair]) -> list[Preference]:
        """What the arm's judge makes of each pair of outcomes, by their task's `prefer` checks. It costs no rollout."""
        return self.judging.preferences(arm, pairs)

    def run_if_spare(self, orders: Sequence[Order], control: Arm) -> list[Outcome]:
        """Pays from the rollouts that confirm a gain. Runs nothing where those, or the caps, cannot spare them all."""
        needed = self.needed(orders)
        _, room = self.budget.room("confirm")
        if needed > room:
            return []
        self.budget.make_room(needed, "confirm")
        return self.run(orders, "confirm", control=control)

    def _control(self, baseline: Arm) -> Arm | None:
        """Where outages are ridden out, a timeout is already an error and no end."""
        return None if self._tolerated_outages else baseline

    def _answer(
        self, ask: Callable[[Samples], Answer | Undrawn], sides: Sides, payers: Mapping[Pool, Sequence[Phase]]
    ) -> Answer:
        paid_now: set[RolloutKey] = set()
        judged: defaultdict[str, defaultdict[str, dict[RolloutKey, Order]]] = defaultdict(lambda: defaultdict(dict))

        @cache
        def rollout(draw: Draw) -> tuple[Order, RolloutKey]:
            found = sides.rollout(draw)
            return found, found.key

        def sample(draw: Draw) -> Sample | None:
            order, key = rollout(draw)
            if key not in self._seen:
                return None
            if draw.series != "confirm" and self._seen[key].judge_usage is not None:
                judged[draw.task_id][draw.side][key] = order
            return Sample(self._seen[key], free=key not in paid_now)

        while True:
            answer = ask(sample)
            if "reruns" in payers and self._vote_again(judged.values()):
                continue
            if not isinstance(answer, Undrawn):
                return answer
            rollouts, keys = zip(*map(rollout, answer.draws), strict=True)
            if self.to_restate and answer.pool != "first pass":
                self.restate(self.to_restate)
                self.to_restate = None
            phases = payers[answer.pool]
            paid_now.update(keys)
            self.budget.make_room(len(keys), phases[0])
            self.run(rollouts, *phases, control=self._control(sides.baseline))

    def _vote_again(self, tasks: Iterable[Mapping[str, Mapping[RolloutKey, Order]]]) -> bool:
        """Before a rollout is bought to settle a break, the rulings behind it are settled. Says whether any were."""

        def graded(orders: Mapping[RolloutKey, Order]) -> list[tuple[Order, Outcome]]:
            return [(order, self._seen[key]) for key, order in orders.items()]

        settled = self.judging.vote_again((graded(sides["baseline"]), graded(sides["candidate"])) for sides in tasks)
        for order, outcome in settled:
            self._seen[order.key] = under_rulings(self.rulings, order.arm.key, order.task, outcome)
        return bool(settled)

    def _ceiling(self, order: Order) -> float:
        """Only a firm cap limits a rollout."""
        quote = order.arm.runner.quote(order.arm.snapshot, order.task) if self.purse.is_firm else None
        return quote.ceiling if quote else math.inf

    def restate(self, design: Design, *, every_task: bool = False) -> None:
        """Says what the whole run should take, by the first pass. With `every_task`, none is settled by passing."""
        plan = revised(design, self.budget, list(self._seen.values()), every_task=every_task)
        if plan is None:
            return
        cost = plan.expected_cost and self.purse.spent + plan.expected_cost
        seconds = time.monotonic() - self._started + (plan.expected_seconds or 0.0)
        self.purse.estimate = cost or 0.0
        self._expected = plan.expected_rollouts
        self._monitor.replanned(replace(plan, expected_cost=cost, expected_seconds=seconds, max_cost=self.purse.cap))

    def announce(self, phase: str | None = None, *, best_score: float | None = None) -> None:
        self._phase = phase or self._phase
        if best_score is not None:
            self._best_score = best_score
        spent = self.journal.paid.total()
        seconds_left = None
        if spent > self._paid_at_start and spent < self._expected:
            pace = (time.monotonic() - self._started) / (spent - self._paid_at_start)
            seconds_left = pace * (self._expected - spent)
        most = max(spent, self.most_rollouts)
        self._monitor.progressed(Progress(self._phase, spent, most, self._best_score, seconds_left, self.scale))

    def _hold_caps(self, jobs: Sequence[RolloutJob]) -> None:
        """The journal may hold rollouts that a resumed run no longer asks for. They were paid for all the same."""
        paid = self.journal.paid
        cap = self._caps.rollouts
        if jobs and cap is not None and (total := paid.total() + len(jobs)) > cap:
            enough = total + self.budget.left(*self.budget.allowance)
            message = f"The next step passes --max-rollouts {cap}. Raise it: {enough} is sure to be enough."
            raise CapError(message, enough, "max_rollouts")
        searching = sum(job.phase == "search" for job in jobs)
        if searching and paid["search"] + searching > self.budget.allowance["search"]:
            self.budget.taken["search"] = self.budget.allowance["search"]
            raise BudgetError("Going on would pass --max-metric-calls.")

    def _keep(self, job: RolloutJob, outcome: Outcome) -> None:
        if job.order.task.model and outcome.reason:  # Or the proposer would see one prompt both pass and fail.
            outcome = replace(outcome, reason=f"on {job.order.task.model}: {outcome.reason}")
        self.journal.add(RolloutEntry(job.key, outcome, job.phase, regraded=job.phase is None))
        self._seen[job.key] = self.journal.outcomes[job.key]
        self.purse.note(outcome.cost)
        self._outages = 0
        self._timeouts = 0

    def _give_up(self, job: RolloutJob, reason: str) -> None:
        """The error is not journaled, so a resumed run tries again."""
        self._seen[job.key] = Outcome(job.order.task.id, "error", 0.0, reason)

    def _count_unfinished(self, job: RolloutJob, error: BaseException) -> None:
        entry = UnfinishedEntry(job.key, Usage())
        if isinstance(error, CallError):
            entry = replace(entry, usage=error.usage)
        if isinstance(error, LostError):
            entry = replace(entry, unseen_cost=self.purse.share_of(job.ceiling))
        if job.phase and not self.journal.counts(job.rollout):
            entry = replace(entry, usage=entry.usage + job.usage)
            if job.rollout or isinstance(error, LostError):
                entry = replace(entry, phase=job.phase, rollout=job.rollout)
        if entry != UnfinishedEntry(job.key, Usage()):
            self.journal.add(entry)

    def _without_unaffordable_repeats(self, jobs: list[RolloutJob]) -> list[RolloutJob]:
        """A lost rollout of the search that its cap cannot pay for again is an error, and the run goes on."""
        searching = [job for job in jobs if job.phase == "search" and not job.rollout]
        excess = self.journal.paid["search"] + len(searching) - self.budget.allowance.get("search", 0)
        for job in [job for job in searching if self.journal.lost[job.key]][: max(0, excess)]:
            self._give_up(job, "Its worker was lost, and --max-metric-calls has no room to run it again.")
        return [job for job in jobs if job.key not in self._seen]

    def _to_redo(self, lost: Sequence[RolloutJob], losses: Counter[RolloutKey]) -> list[RolloutJob]:
        if lost:
            _log.warning("A worker was lost with %s, counted as spent.", plural(len(lost), "rollout"))
        losses.update(job.key for job in lost)
        for job in lost:
            if losses[job.key] >= _MOST_LOSSES:
                fix = "See the workers' logs: it may use up their memory."
                self._give_up(job, f"Its worker was lost {_MOST_LOSSES} times. {fix}")
        return [job for job in lost if job.key not in self._seen]

    def _blame_timeouts(self, slow: Sequence[tuple[RolloutJob, TimedOutError]], control: Arm) -> None:
        """The control runs in the place of the first, which was never paid for."""
        first, outage = slow[0]
        order = Order(control, first.order.task, series="control")
        answers: list[Outcome] = []
        self._dispatch(
            [RolloutJob(order, first.phase, self._ceiling(order))],
            finished=lambda _, outcome: answers.append(outcome),
            unavailable=lambda *_: None,
        )
        if not answers:
            raise outage
        for job, error in slow:
            outcome = Outcome(job.order.task.id, "error", 0.0, f"{error}, though the baseline got an answer")
            if job is first:
                outcome = replace(outcome, usage=answers[0].usage, judge_usage=answers[0].judge_usage)
            self._keep(job, outcome)

    def _unanswered(self, job: RolloutJob, error: UnavailableError) -> None:
        self._outages += 1
        if self._outages > self._tolerated_outages:
            raise error
        self.keeper.note_outage()
        self._give_up(job, str(error))
