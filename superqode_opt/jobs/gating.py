"""The live half of `skillopt check`: two versions of a skill, as a question for the gate and then as a report."""

from collections.abc import Collection
from dataclasses import fields, replace

from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import command_line, listing
from superqode_opt.experiment.plan import confirm_pool
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Question
from superqode_opt.gate.objective import Objective, fewer_tokens
from superqode_opt.gate.witness import Witness
from superqode_opt.harness.harness import Harness
from superqode_opt.jobs.measuring import Match, Measurements, on_each_model, schedule
from superqode_opt.jobs.options import USUAL_MARGIN, CheckOptions
from superqode_opt.jobs.project import Project, draft_command, load_project
from superqode_opt.jobs.stages import with_untested_cuts
from superqode_opt.runs.results import Fresh, split_totals
from superqode_opt.runs.rows import task_rows
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill import git
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.task import require_checks
from superqode_opt.views import wording
from superqode_opt.views.advice import NOTHING_TESTED, GoingOn, advise, untested_in, with_causes
from superqode_opt.views.check import CheckReport


def objective_of(project: Project, margin: float) -> Objective:
    """A candidate that is shorter is better too where its loss is under the margin."""
    baseline, candidate = project.versions
    count = project.harness.token_count
    if count.of(candidate.snapshot) < count.of(baseline.snapshot):
        return fewer_tokens(margin, or_a_gain=True)
    return Objective()


def matches_of(
    project: Project, baseline: Skill, candidate: Skill, *, confirm: bool = False, examples: Collection[str] = ()
) -> list[Match]:
    """One for each model."""
    require_checks(project.task_file, project.tasks)
    question = Question(
        project.tasks,
        objective_of(project, USUAL_MARGIN) if confirm else Objective(),
        allow_regressions=project.options.allow_regressions,
        examples=examples,
        confirm=confirm,
        reworded=True,
    )
    return on_each_model(project, baseline.snapshot, candidate.snapshot, question)


def gate_one_skill(
    report: CheckReport, baseline: Skill, candidate: Skill, options: CheckOptions, monitor: Monitor
) -> CheckReport:
    """With several models, it is the report of the one that did worst, and holds them all."""
    project = load_project(options, options.harness, baseline, candidate, split=options.split)
    matches = matches_of(project, *project.versions, confirm=True)
    planned = schedule(f"skill {baseline.name}", options, [project], matches=matches)
    monitor.planned(planned.plan)
    report = replace(report, plan=planned.plan, tasks_file=str(project.task_file.path))
    if not options.live:
        return _with_cuts(_with_size(report, matches[0]), matches[0])

    measured = planned.run(monitor)
    live = candidate if options.baseline.startswith(git.PREFIX) else baseline
    results = [with_result(report, match, measured, options) for match in matches]
    if results[0].exit_code == max(result.exit_code for result in results):
        results[0] = _with_advice(results[0], matches[0], measured, options, draft_command(live, options))
    worst = max(results, key=lambda result: result.exit_code)
    if len(results) == 1:
        return worst

    errors = []
    for result in results:
        errors += [f"On {result.model}: {error}" for error in result.errors]
    return replace(
        worst,
        errors=tuple(errors),
        untested=tuple(dict.fromkeys(each for result in results for each in result.untested)),
        total_rollouts=measured.total.rollouts,
        usage=measured.total.usage,
        cut_off=measured.total.cut_off,
        results=tuple(results),
    )


def _with_advice(
    report: CheckReport, match: Match, measured: Measurements, options: CheckOptions, draft: str | None
) -> CheckReport:
    assert report.plan
    trial = measured.trials[match]
    if not options.cut_untested:
        trial = with_untested_cuts(trial, match.baseline.snapshot)
    more = GoingOn.doubled(confirm_pool(match.question.tasks, options))
    going_on = GoingOn(
        _again(options),
        _again(options, confirm_rollouts=more, max_rollouts=None),
        measured.total.rollouts + more,
        report.plan,
        draft,
    )
    if trial.verdict == "not checked":
        return report
    reason, command = advise(trial, report.held_out, going_on)
    if trial.decision.loss:
        reason = f"{wording.saving(report)} {reason}"
    return replace(report, verdict=trial.verdict, advice=trial.advice, advice_reason=reason, advice_command=command)


def _again(options: CheckOptions, **instead: object) -> str:
    """This command, with the flags that were given."""
    given = {}
    for field in fields(options):
        if (value := getattr(options, field.name)) != field.default:
            given[field.name] = value
    return command_line("skillopt", "check", **given | instead)


def _with_size(report: CheckReport, match: Match, comparison: Comparison | None = None) -> CheckReport:
    """With the tokens as this harness takes them."""
    harness = match.candidate.runner
    if report.trigger_sets or not isinstance(harness, Harness):
        return report
    old = match.baseline.snapshot
    new = match.candidate.snapshot
    return replace(
        report,
        tokens_before=harness.token_count.of(old),
        tokens_after=harness.token_count.of(new),
        tokens_counted=wording.counted(harness.token_count, comparison),
    )


def _with_cuts(report: CheckReport, match: Match) -> CheckReport:
    """With a warning of what the change drops unnoticed."""
    if report.trigger_sets:
        return report
    cuts = untested_cuts(match.baseline.snapshot, match.candidate.snapshot, match.question.tasks)
    return replace(report, warnings=(*report.warnings, *wording.dropped_untested(cuts, report.main_file)))


def with_result(
    report: CheckReport, match: Match, measured: Measurements, options: CheckOptions, witness: Witness | None = None
) -> CheckReport:
    """`witness` takes the place of the trial's own, where other gates saw more."""
    trial = measured.trials[match]
    trial = replace(trial, witness=witness or trial.witness)
    untested = untested_in(trial.witness, report.skill, report.main_file)
    if trial.harm == "error":  # Nothing can be said of what it would have seen.
        untested = ()
    decision = trial.decision
    spent = measured.spent[match]
    comparison = decision.comparison
    held_in, held_out = split_totals(comparison, match.question.tasks, decision.on_new_tasks)
    report = _with_size(report, match, comparison if comparison.whole else None)
    if not comparison.broken:  # A task that breaks has noticed.
        report = _with_cuts(report, match)

    if trial.verdict == "not checked":
        summary = NOTHING_TESTED
    elif trial.exit_code == 0 and not comparison.whole:
        summary = "The candidate broke nothing."
    elif trial.verdict:
        summary = wording.summary(trial.verdict, held_in, held_out)
    else:
        summary = unmeasured(comparison)
    passed = trial.exit_code == 0 or (trial.verdict == "not checked" and options.allow_untested)
    return replace(
        report,
        ok=passed,
        errors=() if passed else (with_causes(summary, trial.verdict, untested),),
        untested=untested,
        model=match.candidate.model,
        live=True,
        verdict=trial.verdict,
        summary=summary,
        fresh=Fresh.of(decision.on_these_tasks),
        skill_never_loaded=comparison.candidate.skill_never_loaded,
        fragile=comparison.fragile,
        regressions=comparison.broken,
        fixed=comparison.fixed,
        flaky=comparison.flaky,
        total_rollouts=spent.rollouts,
        usage=spent.usage,
        cut_off=spent.cut_off,
        held_in=held_in,
        held_out=held_out,
        tasks=task_rows(comparison, match.question.tasks),
    )


def unmeasured(comparison: Comparison) -> str:
    reason = comparison.failures[comparison.errors[0]][1].reason
    return f"The gate cannot pass, because {listing(comparison.errors)} could not be measured: {reason}"
