"""`skillopt check`: the bounds and, with tasks, the gate."""

from superqode_opt.artifacts.bounds import check_bounds, measure
from superqode_opt.artifacts.diff import unified_diff
from superqode_opt.artifacts.discovery import find_skill
from superqode_opt.artifacts.skill import Skill, load_skill
from superqode_opt.core.progress import Monitor
from superqode_opt.staging.reports import CheckReport
from superqode_opt.workflows.options import CheckOptions


def check(options: CheckOptions, monitor: Monitor) -> CheckReport:
    baseline, candidate = (_read(name, options) for name in (options.baseline, options.candidate))
    errors = tuple(violation.message for violation in check_bounds(baseline.text, candidate.text, options.bounds))
    size = measure(baseline.text, candidate.text)
    report = CheckReport(
        ok=not errors,
        errors=errors,
        warnings=candidate.warnings,
        edit_hunks=size.hunks,
        max_edits=options.bounds.max_edits,
        changed_lines=size.changed_lines,
        candidate_bytes=size.bytes,
        candidate_name=candidate.name,
        diff=unified_diff(baseline.text, candidate.text, baseline.file_name),
    )
    if errors or not (options.live or options.tasks or options.harness):
        return report
    from superqode_opt.workflows.check_gate import gate_candidate  # The static check must start fast.

    return gate_candidate(report, baseline, candidate.text, options, monitor)


def _read(name_or_path: str, options: CheckOptions) -> Skill:
    skills_dir = None
    if options.harness:
        from superqode_opt.harness.spec import load_spec

        skills_dir = load_spec(options.harness).context.skills_dir
    return load_skill(find_skill(name_or_path, options.root, skills_dir), options.bounds)
