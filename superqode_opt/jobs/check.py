"""`skillopt check`: the bounds and, with tasks, the gate. The bounds alone must start fast, for a commit hook."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import flag_of
from superqode_opt.experiment.options import RunOptions
from superqode_opt.jobs.options import CheckOptions
from superqode_opt.jobs.skills import read_change, skills_dir_of
from superqode_opt.skill import git
from superqode_opt.skill.bounds import check_bounds, measure
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.views import wording
from superqode_opt.views.blocks import Blocks
from superqode_opt.views.check import ChangesReport, CheckReport, changes_view, check_view, checks_view
from superqode_opt.views.ci_files import ci_files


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
    with ci_files("skillopt check", options.root, options.junit, options.summary, options.page) as files:
        if options.changed:
            from superqode_opt.jobs.library.request import check_changed

            report = check_changed(options, monitor)
            files.write_changes(report)
            return report
        if options.accept_task_changes:
            raise UsageError("--accept-task-changes goes with --changed. One skill is checked on today's tasks alone.")
        if not candidates:
            raise UsageError("Missing option '--candidate'. Or give --changed.")
        if len(candidates) > 1 and (_wants_gate(options) or not options.baseline.startswith(git.PREFIX)):
            raise InputError("Several candidates take --baseline git:REF, and no tasks. --changed gates them all.")
        reports = [_check(replace(options, candidate=candidate, files=()), monitor) for candidate in candidates]
        files.write_checks(reports)
    return SeveralChecks(reports) if len(reports) > 1 else reports[0]


def checked_view(result: CheckReport | SeveralChecks | ChangesReport) -> Blocks:
    if isinstance(result, ChangesReport):
        return changes_view(result)
    if isinstance(result, SeveralChecks):
        return checks_view(result.checks)
    return check_view(result)


def _check(options: CheckOptions, monitor: Monitor) -> CheckReport:
    baseline, candidate = read_change(
        options.baseline, options.candidate, options.root, skills_dir_of(options.harness), options.bounds
    )
    report = static_report(baseline, candidate, options)
    if not _wants_gate(options):
        return replace(report, warnings=(*report.warnings, *_idle_flags(options)))
    if not report.ok:
        return report
    if baseline is None:
        return replace(report, warnings=(*report.warnings, "A new skill has no baseline, so the gate did not run."))
    from superqode_opt.jobs.gating import gate_one_skill

    return gate_one_skill(report, baseline, candidate, options, monitor)


def _wants_gate(options: CheckOptions) -> bool:
    return bool(options.live or options.tasks or options.harness)


def _idle_flags(options: CheckOptions) -> list[str]:
    """The gate's flags, in a check that has no gate. A warning, since one script may run both kinds."""
    names = [*(field.name for field in fields(RunOptions) if field.name != "root"), "split", "allow_untested"]
    given = [flag_of(name) for name in names if getattr(options, name) != getattr(CheckOptions, name)]
    if not given:
        return []
    return [f"Only the bounds were checked, so {', '.join(given)} did nothing. Add --tasks or --live."]


def static_report(baseline: Skill | None, candidate: Skill, options: CheckOptions) -> CheckReport:
    old = Snapshot()
    errors = []
    exceeded = []
    if baseline:
        old = baseline.snapshot
        # An edit from git's history is a person's, so only the bounds that were asked for bind it.
        # Restoring its description is no advice to give: the trigger sets gate that.
        is_from_git = options.baseline.startswith(git.PREFIX)
        for violation in check_bounds(old, candidate.snapshot, options.bounds, editable_description=is_from_git):
            if options.strict or not is_from_git or violation.rule in options.given_bounds:
                errors.append(violation.message)
            else:
                exceeded.append(violation.message)

    size = measure(old, candidate.snapshot)
    changed = old.changed_paths(candidate.snapshot)
    if changed == [MAIN]:
        changed = []
    return CheckReport(
        ok=not errors,
        errors=tuple(errors),
        warnings=candidate.warnings,
        exceeded=tuple(exceeded),
        new_skill=baseline is None,
        edit_hunks=size.hunks,
        max_edits=options.bounds.max_edits,
        changed_lines=size.changed_lines,
        candidate_bytes=size.bytes,
        tokens_before=TokenCount().of(old),
        tokens_after=TokenCount().of(candidate.snapshot),
        tokens_counted=wording.counted(TokenCount()),
        candidate_name=candidate.name,
        skill=candidate.name,
        main_file=candidate.path.name if candidate.always_in_prompt and candidate.path else candidate.file_name,
        diff=snapshot_diff(old, candidate.snapshot, candidate.file_name),
        changed_files=tuple(path or candidate.file_name for path in changed),
    )
