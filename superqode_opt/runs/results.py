"""A comparison in totals, as it is stored and shown."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.text import format_score, plural, same_skill
from superqode_opt.gate.comparison import Comparison, Preferred
from superqode_opt.gate.statistics import difference_interval, wilson_interval
from superqode_opt.gate.totals import Gain
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.tool_checks import SkillUsed

ExampleSet = Literal["one task", "dataset", "valset"]
"""Takes the place of a split on an open scale."""
Interval = tuple[float, float]

HEADINGS = ("scored on", "examples", "seed", "best", "higher", "lower")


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
    fragile: tuple[str, ...] = ()
    """Tasks that a harmless rewording tips, on a model that otherwise repeats itself."""
    baseline_checks: float | None = None
    best_checks: float | None = None
    """The mean share of a task's checks that passed. None where no task has several."""
    lost_checks: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each broken or unsettled task that has several checks, the ids of those that were lost."""
    preference: Preferred | None = None
    """Over every pair of the tasks that have a `prefer` check."""

    @classmethod
    def of(cls, comparison: Comparison, gain: Gain | None = None) -> "Totals":
        """`gain` is the decision's own test of these tasks, where it made one."""
        samples = comparison.baseline.samples
        differences = comparison.differences
        old_checks = new_checks = None
        if any(len(samples[task_id][0].checks) > 1 for task_id in differences):
            old_checks = fmean(map(comparison.baseline.mean_score, differences))
            new_checks = fmean(map(comparison.credited.mean_score, differences))
        lost = {task_id: comparison.reruns[task_id].lost_checks for task_id in comparison.broken + comparison.unsettled}
        before = comparison.baseline.score
        after = comparison.candidate_score
        return cls(
            tasks=len(samples),
            baseline_score=before,
            best_score=after,
            baseline_interval=wilson_interval(before, len(differences)),
            best_interval=wilson_interval(after, len(differences)),
            gain_interval=difference_interval(list(differences.values())),
            p_value=gain.p_value if gain else comparison.gain_p,
            baseline_failures=len(comparison.baseline.with_status("failed")),
            fixed=comparison.fixed,
            broken=comparison.broken,
            flaky=comparison.flaky,
            unsettled=comparison.unsettled,
            errors=comparison.errors,
            worse=comparison.worse,
            fragile=comparison.fragile,
            baseline_checks=old_checks,
            best_checks=new_checks,
            preference=comparison.preferred,
            lost_checks={task_id: checks for task_id, checks in lost.items() if checks},
        )


def split_totals(
    comparison: Comparison, tasks: Sequence[Task], on_new_tasks: Gain | None = None
) -> tuple[Totals | None, Totals | None]:
    """Of the held-in and of the held-out ones among the tasks. There are none where the baseline skipped some."""
    if not comparison.whole:
        return None, None
    held_in = [task.id for task in tasks if task.split == "held-in"]
    held_out = [task.id for task in tasks if task.split == "held-out"]
    return (
        Totals.of(comparison.only(held_in)) if held_in else None,
        Totals.of(comparison.only(held_out), on_new_tasks) if held_out else None,
    )


@dataclass(frozen=True, slots=True)
class ModelTotals:
    model: str
    held_in: Totals
    held_out: Totals | None

    @property
    def summary(self) -> str:
        totals, split = (self.held_out, "held-out") if self.held_out else (self.held_in, "held-in")
        return f"On {self.model}, {split} tasks went from {totals.baseline_score:.0%} to {totals.best_score:.0%}."


@dataclass(frozen=True)
class Fresh:
    """A gain as measured on samples that did not choose the candidate. Only tasks that might differ are run again."""

    held: bool
    tasks: int
    samples: int
    """On each side."""
    baseline_score: float
    best_score: float
    """The mean share of checks passed, over those tasks."""
    p_value: float
    gain_interval: Interval | None = None
    """95%, for the difference of the two scores on these very tasks. None in older records."""

    @classmethod
    def of(cls, gain: Gain | None) -> "Fresh | None":
        if gain is None or not gain.baseline.samples:
            return None
        task_ids = list(gain.baseline.samples)
        before = fmean(map(gain.baseline.mean_score, task_ids))
        after = fmean(map(gain.candidate.mean_score, task_ids))
        old_samples = sum(map(len, gain.baseline.samples.values()))
        interval = _interval_of_pairs(gain, old_samples)
        return cls(gain.standing == "shown", len(task_ids), old_samples, before, after, gain.p_value, interval)


def _interval_of_pairs(gain: Gain, pairs: int) -> Interval:
    """Paired, as the test is. The added gain and loss are as large as the largest seen, which may be one check."""
    differences = []
    for task_id, before in gain.baseline.samples.items():
        weight = pairs / len(gain.baseline.samples) / len(before)  # Each task counts the same, however often it ran.
        after = gain.candidate.samples[task_id]
        differences += [weight * (new.score - old.score) for old, new in zip(before, after, strict=True)]
    largest = max(map(abs, differences)) or 1.0
    low, high = difference_interval([difference / largest for difference in differences])
    return max(-1.0, low * largest), min(1.0, high * largest)


@dataclass(frozen=True)
class MeanScore:
    score: float | None
    """An error counts as 0. None where no run gave a score."""
    errors: int

    def __str__(self) -> str:
        if self.score is None:
            return "error" if self.errors else "none"
        return format_score(self.score, "open") + (f" ({plural(self.errors, 'error')})" if self.errors else "")

    @classmethod
    def of(cls, card: Scorecard) -> "MeanScore":
        errors = -card.merit.minus_errors
        return cls(None if errors == len(card.samples) else card.merit.score, errors)


@dataclass(frozen=True)
class ScoreTotals:
    """On an open scale nothing passes or breaks: scores rise or fall."""

    name: ExampleSet
    examples: int
    baseline: MeanScore
    best: MeanScore
    higher: int
    lower: int

    @property
    def cells(self) -> tuple[str, ...]:
        """Under HEADINGS."""
        return self.name, f"{self.examples:,}", *map(str, (self.baseline, self.best, self.higher, self.lower))


# Whether a load was wanted, and whether its check passed.
_HIT = (True, True)
_MISS = (True, False)
_FALSE_LOAD = (False, False)


@dataclass(frozen=True)
class Triggering:
    """How well a skill is picked, counted in rollouts. An error is neither a load nor a miss."""

    hits: int
    misses: int
    false_loads: int
    precision: float | None
    """Of the loads, the share that were wanted. None where it was never loaded."""
    recall: float | None
    """Of the wanted loads, the share that happened. None where none was wanted."""

    @classmethod
    def of(cls, card: Scorecard, tasks: Sequence[Task], skill: str | None) -> "Triggering | None":
        """None where no measured task asks about that skill."""
        counts: Counter[tuple[bool, bool]] = Counter()
        # Re-runs go to the tasks that fail, so in a share each task counts once, however often it ran.
        weights: defaultdict[tuple[bool, bool], float] = defaultdict(float)
        for task in tasks:
            measured = [outcome for outcome in card.samples.get(task.id, ()) if outcome.status != "error"]
            for index, check in enumerate(task.checks):
                if skill and isinstance(check, SkillUsed) and same_skill(check.subject(skill) or "", skill):
                    for outcome in measured:
                        kind = (check.expected, outcome.checks[index].passed)
                        counts[kind] += 1
                        weights[kind] += 1 / len(measured)
        if not counts:
            return None
        hits = weights[_HIT]
        loads = hits + weights[_FALSE_LOAD]
        wanted = hits + weights[_MISS]
        precision = round(hits / loads, 6) if loads else None
        recall = round(hits / wanted, 6) if wanted else None
        return cls(counts[_HIT], counts[_MISS], counts[_FALSE_LOAD], precision, recall)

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
