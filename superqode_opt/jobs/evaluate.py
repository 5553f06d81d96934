"""`harness eval`: a scorecard for each spec and, with several, the gate. A skill's lift informs, and gates nothing."""

import math
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from statistics import fmean

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.progress import Monitor
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question
from superqode_opt.gate.statistics import wilson_interval
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.measuring import Match, Measurements, Schedule, schedule
from superqode_opt.jobs.options import EvalOptions
from superqode_opt.jobs.project import Project, each_model, load_project, without_answers
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.runs.results import Totals, Triggering
from superqode_opt.runs.rows import Side, TaskRow, task_rows
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import Judged, needs_a_judge
from superqode_opt.tasks.task import Check, Task, require_checks, starter_warnings
from superqode_opt.tasks.tool_checks import SkillUsed
from superqode_opt.views.ci_files import ci_files
from superqode_opt.views.evaluation import EvalReport, EvalStatus, Lift, Need, TaskResult, VariantResult

_SMALL_LIFT = 0.05
_ENOUGH_LOADS = 0.5
"""Of the rollouts. With fewer, a lift near nothing is the description's doing and not the text's."""
_SAYS_IT_WAS_LOADED = re.compile(
    r"\b(?:read|load|open|invok|trigger|activat|consult|select)\w* (?:[\w`'\"/.-]+ ){0,4}?"
    r"[\w`'\"/.-]*(?:SKILL\.md|\bskill\b(?!'s|s))"
    r"|\b(?:skill|SKILL\.md)`? (?:\w+ ){0,2}?(?:read|loaded|invoked|trigger(?:ed|s)|activate[ds]|consulted|selected)\b"
    r"|\b(?:uses?|used|calls?|called) the [\w`'\"/-]+ (?:skill|tool `?Skill)\W*$",
    re.IGNORECASE,
)


def evaluate(options: EvalOptions, monitor: Monitor) -> EvalReport:
    started = time.monotonic()
    with ci_files("harness eval", options.root, options.junit, options.summary, options.page) as files:
        projects = _one_for_each_spec(options)
        task_file = projects[0].task_file
        tasks = projects[0].tasks
        grid = _arms(projects, options)
        bare = {row[0]: row[0].running(Snapshot()) for row in grid if options.without_skill}
        planned = _schedule(projects[0], grid, list(bare.values()), options)
        monitor.planned(planned.plan)
        measured = planned.run(monitor) if options.live else None
        results = [list(map(partial(_result, measured), row, projects)) for row in grid]
        report = EvalReport(
            tasks_file=str(task_file.path),
            split=options.split,
            task_count=len(tasks),
            split_counts={split: len(task_file.in_split(split)) for split in ("all", "held-in", "held-out")},
            live=options.live,
            status="skipped",
            baseline=grid[0][0].name,
            allow_regressions=options.allow_regressions,
            model_graded=tuple(task.id for task in tasks if needs_a_judge(task)),
            plan=planned.plan,
            variants=tuple(chain(*results)),
        )
        if measured:
            lifts = [measure_lift(measured.cards[arm], measured.cards[bare[arm]], tasks, arm.model) for arm in bare]
            report = replace(
                _concluded(report, results),
                total_rollouts=measured.total.rollouts,
                reruns=measured.journal.paid["reruns"],
                cut_off=measured.total.cut_off,
                usage=measured.total.usage,
                lift=lifts[0] if lifts else None,
                lifts=tuple(lifts),
                duration_seconds=time.monotonic() - started,
            )
        files.write_eval(report, _rows_for_the_page(grid, measured, tasks) if measured and options.page else {})
    return report


def _one_for_each_spec(options: EvalOptions) -> list[Project]:
    """The specs of the flags, and then those that the task file lists. Each finds the skill in its own way."""
    if options.without_skill and not options.skill:
        raise InputError("--without-skill measures what one skill adds. Name it with --skill.")
    first, *others = options.spec or (None,)
    skills = [read_skill(options.skill, options.root, skills_dir_of(first))] if options.skill else []
    baseline = load_project(options, first, *skills, split=options.split)

    paths = [*others, *options.variant]
    given = {path.resolve() for path in (baseline.spec_path, *paths) if path}
    paths += [path for path in baseline.task_file.variants if path.resolve() not in given]
    projects = [baseline]
    for path in paths:
        spec = load_spec(path)
        skills = [read_skill(options.skill, options.root, spec.context.skills_dir)] if options.skill else []
        projects.append(
            replace(baseline, spec=spec, spec_path=path, versions=without_answers(baseline.task_file, skills))
        )
    if len(projects) > 1 or options.without_skill:
        require_checks(baseline.task_file, baseline.tasks)
    return projects


def _arms(projects: Sequence[Project], options: EvalOptions) -> list[list[Arm]]:
    """For each model, an arm for each spec. The first of a row is its baseline, and all share one judge."""
    names: list[str] = []
    for position, project in enumerate(projects, start=1):
        name = project.spec.name
        if name in names:  # A variant is often a copy of the baseline, name and all.
            name = f"{name} ({position})"
        names.append(name)

    rows: dict[tuple[str, ...], list[Arm]] = {}
    first = None
    for flags in each_model(options):
        row = []
        for project, name in zip(projects, names, strict=True):
            harness = project.harness_on(flags, helpers_of=first)
            first = first or harness
            shown = f"{name} on {harness.label}" if rows else name
            row.append(Arm(harness, project.snapshot, shown, model=harness.label))
        rows.setdefault(tuple(arm.model for arm in row), row)
    return list(rows.values())


def _schedule(project: Project, grid: list[list[Arm]], bare: Sequence[Arm], options: EvalOptions) -> Schedule:
    tasks = project.tasks
    subject = f"harness {', '.join(arm.name for arm in grid[0])}"
    warnings = starter_warnings(tasks)
    if bare:
        subject += ", with and without the skill"
        warnings += lift_notes(tasks)
    if options.confirm_rollouts is not None:
        warnings.append("--confirm-rollouts does nothing here, since no gain is confirmed. `skillopt check` does that.")
    if options.allow_regressions and len(grid[0]) == 1:
        warnings.append("--allow-regressions does nothing with one spec, since nothing is gated. Add --variant.")

    # A variant is reported as regressed even where that is allowed, which only changes the exit code.
    question = Question(tasks, reworded=bool(options.skill))
    matches = [Match(row[0], variant, question) for row in grid for variant in row[1:]]
    scored = dict.fromkeys(chain(*grid, bare), tasks)
    return schedule(subject, options, [project], scored=scored, matches=matches, warnings=warnings)


def _result(measured: Measurements | None, arm: Arm, project: Project) -> VariantResult:
    tasks = project.tasks
    spec = str(project.spec_path) if project.spec_path else None
    named = partial(VariantResult, harness=arm.name, spec=spec, model=arm.model)
    if measured is None:
        skipped = tuple(TaskResult(task.id, task.split, "skipped") for task in tasks)
        return named(status="skipped", skipped=len(tasks), tasks=skipped)

    trial = next((trial for match, trial in measured.trials.items() if match.candidate is arm), None)
    card = trial.comparison.candidate if trial else measured.cards[arm]
    rows = [_row(card, task) for task in tasks]
    counts = Counter(row.status for row in rows)
    status: EvalStatus = "failed" if counts["failed"] else "passed"
    result = named(
        status="error" if counts["error"] else status,
        score=card.score,
        interval=wilson_interval(card.score, len(rows) - counts["error"]),
        passed=counts["passed"],
        failed=counts["failed"],
        errors=counts["error"],
        usage=Usage.total(row.usage for row in rows),
        flaky=card.flaky,
        triggering=Triggering.of(measured.cards[arm], tasks, project.skill.name if project.versions else None),
        skill_never_loaded=card.skill_never_loaded,
        tasks=tuple(rows),
    )
    if trial is None:
        return result
    totals = Totals.of(trial.comparison)
    return replace(
        result,
        status="error" if totals.errors else result.status,
        flaky=totals.flaky,
        delta_vs_baseline=totals.best_score - totals.baseline_score,
        regressions_vs_baseline=totals.broken,
        regressed=trial.verdict == "regressed",
        comparison=totals,
    )


def _row(card: Scorecard, task: Task) -> TaskResult:
    side = Side.of(card, task.id)
    usage = Usage.total(outcome.usage for outcome in card.samples[task.id])
    return TaskResult(
        task.id, task.split, side.status, side.score, side.reason, usage, side.pass_rate, side.output, task.prompt
    )


def _concluded(report: EvalReport, results: Sequence[Sequence[VariantResult]]) -> EvalReport:
    """The best spec is the one that scores highest on the first model, of those that hold on every model."""

    def holds(result: VariantResult) -> bool:
        return result.status != "error" and (report.allow_regressions or not result.regressed)

    eligible = [column[0] for column in zip(*results, strict=True) if all(map(holds, column))]
    best = max(eligible, key=lambda result: result.score, default=None)
    report = replace(report, best=best.harness if best else None)
    if regressed := tuple(result.harness for result in report.variants if result.regressed):
        return replace(report, status="regressed", regressed=True, regressed_variants=regressed)
    if best is None or any(result.status == "error" for result in report.variants):
        return replace(report, status="error")
    return replace(report, status=best.status)


def _rows_for_the_page(
    grid: list[list[Arm]], measured: Measurements, tasks: Sequence[Task]
) -> dict[str, Sequence[TaskRow]]:
    """Each variant against its baseline or, where there is none, each harness against itself."""
    comparisons = {match.candidate: trial.comparison for match, trial in measured.trials.items()}
    if not comparisons:
        comparisons = {arm: Comparison(measured.cards[arm], measured.cards[arm]) for arm, *_ in grid}
    return {arm.name: task_rows(comparison, tasks) for arm, comparison in comparisons.items()}


def lift_notes(tasks: Sequence[Task]) -> list[str]:
    """An absent skill is never loaded, so counting the checks that ask for that would give any skill a lift."""
    if not any(map(_checks_work, tasks)):
        raise InputError("These tasks only ask which skill is loaded, so they show no lift. Leave out --without-skill.")
    if any(_asks_for_loading(check) for task in tasks for check in task.checks):
        return ["The lift leaves out skill_used checks, and statements that the skill was loaded."]
    return []


def measure_lift(with_skill: Scorecard, without: Scorecard, tasks: Sequence[Task], model: str = "") -> Lift:
    errors = {}
    before = {}
    after = {}
    for task in filter(_checks_work, tasks):
        failing = [card for card in (with_skill, without) if card.status(task.id) == "error"]
        if failing:
            errors[task.id] = failing[-1].typical(task.id).reason
        else:
            before[task.id] = tuple(_on_its_work(outcome, task) for outcome in without.samples[task.id])
            after[task.id] = tuple(_on_its_work(outcome, task) for outcome in with_skill.samples[task.id])
    comparison = Comparison(Scorecard(before), Scorecard(after), {})
    totals = Totals.of(comparison)
    loads = [outcome.skill_loaded for outcome in chain(*after.values()) if outcome.skill_loaded is not None]
    loaded = fmean(loads) if loads else None
    return Lift(
        tasks=totals.tasks,
        with_skill=totals.best_score,
        without_skill=totals.baseline_score,
        gain=totals.best_score - totals.baseline_score,
        interval=totals.gain_interval,
        p_value=totals.p_value,
        helped=tuple(task_id for task_id, gain in comparison.differences.items() if gain > 0),
        hurt=tuple(task_id for task_id, gain in comparison.differences.items() if gain < 0),
        errors=errors,
        model=model,
        need=_need(totals, loaded),
        loaded=loaded,
    )


def _need(totals: Totals, loaded: float | None) -> Need:
    low, high = totals.gain_interval
    if not totals.tasks:
        return "not shown"
    if low > 0:
        return "needed"
    if loaded is not None and loaded < _ENOUGH_LOADS:
        return "not checked"
    if totals.baseline_score == 1 or high <= _SMALL_LIFT:
        return "not needed"
    return "not shown"


def _asks_for_loading(check: Check) -> bool:
    if isinstance(check, Judged):
        return bool(_SAYS_IT_WAS_LOADED.search(check.statement))
    return isinstance(check, SkillUsed)


def _checks_work(task: Task) -> bool:
    return not all(map(_asks_for_loading, task.checks))


def _on_its_work(outcome: Outcome, task: Task) -> Outcome:
    """The harness's own checks follow the task's, and are all on the work."""
    left_out = {place for place, check in enumerate(task.checks) if _asks_for_loading(check)}
    checks = tuple(result for place, result in enumerate(outcome.checks) if place not in left_out)
    earned = math.fsum(result.weight for result in checks if result.passed)
    return replace(
        outcome,
        status="passed" if all(result.passed for result in checks) else "failed",
        score=earned / math.fsum(result.weight for result in checks),
        checks=checks,
    )
