"""A comparison as it is stored and shown: totals for a set of tasks, and a row for each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import CheckResult, Outcome, Scorecard, Status
from superqode_opt.core.text import trim
from superqode_opt.core.transcript import Utterance
from superqode_opt.gate.comparison import WORTH_OF_A_PREFERENCE, Comparison, Preferred
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.statistics import difference_interval, wilson_interval
from superqode_opt.gate.totals import Gain, worth
from superqode_opt.tasks.task import Split, Task, check_ids

TaskChange = Literal[
    "fixed",
    "broken",
    "flaky",
    "fragile",
    "more_checks",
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
_STORED_OF_A_RERUN = 500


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


def split_totals(decision: Decision, tasks: Sequence[Task]) -> tuple[Totals | None, Totals | None]:
    """Of the held-in and of the held-out ones among the tasks. There are none where the baseline skipped some."""
    if not decision.comparison.whole:
        return None, None
    held_in = [task.id for task in tasks if task.split == "held-in"]
    held_out = [task.id for task in tasks if task.split == "held-out"]
    return (
        Totals.of(decision.comparison.only(held_in)) if held_in else None,
        Totals.of(decision.comparison.only(held_out), decision.on_new_tasks) if held_out else None,
    )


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


@dataclass(frozen=True, slots=True)
class Side:
    """One artifact on one task."""

    status: Status | Literal["skipped"]
    score: float
    pass_rate: float
    reason: str
    output: str
    remark: str = ""
    """On an open scale, where no status but `error` means anything: the score, or that there was no seed."""
    conversation: tuple[Utterance, ...] = ()
    """The messages of `output` one by one, where there are more than a prompt and its reply."""
    samples: int = 1
    """How many `score` and `pass_rate` are taken over. The words are those of one."""
    rollout: str = field(default="", compare=False)
    """The store's name for that one."""
    checks: tuple[CheckResult, ...] = ()
    """Its grades."""

    @property
    def last_words(self) -> str:
        return self.conversation[-1].content if self.conversation else self.output

    @property
    def standing(self) -> str:
        return self.remark or self.status

    @classmethod
    def of(cls, card: Scorecard, task_id: str, shown: Outcome | None = None, beside: Outcome | None = None) -> "Side":
        """`beside` is the sample that it is compared with."""
        outcome = shown or card.typical(task_id)
        reason = trim(outcome.reason, STORED_CHARACTERS)
        output = _trimmed_apart(outcome.shown, beside.shown if beside else "")
        share = max(_STORED_OF_A_RERUN, STORED_CHARACTERS // max(1, len(outcome.conversation)))
        said = tuple(replace(each, content=trim(each.content, share)) for each in outcome.conversation)
        return cls(
            outcome.status,
            card.mean_score(task_id),
            card.pass_rate(task_id),
            reason,
            output,
            conversation=said,
            samples=len(card.samples[task_id]),
            rollout=outcome.rollout,
            checks=tuple(map(_trimmed, outcome.checks)),
        )


_NOT_RUN = Side("skipped", 0.0, 0.0, "The candidate passed, so the baseline did not need to run.", "", samples=0)


def _trimmed_apart(text: str, other: str) -> str:
    """Two long texts that differ only in the middle must not be cut to the same text."""
    same = len(commonprefix([text, other]))  # noqa: RUF071 (by character is what is meant)
    if len(text) <= STORED_CHARACTERS or same < STORED_CHARACTERS // 2:
        return trim(text, STORED_CHARACTERS)
    return trim(text[:same], STORED_CHARACTERS // 4) + trim(text[same:], STORED_CHARACTERS * 3 // 4)


def _trimmed(check: CheckResult) -> CheckResult:
    reason = trim(check.reason, _STORED_OF_A_RERUN)
    return replace(check, reason=reason, detail=trim(check.detail, _STORED_OF_A_RERUN), key="")


def _clearest_pair(old: Sequence[Outcome], new: Sequence[Outcome]) -> tuple[Outcome | None, Outcome | None]:
    """A sample of each side that shows which way the task moved. None where it did not move, or had an error."""
    if any(outcome.status == "error" for outcome in (*old, *new)):
        return None, None
    change = round(fmean(map(worth, new)) - fmean(map(worth, old)), 9)
    if change > 0:
        return min(old, key=worth), max(new, key=worth)
    if change < 0:
        return max(old, key=worth), min(new, key=worth)
    return None, None


@dataclass(frozen=True, slots=True)
class WithAndWithout:
    """One task without an edit and with it. Each side's rates are of all its samples."""

    task: str
    without: Side
    with_it: Side

    @classmethod
    def of(cls, gain: Gain, task_id: str) -> "WithAndWithout":
        old, new = _clearest_pair(gain.baseline.samples[task_id], gain.candidate.samples[task_id])
        return cls(task_id, Side.of(gain.baseline, task_id, old, new), Side.of(gain.candidate, task_id, new, old))


@dataclass(frozen=True, slots=True)
class CheckRow:
    id: str
    weight: float
    before: float | None
    after: float | None
    """The share of samples that passed it. None where none could be graded."""
    lost: bool
    statement: str = ""
    """All the words of a judge check."""


@dataclass(frozen=True, slots=True)
class Rerun:
    """One more sample of a task that looked broken."""

    side: Literal["baseline", "candidate"]
    status: Status
    failed_checks: tuple[str, ...]
    reason: str
    output: str

    @classmethod
    def of(cls, side: Literal["baseline", "candidate"], outcome: Outcome, ids: Sequence[str]) -> "Rerun":
        failed = tuple(name for name, check in zip(ids, outcome.checks, strict=False) if not check.passed)
        reason = trim(outcome.reason, _STORED_OF_A_RERUN)
        output = trim(outcome.output, _STORED_OF_A_RERUN)
        return cls(side, outcome.status, failed, reason, output)


@dataclass(frozen=True, slots=True)
class TaskRow:
    id: str
    split: Split | ExampleSet
    prompt: str
    change: TaskChange
    before: Side
    after: Side
    checks: tuple[CheckRow, ...] = ()
    reruns: tuple[Rerun, ...] = ()
    model: str = ""
    """Where it is a task's copy for an `--also-model`."""
    preference: Preferred | None = None


def task_rows(comparison: Comparison, tasks: Sequence[Task]) -> tuple[TaskRow, ...]:
    changes: dict[str, TaskChange] = {}
    # Later entries outrank earlier ones.
    for task_id, gain in comparison.gains.items():
        by_preference = gain == WORTH_OF_A_PREFERENCE * comparison.preference_for(task_id)
        if gain and by_preference:
            changes[task_id] = "higher" if gain > 0 else "lower"
        elif gain > 0:
            changes[task_id] = "more_checks"
    changes |= dict.fromkeys(comparison.flaky, "flaky")
    changes |= dict.fromkeys(comparison.fragile, "fragile")
    changes |= dict.fromkeys(comparison.fixed, "fixed")
    changes |= dict.fromkeys(comparison.examples, "example")
    changes |= dict.fromkeys(comparison.unsettled, "unsettled")
    changes |= dict.fromkeys(comparison.broken, "broken")
    changes |= dict.fromkeys(comparison.errors, "error")
    rows = []
    for task in tasks:
        before = _NOT_RUN
        old = new = None
        if task.id in comparison.baseline.samples:
            old, new = _clearest_pair(comparison.baseline.samples[task.id], comparison.candidate.samples[task.id])
            before = Side.of(comparison.baseline, task.id, old, new)
        after = Side.of(comparison.candidate, task.id, new, old)
        passes = comparison.candidate.status(task.id) == "passed"
        change = changes.get(task.id, "still_passing" if passes else "still_failing")
        ids = check_ids(task)
        prompt = trim(task.prompt, STORED_CHARACTERS)
        checks = _check_rows(comparison, task, ids)
        reruns = _reruns(comparison, task.id, ids)
        preference = Preferred.of(comparison.preferences.get(task.id, ()))
        rows.append(TaskRow(task.id, task.split, prompt, change, before, after, checks, reruns, task.model, preference))
    return tuple(rows)


def _check_rows(comparison: Comparison, task: Task, ids: Sequence[str]) -> tuple[CheckRow, ...]:
    def rate(card: Scorecard, place: int) -> float | None:
        outcomes = card.samples.get(task.id, ())
        results = [outcome.checks[place].passed for outcome in outcomes if place < len(outcome.checks)]
        return sum(results) / len(results) if results else None

    reruns = comparison.reruns.get(task.id)
    lost: Sequence[str] = ()
    if reruns and reruns.standing == "broken":
        lost = ids if len(ids) == 1 else reruns.lost_checks
    rows = []
    for place, (name, (check, mark)) in enumerate(zip(ids, task.marked_checks, strict=True)):
        before = rate(comparison.baseline, place)
        after = rate(comparison.candidate, place)
        statement = trim(getattr(check, "statement", ""), STORED_CHARACTERS)
        rows.append(CheckRow(name, mark.weight, before, after, name in lost, statement))
    return tuple(rows)


def _reruns(comparison: Comparison, task_id: str, ids: Sequence[str]) -> tuple[Rerun, ...]:
    if (reruns := comparison.reruns.get(task_id)) is None:
        return ()
    return (
        *(Rerun.of("baseline", outcome, ids) for outcome in reruns.baseline),
        *(Rerun.of("candidate", outcome, ids) for outcome in reruns.candidate),
    )
