"""`skillopt check --changed`: one gate for every skill that a pull request changes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.names import skill_key
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural
from superqode_opt.gate.decision import Question
from superqode_opt.jobs.check import static_report
from superqode_opt.jobs.gating import matches_of, with_result
from superqode_opt.jobs.layout import usual_harness, usual_tasks
from superqode_opt.jobs.library.changes import Changed, Changes, changes_since
from superqode_opt.jobs.library.queries import at_risk, choosing_project, read_queries
from superqode_opt.jobs.measuring import Match, on_each_model, schedule
from superqode_opt.jobs.options import CheckOptions
from superqode_opt.jobs.project import Project, load_project
from superqode_opt.jobs.skills import skills_dir_of
from superqode_opt.skill import git
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.neighbours import as_choices
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.usable import is_placeholder
from superqode_opt.tasks.workspace_checks import SkillUsed
from superqode_opt.views.ci_files import ci_files
from superqode_opt.views.documents import ChangesReport, CheckReport


def check_changed(options: CheckOptions, monitor: Monitor) -> ChangesReport:
    with ci_files("skillopt check", options.junit, options.summary) as files:
        if not options.baseline.startswith(git.PREFIX):
            raise InputError("--changed compares with a commit. Give --baseline git:REF, such as git:origin/main.")
        if options.candidate or options.tasks:
            raise InputError("--changed finds each skill and its own tasks. Leave out --candidate, FILES and --tasks.")
        report = _check(options, monitor)
        files.write_changes(report)
    return report


@dataclass
class _Request:
    """The gates of one pull request, as they are gathered."""

    changes: Changes
    options: CheckOptions
    rows: list[tuple[CheckReport, Match | None]] = field(default_factory=list)
    projects: list[Project] = field(default_factory=list)
    without_tasks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    plan_warnings: list[str] = field(default_factory=list)

    def gate_own_tasks(self, change: Changed) -> None:
        static = static_report(change.old, change.new, self.options, redescribing=True)  # The trigger sets gate that.
        project = self._project_of(change)
        if project is None:
            self.without_tasks.append(change.new.name)
        if project is None or change.old is None or not static.ok:
            self.rows.append((static, None))
            return
        self.projects.append(project)
        for match in matches_of(project):
            self.rows.append((replace(static, model=match.candidate.model), match))

    def _project_of(self, change: Changed) -> Project | None:
        """None where the skill has no tasks."""
        options = self.options
        versions = [skill for skill in (change.new, change.old) if skill]
        if usual_tasks(versions, options.root) is None:
            return None
        project = load_project(options, options.harness, *versions, split=options.split)
        if all(map(is_placeholder, project.task_file.tasks)):
            return None
        # Rivals that no workspace gets would still be in the cache's key, so an edit to one would cost all the others.
        contested = any(isinstance(check, SkillUsed) for task in project.tasks for check in task.checks)
        return replace(project, versions=project.versions[::-1], rivals=self.changes.library if contested else ())

    def gate_trigger_sets(self) -> None:
        """The library as it was against the library as it is, since one description can take another's queries."""
        options = self.options
        redescribed = [each.new for each in self.changes.skills if _pitch(each.old) != _pitch(each.new)]
        if not redescribed:
            return
        names = listing([skill.name for skill in redescribed])
        keys = {skill_key(skill.name) for skill in redescribed}
        library = _once_each(self.changes.library)
        own = read_queries(redescribed, library, options.root).tasks
        others = read_queries([skill for skill in library if skill_key(skill.name) not in keys], library, options.root)
        near, cut = at_risk(others.tasks, redescribed, own)
        tasks = [task for task in (*own, *near) if options.split in ("all", task.split)]
        if not tasks:
            self.notes.append(
                f"The description of {names} changed, and no trigger set tests that. `skills triggers` drafts them."
            )
            return
        if cut:
            self.plan_warnings.append(cut)

        spec_path = options.harness or usual_harness([*redescribed, *library], options.root)
        project = choosing_project(options, spec_path, tasks)
        question = Question(tasks, allow_regressions=options.allow_regressions)
        matches = on_each_model(project, as_choices(self.changes.old_library), as_choices(library), question)
        static = CheckReport.of_trigger_sets(names, options.bounds.max_edits)
        for harness, match in zip(project.harnesses, matches, strict=True):
            if harness.kind == "command" or (harness.model and harness.model.provider == "embedded"):
                self.notes.append(
                    f"The description of {names} changed, and {harness.label} cannot run the trigger sets."
                )
            else:
                self.rows.append((replace(static, model=harness.label), match))


def _check(options: CheckOptions, monitor: Monitor) -> ChangesReport:
    ref = options.baseline.removeprefix(git.PREFIX)
    changes = changes_since(ref, options.root, skills_dir_of(options.harness), options.bounds)
    request = _Request(changes, options)
    for change in changes.skills:
        request.gate_own_tasks(change)
    request.gate_trigger_sets()

    report = ChangesReport(
        baseline=options.baseline,
        results=tuple(row for row, _ in request.rows),
        without_tasks=tuple(request.without_tasks),
        deleted=tuple(skill.name for skill in changes.deleted),
        weakened=changes.weakened,
        warnings=tuple(request.notes),
    )
    report = _gated(report, request, monitor)
    errors = []
    for row in report.results:
        errors += [f"{row.title}: {error}" for error in row.errors]
    if options.strict:
        errors += [each.summary for each in changes.weakened]
    return replace(report, ok=not errors, errors=tuple(errors))


def _gated(report: ChangesReport, request: _Request, monitor: Monitor) -> ChangesReport:
    matches = [match for _, match in request.rows if match]
    if not matches:
        return report
    subject = plural(len(request.changes.skills), "changed skill")
    planned = schedule(subject, request.options, request.projects, matches=matches, warnings=request.plan_warnings)
    monitor.planned(planned.plan)
    report = replace(report, plan=planned.plan)
    if not request.options.live:
        return report
    measured = planned.run(monitor)
    return replace(
        report,
        live=True,
        results=tuple(with_result(row, match, measured) if match else row for row, match in request.rows),
        total_rollouts=measured.total.rollouts,
        cached_rollouts=measured.journal.cached,
        usage=measured.total.usage,
    )


def _pitch(skill: Skill | None) -> tuple[str, str] | None:
    """What the agent is told of it."""
    return (skill.name, " ".join(skill.description.split())) if skill and not is_manual_only(skill.text) else None


def _once_each(skills: Sequence[Skill]) -> list[Skill]:
    return list({skill_key(skill.name): skill for skill in reversed(skills)}.values())[::-1]
