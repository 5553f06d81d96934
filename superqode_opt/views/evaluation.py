"""The result of `harness eval`, whose fields are the keys of `--json`, and its view."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.runs.results import Interval, Totals, Triggering
from superqode_opt.views import tasks, wording
from superqode_opt.views.blocks import NOTHING_RAN, Blocks, Heading, Items, Table, Text

Need = Literal["needed", "not needed", "not shown", "not checked"]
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
    prompt: str = ""


@dataclass(frozen=True, kw_only=True)
class VariantResult:
    harness: str
    spec: str | None
    model: str
    status: EvalStatus
    score: float = 0.0
    """The share passed, of the tasks that could be measured."""
    interval: Interval | None = None
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)
    flaky: tuple[str, ...] = ()
    delta_vs_baseline: float = 0.0
    regressions_vs_baseline: tuple[str, ...] = ()
    regressed: bool = False
    comparison: Totals | None = None
    triggering: Triggering | None = None
    skill_never_loaded: bool = False
    tasks: tuple[TaskResult, ...]

    def standing(self, *, allowed: bool) -> str:
        """What the gate says of it. `allowed` is whether it may break tasks."""
        if self.regressed and self.comparison:
            line = f"{self.harness} regressed: it {wording.objection([self.comparison])}."
            return f"{line} That is allowed." if allowed else line
        if self.status == "error":
            return f"{self.harness} cannot pass the gate: some tasks could not be measured."
        return f"{self.harness} passes the gate."


@dataclass(frozen=True, kw_only=True)
class Lift:
    """What the skill adds to the baseline harness, over the tasks that could be measured with it and without."""

    tasks: int
    with_skill: float
    without_skill: float
    gain: float
    interval: Interval
    """95%, paired."""
    p_value: float
    helped: tuple[str, ...]
    hurt: tuple[str, ...]
    """Unconfirmed: nothing is re-run, so these may be noise."""
    errors: dict[str, str]
    """For each task that is left out as unmeasured, the reason."""
    model: str = ""
    need: Need = "not shown"
    """Whether that model needs the skill, as far as these tasks tell."""
    loaded: float | None = None
    """The share of rollouts in which the agent loaded the skill. None where it had no choice."""

    @property
    def caveat(self) -> str:
        if self.need != "not checked":
            return ""
        return (
            f"The agent loaded the skill in {self.loaded:.0%} of its rollouts on {self.model or 'this model'}, so its "
            "worth is not checked. Tune its description with `skills optimize --target description`."
        )

    @property
    def summary(self) -> str:
        if not self.tasks:
            return "The skill's lift could not be measured."
        return (
            f"The skill's lift is {wording.points(self.gain)} points "
            f"(95% interval {wording.interval_in_points(self.interval)}): "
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
    lifts: tuple[Lift, ...] = ()
    """One for each model; `lift` is the first."""
    plan: Plan
    variants: tuple[VariantResult, ...]

    @property
    def exit_code(self) -> int:
        if self.regressed and not self.allow_regressions:
            return 2
        has_errors = any(variant.status == "error" for variant in self.variants)
        return int(has_errors or any(lift.errors for lift in self.lifts))

    @property
    def is_gated(self) -> bool:
        return any(variant.comparison for variant in self.variants)


def eval_view(report: EvalReport) -> Blocks:
    if not report.live:
        yield NOTHING_RAN
        return
    yield Heading(f"harness eval: {report.status}")
    for variant in report.variants:
        yield from _failures(variant)
    headings = ["harness", "score", "95% interval", "passed", "failed", "errors"]
    if report.is_gated:
        headings.append("against the baseline")
    yield Table(headings, [_score_row(variant)[: len(headings)] for variant in report.variants])
    for variant in report.variants:
        yield from _remarks(variant, allowed=report.allow_regressions)
    yield from _lifts(report.lifts)
    if report.model_graded:
        yield wording.graded_by(report.plan.judge)
    work = plural(report.total_rollouts, "rollout")
    if report.reruns:
        work += f" ({plural(report.reruns, 're-run')})"
    yield wording.spent(work, report.usage, report.plan, seconds=report.duration_seconds, cut_off=report.cut_off)


def _failures(variant: VariantResult) -> Blocks:
    broken = set(variant.regressions_vs_baseline)
    failed = [task for task in variant.tasks if task.status != "passed"]
    failed.sort(key=lambda task: (task.id not in broken, task.status))
    lines = []
    for task in failed:
        outcome = "broken" if task.id in broken else task.status
        lines.append(tasks.failure(f"{outcome}, {tasks.named(task.id, task.prompt)}", task.reason, task.output))
    if lines:
        yield Text(f"{plural(len(lines), 'task')} did not pass:", variant.harness)
        yield Items(lines, most=200)


def _score_row(variant: VariantResult) -> list[str]:
    score = interval = "-"
    if variant.interval and variant.passed + variant.failed:
        score = f"{variant.score:.0%}"
        interval = wording.interval(variant.interval)
    counts = map(str, (variant.passed, variant.failed, variant.errors))
    gain = wording.gain(variant.comparison) if variant.comparison else ""
    return [one_line(variant.harness, 72), score, interval, *counts, gain]


def _remarks(variant: VariantResult, *, allowed: bool) -> Blocks:
    name = variant.harness
    measured = variant.passed + variant.failed
    if variant.skill_never_loaded:
        yield Text(wording.NEVER_LOADED, name, "bad")
    if variant.errors and measured:
        errors = plural(variant.errors, "task")
        yield Text(f"{name}'s score leaves out {errors} in error, and is over the other {measured:,}.", tone="bad")
    elif variant.errors:
        yield Text(f"{name} has no score, since every task ended in an error.", tone="bad")
    if variant.triggering:
        yield Text(f"Triggering on {name}: {variant.triggering.summary}.")
    if totals := variant.comparison:
        passed = not variant.regressed and variant.status != "error"
        yield Text(variant.standing(allowed=allowed), tone="good" if passed else "bad")
        yield Text(listing(totals.fragile, 20), "fragile", "doubtful")
    yield Text(listing((totals or variant).flaky, 20), "flaky", "doubtful")


def _lifts(lifts: Sequence[Lift]) -> Blocks:
    if len(lifts) == 1:
        yield Text(lifts[0].summary)
        yield Text(listing(lifts[0].helped, 20), "better with it")
        yield Text(listing(lifts[0].hurt, 20), "worse with it")
    else:
        yield Table(["model", "with", "without", "lift (95% interval)", "the skill is"], list(map(_lift_row, lifts)))
    for lift in lifts:
        yield Text(lift.caveat, tone="doubtful")
        yield wording.not_measured(lift.errors)


def _lift_row(lift: Lift) -> list[str]:
    gain = f"{wording.points(lift.gain)} ({wording.interval_in_points(lift.interval)})"
    return [lift.model, f"{lift.with_skill:.0%}", f"{lift.without_skill:.0%}", gain, lift.need]
