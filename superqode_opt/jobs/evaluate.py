"""`harness eval`: a scorecard for each spec and, with several, the gate."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.plan import design_comparison
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.gate.statistics import wilson_interval
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.spec.loading import Spec, load_spec
from superqode_opt.jobs.inputs import choose_files, on_model, without_answers
from superqode_opt.jobs.lift import lift_notes, measure_lift
from superqode_opt.jobs.options import EvalOptions
from superqode_opt.jobs.running import open_experiment
from superqode_opt.jobs.skills import read_skill
from superqode_opt.runs.results import Side, Totals
from superqode_opt.runs.triggering import Triggering
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.tasks.usable import require_checks, starter_warnings, tasks_in
from superqode_opt.views.ci_files import ci_files
from superqode_opt.views.documents import EvalReport, EvalStatus, TaskResult, VariantResult


def evaluate(options: EvalOptions, monitor: Monitor) -> EvalReport:
    with ci_files("harness eval", options.junit, options.summary) as files:
        report = _evaluate(options, monitor)
        files.write_eval(report)
    return report


def _evaluate(options: EvalOptions, monitor: Monitor) -> EvalReport:
    started = time.monotonic()
    if options.without_skill and not options.skill:
        raise InputError("--without-skill measures what one skill adds. Name it with --skill.")
    first = options.spec[0] if options.spec else None
    skill = read_skill(options.skill, options.root, load_spec(first).context.skills_dir) if options.skill else None
    files = choose_files(first, options, skill)
    others = [*options.spec[1:], *options.variant]
    paths, specs = [files.spec_path, *others], [files.spec, *map(load_spec, others)]
    file = files.read_tasks()
    given = {path.resolve() for path in paths if path}
    listed = [path for path in file.variants if path.resolve() not in given]
    paths, specs = [*paths, *listed], [*specs, *map(load_spec, listed)]
    tasks = tasks_in(file, options.split)
    if len(specs) > 1 or options.without_skill:
        require_checks(file, tasks)

    names = _names(specs)
    models = _on_each_model(specs, names, options, file, tasks)
    rows = [each for model in models for each in model]
    bare = [replace(model[0].arm, snapshot=Snapshot()) for model in models if options.without_skill]
    warnings = [*file.warnings, *starter_warnings(tasks), *(lift_notes(tasks) if bare else ())]
    if options.confirm_rollouts is not None:
        warnings.append("--confirm-rollouts does nothing here, since no gain is confirmed. `skillopt check` does that.")
    if options.allow_regressions and len(specs) == 1:
        warnings.append("--allow-regressions does nothing with one spec, since nothing is gated. Add --variant.")
    labels = ", ".join(dict.fromkeys(row.harness.label for row in rows))
    subject = f"harness {', '.join(names)}" + (", with and without the skill" if bare else "")
    arms, ungated = [*(row.arm for row in rows), *bare], len(bare) + len(models) - 1
    design = design_comparison(
        subject, labels, arms, tasks, options, warnings, ungated=ungated, found_files=files.found
    )
    monitor.planned(design.plan)

    skipped = () if options.live else tuple(TaskResult(task.id, task.split, "skipped") for task in tasks)
    results = {
        row: VariantResult(
            harness=row.arm.name,
            spec=str(path) if path else None,
            model=row.harness.label,
            status="skipped",
            skipped=len(skipped),
            tasks=skipped,
        )
        for row, path in zip(rows, paths * len(models), strict=True)
    }
    report = EvalReport(
        tasks_file=str(file.path),
        split=options.split,
        task_count=len(tasks),
        split_counts={"all": len(file.tasks), "held-in": 0, "held-out": 0} | Counter(task.split for task in file.tasks),
        live=options.live,
        status="skipped",
        baseline=names[0],
        allow_regressions=options.allow_regressions,
        model_graded=tuple(task.id for task in tasks if statements_of(task)),
        plan=design.plan,
        variants=tuple(results.values()),
    )
    if not options.live:
        return report

    gated = [(model[0], each) for model in models for each in model[1:]]
    with open_experiment(design, options, monitor) as experiment:
        experiment.announce("measure")
        cards = dict(zip(design.arms, experiment.measure(design.arms, tasks), strict=True))
        for first_row in (model[0] for model in models):
            results[first_row] = _scored(results[first_row], cards[first_row.arm], tasks)
        for done, (baseline, row) in enumerate(gated):
            experiment.announce("gate")
            # A variant is reported as regressed even where that is allowed, which only changes the exit code.
            question = Question(tasks, reworded=bool(options.skill), comparisons=len(gated))
            decision = experiment.compare(baseline.arm, row.arm, question, sharing=len(gated) - done)
            results[row] = _compared(results[row], decision, tasks)
    for row in rows:
        results[row] = replace(results[row], triggering=Triggering.of(cards[row.arm], tasks, row.harness.skill_name))
    lifts = tuple(
        measure_lift(cards[model[0].arm], cards[without], tasks, model[0].harness.label)
        for model, without in zip(models, bare, strict=False)
    )
    return replace(
        _concluded(report, [[results[row] for row in model] for model in models]),
        lift=lifts[0] if lifts else None,
        lifts=lifts,
        total_rollouts=experiment.journal.paid.total(),
        reruns=experiment.journal.paid["reruns"],
        cut_off=experiment.journal.cut_off,
        usage=experiment.journal.task_usage + experiment.journal.judge_usage,
        duration_seconds=time.monotonic() - started,
    )


@dataclass(frozen=True, eq=False)
class _Row:
    harness: Harness
    arm: Arm


def _on_each_model(
    specs: Sequence[Spec], names: Sequence[str], options: EvalOptions, file: TaskFile, tasks: Sequence[Task]
) -> list[list[_Row]]:
    """For each model, each spec with the skill as it finds it. All share the baseline's judge and played user."""
    skills: list[Skill | None] = [None] * len(specs)
    if options.skill:
        found = (read_skill(options.skill, options.root, spec.context.skills_dir) for spec in specs)
        skills = [without_answers(file, skill)[0] for skill in found]
    models: dict[tuple[str, ...], list[_Row]] = {}
    judge, player, bounded = None, None, options.max_cost is not None
    for flags in (options, *(on_model(options, name) for name in options.also_model)):
        rows = []
        for spec, name, skill in zip(specs, names, skills, strict=True):
            harness = build_harness(spec, flags, skill=skill, bounded=bounded, tasks=tasks, judge=judge, player=player)
            judge, player = harness.judge, harness.player
            shown = f"{name} on {harness.label}" if models else name
            rows.append(_Row(harness, Arm(harness, skill.snapshot if skill else Snapshot(), shown)))
        models.setdefault(tuple(row.harness.label for row in rows), rows)
    return list(models.values())


def _names(specs: Sequence[Spec]) -> list[str]:
    """A variant is often a copy of the baseline, name and all."""
    names: list[str] = []
    for position, spec in enumerate(specs, start=1):
        names.append(f"{spec.name} ({position})" if spec.name in names else spec.name)
    return names


def _scored(result: VariantResult, card: Scorecard, tasks: Sequence[Task]) -> VariantResult:
    rows = []
    for task in tasks:
        side, usage = Side.of(card, task.id), Usage.total(outcome.usage for outcome in card.samples[task.id])
        rows.append(
            TaskResult(
                task.id,
                task.split,
                side.status,
                side.score,
                side.reason,
                usage,
                side.pass_rate,
                side.output,
                task.prompt,
            )
        )
    counts, score = Counter(row.status for row in rows), card.score
    status: EvalStatus = "error" if counts["error"] else "failed" if counts["failed"] else "passed"
    return replace(
        result,
        status=status,
        score=score,
        interval=wilson_interval(score, len(rows) - counts["error"]),
        passed=counts["passed"],
        failed=counts["failed"],
        errors=counts["error"],
        usage=Usage.total(row.usage for row in rows),
        flaky=card.flaky,
        skill_never_loaded=card.skill_never_loaded,
        tasks=tuple(rows),
    )


def _compared(result: VariantResult, decision: Decision, tasks: Sequence[Task]) -> VariantResult:
    comparison = decision.comparison
    scored, totals = _scored(result, comparison.candidate, tasks), Totals.of(comparison)
    return replace(
        scored,
        status="error" if totals.errors else scored.status,
        flaky=totals.flaky,
        delta_vs_baseline=totals.best_score - totals.baseline_score,
        regressions_vs_baseline=totals.broken,
        regressed=decision.verdict == "regressed",
        comparison=totals,
    )


def _concluded(report: EvalReport, models: Sequence[Sequence[VariantResult]]) -> EvalReport:
    """The best spec is the one that scores highest on the first model, of those that hold on every model."""

    def holds(result: VariantResult) -> bool:
        return result.status != "error" and (report.allow_regressions or not result.regressed)

    results = [result for model in models for result in model]
    regressed = tuple(result.harness for result in results if result.regressed)
    eligible = [spec[0] for spec in zip(*models, strict=True) if all(map(holds, spec))]
    best = max(eligible, key=lambda result: result.score, default=None)
    errors = any(result.status == "error" for result in results)
    return replace(
        report,
        status="regressed" if regressed else "error" if errors or best is None else best.status,
        best=best.harness if best else None,
        regressed=bool(regressed),
        regressed_variants=regressed,
        variants=tuple(results),
    )
