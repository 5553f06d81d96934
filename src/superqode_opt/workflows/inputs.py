"""Finding and checking what several commands read, before anything is spent."""

from collections.abc import Sequence
from pathlib import Path

from superqode_opt.artifacts.bounds import Bounds
from superqode_opt.artifacts.discovery import find_skill
from superqode_opt.artifacts.skill import DEFAULT_BOUNDS, Skill, load_skill
from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.spec import Spec
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.paths import tasks_beside
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.workflows.options import RunOptions, SplitChoice


def read_skill(name_or_path: str, spec: Spec, options: RunOptions, bounds: Bounds = DEFAULT_BOUNDS) -> Skill:
    return load_skill(find_skill(name_or_path, options.root, spec.context.skills_dir), bounds)


def default_tasks(*skills: Skill | None, triggers: bool = False) -> Path:
    """The evals, or the trigger set, beside the first of the skills that has one."""
    beside = (tasks_beside(skill.path, triggers=triggers) for skill in skills if skill and skill.path)
    if path := next(filter(None, beside), None):
        return path
    usual = f", or put evals/{'trigger-' * triggers}evals.json beside the skill" if any(skills) else ""
    raise InputError(f"There are no tasks to run. Give --tasks FILE{usual}.")


def read_tasks(options: RunOptions, spec: Spec, *skills: Skill | None, triggers: bool = False) -> TaskFile:
    path = options.tasks or default_tasks(*skills, triggers=triggers)
    return load_tasks(path, heldout_fraction=spec.optimization.heldout_fraction)


def read_harness(spec: Spec, options: RunOptions, skill: Skill | None, tasks: Sequence[Task]) -> Harness:
    """The harness for these tasks: with their judge, and refusing to open where it cannot run them."""
    return build_harness(spec, options, skill=skill, bounded=options.max_cost is not None, tasks=tasks)


def tasks_in(file: TaskFile, split: SplitChoice) -> tuple[Task, ...]:
    if not (tasks := file.in_split(split)):
        raise InputError.at(file.path, None, f"has no {split} task. Give some tasks `split: {split}`.")
    return tasks


def require_checks(file: TaskFile, tasks: tuple[Task, ...]) -> None:
    if unchecked := [task.id for task in tasks if not task.checks]:
        problem = "no check, so any reply passes and a gate would mean nothing. Add `expect_contains` or `checks`."
        raise InputError.at(file.path, f"task {listing(unchecked)}", problem)
