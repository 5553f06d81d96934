"""`harness eval`: a scorecard for each spec and, with several, the gate."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from superqode_opt.commands.inputs import choose_files, read_skill
from superqode_opt.commands.lift import WITHOUT_SKILL, lift_notes, measure_lift
from superqode_opt.commands.options import EvalOptions
from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.experiment.opening import evaluating
from superqode_opt.experiment.plan import plan_comparison
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.statistics import wilson_interval
from superqode_opt.harness.harness import build_harness
from superqode_opt.harness.spec.loading import Spec, load_spec
from superqode_opt.harness.variants import Variant, Variants
from superqode_opt.reports.ci_files import ci_files
from superqode_opt.reports.documents import EvalReport, EvalStatus, TaskResult, VariantResult
from superqode_opt.runs.results import Side, Totals
from superqode_opt.runs.triggering import Triggering
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task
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
    skill = read_skill(options.skill, load_spec(first), options) if options.skill else None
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

    variants = _variants(specs, options, tasks)
    harnesses, names = [variant.harness for variant in variants.values()], list(variants)
    bare = {WITHOUT_SKILL: Variant(harnesses[0])} if options.without_skill else {}
    runner, warnings = (
        Variants(variants | bare),
        [*file.warnings, *starter_warnings(tasks), *(lift_notes(tasks) if bare else ())],
    )
    if options.allow_regressions and len(specs) == 1:
        warnings.append("--allow-regressions does nothing with one spec, since nothing is gated. Add --variant.")
    model = ", ".join(dict.fromkeys(harness.label for harness in harnesses))
    subject = f"harness {', '.join(names)}" + (", with and without the skill" if bare else "")
    plan, pots = plan_comparison(
        subject, model, runner, [*names, *bare], tasks, options, warnings, ungated=len(bare), found_files=files.found
    )
    monitor.planned(plan)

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
        plan=plan,
        variants=tuple(results),
    )
    if not options.live:
        return report

    with evaluating(runner, pots, options, monitor) as evaluator:
        evaluator.announce("measure")
        gate = Gate(evaluator, names[0], tasks, ("baseline",), "reruns")
        cards = gate.measure(*names, *bare)
        results[0] = _scored(results[0], cards[0], tasks)
        for index, name in enumerate(names[1:], start=1):
            evaluator.announce("gate")
            results[index] = _compared(results[index], gate.compare(name), tasks)
    for index, harness in enumerate(harnesses):
        results[index] = replace(results[index], triggering=Triggering.of(cards[index], tasks, harness.skill_name))
    return replace(
        _concluded(report, results),
        lift=measure_lift(cards[0], cards[-1], tasks) if bare else None,
        total_rollouts=evaluator.journal.paid.total(),
        reruns=evaluator.journal.paid["reruns"],
        usage=evaluator.journal.task_usage + evaluator.journal.judge_usage,
        duration_seconds=time.monotonic() - started,
    )


def _variants(specs: Sequence[Spec], options: EvalOptions, tasks: Sequence[Task]) -> dict[str, Variant]:
    """All are graded by the baseline's judge."""
    variants, judge, bounded = {}, None, options.max_cost is not None
    for name, spec in zip(_names(specs), specs, strict=True):
        skill = read_skill(options.skill, spec, options) if options.skill else None
        harness = build_harness(spec, options, skill=skill, bounded=bounded, tasks=tasks, judge=judge)
        variants[name], judge = Variant(harness, skill.text if skill else ""), harness.judge
    return variants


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
        tasks=tuple(rows),
    )


def _compared(result: VariantResult, comparison: Comparison, tasks: Sequence[Task]) -> VariantResult:
    scored, totals = _scored(result, comparison.candidate, tasks), Totals.of(comparison)
    return replace(
        scored,
        status="error" if totals.errors else scored.status,
        flaky=totals.flaky,
        delta_vs_baseline=totals.best_score - totals.baseline_score,
        regressions_vs_baseline=totals.broken,
        regressed=comparison.regressed,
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
