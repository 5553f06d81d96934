"""Telling a broken task from a flaky one, on fresh re-runs alone.

The first pass chose the suspects, so it is no evidence about them.
"""

from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.statistics import fisher_p

BROKEN_LEVEL = 0.015
MOST_RERUNS = 8
_FEWEST_RERUNS_TO_CONVICT = 4
_PASSES_TO_CLEAR = 2

Standing = Literal["broken", "flaky", "error", "unsettled"]


def suspects(baseline: Scorecard, candidate: Scorecard) -> tuple[str, ...]:
    """Tasks that the baseline passed and the candidate failed."""
    return tuple(task_id for task_id in candidate.with_status("failed") if baseline.status(task_id) == "passed")


@dataclass(frozen=True, slots=True)
class Reruns:
    """Fresh samples of one task."""

    baseline: tuple[Outcome, ...] = ()
    candidate: tuple[Outcome, ...] = ()

    @property
    def standing(self) -> Standing:
        if any(outcome.status == "error" for outcome in self.baseline + self.candidate):
            return "error"
        old, new = _passes(self.baseline), _passes(self.candidate)
        if new >= _PASSES_TO_CLEAR:
            return "flaky"
        if fisher_p(old, len(self.baseline), new, len(self.candidate)) <= BROKEN_LEVEL:
            return "broken"
        baseline_at_best = old + MOST_RERUNS - len(self.baseline)
        hopeless = fisher_p(baseline_at_best, MOST_RERUNS, new, MOST_RERUNS) > BROKEN_LEVEL
        return "flaky" if hopeless else "unsettled"

    @property
    def wanted(self) -> tuple[int, int]:
        """How many more samples of the baseline and of the candidate to draw next.

        The candidate goes first: two passes clear it, and then the baseline need not run at all.
        """
        runs, passes = len(self.candidate), _passes(self.candidate)
        if not runs:
            return 0, _PASSES_TO_CLEAR
        if passes and runs < _FEWEST_RERUNS_TO_CONVICT:
            return 0, 1
        goal = max(runs + 1, _FEWEST_RERUNS_TO_CONVICT)
        return goal - len(self.baseline), goal - runs


def _passes(outcomes: tuple[Outcome, ...]) -> int:
    return sum(outcome.passed for outcome in outcomes)
