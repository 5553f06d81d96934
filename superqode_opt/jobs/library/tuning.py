"""`--target description` among other skills: gated on their queries, or tuned together with them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, shown_path
from superqode_opt.core.text import listing, skill_key
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.library.queries import at_risk, read_queries
from superqode_opt.jobs.optimize_skill import Options, job_on
from superqode_opt.jobs.options import OptimizeSkillOptions
from superqode_opt.jobs.project import Project, usual_harness, usual_tasks
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.runs.run import Optimization
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.runs.store import header_of
from superqode_opt.search.engine import Engine
from superqode_opt.skill.description import Description, Descriptions
from superqode_opt.skill.discovery import project_skills
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.task import Task, TaskFile, task_fingerprint
from superqode_opt.tasks.tool_checks import SkillChosen, wanted_by

NEIGHBOURS_INPUT = "other skills' queries"


def with_neighbours(job: Optimization, skill: Description, options: OptimizeSkillOptions) -> Optimization:
    """The job with the queries that its skill could steal, if there are any."""
    if options.resume and NEIGHBOURS_INPUT not in header_of(RunFolder(Path(options.resume))).inputs:
        return job
    guards, notes = _guards([skill], skill.rivals, job.tasks.tasks, options)
    if not guards:
        return job
    return replace(
        job,
        tasks=replace(job.tasks, tasks=(*job.tasks.tasks, *guards)),
        inputs={**job.inputs, NEIGHBOURS_INPUT: _fingerprint(guards)},
        warnings=(*job.warnings, *notes),
    )


def joint_job(command: tuple[str, ...], options: Options, engine: Engine) -> tuple[Optimization, Options]:
    """For several skills' descriptions as one candidate, and the options that find the same files on a resume."""
    root = options.root
    skills_dir = skills_dir_of(options.harness)
    skills = _tuned_together(options, skills_dir)
    keys = {skill_key(skill.name) for skill in skills}
    found = project_skills(root, skills_dir, [skill.folder for skill in skills if skill.folder])
    rivals = [skill for skill in found if skill_key(skill.name) not in keys]
    artifact = Descriptions.of(skills, rivals)

    spec_path = options.harness or (None if options.resume else usual_harness(skills, root))
    spec = load_spec(spec_path)
    own = read_queries(skills, [*skills, *rivals], root, spec.optimization.heldout_fraction)
    path = usual_tasks(skills, root, triggers=True)
    if path is None or not own.tasks:
        raise InputError("None of these skills has a trigger set. `skills triggers --live` drafts them.")
    guards, notes = _guards(skills, rivals, own.tasks, options)
    if own.without:
        notes.append(
            f"No trigger set asks for these, so nothing keeps them loading: {listing([s.name for s in own.without])}."
        )
    tasks = (*own.tasks, *guards)
    project = Project(
        options=options,
        spec=spec,
        spec_path=spec_path,
        task_file=TaskFile(path, tasks, _fingerprint(tasks), warnings=own.warnings),
        tasks=tasks,
        versions=(skills[0],),
        rivals=[*skills[1:], *rivals],
    )
    project.harness.require_descriptions()
    job = replace(
        job_on(project, command, artifact, engine, {"skills": artifact.snapshot.digest}),
        found_files=(shown_path(spec_path),) if spec_path and not options.harness else (),
        warnings=(*(warning for skill in skills for warning in skill.warnings), *notes),
    )
    first, *more = (str(skill.path.absolute()) for skill in skills if skill.path)
    return job, replace(options, skill=first, more_skills=tuple(more), harness=spec_path)


def _tuned_together(options: OptimizeSkillOptions, skills_dir: Path | None) -> list[Skill]:
    if options.target != "description":
        raise InputError("Only descriptions are tuned together. Add --target description, or name one skill.")
    if options.tasks or options.edit:
        raise InputError("Several descriptions are tuned on their own trigger sets. Leave out --tasks and --edit.")
    skills = [
        read_skill(name, options.root, skills_dir, options.bounds)
        for name in (options.skill or "", *options.more_skills)
    ]
    keys = [skill_key(skill.name) for skill in skills]
    if twice := [skill.name for skill, key in zip(skills, keys, strict=True) if keys.count(key) > 1]:
        raise InputError(f"Two of these skills are named {twice[0]}. Name each skill once.")
    # The run holds only their SKILL.md, so a workspace takes the other files from the live folders.
    return [replace(skill, files={}, on_disk=frozenset()) for skill in skills]


def _guards(
    tuned: Sequence[Skill], rivals: Sequence[Skill], own: Sequence[Task], options: OptimizeSkillOptions
) -> tuple[list[Task], list[str]]:
    """Each asks only that the tuned skills leave the query alone: who else takes it is not theirs to mend."""
    near, cut = at_risk(read_queries(rivals, [*tuned, *rivals], options.root).tasks, tuned, own)
    guards = [
        replace(task, checks=tuple(SkillChosen(skill.name, wanted=False, meant_for=wanted_by(task)) for skill in tuned))
        for task in near
    ]
    return guards, [cut] if cut else []


def _fingerprint(tasks: Sequence[Task]) -> str:
    return digest(*(f"{task.id} {task.split} {task_fingerprint(task)}" for task in tasks))
