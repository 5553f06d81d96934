"""`skillopt check --changed`: one gate for every skill that a pull request can reach."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import shown_path
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural, same_skill, skill_key
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import PITCH, Witness, no_longer_used, parts_to_test, telling_tasks
from superqode_opt.harness.conversation import seen_in_the_prompt
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.jobs.check import static_report
from superqode_opt.jobs.gating import matches_of, with_result
from superqode_opt.jobs.library.changes import Changes, HarnessChange, Lineage
from superqode_opt.jobs.library.queries import at_risk, choosing_project, named_queries, read_queries
from superqode_opt.jobs.measuring import Match, Measurements, on_each_model, schedule
from superqode_opt.jobs.options import CheckOptions
from superqode_opt.jobs.project import Project, usual_harness, without_answers
from superqode_opt.jobs.skills import skills_dir_of
from superqode_opt.skill import git
from superqode_opt.skill.description import as_choices
from superqode_opt.skill.document import pitch_of
from superqode_opt.skill.links import linked_scripts, reachable_files
from superqode_opt.skill.skill import Skill, with_folder
from superqode_opt.skill.snapshot import MAIN, is_code
from superqode_opt.tasks.task import Fingerprints, Task, TaskFile
from superqode_opt.tasks.tool_checks import SkillUsed, wanted_by
from superqode_opt.views.advice import NOTHING_TESTED, with_causes, without_tasks
from superqode_opt.views.check import ChangesReport, CheckReport, Weakening


@dataclass(frozen=True, eq=False)
class Gate:
    """One row of a request's report."""

    report: CheckReport
    match: Match | None
    """None where nothing can run."""
    skill: Lineage | None = None
    """None for the trigger sets."""
    listed: tuple[Lineage, ...] = ()
    """The edited skills that its harness lists."""


class Sightings:
    """What the gates of one request saw between them. A shared file needs one witness, on whichever skill's tasks."""

    def __init__(self, gates: Sequence[Gate], measured: Measurements | None) -> None:
        self._seen_by: defaultdict[Path, set[Lineage]] = defaultdict(set)
        self._asked_for: set[str] = set()
        """The skills that some query of the trigger sets is for."""
        for gate in gates:
            if gate.match and measured:
                self._note(gate, measured.trials[gate.match])

    def credited(self, gate: Gate, own: Witness) -> Witness:
        """With what other skills' gates saw. The same skill on another model does not count: each must test it."""
        if gate.skill is None:
            return own
        skill = gate.skill.new
        seen = set(own.seen)
        for part in own.untested:
            if part == PITCH:
                is_seen = any(same_skill(skill.name, name) for name in self._asked_for)
            else:
                is_seen = bool(self._seen_by[skill.place_of(part)] - {gate.skill})
            if is_seen:
                seen.add(part)
        return replace(own, seen=frozenset(seen))

    def _note(self, gate: Gate, trial: Trial) -> None:
        telling = list(telling_tasks(trial.comparison, trial.question.tasks))
        if gate.skill is None:
            self._asked_for.update(filter(None, map(wanted_by, telling)))
            return
        places = [gate.skill.new.place_of(part) for part in trial.witness.seen - {PITCH}]
        outcomes = [outcome for task in telling for outcome in trial.comparison.candidate.samples.get(task.id, ())]
        for listed in gate.listed:
            places += map(listed.new.place_of, _seen_of_a_listed_skill(listed.new, outcomes, trial.witness))
        for place in places:
            self._seen_by[place].add(gate.skill)


def _seen_of_a_listed_skill(skill: Skill, outcomes: Sequence[Outcome], witness: Witness) -> Iterator[str]:
    """A rollout watches only the skill under test, so for another its steps must tell."""
    if outcomes and not witness.has_tools:
        yield from seen_in_the_prompt(skill.snapshot).keys() - linked_scripts(skill.snapshot)
    for outcome in outcomes:
        if not any(same_skill(skill.name, name) for name in outcome.loaded):
            continue
        yield MAIN
        calls = "\n".join(line.partition(" -> ")[0] for line in outcome.trace.splitlines())
        for path, file in skill.files.items():
            if path.lstrip("./") in calls:
                yield path
                if is_code(path, file):
                    yield from reachable_files(skill.snapshot, path)


def check_changed(options: CheckOptions, monitor: Monitor) -> ChangesReport:
    if not options.baseline.startswith(git.PREFIX):
        raise InputError("--changed compares with a commit. Give --baseline git:REF, such as git:origin/main.")
    if options.candidate or options.files or options.tasks:
        raise InputError("--changed finds each skill and its own tasks. Leave out --candidate, FILES and --tasks.")
    ref = options.baseline.removeprefix(git.PREFIX)
    with git.checkout_of(ref, options.root.resolve(), merge_base=True) as base:
        if empty := base.empty_submodules():
            raise InputError(
                f"The request changes {listing(empty)}, a submodule that is not checked out. "
                "Run `git submodule update --init` (actions/checkout takes `submodules: true`)."
            )
        request = _Request(Changes(base, options.root, skills_dir_of(options.harness), options.bounds), options)
        return request.check(monitor)


@dataclass
class _Request:
    """The gates of one pull request, as they are gathered."""

    changes: Changes
    options: CheckOptions
    gates: list[Gate] = field(default_factory=list)
    projects: list[Project] = field(default_factory=list)
    without_tasks: list[str] = field(default_factory=list)
    weakened: list[Weakening] = field(default_factory=list)
    base_queries: dict[Lineage, TaskFile] = field(default_factory=dict)
    """Those of the base's queries that a skill's trigger set of today would not run."""
    notes: list[str] = field(default_factory=list)
    plan_warnings: list[str] = field(default_factory=list)

    def check(self, monitor: Monitor) -> ChangesReport:
        # Copies of one skill, for several agents, are one change.
        distinct: dict[object, Lineage] = {}
        for skill in self.changes.skills:
            distinct.setdefault((skill.new.name, skill.old and skill.old.snapshot, skill.new.snapshot), skill)
        for skill in distinct.values():
            try:
                self._gather(skill)
            except InputError as error:
                # A fault that the base had too, in a skill that the request leaves alone, does not stop the gate.
                if skill.is_edited or self.changes.was_readable(skill):
                    raise
                self.notes.append(f"{skill.new.name} is left out. {error}")
        self._gather_trigger_sets()

        report = self._run(monitor)
        errors = []
        for row in report.results:
            errors += [f"{row.title}: {error}" for error in row.errors]
        if self.options.strict:
            errors += [each.summary for each in self.weakened]
        return replace(report, ok=not errors, errors=tuple(errors))

    def _gather(self, skill: Lineage) -> None:
        harness = self.changes.harness(skill, self.options.harness)
        if not (skill.is_edited or harness.old_briefing) and self.changes.touches_only_instructions:
            return
        now, then = self.changes.both_tasks(skill, harness.new.optimization.heldout_fraction)
        lost = self._lost(skill, "tasks", then, now)
        self._keep_base_queries(skill)
        if now and (evals := self.changes.unread_evals(skill)):
            self.notes.append(
                f"{shown_path(evals)} changed, but the tasks of {skill.new.name} are in {now.path}. "
                "A case is run only once it is there."
            )
        if self.options.accept_task_changes:
            then = None
            lost = []

        if skill.is_edited or (harness.old_briefing and (now or then)):
            # Each has a remark for its model's name. Other settings get a run of their own, on the base's tasks.
            runs = [("", harness.new, now or then, _beside(_tasks(now), lost))]
            if harness.settings_differ and not self.options.accept_task_changes:
                on_the_base = (", as the base sets it", harness.base_settings, then or now, _tasks(then or now))
                runs = [("", harness.new, now, _tasks(now)), on_the_base]
            if not (now or then):
                self.without_tasks.append(skill.new.name)
            self._gather_gates(skill, harness, runs)
        elif harness.settings_differ and now:
            self.notes.append(
                f"The harness of {skill.new.name} has other settings now, and no gate compares them. "
                "`harness eval --variant` does."
            )

    def _keep_base_queries(self, skill: Lineage) -> None:
        now, then = self.changes.both_tasks(skill, triggers=True)
        lost = self._lost(skill, "trigger set", then, now)
        if then and skill.old and pitch_of(skill.old.text) and not self.options.accept_task_changes:
            unrun = lost if pitch_of(skill.new.text) else then.tasks
            self.base_queries[skill] = replace(then, tasks=tuple(unrun))

    def _lost(
        self, skill: Lineage, kind: Literal["tasks", "trigger set"], then: TaskFile | None, now: TaskFile | None
    ) -> list[Task]:
        """Notes those that no task of today asks in the same way, with the same files, and holds to the same checks."""
        if then is None or then is now:
            return []
        fingerprints = Fingerprints()
        demands_now = defaultdict(list)
        for task in _tasks(now):
            question, demands = _parts_of(task, fingerprints)
            demands_now[question].append(demands)
        lost = []
        for task in then.tasks:
            question, demands = _parts_of(task, fingerprints)
            if not any(demands <= each for each in demands_now[question]):
                lost.append(task)
        ids = {task.id for task in _tasks(now)}
        prompts = {task.prompt for task in _tasks(now)}
        altered = tuple(task.id for task in lost if task.id in ids or task.prompt in prompts)
        if lost:
            removed = tuple(task.id for task in lost if task.id not in altered)
            self.weakened.append(Weakening(skill.new.name, kind, removed, altered))
        return lost

    def _gather_gates(
        self, skill: Lineage, harness: HarnessChange, runs: Sequence[tuple[str, Spec, TaskFile | None, Sequence[Task]]]
    ) -> None:
        if not skill.is_edited:
            whole = with_folder(skill.new, self.changes.root)
            skill = replace(skill, new=whole, old=whole)
        static = static_report(skill.old, skill.new, self.options)
        gates = []
        for remark, spec, file, tasks in runs:
            chosen = tuple(task for task in tasks if self.options.split in ("all", task.split))
            if not (file and chosen and skill.old and static.ok):
                continue
            found = [harness.path, file.path] if harness.path and not self.options.harness else [file.path]
            # Rivals that no workspace gets would still be in the store's key, so an edit to one would cost them all.
            contested = any(isinstance(check, SkillUsed) for task in chosen for check in task.checks)
            project = Project(
                options=self.options,
                spec=spec,
                spec_path=harness.path,
                task_file=file,
                tasks=chosen,
                versions=without_answers(file, [skill.new, skill.old]),
                rivals=self.changes.library if contested else (),
                found_files=tuple(map(shown_path, found)),
            )
            self.projects.append(project)
            for match in _matches(project, harness, str(len(self.projects))):
                gates.append(Gate(replace(static, model=match.candidate.model + remark), match, skill, harness.listed))
        self.gates += gates or [Gate(static, None, skill)]

    def _gather_trigger_sets(self) -> None:
        """The library as it was against the library as it is, since one description can take another's queries."""
        options = self.options
        redescribed = [each for each in self.changes.skills if _is_redescribed(each)]
        if not redescribed:
            return
        names = listing(list(dict.fromkeys(each.new.name for each in redescribed)))
        by_name: dict[str, Skill] = {}
        for skill in self.changes.library:
            by_name.setdefault(skill_key(skill.name), skill)
        library = list(by_name.values())
        olds = [_renamed_as(each.old, each.new) for each in redescribed if each.old]
        keys = {skill_key(each.new.name) for each in redescribed}
        kept = [skill for skill in library if skill_key(skill.name) not in keys]
        old_library = [*olds, *kept, *self.changes.deleted]

        own = self._queries(redescribed, library, old_library)
        neighbours = [each for each in self.changes.skills if skill_key(each.new.name) not in keys]
        near, cut = at_risk(self._queries(neighbours, library, old_library), [each.new for each in redescribed], own)
        tasks = [task for task in (*own, *near) if options.split in ("all", task.split)]
        if not tasks:
            if not options.live or any(each.old is None for each in redescribed):
                self.notes.append(
                    f"The description of {names} changed, and no trigger set tests that. `skills triggers` drafts them."
                )
            return
        if cut:
            self.plan_warnings.append(cut)

        spec_path = options.harness or usual_harness([*(each.new for each in redescribed), *library], options.root)
        project = choosing_project(options, spec_path, tasks)
        question = Question(project.tasks, allow_regressions=self.options.allow_regressions)
        matches = on_each_model(project, as_choices(old_library), as_choices(library), question)
        self._gather_trigger_gates(names, project, matches)

    def _gather_trigger_gates(self, names: str, project: Project, matches: Sequence[Match]) -> None:
        static = CheckReport(
            candidate_name=names, skill=names, max_edits=self.options.bounds.max_edits, trigger_sets=True
        )
        for harness, match in zip(project.harnesses, matches, strict=True):
            if harness.kind == "command" or (harness.model and harness.model.provider == "embedded"):
                self.notes.append(
                    f"The description of {names} changed, and {harness.label} cannot run the trigger sets."
                )
            else:
                self.gates.append(Gate(replace(static, model=harness.label), match))

    def _queries(self, owners: Sequence[Lineage], library: list[Skill], old_library: list[Skill]) -> tuple[Task, ...]:
        """Today's, and those of the base that they lack. A skill that is now for users alone has only the latter."""
        now = read_queries([each.new for each in owners], library, self.options.root).tasks
        lost: dict[str, Task] = {}
        for owner in owners:
            if owner in self.base_queries:
                lost |= {task.id: task for task in named_queries(self.base_queries[owner], owner.new, old_library)}
        return _beside(now, list(lost.values()))

    def _run(self, monitor: Monitor) -> ChangesReport:
        report = ChangesReport(
            baseline=self.options.baseline,
            results=tuple(gate.report for gate in self.gates),
            without_tasks=tuple(self.without_tasks),
            deleted=tuple(skill.name for skill in self.changes.deleted),
            strict=self.options.strict,
            weakened=tuple(self.weakened),
            warnings=tuple(self.notes),
        )
        measured = None
        if matches := [gate.match for gate in self.gates if gate.match]:
            subject = plural(len({gate.skill for gate in self.gates if gate.skill}), "changed skill")
            planned = schedule(subject, self.options, self.projects, matches=matches, warnings=self.plan_warnings)
            monitor.planned(planned.plan)
            report = replace(report, plan=planned.plan)
            if self.options.live:
                measured = planned.run(monitor)
                report = replace(
                    report,
                    live=True,
                    total_rollouts=measured.total.rollouts,
                    cached_rollouts=measured.journal.cached,
                    usage=measured.total.usage,
                )
        if not self.options.live:
            return report
        sightings = Sightings(self.gates, measured)
        results = tuple(self._result(gate, measured, sightings) for gate in self.gates)
        untested = dict.fromkeys(each for result in results for each in result.untested)
        return replace(report, results=results, untested=tuple(untested))

    def _result(self, gate: Gate, measured: Measurements | None, sightings: Sightings) -> CheckReport:
        report = gate.report
        if gate.match and measured:
            witness = sightings.credited(gate, measured.trials[gate.match].witness)
            return with_result(report, gate.match, measured, self.options, witness)
        assert gate.skill
        if gate.skill.old is None or not report.ok:
            return report
        witness = sightings.credited(gate, Witness(parts_to_test(gate.skill.old.snapshot, gate.skill.new.snapshot)))
        if not witness.untested:
            return report
        report = replace(report, untested=(without_tasks(report.skill, witness.untested, report.main_file),))
        if not witness.tested_nothing:
            return report
        report = replace(report, verdict="not checked", summary=NOTHING_TESTED)
        if self.options.allow_untested:
            return report
        return replace(report, ok=False, errors=(with_causes(NOTHING_TESTED, report.verdict, report.untested),))


def _matches(project: Project, harness: HarnessChange, name: str) -> list[Match]:
    """The project's second version, told what the base told it, against its first."""
    matches = []
    for match in matches_of(project, *reversed(project.versions)):
        candidate = replace(match.candidate, name=f"{name} {match.candidate.name}")
        question = replace(match.question, whole_baseline=_needs_whole_baseline(match))
        matches.append(Match(candidate.running(match.baseline.snapshot), candidate, question))
    if harness.old_briefing is None:
        return matches
    then = replace(project, spec=project.spec.model_copy(update=harness.old_briefing), helpers_of=project.harness)
    briefed = []
    # Where the change itself names another model, the two sides may not have as many harnesses.
    for place, match in enumerate(matches):
        runner = then.harnesses[min(place, len(then.harnesses) - 1)]
        baseline = replace(match.baseline, runner=runner, name=f"{match.baseline.name} at the base")
        briefed.append(replace(match, baseline=baseline))
    return briefed


def _needs_whole_baseline(match: Match) -> bool:
    """A task that the candidate passes is not broken, so the baseline runs it only where there is more to learn.

    That is which side a judge prefers, and whether the baseline read a file that the candidate does without.
    """
    prefers = any(check.kind == "prefer" for task in match.question.tasks for check in task.checks)
    old = match.baseline.snapshot
    new = match.candidate.snapshot
    return prefers or not no_longer_used(old, new).isdisjoint(parts_to_test(old, new))


def _parts_of(task: Task, fingerprints: Fingerprints) -> tuple[str, set[tuple[str, int | None]]]:
    """What it asks, and what it demands of the answer. A hint tests nothing."""
    demands = set()
    check: Any
    for check, mark in task.marked_checks:
        tested = replace(check, hint=None) if check.hint and is_dataclass(type(check)) else check
        demands.add((fingerprints.of_check(tested), mark.turn))
    return fingerprints.of(replace(task, checks=(), marks=())), demands


def _beside(tasks: Sequence[Task], lost: Sequence[Task]) -> tuple[Task, ...]:
    """Today's tasks and those of the base that they lack, each with an id of its own."""
    taken = {task.id for task in tasks}
    renamed = (replace(task, id=f"{task.id} (base)") if task.id in taken else task for task in lost)
    return (*tasks, *renamed)


def _tasks(file: TaskFile | None) -> tuple[Task, ...]:
    return file.tasks if file else ()


def _is_redescribed(skill: Lineage) -> bool:
    if skill.new.always_in_prompt or not skill.is_edited:
        return False
    return pitch_of(skill.new.text) != (pitch_of(skill.old.text) if skill.old else None)


def _renamed_as(old: Skill, new: Skill) -> Skill:
    """So that a query for the new name can be answered by the old description."""
    if old.name == new.name:
        return old
    return replace(old, name=new.name, text=re.sub(r"(?m)^name:.*", lambda _: f"name: {new.name}", old.text, count=1))
