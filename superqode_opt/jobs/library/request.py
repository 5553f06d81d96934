"""`skillopt check --changed`: one gate for every skill that a pull request changes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.names import skill_key
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural
from superqode_opt.experiment.arm import Arm
from superqode_opt.harness.spec.loading import load_spec
from superqode_opt.jobs.check import skills_dir_of, static_report
from superqode_opt.jobs.comparing import Pairing, plan_comparisons, skill_pairings, with_result
from superqode_opt.jobs.inputs import choose_files, on_each_model
from superqode_opt.jobs.library.changes import Changed, Changes, changes_since
from superqode_opt.jobs.library.queries import at_risk, choosing_harness, read_queries, usual_harness
from superqode_opt.jobs.options import CheckOptions
from superqode_opt.skill import git
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.neighbours import as_choices
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.starter import is_placeholder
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


def _check(options: CheckOptions, monitor: Monitor) -> ChangesReport:
    ref = options.baseline.removeprefix(git.PREFIX)
    changes = changes_since(ref, options.root, skills_dir_of(options), options.bounds)
    rows: list[tuple[CheckReport, Pairing | None]] = []
    untested = []
    for each in changes.skills:
        static = static_report(each.old, each.new, options, redescribing=True)  # The trigger sets gate that.
        pairings = _on_own_tasks(each, changes, options)
        if pairings is None:
            untested.append(each.new.name)
        gated = pairings if pairings and static.ok else ()
        rows += [(replace(static, model=pair.model), pair) for pair in gated] or [(static, None)]
    notes: list[str] = []
    rows += _on_trigger_sets(changes, options, notes)

    report = ChangesReport(
        baseline=options.baseline,
        results=tuple(row for row, _ in rows),
        without_tasks=tuple(untested),
        deleted=tuple(skill.name for skill in changes.deleted),
        weakened=changes.weakened,
        warnings=tuple(notes),
    )
    if pairings := [pair for _, pair in rows if pair]:
        planned = plan_comparisons(plural(len(changes.skills), "changed skill"), pairings, options)
        monitor.planned(planned.design.plan)
        report = replace(report, plan=planned.design.plan)
        if options.live:
            answers, journal = planned.run(monitor)
            found = dict(zip(pairings, answers, strict=True))
            report = replace(
                report,
                live=True,
                results=tuple(with_result(row, pair, found[pair]) if pair else row for row, pair in rows),
                total_rollouts=journal.paid.total(),
                cached_rollouts=journal.cached,
                usage=journal.task_usage + journal.judge_usage,
            )
    errors = [f"{row.title}: {error}" for row in report.results for error in row.errors]
    if options.strict:
        errors += [each.summary for each in changes.weakened]
    return replace(report, ok=not errors, errors=tuple(errors))


def _on_own_tasks(change: Changed, changes: Changes, options: CheckOptions) -> list[Pairing] | None:
    """None where the skill has no tasks. A new skill has no baseline to pair it with."""
    files = choose_files(options.harness, options, change.new, change.old)
    if files.tasks_path is None:
        return None
    file = files.read_tasks()
    if all(map(is_placeholder, file.tasks)):
        return None
    if change.old is None:
        return []
    return skill_pairings(change.old, change.new, files, file, options.split, options, changes.library)


def _on_trigger_sets(
    changes: Changes, options: CheckOptions, notes: list[str]
) -> Iterator[tuple[CheckReport, Pairing]]:
    """The whole library as it was against the library as it is, since one description can take another's queries."""
    redescribed = [each.new for each in changes.skills if _pitch(each.old) != _pitch(each.new)]
    if not redescribed:
        return
    names, keys = listing([skill.name for skill in redescribed]), {skill_key(skill.name) for skill in redescribed}
    library = _once_each(changes.library)
    own = read_queries(redescribed, library, options.root).tasks
    others = read_queries([skill for skill in library if skill_key(skill.name) not in keys], library, options.root)
    near, cut = at_risk(others.tasks, redescribed, own)
    tasks = tuple(task for task in (*own, *near) if options.split in ("all", task.split))
    if not tasks:
        notes.append(
            f"The description of {names} changed, and no trigger set tests that. `skills triggers` drafts them."
        )
        return
    spec = load_spec(options.harness or usual_harness([*redescribed, *library], options.root))
    static = CheckReport.of_trigger_sets(names, options.bounds.max_edits)
    bounded = options.max_cost is not None
    for harness in on_each_model(options, lambda each, _: choosing_harness(spec, each, tasks, bounded=bounded)):
        if harness.kind == "command" or (harness.model and harness.model.provider == "embedded"):
            notes.append(f"The description of {names} changed, and {harness.label} cannot run the trigger sets.")
            continue
        old, new = (Arm(harness, as_choices(skills)) for skills in (changes.old_library, library))
        pairing = Pairing(harness.label, old, new, tasks, warnings=(cut,) if cut else (), reworded=False)
        yield replace(static, model=harness.label), pairing


def _pitch(skill: Skill | None) -> tuple[str, str] | None:
    """What the agent is told of it."""
    return (skill.name, " ".join(skill.description.split())) if skill and not is_manual_only(skill.text) else None


def _once_each(skills: Sequence[Skill]) -> list[Skill]:
    return list({skill_key(skill.name): skill for skill in reversed(skills)}.values())[::-1]
