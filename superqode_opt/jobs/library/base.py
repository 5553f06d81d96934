"""What the base of a pull request ran a skill on. Its tasks and its settings run too, so no request can loosen them."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import Any, Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import same_skill
from superqode_opt.harness.spec.schema import Spec, load_spec
from superqode_opt.jobs.library.changes import Changes, Lineage
from superqode_opt.jobs.project import usual_harness
from superqode_opt.skill.discovery import find_skill
from superqode_opt.skill.git import Checkout
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Fingerprints, Task, TaskFile, Withheld, is_placeholder
from superqode_opt.views.check import Weakening

_BRIEFING = ("agents", "workflow", "context")
"""The sections of a spec that say what the agent is told. They are part of a change, as the skill is."""
_SETTINGS = ("flavor", "runtime", "model_policy", "execution_policy", "checks")
"""The sections that say how a skill is measured. Both sides of a comparison get the same."""


def tasks_at_base(file: Path | None, base: Checkout, heldout_fraction: float | None = None) -> TaskFile | None:
    """With the base's own fixtures. None where it had no tasks that could be read, which gated nothing."""
    if file is None:
        return None
    try:
        loaded = load_tasks(file, heldout_fraction=heldout_fraction)
    except InputError:
        return None
    for source in {source for task in loaded.tasks for source in task.sources}:
        base.bring_ignored(Path(os.path.normpath(source)))
    then = loaded.tasks[0].withheld
    withheld = Withheld(
        then.task_file,
        then.answers | set(map(base.now, then.answers)),
        then.from_projects | set(map(base.now, then.from_projects)),
    )
    tasks = tuple(replace(task, withheld=withheld) for task in loaded.tasks if not is_placeholder(task))
    return replace(loaded, path=base.now(file), tasks=tasks, warnings=()) if tasks else None


def was_readable(skill: Lineage, changes: Changes) -> bool:
    """Whether the base's harness, tasks and trigger set of this skill have no fault."""
    try:
        load_spec(usual_harness(filter(None, [skill.at_base]), changes.base_root))
        for triggers in (False, True):
            if file := changes.tasks_then(skill, triggers=triggers):
                load_tasks(file)
    except InputError:
        return False
    return True


def lost_tasks(before: Sequence[Task], after: Sequence[Task]) -> list[Task]:
    """Those that no task of today asks in the same way, with the same files, and holds to the same checks."""
    fingerprints = Fingerprints()
    demands_now = defaultdict(list)
    for task in after:
        demands_now[_question(task, fingerprints)].append(_demands(task, fingerprints))
    lost = []
    for task in before:
        demands = _demands(task, fingerprints)
        if not any(demands <= now for now in demands_now[_question(task, fingerprints)]):
            lost.append(task)
    return lost


def _question(task: Task, fingerprints: Fingerprints) -> str:
    return fingerprints.of(replace(task, checks=(), marks=()))


def _demands(task: Task, fingerprints: Fingerprints) -> set[tuple[str, int | None]]:
    """A hint tests nothing."""
    demands = set()
    check: Any
    for check, mark in task.marked_checks:
        tested = replace(check, hint=None) if check.hint and is_dataclass(type(check)) else check
        demands.add((fingerprints.of_check(tested), mark.turn))
    return demands


def weakening(
    skill: str, file: Literal["tasks", "trigger set"], lost: Sequence[Task], after: Sequence[Task]
) -> Weakening:
    ids = {task.id for task in after}
    prompts = {task.prompt for task in after}
    altered = tuple(task.id for task in lost if task.id in ids or task.prompt in prompts)
    return Weakening(skill, file, tuple(task.id for task in lost if task.id not in altered), altered)


def beside(tasks: Sequence[Task], lost: Sequence[Task]) -> tuple[Task, ...]:
    """Today's tasks and those of the base that they lack, each with an id of its own."""
    taken = {task.id for task in tasks}
    renamed = (replace(task, id=f"{task.id} (base)") if task.id in taken else task for task in lost)
    return (*tasks, *renamed)


@dataclass(frozen=True)
class HarnessChange:
    """A skill's harness spec, then and now."""

    path: Path | None
    new: Spec
    old: Spec
    old_briefing: dict[str, Any] | None
    """The base's sections of `_BRIEFING`, with paths into its checkout. None where the agent is told the same."""
    listed: tuple[Lineage, ...]
    """The edited skills that the spec lists."""

    @property
    def settings_differ(self) -> bool:
        return any(getattr(self.old, name) != getattr(self.new, name) for name in _SETTINGS)

    @property
    def base_settings(self) -> Spec:
        """Today's briefing on the base's settings."""
        given = self.new.model_fields_set | self.old.model_fields_set
        return self.old.model_copy(update={name: getattr(self.new, name) for name in _BRIEFING if name in given})


def harness_change(skill: Lineage, changes: Changes, given: Path | None) -> HarnessChange:
    """A spec that the base lacks is taken to have been there all along."""
    path = given or usual_harness(filter(None, (skill.new, skill.old)), changes.root)
    new = load_spec(path)
    old = new
    old_path: Path | None
    if given:
        old_path = changes.base.then(given.resolve())
    else:
        old_path = usual_harness(filter(None, [skill.at_base]), changes.base_root)
    with suppress(InputError):
        if old_path:
            old = load_spec(old_path)

    agents = []
    listed = []
    lost_a_skill = False
    for agent in old.agents:
        skills = []
        for name in _others(agent.skills, skill):
            if (file := _found(name, old, changes)) is None:
                continue
            other = changes.by_base_file.get(file.resolve())
            if other and other.is_edited:
                listed.append(other)
            lost_a_skill |= other is None and not changes.base.now(file).exists()
            unchanged = other is not None and not other.is_edited
            skills.append(str(changes.base.now(file) if unchanged else file))
        agents.append(agent.model_copy(update={"skills": tuple(skills)}))
    old_files = _instruction_files(old, skill, changes.base_root, changes)
    told_otherwise = (
        lost_a_skill
        or _told(old, skill) != _told(new, skill)
        or _contents(old_files) != _contents(_instruction_files(new, skill, changes.root, changes))
    )
    briefing = None
    if told_otherwise or listed:
        context = old.context.model_copy(update={"instruction_files": tuple(map(str, old_files))})
        briefing = {"agents": tuple(agents), "workflow": old.workflow, "context": context}
    return HarnessChange(path, new, old, briefing, tuple(dict.fromkeys(listed)))


def _others(names: Sequence[str], skill: Lineage) -> list[str]:
    """A spec may list the skill under test, by either of its names."""
    own = [version.name for version in (skill.new, skill.old) if version]
    return [name for name in names if not any(same_skill(name, each) for each in own)]


def _found(name: str, spec: Spec, changes: Changes) -> Path | None:
    """In the base's checkout. A path would otherwise count from the working folder first."""
    at_base = changes.base_root / name
    with suppress(InputError):
        return find_skill(str(at_base) if "/" in name else name, changes.base_root, spec.context.skills_dir)
    return None


def _told(spec: Spec, skill: Lineage) -> list[object]:
    agents = spec.agents or (spec.lead_agent,)
    return [spec.workflow, *(each.model_copy(update={"skills": _others(each.skills, skill)}) for each in agents)]


def _instruction_files(spec: Spec, skill: Lineage, root: Path, changes: Changes) -> list[Path]:
    """Those that exist, but for the one under test."""
    files = []
    for name in spec.context.instruction_files:
        file = Path(os.path.normpath(root / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
        changes.base.bring_ignored(file)
        if os.path.isfile(file) and not _is_file_of(changes.base.now(file.resolve()), skill.new):  # noqa: PTH113
            files.append(file)
    return files


def _is_file_of(place: Path, skill: Skill) -> bool:
    return skill.path is not None and skill.path.resolve() == place


def _contents(files: Sequence[Path]) -> list[bytes]:
    return [file.read_bytes() for file in files]
