"""What counts as better. An objective scores a pair of outcomes, and ranks candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.core.text import Scale
from superqode_opt.gate.comparison import WORTH_OF_A_PREFERENCE, Comparison
from superqode_opt.gate.saving import Resource


@dataclass(frozen=True)
class Objective:
    """More tasks and checks pass, and none breaks."""

    scale: ClassVar[Scale] = "share"
    gated: ClassVar[bool] = True
    """Tasks pass or fail, so one can break, and an error is no result."""
    seeks_gain: bool = True
    """False where the aim is a saving. An edit that changes no grade is then what is wanted."""
    margin: float | None = None
    """For a candidate that saves something: it is better too where its loss is shown to be under this share."""
    saves: Resource | None = None
    """What a candidate must be shown to take less of."""
    prefer: Callable[[Outcome, Outcome], Preference | None] | None = None
    """What a judge makes of a pair, where tasks have `prefer` checks. A trial sets it."""

    def score(self, card: Scorecard) -> float | None:
        return card.score

    def difference(self, old: Outcome, new: Outcome) -> float:
        """How much better the new outcome is, from -1 to 1: half for passing the task, and half for its checks.

        A preference counts only between outcomes whose checks tie, so no plain check is traded for one.
        """
        old = old.given_the_doubt([new])
        return round((new.passed - old.passed + new.score - old.score) / 2, 9) or self._preference(old, new)

    def loss(self, old: Outcome, new: Outcome) -> float:
        """The same the other way round, in checks alone."""
        return round(old.given_the_doubt([new]).score - new.score, 9) or -self._preference(old, new)

    def _preference(self, old: Outcome, new: Outcome) -> float:
        preference = self.prefer(old, new) if self.prefer else None
        return WORTH_OF_A_PREFERENCE * preference.score if preference else 0.0

    def gains(self, comparison: Comparison) -> bool:
        return comparison.net_gain

    def rank(self, comparison: Comparison) -> tuple[float, ...]:
        """Orders candidates that were compared on the same tasks."""
        return comparison.candidate_score, sum(map(comparison.preference_for, comparison.preferences))


@dataclass(frozen=True)
class OpenScore(Objective):
    """A higher mean, on whatever scale a script prints. No task passes or breaks, so a text may be rewritten whole."""

    scale: ClassVar[Scale] = "open"
    gated: ClassVar[bool] = False

    def score(self, card: Scorecard) -> float | None:
        return card.merit.clean_score

    def gains(self, comparison: Comparison) -> bool:
        return comparison.candidate.merit > comparison.baseline.merit

    def rank(self, comparison: Comparison) -> tuple[float, ...]:
        return comparison.candidate.merit


def fewer_tokens(points: float, *, or_a_gain: bool) -> Objective:
    return Objective(seeks_gain=or_a_gain, margin=points / 100)
