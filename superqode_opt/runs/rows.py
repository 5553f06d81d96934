"""The rows of a result, as they are stored and shown: one for each task, and one for each passage of a skill."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import commonprefix
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import CheckResult, Outcome, Scorecard, Status, merit
from superqode_opt.core.text import format_score, trim
from superqode_opt.core.transcript import Utterance
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.gate.comparison import WORTH_OF_A_PREFERENCE, Comparison, Preferred
from superqode_opt.gate.totals import Gain, worth
from superqode_opt.runs.results import ExampleSet
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Passage, Worth
from superqode_opt.skill.passages import Status as PassageStatus
from superqode_opt.skill.skill import SKILL_FILE
from superqode_opt.skill.snapshot import plain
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
PassageFate = Literal["kept", "cut", "reworded", "moved"]

STORED_CHARACTERS = 4000
_STORED_OF_A_RERUN = 500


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
            old, new = _samples_to_show(comparison, task.id)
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


def _samples_to_show(comparison: Comparison, task_id: str) -> tuple[Outcome | None, Outcome | None]:
    """A re-run that ended in an error is in no scorecard, and it is why the task is not measured."""
    if task_id in comparison.failures:
        side, error = comparison.failures[task_id]
        return (error, None) if side == "baseline" else (None, error)
    return _clearest_pair(comparison.baseline.samples[task_id], comparison.candidate.samples[task_id])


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


def example_rows(name: ExampleSet, comparison: Comparison, tasks: Sequence[Task], *, seeded: bool) -> Iterator[TaskRow]:
    """The rows of an open scale."""
    for task in tasks:
        old = merit(comparison.baseline.samples[task.id])
        new = merit(comparison.candidate.samples[task.id])
        change: TaskChange = "same"
        if new.minus_errors:
            change = "error"
        elif new != old:
            change = "higher" if new > old else "lower"
        before = _scored(comparison.baseline, task.id) if seeded else Side("error", 0.0, 0.0, "", "", "no seed")
        after = _scored(comparison.candidate, task.id)
        yield TaskRow(task.id, name, trim(task.prompt, STORED_CHARACTERS), change, before, after)


def _scored(card: Scorecard, task_id: str) -> Side:
    """What the evaluator said is the rollout's output."""
    side = Side.of(card, task_id)
    remark = "" if side.status == "error" else f"score {format_score(side.score, 'open')}"
    return replace(side, remark=remark, output=side.reason, reason="")


@dataclass(frozen=True)
class PassageRow:
    file: str
    lines: tuple[int, int]
    """The first and the last, counted from 1 in the baseline."""
    status: PassageStatus
    tasks: tuple[str, ...]
    why: str
    text: str
    tokens: int
    fate: PassageFate = "kept"
    new_text: str = ""
    """Where it is reworded."""

    @property
    def place(self) -> str:
        first, last = self.lines
        return f"{self.file}:{first}" + (f"-{last}" if last > first else "")


def passage_rows(worths: Mapping[Passage, Worth]) -> tuple[PassageRow, ...]:
    return tuple(
        PassageRow(
            file=passage.file or SKILL_FILE,
            lines=(passage.start + 1, passage.end),
            status=worth.status,
            tasks=worth.tasks,
            why=worth.why,
            text=plain(passage.text).rstrip(),
            tokens=estimate_tokens(passage.text),
        )
        for passage, worth in worths.items()
    )


def with_fates(rows: Sequence[PassageRow], candidate: Candidate) -> tuple[PassageRow, ...]:
    """The rows, each with what this candidate does to it."""
    edit_at = {}
    for edit in candidate.edits:
        for line in range(edit.start + 1, edit.end + 1):
            edit_at[edit.file or SKILL_FILE, line] = edit
    added = plain("".join(edit.text for edit in candidate.edits if edit.start == edit.end))
    return tuple(_with_fate(row, edit_at.get((row.file, row.lines[0])), added) for row in rows)


def _with_fate(row: PassageRow, edit: Edit | None, added: str) -> PassageRow:
    if edit is None:
        return replace(row, fate="kept", new_text="")
    new_text = plain(edit.text).rstrip()
    if new_text and (edit.start + 1, edit.end) == row.lines:
        return replace(row, fate="reworded", new_text=new_text)
    return replace(row, fate="moved" if new_text and row.text in added else "cut", new_text="")
