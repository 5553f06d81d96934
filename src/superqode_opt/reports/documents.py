"""What `harness eval` and `skillopt check` report. Their fields are the keys of `--json`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import Usage
from superqode_opt.runs.triggering import Triggering

if TYPE_CHECKING:
    from superqode_opt.gate.comparison import Verdict
    from superqode_opt.gate.decision import Advice
    from superqode_opt.runs.results import Fresh, Interval, TaskRow, Totals

EvalStatus = Literal["passed", "failed", "error", "skipped"]


@dataclass(frozen=True, slots=True)
class TaskResult:
    id: str
    split: str
    status: EvalStatus
    score: float = 0.0
    reason: str = ""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    pass_rate: float = 0.0
    output: str = ""


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    harness: str
    spec: str | None
    model: str
    status: EvalStatus
    score: float = 0.0
    """The share passed, of the tasks that could be measured."""
    interval: "Interval | None" = None
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    flaky: tuple[str, ...] = ()
    delta_vs_baseline: float = 0.0
    regressions_vs_baseline: tuple[str, ...] = ()
    regressed: bool = False
    comparison: "Totals | None" = None
    triggering: Triggering | None = None
    skill_never_loaded: bool = False
    tasks: tuple[TaskResult, ...]


@dataclass(frozen=True, kw_only=True)
class Lift:
    """What the skill adds to the baseline harness, over the tasks that could be measured with it and without."""

    tasks: int
    with_skill: float
    without_skill: float
    gain: float
    interval: "Interval"
    """95%, paired."""
    p_value: float
    helped: tuple[str, ...]
    hurt: tuple[str, ...]
    """Unconfirmed: nothing is re-run, so these may be noise."""
    errors: dict[str, str]
    """For each task that is left out as unmeasured, the reason."""

    @property
    def summary(self) -> str:
        if not self.tasks:
            return "The skill's lift could not be measured."
        low, high = (f"{100 * end:+.0f}" for end in self.interval)
        return (
            f"The skill's lift is {100 * self.gain:+.0f} points (95% interval {low} to {high}): "
            f"{self.with_skill:.0%} with it and {self.without_skill:.0%} without, on {plural(self.tasks, 'task')}."
        )


@dataclass(frozen=True, kw_only=True)
class EvalReport:
    schema_version: int = 1
    tasks_file: str
    split: str
    task_count: int
    split_counts: dict[str, int]
    live: bool
    status: Literal["passed", "failed", "regressed", "error", "skipped"]
    duration_seconds: float = 0.0
    baseline: str
    best: str | None = None
    regressed: bool = False
    regressed_variants: tuple[str, ...] = ()
    allow_regressions: bool = False
    total_rollouts: int = 0
    reruns: int = 0
    """Of those, the ones that told a break from noise or retried an error."""
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    """Of everything, re-runs and the judge included. A variant's own is that of its first pass."""
    cut_off: int = 0
    """Replies that were graded though the spec's `max_tokens` cut them off."""
    model_graded: tuple[str, ...] = ()
    """The tasks that have a judge check."""
    lift: Lift | None = None
    plan: Plan
    variants: tuple[VariantResult, ...]

    @property
    def exit_code(self) -> int:
        if self.regressed and not self.allow_regressions:
            return 2
        return int(any(variant.status == "error" for variant in self.variants) or bool(self.lift and self.lift.errors))


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    schema_version: int = 1
    ok: bool
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    exceeded: tuple[str, ...] = ()
    """Bounds that only warn, since the edit is a person's."""
    new_skill: bool = False
    """The baseline's commit does not have it."""
    edit_hunks: int
    max_edits: int
    changed_lines: int
    candidate_bytes: int
    candidate_name: str
    diff: str
    live: bool = False
    """The gate ran. The fields below are filled only then, but for the plan."""
    plan: Plan | None = None
    verdict: "Verdict | None" = None
    """None where a task could not be measured and none is confirmed broken."""
    summary: str = ""
    regressions: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    total_rollouts: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    cut_off: int = 0
    """Replies that were graded though the spec's `max_tokens` cut them off."""
    held_in: "Totals | None" = None
    held_out: "Totals | None" = None
    tasks: "tuple[TaskRow, ...]" = ()
    advice: "Advice | None" = None
    advice_reason: str = ""
    advice_command: str | None = None
    fresh: "Fresh | None" = None
    """The gain on the user's own tasks, where the held-out ones were too few."""
    fragile: tuple[str, ...] = ()

    @property
    def result(self) -> str:
        """Of the gate, for a heading."""
        return f"passed ({self.verdict})" if self.ok else self.verdict or "error"

    @property
    def standing(self) -> str:
        """Of the bounds alone."""
        if self.new_skill:
            return "new"
        return "out of bounds" if not self.ok else "accepted with warnings" if self.exceeded else "within bounds"

    @property
    def size(self) -> str:
        counts = {"hunk": self.edit_hunks, "changed line": self.changed_lines, "byte": self.candidate_bytes}
        return ", ".join(plural(count, noun) for noun, count in counts.items())

    @property
    def exit_code(self) -> int:
        return 2 if self.verdict == "regressed" else int(not self.ok)
