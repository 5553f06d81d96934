"""`skillopt check`: the bounds and, with tasks, the gate."""

from collections.abc import Sequence
from dataclasses import fields, replace

from superqode_opt.artifacts import git as git_baseline
from superqode_opt.artifacts.bounds import check_bounds, measure
from superqode_opt.artifacts.diff import unified_diff
from superqode_opt.artifacts.discovery import find_skill
from superqode_opt.artifacts.skill import Skill, load_skill, parse_skill
from superqode_opt.commands.options import CheckOptions
from superqode_opt.core.command_line import flag_of
from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Monitor
from superqode_opt.experiment.options import RunOptions
from superqode_opt.reports.ci_files import ci_files
from superqode_opt.reports.documents import CheckReport


def check(options: CheckOptions, monitor: Monitor) -> CheckReport:
    (report,) = check_each([options.candidate], options, monitor)
    return report


def check_each(candidates: Sequence[str], options: CheckOptions, monitor: Monitor) -> list[CheckReport]:
    """A report for each candidate, in place of the options' own. A commit hook names several."""
    with ci_files("skillopt check", options.junit, options.summary) as files:
        if len(candidates) > 1 and (_wants_gate(options) or not options.baseline.startswith(git_baseline.PREFIX)):
            raise InputError("Several candidates take --baseline git:REF, and no tasks. Check each one on its own.")
        reports = [_check(replace(options, candidate=candidate), monitor) for candidate in candidates]
        files.write_checks(reports)
    return reports


def _check(options: CheckOptions, monitor: Monitor) -> CheckReport:
    candidate = _read(options.candidate, options)
    baseline = _baseline(candidate, options)
    report = _static_report(baseline, candidate, options)
    if not _wants_gate(options):
        return replace(report, warnings=(*report.warnings, *_idle_flags(options)))
    if not report.ok:
        return report
    if baseline is None:
        return replace(report, warnings=(*report.warnings, "A new skill has no baseline, so the gate did not run."))
    from superqode_opt.commands.check_gate import gate_candidate  # The static check must start fast.

    return gate_candidate(report, baseline, candidate, options, monitor)


def _wants_gate(options: CheckOptions) -> bool:
    return bool(options.live or options.tasks or options.harness)


def _idle_flags(options: CheckOptions) -> list[str]:
    """The gate's flags, in a check that has no gate. A warning, since one script may run both kinds."""
    names = [*(field.name for field in fields(RunOptions) if field.name != "root"), "split"]
    given = [flag_of(name) for name in names if getattr(options, name) != getattr(CheckOptions, name)]
    return [f"Only the bounds were checked, so {', '.join(given)} did nothing. Add --tasks or --live."] * bool(given)


def _baseline(candidate: Skill, options: CheckOptions) -> Skill | None:
    if not options.baseline.startswith(git_baseline.PREFIX) or candidate.path is None:
        return _read(options.baseline, options)
    text = git_baseline.text_at(options.baseline.removeprefix(git_baseline.PREFIX), candidate.path)
    return None if text is None else parse_skill(text, candidate.path, options.bounds)


def _static_report(baseline: Skill | None, candidate: Skill, options: CheckOptions) -> CheckReport:
    old = baseline.text if baseline else ""
    violations = check_bounds(old, candidate.text, options.bounds) if baseline else ()
    # An edit from git's history is a person's, so only the bounds that were asked for bind it.
    all_bind = options.strict or not options.baseline.startswith(git_baseline.PREFIX)
    errors = tuple(each.message for each in violations if all_bind or each.rule in options.given_bounds)
    size = measure(old, candidate.text)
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
        candidate_name=candidate.name,
        diff=unified_diff(old, candidate.text, candidate.file_name),
    )


def _read(name_or_path: str, options: CheckOptions) -> Skill:
    skills_dir = None
    if options.harness:
        from superqode_opt.harness.spec.loading import load_spec

        skills_dir = load_spec(options.harness).context.skills_dir
    return load_skill(find_skill(name_or_path, options.root, skills_dir), options.bounds)
