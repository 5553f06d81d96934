"""Drawing the samples that the gate asks for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from superqode_opt.core.outcome import Scorecard
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.experiment import Experiment, Rollout
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.suspects import Reruns, suspects
from superqode_opt.tasks.task import Task

_SECOND_LOOK_PAIRS = 2


@dataclass(frozen=True)
class Gate:
    """Compares candidates with the baseline on some tasks."""

    evaluator: Experiment
    baseline: str
    tasks: Sequence[Task]
    pots: tuple[Phase, ...]
    """What pays for the first pass."""
    pool: Phase
    """What pays for re-runs."""
    _waiting: set[str] = field(default_factory=set)
    """Candidates that are measured and not yet compared. They have equal claims on the pool."""

    def measure(self, *texts: str) -> list[Scorecard]:
        """The first pass. A sample that ended in an error gets one more try, from the pool."""
        cards = self.evaluator.scorecards(texts, self.tasks, *self.pots)
        self._waiting.update(text for text in texts if text != self.baseline)
        return [self._retry_errors(text, card) for text, card in zip(texts, cards, strict=True)]

    def compare(self, candidate: str, examples: Collection[str] = (), *, totals: bool = True) -> Comparison:
        """Pass `totals=False` where the tasks were chosen by their outcomes, which makes their totals meaningless."""
        before, after = self.measure(self.baseline, candidate)
        self._waiting.discard(candidate)
        kept = self.evaluator.budget.left(self.pool) * len(self._waiting) // (len(self._waiting) + 1)
        comparison = Comparison(before, after, self._settle(candidate, suspects(before, after), kept), (), examples)
        if totals and comparison.wants_second_look:
            comparison = self._second_look(candidate, comparison, kept)
        if comparison.flaky and comparison.passes():
            comparison = self._look_behind_bad_luck(candidate, comparison, kept)
        return comparison

    def _affords(self, rollouts: Sequence[Rollout]) -> bool:
        return self.evaluator.needed(rollouts) <= self.evaluator.budget.left(self.pool)

    def _retry_errors(self, text: str, card: Scorecard) -> Scorecard:
        retries = [
            Rollout(text, task, sample, "retry")
            for task in self.tasks
            for sample, outcome in enumerate(card.samples[task.id])
            if outcome.status == "error"
        ]
        if not retries or not self._affords(retries):
            return card
        samples = dict(card.samples)
        for retry, outcome in zip(retries, self.evaluator.run(retries, self.pool), strict=True):
            old = samples[retry.task.id]
            samples[retry.task.id] = (*old[: retry.sample], outcome, *old[retry.sample + 1 :])
        return Scorecard(samples)

    def _settle(self, candidate: str, task_ids: Sequence[str], kept: int) -> dict[str, Reruns]:
        reruns = dict.fromkeys(task_ids, Reruns())
        open_tasks = [task for task in self.tasks if task.id in reruns]
        while wave := self._next_wave(candidate, open_tasks, reruns, kept):
            for rollout, outcome in zip(wave, self.evaluator.run(wave, self.pool), strict=True):
                old = reruns[rollout.task.id]
                reruns[rollout.task.id] = (
                    replace(old, candidate=(*old.candidate, outcome))
                    if rollout.text == candidate
                    else replace(old, baseline=(*old.baseline, outcome))
                )
            open_tasks = [task for task in open_tasks if reruns[task.id].standing == "unsettled"]
        return reruns

    def _next_wave(
        self, candidate: str, open_tasks: Sequence[Task], reruns: dict[str, Reruns], kept: int
    ) -> list[Rollout]:
        """Tasks already under way go first, and new ones only start in room that is spare.

        So a pool too small for every suspect still settles some of them.
        """
        left = self.evaluator.budget.left(self.pool) - kept
        wave: list[Rollout] = []
        for task in sorted(open_tasks, key=lambda task: -len(reruns[task.id].candidate)):
            so_far = reruns[task.id]
            old, new = so_far.wanted
            rollouts = [Rollout(self.baseline, task, len(so_far.baseline) + n, "rerun") for n in range(old)]
            rollouts += [Rollout(candidate, task, len(so_far.candidate) + n, "rerun") for n in range(new)]
            cost = self.evaluator.needed(rollouts)
            if cost > left:
                break
            wave += rollouts
            left -= cost if so_far.candidate else 4 * cost
        return wave

    def _second_look(self, candidate: str, comparison: Comparison, kept: int) -> Comparison:
        """Fresh pairs wherever the sides disagreed, in either direction. For equal sides each is a coin toss."""
        differences = comparison.differences
        pairs = [
            Rollout(text, task, sample, "look")
            for sample in range(_SECOND_LOOK_PAIRS)
            for task in self.tasks
            if differences.get(task.id)
            for text in (self.baseline, candidate)
        ]
        room = self.evaluator.budget.left(self.pool) - kept
        outcomes = self.evaluator.run(pairs[: room // 2 * 2], self.pool)
        fresh, reruns = [], dict(comparison.reruns)
        for old, new in zip(outcomes[::2], outcomes[1::2], strict=True):
            if "error" in (old.status, new.status):  # Left out in silence, an outage here would clear the candidate.
                reruns[old.task_id] = Reruns((old,), (new,))
            else:
                fresh.append(new.passed - old.passed)
        return replace(comparison, reruns=reruns, second_look=fresh)

    def _look_behind_bad_luck(self, candidate: str, comparison: Comparison, kept: int) -> Comparison:
        """On a model that has shown noise, a task that both sides failed may be a break and an unlucky baseline."""
        failed = set(comparison.baseline.with_status("failed")).intersection(comparison.candidate.with_status("failed"))
        tasks = [task for task in self.tasks if task.id in failed]
        reruns = dict(comparison.reruns)
        if self.evaluator.repeats > 1:
            solvable = [task.id for task in tasks if comparison.differences[task.id] < 0]
        else:
            room = (self.evaluator.budget.left(self.pool) - kept) * 2 // 3  # The rest settles what this turns up.
            again = self.evaluator.run([Rollout(self.baseline, task, 0, "luck") for task in tasks[:room]], self.pool)
            solvable = [outcome.task_id for outcome in again if outcome.passed]
            reruns |= {outcome.task_id: Reruns((outcome,)) for outcome in again if outcome.status == "error"}
        # The first pass holds nothing against these tasks, so one that the pool cannot settle does not block.
        settled = self._settle(candidate, solvable, kept)
        reruns |= {task_id: found for task_id, found in settled.items() if found.standing != "unsettled"}
        return replace(comparison, reruns=reruns)
