"""Results on an open scale, as they are stored and worded. Nothing passes or breaks there: scores rise or fall."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.outcome import Scorecard, merit
from superqode_opt.core.text import format_score, one_line, plural, trim
from superqode_opt.gate.comparison import Comparison
from superqode_opt.runs.results import STORED_CHARACTERS, ExampleSet, Side, TaskChange, TaskRow
from superqode_opt.tasks.task import Task

HEADINGS = ("scored on", "examples", "seed", "best", "higher", "lower")


@dataclass(frozen=True)
class Measured:
    """The seed and the staged text on one set of examples."""

    name: ExampleSet
    tasks: Sequence[Task]
    comparison: Comparison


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

    @classmethod
    def of(cls, measured: Measured, *, seeded: bool) -> "ScoreTotals":
        comparison = measured.comparison
        absent = MeanScore(None, 0)
        changes = Counter(_change(comparison, task.id) for task in measured.tasks)
        baseline = MeanScore.of(comparison.baseline) if seeded else absent
        best = baseline if comparison.candidate is comparison.baseline else MeanScore.of(comparison.candidate)
        return cls(measured.name, len(measured.tasks), baseline, best, changes["higher"], changes["lower"])


def example_rows(measured: Measured, *, seeded: bool) -> Iterator[TaskRow]:
    comparison = measured.comparison
    for task in measured.tasks:
        before = _side(comparison.baseline, task.id) if seeded else Side("error", 0.0, 0.0, "", "", "no seed")
        after = _side(comparison.candidate, task.id)
        prompt = trim(task.prompt, STORED_CHARACTERS)
        yield TaskRow(task.id, measured.name, prompt, _change(comparison, task.id), before, after)


def _side(card: Scorecard, task_id: str) -> Side:
    """What the evaluator said is the rollout's output."""
    side = Side.of(card, task_id)
    remark = "" if side.status == "error" else f"score {format_score(side.score, 'open')}"
    return replace(side, remark=remark, output=side.reason, reason="")


def _change(comparison: Comparison, task_id: str) -> TaskChange:
    before, after = (merit(card.samples[task_id]) for card in (comparison.baseline, comparison.candidate))
    if after.minus_errors:
        return "error"
    return "same" if after == before else "higher" if after > before else "lower"


def open_summary(deciding: ScoreTotals, stop_reason: str, *, won: bool, seeded: bool) -> str:
    where = "" if deciding.name == "one task" else f" on the {deciding.name}"
    if not won:
        found = f"Nothing beat the seed{where}" if deciding.baseline.score is not None else "No text got a score"
        return f"{found}; the search stopped because {stop_reason}."
    if not seeded:
        change = f"The best draft scored {deciding.best}{where}"
    elif deciding.baseline.score is None:
        change = f"The evaluator failed on the seed, and the best text scored {deciding.best}{where}"
    else:
        change = f"The score{where} went from {deciding.baseline} to {deciding.best}"
    return f"{change}; these runs chose the winner, so it is untested on fresh ones."


def seed_failure(card: Scorecard) -> str | None:
    if not (errors := card.with_status("error")):
        return None
    where = f" on {len(errors):,} of {plural(len(card.samples), 'example')}" if len(card.samples) > 1 else ""
    return (
        f"THE EVALUATOR FAILED ON THE SEED{where}, so any text that runs beats it. "
        f"{one_line(card.typical(errors[0]).reason, 400)}"
    )
