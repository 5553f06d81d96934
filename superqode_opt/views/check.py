"""The results of `skillopt check`, whose fields are the keys of `--json`, and their views.

Only the views of a gate import those of tasks, so that a commit hook starts quickly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import listing, plural
from superqode_opt.core.usage import Usage
from superqode_opt.views import wording
from superqode_opt.views.blocks import NOTHING_RAN, Blocks, Details, Diff, Heading, Items, Notice, Table, Text, tone_of

if TYPE_CHECKING:
    from superqode_opt.gate.trial import Advice, Verdict
    from superqode_opt.runs.results import Fresh, Totals
    from superqode_opt.runs.rows import TaskRow
    from superqode_opt.views.advice import Untested

_ADVICE = {
    "adopt": "adopt the change",
    "trade": "weigh a trade, since the change both helps and harms",
    "measure": "measure more before you decide",
    "keep": "keep the old version",
}
_LET_THROUGH = Text("To let an untested change through, add --allow-untested.")
_GO_ON = Text("After an outage, run this command again. It goes on, and pays for no finished rollout twice.")


@dataclass(frozen=True, kw_only=True)
class CheckReport:
    schema_version: int = 1
    ok: bool = True
    errors: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    exceeded: tuple[str, ...] = ()
    """Bounds that only warn, since the edit is a person's."""
    new_skill: bool = False
    """The baseline's commit does not have it."""
    edit_hunks: int = 0
    max_edits: int
    changed_lines: int = 0
    candidate_bytes: int = 0
    tokens_before: int | None = None
    tokens_after: int | None = None
    """On each use of the skill."""
    tokens_counted: str = ""
    candidate_name: str
    diff: str = ""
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
    untested: "tuple[Untested, ...]" = ()
    """The parts of the change that no rollout saw. With all of it here, the verdict is `not checked`."""
    model: str | None = None
    """None where no gate was planned."""
    tasks_file: str = ""
    """Where one skill was gated alone."""
    trigger_sets: bool = False
    """It gates the library's trigger sets, and `skill` lists those whose description changed."""
    results: "tuple[CheckReport, ...]" = ()
    """With `--also-model`, one for each model."""

    @property
    def subject(self) -> str:
        return f"triggers after {self.skill}" if self.trigger_sets else self.skill

    @property
    def title(self) -> str:
        """Among several results."""
        return f"{self.subject} on {self.model}" if self.model else self.subject

    @property
    def result(self) -> str:
        """That of the gate or, where none ran, of the bounds."""
        if self.verdict == "not checked":
            return self.verdict
        if self.live and self.ok:
            return "passed"
        if self.live:
            return self.verdict or "error"
        if self.new_skill:
            return "new"
        if not self.ok:
            return "out of bounds"
        return "accepted with warnings" if self.exceeded else "within bounds"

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
        losses = []
        if self.removed:
            losses.append(f"it removes {listing(self.removed)}")
        if self.altered:
            losses.append(f"it drops or alters a check or the prompt of {listing(self.altered)}")
        return f"The change may weaken the {self.file} of {self.skill}: {'; '.join(losses)}."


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
    untested: "tuple[Untested, ...]" = ()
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
    def worst_first(self) -> list[CheckReport]:
        return sorted(self.results, key=lambda result: -result.exit_code)


def checks_view(reports: Sequence[CheckReport]) -> Blocks:
    for report in reports:
        yield from check_view(report)


def check_view(report: CheckReport) -> Blocks:
    if not report.live:
        yield Heading(f"{report.candidate_name}: {report.result}", "" if report.ok else "bad")
        yield Items(report.errors, "bad")
        lines = plural(report.changed_lines, "changed line")
        yield Text(f"{plural(report.edit_hunks, 'hunk')}, {lines}, {plural(report.candidate_bytes, 'byte')}.")
    elif report.results:
        for result in report.results:
            yield from _gate(result, result.title)
    else:
        yield from _gate(report, report.candidate_name)
    yield _changed_files(report)
    yield wording.tokens(report)
    yield from map(Notice, report.warnings)
    for bound in report.exceeded:
        yield Notice(f"{report.candidate_name}: {bound}")
    yield Details("The change", [Diff(report.diff), wording.tokens(report), Text(report.tokens_counted)])
    if report.plan and not report.live:
        yield NOTHING_RAN


def _changed_files(report: CheckReport) -> Text:
    return Text(listing(report.changed_files, 10), "Changed")


def _gate(report: CheckReport, title: str) -> Blocks:
    from superqode_opt.views import tasks
    from superqode_opt.views.advice import measuring

    is_untested = report.verdict == "not checked"
    heading = f"{title}: {report.result}"
    if report.result == "passed" and not report.regressions:  # Alone, the word reads as "its tasks pass".
        heading += ", since the change breaks nothing"
    yield Heading(heading, tone_of(report.result))
    yield _advice(report)
    for untested in report.untested:
        yield Text(untested.summary, tone="bad")
    if report.skill_never_loaded and all(task.after.status == "failed" for task in report.tasks):
        yield Text(wording.NEVER_LOADED, tone="bad")  # Otherwise it is the cause that is given above.
    if is_untested and not report.ok:
        yield _LET_THROUGH
    if report.advice and report.verdict and not is_untested:
        yield tasks.gain(report)
    yield from tasks.harm(report.tasks, 10)
    if _has_errors(report):
        yield _GO_ON
    yield from tasks.excused(report.tasks)
    if report.advice == "measure" and report.advice_command:
        yield measuring(report.advice_command)
    yield Details("The scores", [*tasks.scores_table(report), tasks.changes(report.tasks, 50)])
    yield wording.graded_by(report.plan.judge if report.plan else None)
    yield wording.spent(plural(report.total_rollouts, "rollout"), report.usage, report.plan, cut_off=report.cut_off)


def _advice(report: CheckReport) -> Text:
    if report.verdict == "not checked":
        advice = "test the change before you merge it. It is still in place, and no task that ran tested it."
        return Text(advice, "Advice", "doubtful")
    if report.advice is None:
        return Text(report.summary)
    advice = _ADVICE[report.advice]
    if report.advice == "keep" and report.ok:
        advice += ", unless you want the change for another reason"
    return Text(f"{advice}. {report.advice_reason}", "Advice", tone_of(report.advice))


def changes_view(report: ChangesReport) -> Blocks:
    from superqode_opt.views import tasks

    yield Heading(f"Changed skills: {report.result}", tone_of(report.result))
    yield Text(_what_changed(report))
    rows = [_row(result) for result in report.worst_first]
    yield Table(["skill", "model", "result", "before", "after", "broken"], rows, states=2, most=100)
    yield from map(Notice, _notes(report))
    for result in report.worst_first:
        if not result.ok and result.verdict != "not checked":  # The notes have said why.
            yield Heading(result.title)
            yield from list(tasks.harm(result.tasks)) or [Text(" ".join(result.errors), tone="bad")]
            yield _changed_files(result)
    if any(map(_has_errors, report.results)):
        yield _GO_ON
    if report.result == "not checked":
        yield _LET_THROUGH
    if report.exit_code == 1 and all(result.ok for result in report.results):
        yield Text("With --strict, weakened tasks fail the check.", tone="bad")
    if report.plan and report.live:
        yield wording.graded_by(report.plan.judge)
        work = plural(report.total_rollouts, "rollout")
        yield wording.spent(work, report.usage, report.plan, reused=report.cached_rollouts)
    elif report.plan:
        yield NOTHING_RAN


def _what_changed(report: ChangesReport) -> str:
    skills = {result.skill for result in report.results if not result.trigger_sets}
    changed = f"{plural(len(skills) + len(report.deleted), 'skill')} changed since {report.baseline}"
    if failed := [result.title for result in report.worst_first if not result.ok]:
        only_untested = all(result.ok or result.verdict == "not checked" for result in report.results)
        outcome = "could not be tested" if only_untested else "did not pass"
        return f"{changed}. These {outcome}: {listing(failed)}."
    if not report.live:
        return f"{changed}, and no gate ran."
    if report.untested:
        return f"{changed}. Nothing that was tested is broken, but not all was tested."
    return f"{changed}, and every gate passed."


def _notes(report: ChangesReport) -> list[str]:
    """What a reviewer should know, though no gate objects to it."""
    notes = [each.summary for each in report.weakened]
    if report.weakened and report.exit_code == 2:
        notes.append("The base's tasks run too. Where they are meant to change, add --accept-task-changes.")
    notes += [each.summary for each in report.untested]
    named = {each.skill for each in report.untested}
    if without_tasks := [name for name in report.without_tasks if name not in named]:
        notes.append(f"No tasks, so the instructions are not gated: {listing(without_tasks, 20)}.")
    if report.deleted:
        notes.append(f"Deleted: {listing(report.deleted, 20)}.")
    notes += report.warnings
    for result in report.results:
        notes += [f"{result.skill}: {bound}" for bound in result.exceeded]
        notes += result.warnings
    return list(dict.fromkeys(notes))


def _has_errors(report: CheckReport) -> bool:
    return any(task.change == "error" for task in report.tasks)


def _row(report: CheckReport) -> list[str]:
    result = report.result
    is_worse = any(totals and totals.worse for totals in (report.held_in, report.held_out))
    if result == "regressed" and not (report.regressions or is_worse):
        result = "unsettled"
    elif result in ("within bounds", "accepted with warnings"):
        result = "planned" if report.model else "no tasks"

    before = after = ""
    # Re-runs go to the tasks that fail, so those are the ones that an outage leaves out of a score.
    if report.tasks and not _has_errors(report):
        after = f"{fmean(task.after.pass_rate for task in report.tasks):.0%}"
        before = "not run"  # The old version runs only where the new one fails.
        if all(task.before.samples for task in report.tasks):
            before = f"{fmean(task.before.pass_rate for task in report.tasks):.0%}"
    return [report.subject, report.model or "", result, before, after, listing(report.regressions, 5)]
