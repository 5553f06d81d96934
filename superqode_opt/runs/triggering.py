"""How well a skill is picked: precision and recall, over the tasks that say whether it should be loaded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from superqode_opt.core.outcome import Scorecard
    from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class Triggering:
    """Counts are of rollouts. An error is neither a load nor a miss."""

    hits: int
    misses: int
    false_loads: int
    precision: float | None
    """Of the loads, the share that were wanted. None where it was never loaded."""
    recall: float | None
    """Of the wanted loads, the share that happened. None where none was wanted."""

    @classmethod
    def of(cls, card: "Scorecard", tasks: "Sequence[Task]", skill: str | None) -> "Triggering | None":
        """None where no measured task asks about that skill."""
        from superqode_opt.tasks.workspace_checks import SkillUsed, same_skill

        counts = Counter(
            (check.expected, outcome.checks[index].passed)
            for task in tasks
            for index, check in enumerate(task.checks)
            if skill and isinstance(check, SkillUsed) and same_skill(check.subject(skill) or "", skill)
            for outcome in card.samples.get(task.id, ())
            if outcome.status != "error"
        )
        hits = counts[True, True]
        misses = counts[True, False]
        false_loads = counts[False, False]
        precision, recall = (hits / (hits + wrong) if hits + wrong else None for wrong in (false_loads, misses))
        return cls(hits, misses, false_loads, precision, recall) if counts else None

    @property
    def summary(self) -> str:
        return f"precision {_share(self.precision)}, recall {_share(self.recall)}"


@dataclass(frozen=True)
class TriggeringChange:
    split: str
    baseline: Triggering
    best: Triggering | None
    """None where the baseline stays."""

    @property
    def summary(self) -> str:
        old = self.baseline
        new = self.best
        if new is None:
            return f"Triggering on {self.split} tasks: {old.summary}."
        return (
            f"Triggering on {self.split} tasks: precision {_share(old.precision)} to {_share(new.precision)}, "
            f"recall {_share(old.recall)} to {_share(new.recall)}."
        )


def _share(share: float | None) -> str:
    return "undefined" if share is None else f"{share:.0%}"
