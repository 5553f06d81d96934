"""`harness eval`: a scorecard for each spec and, with several, the gate."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.commands.inputs import choose_files, without_answers
from superqode_opt.commands.lift import lift_notes, measure_lift
from superqode_opt.commands.options import EvalOptions
from superqode_opt.commands.running import open_experiment
from superqode_opt.commands.skills import read_skill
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
from superqode_opt.reports.ci_files import ci_files
from superqode_opt.reports.documents import EvalReport, EvalStatus, TaskResult, VariantResult
from superqode_opt.runs.results import Side, Totals
from superqode_opt.runs.triggering import Triggering
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.tasks.usable import require_checks, starter_warnings, tasks_in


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
    harnesses, snapshots = _harnesses(specs, options, file, tasks)
    arms = list(map(Arm, harnesses, snapshots, names))
    bare = [Arm(harnesses[0], Snapshot(), names[0])] if options.without_skill else []
    warnings = [*file.warnings, *starter_warnings(tasks), *(lift_notes(tasks) if bare else ())]
    if options.confirm_rollouts is not None:
        warnings.append("--confirm-rollouts does nothing here, since no gain is confirmed. `skillopt check` does that.")
    if options.allow_regressions and len(specs) == 1:
        warnings.append("--allow-regressions does nothing with one spec, since nothing is gated. Add --variant.")
    model = ", ".join(dict.fromkeys(harness.label for harness in harnesses))
    subject = f"harness {', '.join(names)}" + (", with and without the skill" if bare else "")
    design = design_comparison(
        subject, model, [*arms, *bare], tasks, options, warnings, ungated=len(bare), found_files=files.found
    )
    monitor.planned(design.plan)

    skipped = () if options.live else tuple(TaskResult(task.id, task.split, "skipped") for task in tasks)
    results = [
        VariantResult(
            harness=name,
            spec=str(path) if path else None,
            model=harness.label,
            status="skipped",
            skipped=len(skipped),
            tasks=skipped,
        )
        for name, path, harness in zip(names, paths, harnesses, strict=True)
    ]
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
        variants=tuple(results),
    )
    if not options.live:
        return report

    with open_experiment(design, options, monitor) as experiment:
        experiment.announce("measure")
        cards = experiment.measure(design.arms, tasks)
        results[0] = _scored(results[0], cards[0], tasks)
        for index, arm in enumerate(arms[1:], start=1):
            experiment.announce("gate")
            # A variant is reported as regressed even where that is allowed, which only changes the exit code.
            question = Question(tasks, reworded=bool(options.skill), comparisons=len(arms) - 1)
            decision = experiment.compare(arms[0], arm, question, sharing=len(arms) - index)
            results[index] = _compared(results[index], decision, tasks)
    for index, harness in enumerate(harnesses):
        results[index] = replace(results[index], triggering=Triggering.of(cards[index], tasks, harness.skill_name))
    return replace(
        _concluded(report, results),
        lift=measure_lift(cards[0], cards[-1], tasks) if bare else None,
        total_rollouts=experiment.journal.paid.total(),
        reruns=experiment.journal.paid["reruns"],
        cut_off=experiment.journal.cut_off,
        usage=experiment.journal.task_usage + experiment.journal.judge_usage,
        duration_seconds=time.monotonic() - started,
    )


def _harnesses(
    specs: Sequence[Spec], options: EvalOptions, file: TaskFile, tasks: Sequence[Task]
) -> tuple[list[Harness], list[Snapshot]]:
    """Each with the skill as its spec finds it. All share the baseline's judge and played user."""
    harnesses: list[Harness] = []
    snapshots, bounded = [], options.max_cost is not None
    for spec in specs:
        skill = None
        judge, player = (harnesses[0].judge, harnesses[0].player) if harnesses else (None, None)
        if options.skill:
            (skill,) = without_answers(file, read_skill(options.skill, options.root, spec.context.skills_dir))
        harnesses.append(
            build_harness(spec, options, skill=skill, bounded=bounded, tasks=tasks, judge=judge, player=player)
        )
        snapshots.append(skill.snapshot if skill else Snapshot())
    return harnesses, snapshots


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
            TaskResult(task.id, task.split, side.status, side.score, side.reason, usage, side.pass_rate, side.output)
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


def _concluded(report: EvalReport, results: Sequence[VariantResult]) -> EvalReport:
    regressed = tuple(result.harness for result in results if result.regressed)
    eligible = [r for r in results if r.status != "error" and (report.allow_regressions or not r.regressed)]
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
