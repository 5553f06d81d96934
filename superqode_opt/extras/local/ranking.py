"""What `local optimize` found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from superqode_opt.core.outcome import Outcome, Status
from superqode_opt.core.progress import Plan
from superqode_opt.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Timed:
    outcome: Outcome
    seconds: float


@dataclass(frozen=True, slots=True)
class Miss:
    id: str
    status: Status
    reason: str


@dataclass(frozen=True, slots=True)
class Standing:
    """One model in one role."""

    model: str
    score: float
    """The share of all the role's tasks that passed, so that errors cannot lift a model."""
    passed: int
    failed: int
    errors: int
    seconds_per_task: float
    tokens_per_second: float
    """Output tokens over the whole wait, the reading of the prompt included."""
    misses: tuple[Miss, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class LocalReport:
    schema_version: int = 1
    endpoint: str
    plan: Plan
    roles: Mapping[str, tuple[Standing, ...]]
    """The best first."""
    routes: Mapping[str, str]
    skipped: Mapping[str, str]
    """For each model that could not be measured, why."""
    generated: str | None = None
    errors: tuple[str, ...] = ()
    total_rollouts: int
    duration_seconds: float

    @property
    def exit_code(self) -> int:
        return int(bool(self.errors))


def rank(measured: Mapping[str, Mapping[str, Timed]], tasks: Sequence[Task]) -> tuple[Standing, ...]:
    """By score, then speed. A model that answered none of the tasks has no place."""
    rows = (_standing(model, [runs[task.id] for task in tasks]) for model, runs in measured.items())
    return tuple(sorted(filter(None, rows), key=lambda row: (-row.score, row.errors, row.seconds_per_task)))


def _standing(model: str, runs: Sequence[Timed]) -> Standing | None:
    answered = [run for run in runs if run.outcome.status != "error"]
    if not answered:
        return None
    passed, seconds = sum(run.outcome.passed for run in runs), fmean(run.seconds for run in answered)
    outcomes = [run.outcome for run in runs]
    return Standing(
        model=model,
        score=passed / len(runs),
        passed=passed,
        failed=len(answered) - passed,
        errors=len(runs) - len(answered),
        seconds_per_task=seconds,
        tokens_per_second=fmean(run.outcome.usage.output_tokens for run in answered) / seconds,
        misses=tuple(Miss(each.task_id, each.status, each.reason) for each in outcomes if not each.passed),
    )
