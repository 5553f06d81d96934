"""Asking the judge about work that is already paid for. A grade costs a small part of what a rollout does."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from superqode_opt.core.errors import CallError, CapError, UnavailableError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import CheckResult, Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Purse
from superqode_opt.experiment.executor import Executor, NotInJournalError, RolloutJob, Site, dispatch
from superqode_opt.experiment.journal import Journal, JudgeEntry, RolloutEntry
from superqode_opt.experiment.keeper import Keeper
from superqode_opt.tasks.judge_check import Judged, criteria_of
from superqode_opt.tasks.task import Task

Result = TypeVar("Result")
Pair = tuple[Task, Outcome, Outcome]
"""A task, with an outcome of the baseline and one of the candidate."""

Graded = Sequence[tuple[Order, Outcome]]

_CLEARED = "The store no longer holds both rollouts, so they cannot be compared."


class Judging:
    """Each call is journaled, and held to the cost cap."""

    def __init__(self, executor: Executor, journal: Journal, keeper: Keeper, purse: Purse) -> None:
        self._executor = executor
        self._journal = journal
        self._keeper = keeper
        self._store = keeper.store
        self._purse = purse
        self._voted: set[tuple[str, str]] = set()

    def preferences(self, arm: Arm, pairs: Sequence[Pair]) -> list[Preference]:
        """`arm` brings the judge. The same two works are compared once, whichever side each is on."""
        keys = [self._key_of(arm, pair) for pair in pairs]
        known: dict[str, Preference] = {}
        asked: dict[RolloutJob, tuple[str, Pair]] = {}
        for key, pair in dict(zip(keys, pairs, strict=True)).items():
            if found := self._without_asking(key, pair):
                known[key] = found
            else:
                asked[self._job(Order(arm, pair[0]), 2)] = (key, pair)

        def compare(job: RolloutJob, site: Site) -> Preference:
            task, *outcomes = asked[job][1]
            first, second = (self._store.rollout(each.rollout) for each in sorted(outcomes, key=lambda each: each.work))
            if first is None or second is None:
                return Preference(error=_CLEARED)
            return site.compare(arm, task, first, second)

        def finished(job: RolloutJob, preference: Preference) -> None:
            key = asked[job][0]
            known[key] = preference
            if preference.error:
                self._journal.add(JudgeEntry(preference.usage))
            else:
                self._journal.add(JudgeEntry(preference.usage, key, preference))
                self._store.keep_preference(key, preference)

        self.ask(list(asked), compare, finished)
        return [_as_given(known[key], key, pair) for key, pair in zip(keys, pairs, strict=True)]

    def _key_of(self, arm: Arm, pair: Pair) -> str:
        task, old, new = pair
        works = sorted((old.work, new.work))
        return digest(arm.grader(task).judge_key, self._keeper.inputs_of(task), repr(criteria_of(task)), *works)

    def _without_asking(self, key: str, pair: Pair) -> Preference | None:
        task, old, new = pair
        if not criteria_of(task):
            return Preference(reason="The task has no `prefer` check.")
        if "error" in (old.status, new.status):
            return Preference(error="A rollout ended in an error, so there is nothing to compare.")
        if not (old.work and new.work):
            return Preference(error=_CLEARED)
        if old.work == new.work:
            return Preference(reason="The two did the same work.")
        if key not in self._journal.preferences and (stored := self._store.preference(key)):
            self._journal.add(JudgeEntry(Usage(), key, stored))
        return self._journal.preferences.get(key)

    def vote_again(self, tasks: Iterable[tuple[Graded, Graded]]) -> list[tuple[Order, Outcome]]:
        """Takes the two sides' samples of each task, and gives those that now go by the majority of three votes.

        They are the ones with a ruling on a statement that the baseline has passed and the candidate has failed. All
        rulings on it are voted on, on both sides, so that neither side gains by that.
        """
        asked: dict[RolloutJob, tuple[Outcome, set[str]]] = {}
        for old, new in tasks:
            disputed = _statements(old, passed=True) & _statements(new, passed=False)
            for order, outcome in (*old, *new):
                voted_once = {result.key for result in outcome.checks if result.votes == 1}
                if due := {key for key in disputed & voted_once if (outcome.rollout, key) not in self._voted}:
                    self._voted |= {(outcome.rollout, key) for key in due}
                    asked[self._job(order, 2)] = (outcome, due)
        settled = []

        def vote(job: RolloutJob, site: Site) -> tuple[Outcome | None, Usage]:
            outcome, keys = asked[job]
            with self._keeper.grading(job.order.task, outcome.work):
                return self._majority(job.order, outcome, keys, site)

        def finished(job: RolloutJob, result: tuple[Outcome | None, Usage]) -> None:
            outcome, paid = result
            self._journal.add(JudgeEntry(paid))
            if outcome:
                self._journal.add(RolloutEntry(job.key, outcome, None))
                settled.append((job.order, outcome))

        try:
            self.ask(list(asked), vote, finished)
        except (NotInJournalError, UnavailableError):
            pass  # The first votes stand.
        except CapError:
            if not self._purse.is_firm:  # The default cap may stop a run, but never change its result.
                raise
        return settled

    def _majority(
        self, order: Order, outcome: Outcome, keys: Collection[str], site: Site
    ) -> tuple[Outcome | None, Usage]:
        """A third vote is asked for only where the first two differ."""
        rollout = self._store.rollout(outcome.rollout)
        if rollout is None:
            return None, Usage()
        # Another sample with the same work may have been voted on by now.
        first = {result.key: result for result in outcome.checks if result.key}
        grades = {**first, **self._keeper.with_rulings(order.task, rollout).grades}
        undecided = {key for key in keys if grades[key].votes == 1}
        paid = Usage()
        for votes in (2, 3):
            if not undecided:
                break
            others = {key: result for key, result in grades.items() if key not in undecided}
            again = site.grade(order.arm, order.task, replace(rollout, grades=others, disputed=True))
            paid += again.judge_usage or Usage()
            if again.status == "error":
                return None, paid
            for result in (result for result in again.checks if result.key in undecided):
                if votes == 3 or result.passed == grades[result.key].passed:
                    grades[result.key] = replace(result, votes=votes)
                    undecided.discard(result.key)
        self._keeper.keep_rulings(order.task, rollout, [grades[key] for key in keys])
        settled = site.grade(order.arm, order.task, replace(rollout, grades=grades))
        return replace(settled, rollout=outcome.rollout, judge_usage=outcome.judge_usage), paid

    def rulings_on(self, arm: Arm, tasks: Sequence[Task], reply: str) -> list[Outcome]:
        """What the judge makes of a bare reply to each task. Only the statements count."""
        jobs = [self._job(Order(arm, task), 1) for task in tasks]
        outcomes: dict[RolloutJob, Outcome] = {}

        def grade(job: RolloutJob, site: Site) -> Outcome:
            task = job.order.task
            others = arm.grader(task).checks
            grades = {
                each.key: CheckResult(each.check.kind, True) for each in others if not isinstance(each.check, Judged)
            }
            return self._keeper.grade(job.order, Rollout(Transcript(reply), grades=grades, work=digest(reply)), site)

        def finished(job: RolloutJob, outcome: Outcome) -> None:
            outcomes[job] = outcome
            self._journal.add(JudgeEntry(outcome.judge_usage or Usage()))

        self.ask(jobs, grade, finished)
        return [outcomes[job] for job in jobs]

    def _job(self, order: Order, calls: int) -> RolloutJob:
        return RolloutJob(order, None, calls * self.ceiling(order))

    def ceiling(self, order: Order) -> float:
        """The most that the judge of one rollout can cost. Only a firm cap sets anything aside for it."""
        if not self._purse.is_firm:
            return 0.0
        quote = order.arm.grader(order.task).quote()
        return quote.ceiling if quote else math.inf

    def ask(
        self,
        jobs: Sequence[RolloutJob],
        work: Callable[[RolloutJob, Site], Result],
        finished: Callable[[RolloutJob, Result], None],
    ) -> None:
        """For work that is no rollout of a task. An outage is raised."""

        def unfinished(job: RolloutJob, error: BaseException) -> None:
            if isinstance(error, CallError) and error.usage != Usage():
                self._journal.add(JudgeEntry(error.usage))

        def unavailable(job: RolloutJob, error: UnavailableError) -> None:
            raise error

        lost = dispatch(
            jobs,
            self._executor,
            work=work,
            purse=self._purse,
            finished=finished,
            unfinished=unfinished,
            unavailable=unavailable,
        )
        if lost:
            raise UnavailableError("A worker was lost while the judge was being asked.")


def _as_given(preference: Preference, key: str, pair: Pair) -> Preference:
    """The judge is asked, and its answer is filed, with the two works in the order of their digests."""
    _, old, new = pair
    preference = replace(preference, pair=key)
    if old.work <= new.work:
        return preference
    return replace(preference, score=-preference.score, longer=-preference.longer)


def _statements(samples: Graded, *, passed: bool) -> set[str]:
    """The keys of those that a judge has ruled so in any of these samples."""
    results = (result for _, outcome in samples for result in outcome.checks if result.kind == Judged.kind)
    return {result.key for result in results if result.key and result.passed == passed}
