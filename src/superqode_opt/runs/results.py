"""A comparison as it is stored and shown: totals for a set of tasks, and a row for each task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.outcome import Scorecard, Status
from superqode_opt.core.text import trim
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.statistics import difference_interval, wilson_interval
from superqode_opt.tasks.task import Split, Task

TaskChange = Literal[
    "fixed",
    "broken",
    "flaky",
    "unsettled",
    "error",
    "example",
    "still_failing",
    "still_passing",
    "higher",
    "lower",
    "same",
]
ExampleSet = Literal["one task", "dataset", "valset"]
"""Takes the place of a split on an open scale."""
Interval = tuple[float, float]

STORED_CHARACTERS = 4000


@dataclass(frozen=True)
class Totals:
    """Scores are shares passed, and intervals are 95%."""

    tasks: int
    baseline_score: float
    best_score: float
    baseline_interval: Interval
    best_interval: Interval
    gain_interval: Interval
    p_value: float
    """Of the gain: exact, paired and one-sided."""
    baseline_failures: int
    fixed: tuple[str, ...]
    broken: tuple[str, ...]
    flaky: tuple[str, ...]
    unsettled: tuple[str, ...]
    errors: tuple[str, ...]
    worse: bool
    """The total is significantly lower."""

    @classmethod
    def of(cls, comparison: Comparison) -> "Totals":
        samples, differences = comparison.baseline.samples, comparison.differences
        before, after = comparison.baseline.score, comparison.candidate_score
        return cls(
            tasks=len(samples),
            baseline_score=before,
            best_score=after,
            baseline_interval=wilson_interval(before, len(differences)),
            best_interval=wilson_interval(after, len(differences)),
            gain_interval=difference_interval([gain / len(samples[task_id]) for task_id, gain in differences.items()]),
            p_value=comparison.gain_p,
            baseline_failures=len(comparison.baseline.with_status("failed")),
            fixed=comparison.fixed,
            broken=comparison.broken,
            flaky=comparison.flaky,
            unsettled=comparison.unsettled,
            errors=comparison.errors,
            worse=comparison.worse,
        )


@dataclass(frozen=True, slots=True)
class Side:
    """One artifact on one task."""

    status: Status
    score: float
    pass_rate: float
    reason: str
    output: str
    remark: str = ""
    """On an open scale, where no status but `error` means anything: the score, or that there was no seed."""

    @property
    def standing(self) -> str:
        return self.remark or self.status

    @classmethod
    def of(cls, card: Scorecard, task_id: str) -> "Side":
        outcome = card.typical(task_id)
        reason, output = trim(outcome.reason, STORED_CHARACTERS), trim(outcome.shown, STORED_CHARACTERS)
        return cls(outcome.status, card.mean_score(task_id), card.pass_rate(task_id), reason, output)


@dataclass(frozen=True, slots=True)
class TaskRow:
    id: str
    split: Split | ExampleSet
    prompt: str
    change: TaskChange
    before: Side
    after: Side


def task_rows(comparison: Comparison, tasks: Sequence[Task]) -> tuple[TaskRow, ...]:
    changes: dict[str, TaskChange] = {}
    # Later entries outrank earlier ones.
    changes |= dict.fromkeys(comparison.flaky, "flaky")
    changes |= dict.fromkeys(comparison.fixed, "fixed")
    changes |= dict.fromkeys(comparison.examples, "example")
    changes |= dict.fromkeys(comparison.unsettled, "unsettled")
    changes |= dict.fromkeys(comparison.broken, "broken")
    changes |= dict.fromkeys(comparison.errors, "error")
    rows = []
    for task in tasks:
        before, after = Side.of(comparison.baseline, task.id), Side.of(comparison.candidate, task.id)
        change = changes.get(task.id, "still_passing" if after.status == "passed" else "still_failing")
        rows.append(TaskRow(task.id, task.split, trim(task.prompt, STORED_CHARACTERS), change, before, after))
    return tuple(rows)
