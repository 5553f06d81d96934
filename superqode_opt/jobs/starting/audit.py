"""`tasks audit`: whether a task file can be trusted, before an optimization is spent on it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError, UsageError
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import command_line
from superqode_opt.core.usage import Usage
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.harness.obstacles import Obstacle
from superqode_opt.harness.spec.loading import load_spec
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.jobs.layout import harness_flags, name_or_path
from superqode_opt.jobs.lift import measure_lift
from superqode_opt.jobs.measuring import schedule
from superqode_opt.jobs.options import AuditOptions
from superqode_opt.jobs.project import load_project
from superqode_opt.jobs.skills import read_skill
from superqode_opt.jobs.starting.audit_findings import (
    Finding,
    is_about_loading,
    lax_statements,
    live_findings,
    static_findings,
)
from superqode_opt.jobs.starting.audit_judge import JudgeAgreement, judge_agreement
from superqode_opt.skill.discovery import SkillNotFoundError
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task, TaskFile, is_placeholder
from superqode_opt.views.documents import Lift


@dataclass(frozen=True, kw_only=True)
class Audit:
    schema_version: int = 1
    ok: bool
    """No finding is a fault."""
    tasks_file: str
    split_counts: dict[str, int]
    smallest_gain: float | None
    """The least share of the held-out tasks whose fixing is significant. None where they are too few."""
    findings: tuple[Finding, ...]
    plan: Plan | None = None
    """Of the live part, where there is a harness to run it."""
    live: bool = False
    score: float | None = None
    lift: Lift | None = None
    total_rollouts: int = 0
    usage: Usage | None = None
    next_command: str | None = None
    judge_agreement: tuple[JudgeAgreement, ...] = ()
    """With the rulings of `skills overrule`, for each judge that has any."""

    @property
    def exit_code(self) -> int:
        return int(any(finding.kind == "error" for finding in self.findings))


def audit(options: AuditOptions, monitor: Monitor) -> Audit:
    options = replace(options, skill=_named_skill(options))
    skill = _skill(load_spec(options.harness), options)
    if not options.tasks and not skill:
        raise InputError("Say what to audit: --skill SKILL for that skill's tasks, or --tasks FILE.")
    project = load_project(options, options.harness, *([skill] if skill else []))
    file = project.task_file
    spec_path = project.spec_path
    tasks = [task for task in file.tasks if task.checks and not is_placeholder(task)]
    project = replace(project, tasks=tuple(tasks))
    report = replace(
        _static(file, project.harness.obstacles), judge_agreement=judge_agreement(options.root, file.tasks)
    )
    if not tasks or not (options.live or spec_path or options.model or options.runtime):
        return report

    arms = project.arms(project.snapshot)
    if skill and not all(map(is_about_loading, tasks)):
        arms.append(arms[0].running(Snapshot()))
    subject = f"the audit of {file.path}" + (", with and without the skill" if len(arms) > 1 else "")
    notes = _notes(skill, tasks, options)
    planned = schedule(subject, options, [project], scored=dict.fromkeys(arms, tasks), warnings=notes)
    monitor.planned(planned.plan)
    if not options.live:
        return replace(report, plan=planned.plan)

    lax: list[Finding] = []
    measured = planned.run(monitor, lambda experiment: lax.extend(lax_statements(experiment, arms[0], tasks)))
    card, *bare = measured.cards.values()
    found = [*report.findings, *lax, *live_findings(tasks, card, bare[0] if bare else None)]
    ok = all(finding.severity != "fault" for finding in found)
    return replace(
        report,
        ok=ok,
        findings=tuple(sorted(found, key=lambda finding: finding.severity)),
        plan=planned.plan,
        live=True,
        score=card.score,
        lift=measure_lift(card, bare[0], tasks) if bare else None,
        total_rollouts=measured.total.rollouts,
        usage=measured.total.usage,
        next_command=_optimize_command(skill, spec_path, file, tasks, options) if ok and skill else None,
    )


def _named_skill(options: AuditOptions) -> str | None:
    if options.named and options.skill not in (None, options.named):
        raise UsageError("Name the skill once: as SKILL, or with --skill.")
    return options.named or options.skill


def _notes(skill: Skill | None, tasks: Sequence[Task], options: AuditOptions) -> list[str]:
    """What the plan says of the live part."""
    notes = []
    if not skill:
        notes.append("With no --skill, the audit cannot tell which tasks pass without it.")
    if any(map(statements_of, tasks)):
        notes.append("The judge also grades an empty and an off-topic answer to each task that has statements.")
    if options.repeats == 1:
        notes.append("With --repeats 1, the audit cannot tell which tasks are flaky.")
    return notes


def _skill(spec: Spec, options: AuditOptions) -> Skill | None:
    """`--skill`, or the one skill that the harness lists."""
    listed = {name for agent in spec.agents for name in agent.skills}
    if options.skill:
        return read_skill(options.skill, options.root, spec.context.skills_dir)
    with suppress(SkillNotFoundError):  # The harness warns of that.
        return read_skill(listed.pop(), options.root, spec.context.skills_dir) if len(listed) == 1 else None
    return None


def _static(file: TaskFile, obstacles: Sequence[Obstacle]) -> Audit:
    findings, held_out = static_findings(file.tasks, obstacles), len(file.in_split("held-out"))
    return Audit(
        ok=all(finding.severity != "fault" for finding in findings),
        tasks_file=str(file.path),
        split_counts={"all": len(file.tasks), "held-in": len(file.tasks) - held_out, "held-out": held_out},
        smallest_gain=FEWEST_TASKS_FOR_A_GAIN / held_out if held_out >= FEWEST_TASKS_FOR_A_GAIN else None,
        findings=tuple(findings),
    )


def _optimize_command(skill: Skill, spec: Path | None, file: TaskFile, tasks: list[Task], options: AuditOptions) -> str:
    words = ("skills", "optimize", name_or_path(skill, options.root))
    target = "description" if all(map(is_about_loading, tasks)) else None
    return command_line(*words, tasks=file.path, **harness_flags(spec, options), target=target, live=True)
