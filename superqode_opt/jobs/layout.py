"""Where `init` puts a skill's files, and how the next command finds them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import command_line, safe_name
from superqode_opt.harness.options import HarnessOptions, ModelOptions
from superqode_opt.skill.discovery import ProjectEvals, find_skill
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import is_placeholder

SCHEMA_FILE = "task-file.schema.json"


def harness_path(skill: Skill, root: Path) -> Path:
    return _as_saved(root / "harness" / f"{safe_name(skill.name)}.yaml")


def tasks_path(skill: Skill, root: Path, *, triggers: bool = False) -> Path:
    ending = "-triggers.yaml" if triggers else ".yaml"
    return _as_saved(root / "tasks" / f"{safe_name(skill.name)}{ending}")


def _as_saved(path: Path) -> Path:
    """A YAML file may have either ending."""
    other = path.with_suffix(".yml")
    if other.is_file() and not path.exists():
        return other
    return path


def usual_harness(skills: Iterable[Skill], root: Path) -> Path | None:
    """The first that `init` wrote for one of them."""
    return _first_file(harness_path(skill, home) for skill in skills for home in _homes(skill, root))


def usual_tasks(
    skills: Sequence[Skill], root: Path, *, triggers: bool = False, known: ProjectEvals | None = None
) -> Path | None:
    """What `init` wrote for one of the skills, else the project's evals for one.

    A caller that asks about many skills passes the same `known` each time.
    """
    known = known or ProjectEvals(root)
    own = _first_file(tasks_path(skill, home, triggers=triggers) for skill in skills for home in _homes(skill, root))
    evals = _first_file(known.of(skill, triggers=triggers) for skill in skills)
    if own and evals and all(map(is_placeholder, load_tasks(own).tasks)):
        return evals
    return own or evals


def _homes(skill: Skill, root: Path) -> list[Path]:
    """Where its `tasks/` and `harness/` may be, the nearest first: a package of a monorepo may have its own."""
    place = skill.path.resolve().parent if skill.path else None
    top = root.resolve()
    if place is None or not place.is_relative_to(top):
        return [root]
    return [root / above for above in place.relative_to(top).parents] or [root]


def _first_file(paths: Iterable[Path | None]) -> Path | None:
    return next((path for path in paths if path and path.is_file()), None)


def coverage_path(skill: Skill, root: Path) -> Path:
    return root / ".superqode" / "coverage" / f"{safe_name(skill.name)}.json"


def harness_flags(spec_path: Path | None, options: HarnessOptions) -> dict[str, object]:
    """What the next command needs to run on the same harness."""
    names = ("model", "provider", "runtime", "judge_lm", "user_lm", "working_dir", "sandbox", "root")
    return {"harness": spec_path} | {name: getattr(options, name) for name in names}


def name_or_path(skill: Skill, root: Path) -> str:
    """What finds this skill from the root: its name where that is enough."""
    assert skill.path
    with suppress(InputError):
        if find_skill(skill.name, root).samefile(skill.path):
            return skill.name
    return os.path.join(os.curdir, os.path.relpath(skill.path, root))  # noqa: PTH118 (Path drops the dot)


def draft_command(skill: Skill, options: ModelOptions) -> str | None:
    """The command that drafts more tasks for the skill, with the harness, the tasks and the models of this job."""
    if skill.path is None:
        return None
    names = ("harness", "tasks", "model", "provider", "runtime", "reflection_lm", "root")
    flags = {name: getattr(options, name, None) for name in names}
    if str(flags["reflection_lm"]).lower() == "none":
        del flags["reflection_lm"]
    return command_line("tasks", "draft", name_or_path(skill, options.root), **flags)
