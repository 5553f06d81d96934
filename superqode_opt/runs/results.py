"""A comparison as it is stored and shown: totals for a set of tasks, and a row for each task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard, Status
from superqode_opt.core.text import trim
from superqode_opt.core.transcript import Utterance
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision
from superqode_opt.gate.statistics import difference_interval, wilson_interval
from superqode_opt.gate.totals import Gain, worth
from superqode_opt.tasks.check_ids import check_ids
from superqode_opt.tasks.task import Split, Task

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

    @classmethod
    def of(cls, comparison: Comparison, gain: Gain | None = None) -> "Totals":
        """`gain` is the decision's own test of these tasks, where it made one."""
        samples, differences = comparison.baseline.samples, comparison.differences
        several = any(len(samples[task_id][0].checks) > 1 for task_id in differences)
        old_checks, new_checks = (
            fmean(map(card.mean_score, differences)) if several else None
            for card in (comparison.baseline, comparison.credited)
        )
        lost = {task_id: comparison.reruns[task_id].lost_checks for task_id in comparison.broken + comparison.unsettled}
        before, after = comparison.baseline.score, comparison.candidate_score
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
            lost_checks={task_id: checks for task_id, checks in lost.items() if checks},
        )


def split_totals(decision: Decision, tasks: Sequence[Task]) -> tuple[Totals | None, Totals | None]:
    """Of the held-in and of the held-out ones among the tasks."""
    held_in, held_out = ([task.id for task in tasks if task.split == split] for split in ("held-in", "held-out"))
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

    @classmethod
    def of(cls, gain: Gain | None) -> "Fresh | None":
        if gain is None or not (samples := gain.baseline.samples):
            return None
        before, after = (fmean(map(card.mean_score, samples)) for card in (gain.baseline, gain.candidate))
        return cls(gain.standing == "shown", len(samples), sum(map(len, samples.values())), before, after, gain.p_value)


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
    conversation: tuple[Utterance, ...] = ()
    """The messages of `output` one by one, where there are more than a prompt and its reply."""

    @property
    def last_words(self) -> str:
        return self.conversation[-1].content if self.conversation else self.output

    @property
    def standing(self) -> str:
        return self.remark or self.status

    @classmethod
    def of(cls, card: Scorecard, task_id: str, shown: Outcome | None = None) -> "Side":
        outcome = shown or card.typical(task_id)
        reason, output = trim(outcome.reason, STORED_CHARACTERS), trim(outcome.shown, STORED_CHARACTERS)
        share = max(_STORED_OF_A_RERUN, STORED_CHARACTERS // max(1, len(outcome.conversation)))
        said = tuple(replace(each, content=trim(each.content, share)) for each in outcome.conversation)
        return cls(outcome.status, card.mean_score(task_id), card.pass_rate(task_id), reason, output, conversation=said)


@dataclass(frozen=True, slots=True)
class Trial:
    """One task without an edit and with it. Each side's rates are of all its samples."""

    task: str
    without: Side
    with_it: Side

    @classmethod
    def of(cls, gain: Gain, task_id: str) -> "Trial":
        """The outputs are those of the pair of samples that differs most in the edit's favour."""
        pairs = zip(gain.baseline.samples[task_id], gain.candidate.samples[task_id], strict=True)
        old, new = max(pairs, key=lambda pair: worth(pair[1]) - worth(pair[0]))
        return cls(task_id, Side.of(gain.baseline, task_id, old), Side.of(gain.candidate, task_id, new))


@dataclass(frozen=True, slots=True)
class CheckRow:
    id: str
    weight: float
    before: float | None
    after: float | None
    """The share of samples that passed it. None where none could be graded."""
    lost: bool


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
        reason, output = (trim(text, _STORED_OF_A_RERUN) for text in (outcome.reason, outcome.output))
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


def task_rows(comparison: Comparison, tasks: Sequence[Task]) -> tuple[TaskRow, ...]:
    changes: dict[str, TaskChange] = {}
    # Later entries outrank earlier ones.
    changes |= {task_id: "more_checks" for task_id, gain in comparison.gains.items() if gain > 0}
    changes |= dict.fromkeys(comparison.flaky, "flaky")
    changes |= dict.fromkeys(comparison.fragile, "fragile")
    changes |= dict.fromkeys(comparison.fixed, "fixed")
    changes |= dict.fromkeys(comparison.examples, "example")
    changes |= dict.fromkeys(comparison.unsettled, "unsettled")
    changes |= dict.fromkeys(comparison.broken, "broken")
    changes |= dict.fromkeys(comparison.errors, "error")
    rows = []
    for task in tasks:
        before, after = Side.of(comparison.baseline, task.id), Side.of(comparison.candidate, task.id)
        change = changes.get(task.id, "still_passing" if after.status == "passed" else "still_failing")
        ids, prompt = check_ids(task), trim(task.prompt, STORED_CHARACTERS)
        checks, reruns = _check_rows(comparison, task, ids), _reruns(comparison, task.id, ids)
        rows.append(TaskRow(task.id, task.split, prompt, change, before, after, checks, reruns, task.model))
    return tuple(rows)


def _check_rows(comparison: Comparison, task: Task, ids: Sequence[str]) -> tuple[CheckRow, ...]:
    def rate(card: Scorecard, place: int) -> float | None:
        results = [outcome.checks[place].passed for outcome in card.samples[task.id] if place < len(outcome.checks)]
        return sum(results) / len(results) if results else None

    reruns = comparison.reruns.get(task.id)
    lost = (reruns.lost_checks or (ids if len(ids) == 1 else ())) if reruns and reruns.standing == "broken" else ()
    return tuple(
        CheckRow(name, mark.weight, rate(comparison.baseline, place), rate(comparison.candidate, place), name in lost)
        for place, (name, (_, mark)) in enumerate(zip(ids, task.marked_checks, strict=True))
    )


def _reruns(comparison: Comparison, task_id: str, ids: Sequence[str]) -> tuple[Rerun, ...]:
    if (reruns := comparison.reruns.get(task_id)) is None:
        return ()
    return (
        *(Rerun.of("baseline", outcome, ids) for outcome in reruns.baseline),
        *(Rerun.of("candidate", outcome, ids) for outcome in reruns.candidate),
    )
