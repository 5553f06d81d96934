"""Two scorecards side by side, with what the re-runs found."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.gate.samples import Side
from superqode_opt.gate.statistics import sign_flip_p
from superqode_opt.gate.totals import worth

Standing = Literal["broken", "unsettled", "flaky", "fragile"]
"""Unsettled: the room for re-runs ran out. Flaky: it failed by chance. Fragile: any change of wording may tip it."""

WORTH_OF_A_PREFERENCE = 0.5
"""Beside 1 for a task that passes in the place of failing."""


@dataclass(frozen=True, slots=True)
class Preferred:
    """How some pairs fared before a judge."""

    wins: int
    losses: int
    ties: int
    longer_won: int
    """Of the wins and the losses, those in which the preferred work was clearly the longer."""
    reason: str
    """The judge's, for one pair that went the way that most did."""

    @classmethod
    def of(cls, preferences: Sequence[Preference]) -> "Preferred | None":
        if not preferences:
            return None
        scores = Counter(each.score for each in preferences)
        longer_won = sum(each.score != 0 and each.score == each.longer for each in preferences)
        typical = max(preferences, key=lambda each: (each.score != 0, scores[each.score]))
        return cls(scores[1], scores[-1], scores[0], longer_won, typical.reason)

    @property
    def goes_by_length(self) -> bool:
        """Judges are known to favour the longer answer, whatever they are asked."""
        decided = self.wins + self.losses
        return decided >= 3 and self.longer_won >= 0.8 * decided


@dataclass(frozen=True, slots=True)
class Reruns:
    """Of a task that looked broken."""

    standing: Standing
    baseline: tuple[Outcome, ...] = ()
    candidate: tuple[Outcome, ...] = ()
    lost_checks: tuple[str, ...] = ()
    """Their ids, where the task has several."""


@dataclass(frozen=True)
class Comparison:
    baseline: Scorecard
    """It may lack tasks that the candidate passed, where only harm was looked for."""
    candidate: Scorecard
    reruns: Mapping[str, Reruns] = field(default_factory=dict)
    failures: Mapping[str, tuple[Side, Outcome]] = field(default_factory=dict)
    """For each task that could not be measured, the first sample that ended in an error."""
    worse: bool = False
    """The total is lower than noise explains."""
    examples: Collection[str] = ()
    """Tasks whose answers the candidate shows. They can count against it, never for it."""
    standing_of_noise: Standing = "flaky"
    """For a task that one side both passed and failed."""
    lucky: bool = False
    """What it seems to gain beside its breaks did not last through re-runs."""
    preferences: Mapping[str, Sequence[Preference]] = field(default_factory=dict)
    """For each task with a `prefer` check, what the judge made of its pairs."""

    @property
    def preferred(self) -> Preferred | None:
        return Preferred.of([each for task_id in self.measured for each in self.preferences.get(task_id, ())])

    def preference_for(self, task_id: str) -> float:
        """From -1, where the judge always preferred the baseline's work, to 1."""
        return fmean([each.score for each in self.preferences.get(task_id, ())] or [0.0])

    def _standing(self, standing: Standing) -> tuple[str, ...]:
        varied = {*self.baseline.flaky, *self.candidate.flaky} if standing == self.standing_of_noise else set()
        return tuple(
            task_id
            for task_id in self.candidate.samples
            if (self.reruns[task_id].standing == standing if task_id in self.reruns else task_id in varied)
        )

    @cached_property
    def broken(self) -> tuple[str, ...]:
        """Tasks that the candidate fails, or of which it fails a check, where the baseline passes."""
        return self._standing("broken")

    @cached_property
    def unsettled(self) -> tuple[str, ...]:
        return self._standing("unsettled")

    @property
    def flaky(self) -> tuple[str, ...]:
        return self._standing("flaky")

    @property
    def fragile(self) -> tuple[str, ...]:
        return self._standing("fragile")

    @cached_property
    def errors(self) -> tuple[str, ...]:
        failed = {*self.failures, *self.baseline.with_status("error"), *self.candidate.with_status("error")}
        return tuple(task_id for task_id in self.candidate.samples if task_id in failed)

    @property
    def whole(self) -> bool:
        """Whether the baseline ran every task. If not, its score says nothing."""
        return len(self.baseline.samples) == len(self.candidate.samples)

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The tasks that both scorecards have a result for."""
        return tuple(
            task_id
            for task_id in self.baseline.samples
            if "error" not in (self.baseline.status(task_id), self.candidate.status(task_id))
        )

    @property
    def fixed(self) -> tuple[str, ...]:
        failed = set(self._to_beat.with_status("failed")).difference(self.examples)
        return tuple(task_id for task_id in self.candidate.with_status("passed") if task_id in failed)

    @cached_property
    def credited(self) -> Scorecard:
        """The candidate's, with no credit for its worked examples."""
        samples = dict(self.candidate.samples)
        for task_id in self.baseline.samples.keys() & set(self.examples):
            samples[task_id] = min(samples[task_id], self.baseline.samples[task_id], key=_mean_worth)
        return Scorecard(samples)

    @cached_property
    def _to_beat(self) -> Scorecard:
        """The baseline's, where a check that the judge could not tell leaves the candidate nothing to gain."""
        samples = {}
        for task_id, outcomes in self.baseline.samples.items():
            rivals = self.candidate.samples.get(task_id, ())
            samples[task_id] = tuple(outcome.given_the_doubt(rivals) for outcome in outcomes)
        return Scorecard(samples)

    @cached_property
    def differences(self) -> Mapping[str, float]:
        """For each measured task, the candidate's share of passes less the baseline's."""
        return {each: self.credited.pass_rate(each) - self._to_beat.pass_rate(each) for each in self.measured}

    @cached_property
    def gains(self) -> Mapping[str, float]:
        """The same, counting checks and preferences as well as whole tasks."""
        gains = {}
        for task_id in self.measured:
            in_checks = _mean_worth(self.credited.samples[task_id]) - _mean_worth(self._to_beat.samples[task_id])
            gains[task_id] = round(in_checks, 9) or WORTH_OF_A_PREFERENCE * self.preference_for(task_id)
        return gains

    @property
    def net_gain(self) -> bool:
        """A failure that the re-runs put down to chance takes nothing away."""
        cleared = {*self.flaky, *self.fragile}
        return sum(gain for task_id, gain in self.gains.items() if gain > 0 or task_id not in cleared) > 1e-9

    @property
    def pure_loss(self) -> bool:
        """No trade: something is lost, and nothing is gained for it."""
        gained = any(gain > 1e-9 for gain in self.gains.values()) or self._gained_a_check()
        return self.worse or (bool(self.broken or self.unsettled) and (self.lucky or not gained))

    def _gained_a_check(self) -> bool:
        return any(
            new.passed and not old.passed
            for task_id in self.measured
            for old, new in zip(self._to_beat.typical(task_id).checks, self.credited.typical(task_id).checks)  # noqa: B905
        )

    @property
    def candidate_score(self) -> float:
        return self.credited.score

    @property
    def gain_p(self) -> float:
        return sign_flip_p(self.gains.values())

    @property
    def regressed(self) -> bool:
        """The gate says no, unless the user allows it."""
        return bool(self.broken or self.unsettled or self.worse)

    def passes(self, *, allow_regressions: bool = False) -> bool:
        return not self.errors and (allow_regressions or not self.regressed)

    def only(self, task_ids: Sequence[str]) -> "Comparison":
        baseline, candidate = (
            Scorecard({task_id: card.samples[task_id] for task_id in task_ids if task_id in card.samples})
            for card in (self.baseline, self.candidate)
        )
        return replace(self, baseline=baseline, candidate=candidate)


def _mean_worth(outcomes: Sequence[Outcome]) -> float:
    return fmean([worth(outcome) for outcome in outcomes])
