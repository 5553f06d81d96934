"""What has changed in a project's skills since a commit: their files, their number, and their tasks."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.names import skill_key
from superqode_opt.jobs.layout import tasks_path, usual_tasks
from superqode_opt.skill.answer_keys import holds_evals, is_eval_name
from superqode_opt.skill.discovery import file_of, project_skills
from superqode_opt.skill.git import History, is_skill_file
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import Skill, load_skill, parse_skill, with_folder
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.usable import is_placeholder
from superqode_opt.views.documents import Weakening

_NO_HOME_OF_A_SKILL = {"evals", "node_modules", "skill-optimizations"}


@dataclass(frozen=True)
class Changed:
    old: Skill | None
    """None for a new skill."""
    new: Skill


@dataclass(frozen=True)
class Changes:
    skills: tuple[Changed, ...]
    deleted: tuple[Skill, ...]
    weakened: tuple[Weakening, ...]
    library: tuple[Skill, ...]
    """Every skill as it is now, the changed ones first."""

    @property
    def old_library(self) -> list[Skill]:
        changed = {skill_key(each.new.name) for each in self.skills}
        kept = [skill for skill in self.library if skill_key(skill.name) not in changed]
        return [*(each.old for each in self.skills if each.old), *kept, *self.deleted]


def changes_since(ref: str, root: Path, skills_dir: Path | None, bounds: Bounds) -> Changes:
    root = root.resolve()
    history = History(ref, root, many=True)
    names = history.changed(root)
    files = [history.top / name for name in names]
    touched: list[tuple[str | None, Changed]] = []
    for file in _owners(files, root):
        new = with_folder(load_skill(file, bounds), root)
        name = history.name_of(new)
        touched.append((name, Changed(history.skill(name, new, root) if name else None, new)))
    # Copies of one skill, for several agents, are one change.
    distinct = {
        (each.old and each.old.snapshot, each.new.snapshot, each.new.name): each
        for _, each in touched
        if each.old is None or each.old.snapshot != each.new.snapshot
    }
    beside = [each.new.folder for _, each in touched if each.new.folder]
    library = (*(each.new for each in distinct.values()), *project_skills(root, skills_dir, beside))

    moved, living = {name for name, _ in touched}, {(skill.name, skill.text) for skill in library}
    gone = (name for name in names if is_skill_file(name) and name not in moved and _is_gone(history.top / name, root))
    deleted = [parse_skill(history.text(name), history.top / name) for name in gone]

    owners = {each.new.name: (name, each) for name, each in touched if name}
    edited = set(files)
    for skill in library:
        if skill.name not in owners and any(tasks_path(skill, root, triggers=kind) in edited for kind in (False, True)):
            assert skill.path
            owners[skill.name] = (posixpath.relpath(skill.path, history.top), Changed(skill, skill))
    return Changes(
        tuple(sorted(distinct.values(), key=lambda each: each.new.name.casefold())),
        tuple(skill for skill in deleted if (skill.name, skill.text) not in living),
        tuple(_weakened(history, root, list(owners.values()), edited)),
        library,
    )


def _owners(files: Sequence[Path], root: Path) -> list[Path]:
    """The SKILL.md that is nearest above each of these files."""

    @cache
    def owner(folder: Path) -> Path | None:
        if not folder.is_relative_to(root):
            return None
        file = file_of(folder) if folder.is_dir() and _may_be_a_skill(folder, root) else None
        return file or (owner(folder.parent) if folder != root else None)

    return list(dict.fromkeys(filter(None, (owner(file.parent) for file in files))))


def _may_be_a_skill(folder: Path, root: Path) -> bool:
    """A run keeps copies of a skill, and an eval's fixture may be one."""
    parts = folder.relative_to(root).parts
    if not _NO_HOME_OF_A_SKILL.isdisjoint(parts[:-1]) or any(
        is_eval_name(part) for part in parts[1:-1] if part[0] != "."
    ):
        return False
    return not any(holds_evals(above) for above in folder.parents[: len(parts) - 1])


def _is_gone(file: Path, root: Path) -> bool:
    return not file.exists() and _may_be_a_skill(file.parent, root)


def _weakened(
    history: History, root: Path, owners: Sequence[tuple[str, Changed]], edited: set[Path]
) -> Iterator[Weakening]:
    """The gate runs the tasks as they are now, so a change that drops one also drops the means to catch it."""
    own = (root / "tasks").relative_to(history.top).as_posix()
    data = {file for file in edited if file.suffix.lower() in (".json", ".yaml")}
    folders = {above for file in data for above in file.parents[:2]}
    suspects = [
        (name, each)
        for name, each in owners
        if (history.top / name).parent in folders
        or each.new.folder in folders
        or any(tasks_path(s, root, triggers=t) in data for s in (each.old, each.new) if s for t in (False, True))
    ]
    if not suspects:
        return
    with history.checkout([own, *(posixpath.dirname(name) for name, _ in suspects)]) as top:
        old_root = top / root.relative_to(history.top)
        for name, each in suspects:
            old = replace(each.old or each.new, path=top / name)
            for triggers in (False, True):
                try:
                    before = _tasks(usual_tasks([old], old_root, triggers=triggers))
                except InputError:
                    continue  # Tasks that could not be read gated nothing.
                if losses := _losses(before, _tasks(usual_tasks([each.new], root, triggers=triggers))):
                    yield Weakening(each.new.name, "trigger set" if triggers else "tasks", *losses)


def _tasks(path: Path | None) -> list[Task]:
    return [task for task in load_tasks(path).tasks if not is_placeholder(task)] if path else []


def _losses(before: Sequence[Task], after: Sequence[Task]) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The tasks that are gone, and those whose prompt or whose checks are no longer all there."""
    by_id, by_prompt = {task.id: task for task in after}, dict[str, list[Task]]()
    for task in after:
        by_prompt.setdefault(task.prompt, []).append(task)
    removed, altered = list[str](), list[str]()
    for task in before:
        if not any(_demands(task) <= _demands(now) for now in by_prompt.get(task.prompt, ())):
            (altered if task.id in by_id or task.prompt in by_prompt else removed).append(task.id)
    return (tuple(removed), tuple(altered)) if removed or altered else None


def _demands(task: Task) -> set[str]:
    """A hint tests nothing."""
    checks: Sequence[Any] = task.checks
    return {repr(replace(check, hint=None) if check.hint and is_dataclass(type(check)) else check) for check in checks}
