"""`skillopt check`: the bounds and, with tasks, the gate."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

from superqode_opt.core.command_line import command_line, flag_of
from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.progress import Monitor
from superqode_opt.experiment.options import RunOptions
from superqode_opt.jobs.options import CheckOptions
from superqode_opt.jobs.skills import read_change
from superqode_opt.skill import git
from superqode_opt.skill.bounds import check_bounds, measure
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.skill.tokens import TokenCount
from superqode_opt.views import sizes
from superqode_opt.views.blocks import Blocks
from superqode_opt.views.check import changes_view, check_view, checks_view
from superqode_opt.views.ci_files import ci_files
from superqode_opt.views.documents import ChangesReport, CheckReport


@dataclass(frozen=True)
class SeveralChecks:
    checks: Sequence[CheckReport]

    @property
    def exit_code(self) -> int:
        return max(report.exit_code for report in self.checks)

    def document(self) -> dict[str, object]:
        errors = [f"{report.candidate_name}: {error}" for report in self.checks for error in report.errors]
        return {"ok": not errors, "errors": errors, "checks": self.checks}


def check_skills(options: CheckOptions, monitor: Monitor) -> CheckReport | SeveralChecks | ChangesReport:
    candidates = list(filter(None, [options.candidate, *options.files]))
    options = replace(options, files=())
    if options.changed:
        from superqode_opt.jobs.library.request import check_changed

        return check_changed(replace(options, candidate="".join(candidates)), monitor)
    if not candidates:
        raise UsageError("Missing option '--candidate'. Or give --changed.")
    reports = check_each(candidates, replace(options, candidate=candidates[0]), monitor)
    if len(reports) > 1:
        return SeveralChecks(reports)
    return reports[0]


def checked_view(result: CheckReport | SeveralChecks | ChangesReport) -> Blocks:
    if isinstance(result, ChangesReport):
        return changes_view(result)
    if isinstance(result, SeveralChecks):
        return checks_view(result.checks)
    return check_view(result)


def check_each(candidates: Sequence[str], options: CheckOptions, monitor: Monitor) -> list[CheckReport]:
    """A report for each candidate, in place of the options' own. A commit hook names several."""
    with ci_files("skillopt check", options.junit, options.summary) as files:
        if len(candidates) > 1 and (_wants_gate(options) or not options.baseline.startswith(git.PREFIX)):
            raise InputError(
                "Several candidates take --baseline git:REF, and no tasks. To gate them all, use --changed."
            )
        reports = [_check(replace(options, candidate=candidate), monitor) for candidate in candidates]
        files.write_checks(reports)
    return reports


def _check(options: CheckOptions, monitor: Monitor) -> CheckReport:
    baseline, candidate = read_change(
        options.baseline, options.candidate, options.root, skills_dir_of(options), options.bounds
    )
    report = static_report(baseline, candidate, options)
    if not _wants_gate(options):
        return replace(report, warnings=(*report.warnings, *_idle_flags(options)))
    if not report.ok:
        return report
    if baseline is None:
        return replace(report, warnings=(*report.warnings, "A new skill has no baseline, so the gate did not run."))
    return _gated(report, baseline, candidate, options, monitor)


def _gated(
    report: CheckReport, baseline: Skill, candidate: Skill, options: CheckOptions, monitor: Monitor
) -> CheckReport:
    """With several models, it is the report of the one that did worst, and holds them all."""
    # Imported here, because the static check must start fast.
    from superqode_opt.experiment.plan import confirm_pool
    from superqode_opt.jobs.comparing import plan_comparisons, skill_pairings, with_result, with_size
    from superqode_opt.jobs.inputs import choose_files
    from superqode_opt.search.shrinking.cuts import untested_cuts
    from superqode_opt.views.advice import GoingOn, advise, on_untested_cuts

    files = choose_files(options.harness, options, baseline, candidate)
    pairings = skill_pairings(baseline, candidate, files, files.read_tasks(), options.split, options)
    planned = plan_comparisons(f"skill {baseline.name}", pairings, options, confirm=True)
    monitor.planned(plan := planned.design.plan)
    report = replace(report, plan=plan)
    if not options.live:
        return with_size(report, pairings[0])

    answers, journal = planned.run(monitor)
    results = [with_result(report, *each) for each in zip(pairings, answers, strict=True)]
    worst = max(results, key=lambda result: result.exit_code)
    if worst is results[0]:
        decision, more = answers[0].decision, GoingOn.doubled(confirm_pool(pairings[0].tasks, options))
        going_on = GoingOn(
            _again(options, {}),
            _again(options, {"confirm_rollouts": more, "max_rollouts": None}),
            journal.paid.total() + more,
            plan,
            candidate.name,
        )
        reason, command = advise(decision, worst.held_out, going_on)
        advice = decision.advice
        if advice in ("adopt", "trade") and not options.cut_untested:
            gained = decision.gain is not None and decision.gain.standing == "shown"
            if cuts := untested_cuts(baseline.snapshot, candidate.snapshot, pairings[0].tasks, gained=gained):
                advice = "measure"
                reason, command = on_untested_cuts(cuts, going_on)
        reason = f"{sizes.saving(worst)} {reason}" if decision.loss else reason
        results[0] = worst = replace(worst, advice=advice, advice_reason=reason, advice_command=command)
    if len(results) == 1:
        return worst
    return replace(
        worst,
        errors=tuple(f"On {each.model}: {error}" for each in results for error in each.errors),
        total_rollouts=journal.paid.total(),
        usage=journal.task_usage + journal.judge_usage,
        cut_off=journal.cut_off,
        results=tuple(results),
    )


def _again(options: CheckOptions, instead: dict[str, object]) -> str:
    """This command, with the flags that were given."""
    given = {field.name: value for field in fields(options) if (value := getattr(options, field.name)) != field.default}
    return command_line("skillopt", "check", **given | instead)


def _wants_gate(options: CheckOptions) -> bool:
    return bool(options.live or options.tasks or options.harness)


def _idle_flags(options: CheckOptions) -> list[str]:
    """The gate's flags, in a check that has no gate. A warning, since one script may run both kinds."""
    names = [*(field.name for field in fields(RunOptions) if field.name != "root"), "split"]
    given = [flag_of(name) for name in names if getattr(options, name) != getattr(CheckOptions, name)]
    if not given:
        return []
    return [f"Only the bounds were checked, so {', '.join(given)} did nothing. Add --tasks or --live."]


def static_report(
    baseline: Skill | None, candidate: Skill, options: CheckOptions, *, redescribing: bool = False
) -> CheckReport:
    old = baseline.snapshot if baseline else Snapshot()
    violations = (
        check_bounds(old, candidate.snapshot, options.bounds, editable_description=redescribing) if baseline else ()
    )
    # An edit from git's history is a person's, so only the bounds that were asked for bind it.
    all_bind = options.strict or not options.baseline.startswith(git.PREFIX)
    errors = tuple(each.message for each in violations if all_bind or each.rule in options.given_bounds)
    size, paths = measure(old, candidate.snapshot), old.changed_paths(candidate.snapshot)
    return CheckReport(
        ok=not errors,
        errors=errors,
        warnings=candidate.warnings,
        exceeded=tuple(each.message for each in violations if each.message not in errors),
        new_skill=baseline is None,
        edit_hunks=size.hunks,
        max_edits=options.bounds.max_edits,
        changed_lines=size.changed_lines,
        candidate_bytes=size.bytes,
        tokens_before=TokenCount().of(old),
        tokens_after=TokenCount().of(candidate.snapshot),
        tokens_counted=sizes.counted(TokenCount()),
        candidate_name=candidate.name,
        skill=candidate.name,
        diff=snapshot_diff(old, candidate.snapshot, candidate.file_name),
        changed_files=tuple(path or candidate.file_name for path in paths) if paths != [MAIN] else (),
    )


def skills_dir_of(options: CheckOptions) -> Path | None:
    if options.harness is None:
        return None
    from superqode_opt.harness.spec.loading import load_spec

    return load_spec(options.harness).context.skills_dir
