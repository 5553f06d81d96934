"""`skills triggers`: which skill an agent loads for each query, with all of them installed."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import CancelledError, InputError, SuperqodeOptError
from superqode_opt.core.files import STATE_FOLDER, make_state_folder, shown_path, write_atomically
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, one_line, plural, skill_key
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.jobs.library.queries import choosing_project, read_queries
from superqode_opt.jobs.measuring import open_experiment, schedule
from superqode_opt.jobs.options import DraftOptions, TriggersOptions
from superqode_opt.jobs.project import Project, command_on, usual_harness
from superqode_opt.jobs.skills import skills_dir_of
from superqode_opt.jobs.starting.draft import BATCH, STOPPED, DraftPlan, draft
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.skill.description import as_choices
from superqode_opt.skill.discovery import find_skill, project_skills
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.skill import Skill, load_skill
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.tool_checks import SkillChosen, wanted_by
from superqode_opt.views.collisions import Duplicate, Mixup, SkillLoads, TriggersReport
from superqode_opt.views.page import render_page

_SHOWN_NEIGHBOURS = 30
_TUNED_AT_ONCE = 6
_PAGE_MARK = b"<title>Triggers of "


def triggers(options: TriggersOptions, monitor: Monitor) -> TriggersReport:
    by_name, owners = _read_library(options)
    library = sorted((namesakes[0] for namesakes in by_name), key=lambda skill: skill.name.casefold())
    owners = owners or library
    queries = read_queries(owners, library, options.root)
    report = TriggersReport(
        skills=tuple(_loads(library, queries.tasks)),
        description_tokens=sum(map(_tokens, library)),
        duplicates=tuple(_duplicates(by_name)),
        without_queries=tuple(skill.name for skill in queries.without),
    )
    undrafted = queries.without if options.count else ()
    if not (queries.tasks or undrafted):
        if options.live:
            raise InputError("No skill has a query to run. Write a trigger set, or give --count to draft some.")
        return _with_page(report, options.output)

    # Drafts are planned as queries of a description's length.
    stand_ins = [Task("", skill.description, (SkillChosen(skill.name),)) for skill in [*undrafted] * options.count]
    project = _project(options, [*owners, *library], [*queries.tasks, *stand_ins])
    warnings = [*queries.warnings, *(warning for skill in owners for warning in skill.warnings)]
    if undrafted:
        calls = plural(len(undrafted) * math.ceil(options.count / BATCH), "call")
        warnings.append(
            f"{options.reflection_lm or 'The model'} drafts {options.count} queries for each skill that has "
            f"none, in about {calls}, and they are saved under tasks/: {listing(report.without_queries)}."
        )
    work = dict.fromkeys(project.arms(as_choices(library)), project.tasks)
    subject = f"the triggers of {plural(len(library), 'skill')}"
    design = schedule(subject, options, [project], scored=work, warnings=warnings).design
    design = design.helped(None) if undrafted else design
    monitor.planned(design.plan)
    report = replace(report, plan=design.plan)
    if not options.live:
        return _with_page(report, options.output)

    drafts = [_plan_draft(skill, library, project.spec_path, options) for skill in undrafted]
    page = options.output or options.root / STATE_FOLDER / "triggers.html"
    _with_page(report, page)  # Finds a bad path before anything is spent.
    with open_experiment(design, options, monitor) as experiment:
        if drafts:
            _draft(drafts, experiment)
            queries = read_queries(owners, library, options.root)
        experiment.announce("measure")
        (card,) = experiment.measure(design.arms, queries.tasks)
    journal = experiment.journal
    report = replace(
        _tallied(report, library, queries.tasks, card),
        without_queries=tuple(skill.name for skill in queries.without),
        drafted=tuple(shown_path(plan.output) for plan in drafts),
        total_rollouts=journal.paid.total(),
        usage=journal.task_usage + journal.proposer_usage,
    )
    return _with_page(_with_advice(report, library, project), page)


def _read_library(options: TriggersOptions) -> tuple[list[list[Skill]], list[Skill]]:
    """The skills of each name, and those that the user named. These come first, and so are the ones installed."""
    root = options.root
    skills_dir = skills_dir_of(options.harness)
    named = [load_skill(find_skill(name, root, skills_dir)) for name in options.skills]
    by_name: dict[str, list[Skill]] = defaultdict(list)
    for skill in (*named, *project_skills(root, skills_dir, [each.path.parent for each in named if each.path])):
        namesakes = by_name[skill_key(skill.name)]
        if all(skill.text != each.text for each in namesakes):
            namesakes.append(skill)
    if not by_name:
        raise InputError(f"There are no skills under {root}. Put them in .agents/skills, or give paths or --root.")
    return list(by_name.values()), [by_name[key][0] for key in dict.fromkeys(skill_key(each.name) for each in named)]


def _duplicates(by_name: Sequence[Sequence[Skill]]) -> Iterator[Duplicate]:
    for namesakes in by_name:
        if len(namesakes) > 1:
            paths = tuple(shown_path(each.path) for each in namesakes if each.path)
            yield Duplicate(namesakes[0].name, paths)


def _project(options: TriggersOptions, skills: Sequence[Skill], tasks: Sequence[Task]) -> Project:
    if options.harness or options.model or options.runtime:
        return choosing_project(options, options.harness, tasks)
    found = usual_harness(skills, options.root)
    project = choosing_project(options, found, tasks)
    return replace(project, found_files=(shown_path(found),) if found else ())


def _tokens(skill: Skill) -> int:
    """An agent is not told of a skill that only a user may call."""
    return 0 if is_manual_only(skill.text) else estimate_tokens(skill.description)


def _loads(library: Sequence[Skill], tasks: Sequence[Task]) -> Iterator[SkillLoads]:
    counts = Counter(map(wanted_by, tasks))
    for skill in library:
        yield SkillLoads(skill.name, shown_path(skill.path) if skill.path else "", _tokens(skill), counts[skill.name])


def _plan_draft(skill: Skill, library: Sequence[Skill], spec_path: Path | None, options: TriggersOptions) -> DraftPlan:
    others = [f"{each.name} ({one_line(each.description, 120)})" for each in library if each is not skill]
    focus = f"near misses that are the work of another skill: {listing(others, _SHOWN_NEIGHBOURS)}" if others else None
    shared = ("model", "provider", "runtime", "max_cost", "root", "count", "reflection_lm", "timeout")
    flags = {name: getattr(options, name) for name in shared}
    return DraftPlan(DraftOptions(skill=str(skill.path), triggers=True, focus=focus, harness=spec_path, **flags), ())


def _draft(plans: Sequence[DraftPlan], experiment: Experiment) -> None:
    experiment.announce("draft")
    for plan in plans:
        errors = draft(plan, Monitor(), experiment).errors
        if STOPPED in errors:
            raise CancelledError("Stopped. The queries that were drafted are saved under tasks/.")
        if errors:
            raise SuperqodeOptError(f"No queries for {plan.skill.name}: {errors[0]} With --count 0 none are drafted.")


def _tallied(
    report: TriggersReport, library: Sequence[Skill], tasks: Sequence[Task], card: Scorecard
) -> TriggersReport:
    names = {skill_key(skill.name): skill.name for skill in library}
    wrong: dict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    right: Counter[str | None] = Counter()
    errors = {}
    undescribed: set[str] = set()
    for task in tasks:
        for outcome in card.samples[task.id]:
            undescribed.update(map(skill_key, outcome.undescribed))
            if outcome.status == "error":
                errors[task.id] = outcome.reason
            elif outcome.passed:
                right[wanted_by(task)] += 1
            else:
                loaded = next((names.get(skill_key(name), name) for name in outcome.loaded), None)
                wrong[wanted_by(task), loaded].append(task.prompt)
    mixups = [Mixup(*pair, tuple(dict.fromkeys(prompts)), len(prompts)) for pair, prompts in wrong.items()]
    mixups.sort(key=lambda each: -each.rollouts)
    lost: Counter[str | None] = Counter()
    taken: Counter[str | None] = Counter()
    for each in mixups:
        lost[each.wanted] += each.rollouts
        taken[each.loaded] += each.rollouts
    rows = _loads(library, tasks)
    return replace(
        report,
        live=True,
        skills=tuple(replace(row, hits=right[row.name], lost=lost[row.name], taken=taken[row.name]) for row in rows),
        right=right.total(),
        collisions=tuple(each for each in mixups if each.wanted and each.loaded),
        misses=tuple(each for each in mixups if not each.loaded),
        false_loads=tuple(each for each in mixups if each.loaded and not each.wanted),
        errors=errors,
        undescribed=tuple(name for key, name in names.items() if key in undescribed),
    )


def _with_advice(report: TriggersReport, library: Sequence[Skill], project: Project) -> TriggersReport:
    if report.undescribed:
        report = replace(report, undescribed_because=AGENTS[project.harness.kind].why_undescribed())
    skills = {skill.name: skill for skill in library if skill.name not in report.undescribed}
    # No wording can win a query back for a description that the model never sees.
    mixups = [each for each in report.mixups if each.wanted not in report.undescribed]
    names = dict.fromkeys(name for each in mixups for name in (each.wanted, each.loaded) if name in skills)
    if not names:
        return report
    worst = [skills[name] for name in names][:_TUNED_AT_ONCE]
    command = command_on(("skills", "optimize"), worst, project.spec_path, project.options, target="description")
    return replace(report, next_command=command)


def _with_page(report: TriggersReport, path: Path | None) -> TriggersReport:
    if path is None:
        return report
    try:
        if path.is_file() and path.stat().st_size and _PAGE_MARK not in path.read_bytes()[:1_000]:
            raise InputError.at(path, None, "is not an earlier page of `skills triggers`. Give another --output.")
        if path.parent.name == STATE_FOLDER:
            make_state_folder(path.parent.parent)
        write_atomically(path, render_page("triggers.html.j2", report=report))
    except OSError as error:
        raise InputError.at(path, None, f"cannot be written ({error.strerror}). Give another --output.") from None
    return replace(report, page=shown_path(path))
