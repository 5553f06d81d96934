"""What `harness eval` and `skillopt check` report. Their fields are the keys of `--json`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, plural
from superqode_opt.core.usage import Usage
from superqode_opt.runs.results import Triggering
from superqode_opt.views import sizes
from superqode_opt.views.untested import Untested

if TYPE_CHECKING:
    from superqode_opt.gate.trial import Advice, Verdict
    from superqode_opt.runs.results import Fresh, Interval, Totals
    from superqode_opt.runs.rows import TaskRow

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
    def row(self) -> tuple[str, ...]:
        """Model, with the skill, without it, the lift with its interval, and the need."""
        low, high = (f"{100 * end:+.0f}" for end in self.interval)
        lift = f"{100 * self.gain:+.0f} ({low} to {high})"
        return self.model, f"{self.with_skill:.0%}", f"{self.without_skill:.0%}", lift, self.need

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
    lifts: tuple[Lift, ...] = ()
    """One for each model; `lift` is the first."""
    plan: Plan
    variants: tuple[VariantResult, ...]

    @property
    def exit_code(self) -> int:
        if self.regressed and not self.allow_regressions:
            return 2
        return int(
            any(variant.status == "error" for variant in self.variants) or any(lift.errors for lift in self.lifts)
        )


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
    tokens_before: int | None = None
    tokens_after: int | None = None
    """On each use of the skill."""
    tokens_counted: str = ""
    candidate_name: str
    diff: str
    changed_files: tuple[str, ...] = ()
    """Empty where only the main file changed."""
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
    skill_never_loaded: bool = False
    advice: "Advice | None" = None
    advice_reason: str = ""
    advice_command: str | None = None
    fresh: "Fresh | None" = None
    """The gain on the user's own tasks, where the held-out ones were too few."""
    fragile: tuple[str, ...] = ()
    skill: str = ""
    main_file: str = "SKILL.md"
    untested: tuple[Untested, ...] = ()
    """The parts of the change that no rollout saw. With all of it here, the verdict is `not checked`."""
    model: str | None = None
    """None where no gate was planned."""
    tasks_file: str = ""
    """Where one skill was gated alone."""
    trigger_sets: bool = False
    """It gates the library's trigger sets, and `skill` lists those whose description changed."""
    results: "tuple[CheckReport, ...]" = ()
    """With `--also-model`, one for each model."""

    @classmethod
    def of_trigger_sets(cls, names: str, max_edits: int) -> "CheckReport":
        return cls(
            ok=True,
            errors=(),
            warnings=(),
            edit_hunks=0,
            max_edits=max_edits,
            changed_lines=0,
            candidate_bytes=0,
            candidate_name=names,
            diff="",
            skill=names,
            trigger_sets=True,
        )

    @property
    def subject(self) -> str:
        return f"triggers after {self.skill}" if self.trigger_sets else self.skill

    @property
    def title(self) -> str:
        """Among several results."""
        return f"{self.subject} on {self.model}" if self.model else self.subject

    @property
    def result(self) -> str:
        """Of the gate, for a heading."""
        if self.ok and self.verdict != "not checked":
            return "passed"
        return self.verdict or "error"

    @property
    def standing(self) -> str:
        """Of the bounds alone."""
        if self.new_skill:
            return "new"
        if not self.ok:
            return "out of bounds"
        return "accepted with warnings" if self.exceeded else "within bounds"

    @property
    def tokens(self) -> str:
        return sizes.tokens(self)

    @property
    def size(self) -> str:
        counts = {"hunk": self.edit_hunks, "changed line": self.changed_lines, "byte": self.candidate_bytes}
        return ", ".join(plural(count, noun) for noun, count in counts.items())

    @property
    def files(self) -> str:
        return f"Changed: {listing(self.changed_files, 10)}." if self.changed_files else ""

    @property
    def exit_code(self) -> int:
        return 2 if self.verdict == "regressed" else int(not self.ok)


@dataclass(frozen=True, slots=True)
class Weakening:
    skill: str
    file: Literal["tasks", "trigger set"]
    removed: tuple[str, ...]
    altered: tuple[str, ...]
    """Their prompt was changed, or a check was changed or taken out."""

    @property
    def summary(self) -> str:
        parts = {"removes": self.removed, "drops or alters a check or the prompt of": self.altered}
        losses = "; it ".join(f"{verb} {listing(task_ids)}" for verb, task_ids in parts.items() if task_ids)
        return f"The change may weaken the {self.file} of {self.skill}: it {losses}."


@dataclass(frozen=True, kw_only=True)
class ChangesReport:
    """Of `skillopt check --changed`."""

    schema_version: int = 1
    ok: bool = True
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    baseline: str
    live: bool = False
    """A gate ran."""
    plan: Plan | None = None
    """None where there is nothing to gate."""
    results: tuple[CheckReport, ...]
    """One for each changed skill and model, and one for the trigger sets on each model."""
    without_tasks: tuple[str, ...]
    deleted: tuple[str, ...]
    weakened: tuple[Weakening, ...]
    strict: bool = False
    """Weakened tasks fail the check."""
    untested: tuple[Untested, ...] = ()
    total_rollouts: int = 0
    cached_rollouts: int = 0
    usage: Usage = Usage()  # noqa: RUF009 (frozen)

    @property
    def exit_code(self) -> int:
        return max([int(not self.ok), *(result.exit_code for result in self.results)])

    @property
    def result(self) -> str:
        verdicts = {row.verdict for row in self.results if not row.ok}
        if self.exit_code == 2:
            return "regressed"
        if self.exit_code == 1:
            return "not checked" if verdicts == {"not checked"} else "error"
        return "planned" if self.plan and not self.live else "passed"

    @property
    def summary(self) -> str:
        skills = plural(len({row.skill for row in self.results if not row.trigger_sets}) + len(self.deleted), "skill")
        if failed := [row.title for row in self.worst_first if not row.ok]:
            return f"{skills} changed since {self.baseline}. These did not pass: {listing(failed)}."
        if self.live and self.untested:
            return f"{skills} changed since {self.baseline}. Nothing that was tested is broken, but not all was tested."
        if self.live:
            return f"{skills} changed since {self.baseline}, and every gate passed."
        return f"{skills} changed since {self.baseline}, and no gate ran."

    @property
    def spend(self) -> str:
        from superqode_opt.views.spending import tokens_and_cost

        cached = f" The cache gave {self.cached_rollouts:,} more." if self.cached_rollouts else ""
        return f"{plural(self.total_rollouts, 'rollout')}, {tokens_and_cost(self.usage, self.usage.cost)}.{cached}"

    @property
    def notes(self) -> list[str]:
        """What a reviewer should know, though no gate objects to it."""
        notes = [each.summary for each in self.weakened]
        if self.weakened and self.exit_code == 2:
            notes.append("The base's tasks run too. Where they are meant to change, add --accept-task-changes.")
        notes += [each.summary for each in self.untested]
        named = {each.skill for each in self.untested}
        if without_tasks := [name for name in self.without_tasks if name not in named]:
            notes.append(f"No tasks, so the instructions are not gated: {listing(without_tasks, 20)}.")
        if self.deleted:
            notes.append(f"Deleted: {listing(self.deleted, 20)}.")
        bounds = dict.fromkeys(f"{row.skill}: {bound}" for row in self.results for bound in row.exceeded)
        return [*notes, *self.warnings, *bounds, *dict.fromkeys(text for row in self.results for text in row.warnings)]

    @property
    def worst_first(self) -> list[CheckReport]:
        return sorted(self.results, key=lambda result: -result.exit_code)

    @property
    def table(self) -> list[tuple[str, ...]]:
        """Skill, model, result, the shares passed before and after, and the broken tasks."""
        return [
            (row.subject, row.model or "", self._standing(row), *_shares(row), listing(row.regressions, 5))
            for row in self.worst_first
        ]

    def _standing(self, row: CheckReport) -> str:
        if row.verdict == "not checked":
            return row.verdict
        if row.live:
            splits = [totals for totals in (row.held_in, row.held_out) if totals]
            confirmed = row.verdict != "regressed" or any(totals.broken or totals.worse for totals in splits)
            return row.result if row.ok or confirmed else "unsettled"
        if not row.ok or row.new_skill:
            return row.standing
        return "planned" if row.model else "no tasks"


def _shares(row: CheckReport) -> tuple[str, str]:
    totals = [each for each in (row.held_in, row.held_out) if each]
    if not (count := sum(each.tasks for each in totals)):
        rates = [task.after.pass_rate for task in row.tasks]  # A pass needs no score of the baseline.
        return "", f"{sum(rates) / len(rates):.0%}" if rates else ""
    before = sum(each.baseline_score * each.tasks for each in totals) / count
    after = sum(each.best_score * each.tasks for each in totals) / count
    return f"{before:.0%}", f"{after:.0%}"
