"""Two scorecards compared, and the verdict that follows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from superqode_opt.core.outcome import Scorecard
from superqode_opt.gate.statistics import sign_flip_p
from superqode_opt.gate.suspects import Reruns, Standing, suspects

Verdict = Literal["improved", "inconclusive", "unchanged", "regressed"]

WORSE_LEVEL = 0.002
"""For each of the two looks at the totals."""
_WORTH_A_SECOND_LOOK = 0.15


@dataclass(frozen=True)
class Comparison:
    baseline: Scorecard
    candidate: Scorecard
    reruns: Mapping[str, Reruns]
    """For each suspect that was re-run, and any other task that later samples found broken, flaky or in error."""
    second_look: Sequence[int] = ()
    """Fresh paired differences on the tasks where the two sides disagreed."""
    examples: Collection[str] = ()
    """Tasks whose answers the candidate shows. They can count against it, never for it."""

    @cached_property
    def _standings(self) -> dict[str, Standing]:
        rerun = (task_id for task_id in self.reruns if task_id in self.candidate.samples)
        task_ids = (*suspects(self.baseline, self.candidate), *rerun)
        return {task_id: self.reruns.get(task_id, Reruns()).standing for task_id in task_ids}

    def _standing(self, standing: Standing) -> tuple[str, ...]:
        return tuple(task_id for task_id, found in self._standings.items() if found == standing)

    @property
    def broken(self) -> tuple[str, ...]:
        return self._standing("broken")

    @property
    def unsettled(self) -> tuple[str, ...]:
        """Suspects that the pool of re-runs did not stretch to."""
        return self._standing("unsettled")

    @property
    def flaky(self) -> tuple[str, ...]:
        found = dict.fromkeys(self._standing("flaky") + self.candidate.flaky + self.baseline.flaky)
        broken = set(self.broken)
        return tuple(task_id for task_id in found if task_id not in broken)

    @cached_property
    def _unmeasured(self) -> tuple[str, ...]:
        cards = (self.baseline, self.candidate)
        outcomes = (outcome for card in cards for samples in card.samples.values() for outcome in samples)
        return tuple(outcome.task_id for outcome in outcomes if outcome.status == "error")

    @property
    def errors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._unmeasured + self._standing("error")))

    @property
    def fixed(self) -> tuple[str, ...]:
        turned = suspects(self.candidate, self.baseline)
        return tuple(task_id for task_id in turned if task_id not in self.examples)

    @cached_property
    def differences(self) -> Mapping[str, int]:
        """For each measured task, the candidate's passes less the baseline's, in the first pass."""
        found, unmeasured = {}, set(self._unmeasured)
        for task_id in self.candidate.samples:
            if task_id not in unmeasured:
                difference = self.candidate.passes(task_id) - self.baseline.passes(task_id)
                found[task_id] = min(difference, 0) if task_id in self.examples else difference
        return found

    @property
    def net_gain(self) -> bool:
        """More tasks pass; or as many do, and more checks."""
        differences = self.differences
        scores = sum(
            self.candidate.mean_score(task_id) - self.baseline.mean_score(task_id)
            for task_id in differences
            if task_id not in self.examples
        )
        return (sum(differences.values()), round(scores, 9)) > (0, 0)

    @property
    def candidate_score(self) -> float:
        """The candidate's share passed, with no credit for its worked examples."""
        credited = {
            task_id: self.baseline.samples[task_id]
            if task_id in self.examples and self.baseline.passes(task_id) < self.candidate.passes(task_id)
            else outcomes
            for task_id, outcomes in self.candidate.samples.items()
        }
        return Scorecard(credited).score

    @property
    def gain_p(self) -> float:
        return sign_flip_p(self.differences.values())

    @property
    def worse(self) -> bool:
        """A little worse everywhere: the totals are lower than noise explains."""
        return min(self._worse_p(()), self._worse_p(self.second_look)) <= WORSE_LEVEL

    @property
    def wants_second_look(self) -> bool:
        return not self.broken and WORSE_LEVEL < self._worse_p(()) <= _WORTH_A_SECOND_LOOK

    def _worse_p(self, fresh: Sequence[int]) -> float:
        return sign_flip_p(-difference for difference in (*self.differences.values(), *fresh))

    @property
    def regressed(self) -> bool:
        """The gate says no, unless the user allows it."""
        return bool(self.broken or self.unsettled or self.worse)

    def only(self, task_ids: Sequence[str]) -> "Comparison":
        baseline, candidate = (
            Scorecard({task_id: card.samples[task_id] for task_id in task_ids})
            for card in (self.baseline, self.candidate)
        )
        return Comparison(baseline, candidate, self.reruns, (), self.examples)
