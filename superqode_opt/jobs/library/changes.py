"""What a pull request does to a project's skills: each skill now, beside its old self and what that ran on.

The base's tasks and settings run too, so no request can loosen them.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import shown_path
from superqode_opt.core.text import same_skill, skill_key
from superqode_opt.harness.spec.schema import Spec, load_spec
from superqode_opt.jobs.project import tasks_path, usual_harness, usual_tasks
from superqode_opt.skill.discovery import ProjectEvals, find_skill, instruction_files, may_be_a_skill, project_skills
from superqode_opt.skill.document import read_frontmatter
from superqode_opt.skill.folder import Borrower, may_point_outside, read_file
from superqode_opt.skill.git import Checkout
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.skill import INSTRUCTION_FILES, Skill, is_skill_file, load_skill, with_folder
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import TaskFile, Withheld, is_placeholder

_BRIEFING = ("agents", "workflow", "context")
"""The sections of a spec that say what the agent is told. They are part of a change, as the skill is."""
_SETTINGS = ("flavor", "runtime", "model_policy", "execution_policy", "checks")
"""The sections that say how a skill is measured. Both sides of a comparison get the same."""
_PROSE_AND_CODE = (".md", ".txt", ".py", ".sh", ".js", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".css", ".html")
"""No spec or task file ends so. Any other file may be one, or be inherited by one."""


@dataclass(frozen=True, eq=False)
class Lineage:
    """One skill, then and now."""

    new: Skill
    old: Skill | None
    """An earlier version of `new`, in its place. None for a new skill."""
    at_base: Skill | None
    """Its old name and place under `Changes.base_root`, which find the base's tasks and harness."""

    @cached_property
    def is_edited(self) -> bool:
        return self.old is None or self.old.snapshot != self.new.snapshot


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


class Changes:
    """Reads both sides. The base's files are there only as long as its checkout is."""

    def __init__(self, base: Checkout, root: Path, skills_dir: Path | None, bounds: Bounds) -> None:
        self.base = base
        self.root = root.resolve()
        self._skills_dir = skills_dir
        self._bounds = bounds
        stored = list(base.stored(base.top))
        self._changed_places = _with_folders(base.changed)
        self._doubtful_places = self._changed_places | _with_folders(filter(os.path.islink, stored))
        """A link may lead to a changed file."""
        base.bring(*map(base.then, base.changed))
        self.keeps_the_layout = all(map(self._is_edited_in_place, base.changed))
        """Every skill, task file and spec is found as it was before, so the base need not be copied to look."""
        self.base_root = self.root
        if not self.keeps_the_layout:
            self.base_root = base.then(self.root)
            base.bring(base.folder)
        self._evals = {place: ProjectEvals(place) for place in (self.root, self.base_root)}
        self._spec = cache(load_spec)
        self._find = cache(find_skill)
        self.skills: list[Lineage] = []
        self.deleted: list[Skill] = []
        if base.changed:
            self._pair(stored)

    def _is_edited_in_place(self, file: Path) -> bool:
        """Whether it is prose or code, and no skill that is new or has another name."""
        old = self.base.then(file)
        if not file.is_file() or file.is_symlink() or old.is_symlink():
            return False
        if is_skill_file(file.name) or file.name in INSTRUCTION_FILES:
            return old.is_file() and _stated_name(old) == _stated_name(file)
        return file.suffix in _PROSE_AND_CODE

    @cached_property
    def touches_only_instructions(self) -> bool:
        """Whether each changed file is an edited skill's SKILL.md or reference, so that no other's tasks changed."""
        folders = {each.new.folder for each in self.skills if each.is_edited}
        references = {folder / "references" for folder in folders if folder}
        return all(
            file.parent in references or (is_skill_file(file.name) and file.parent in folders)
            for file in self.base.changed
        )

    @cached_property
    def library(self) -> list[Skill]:
        """Every skill that an agent chooses among now, the edited ones first."""
        edited = [each.new for each in self.skills if each.is_edited and not each.new.always_in_prompt]
        beside = [skill.folder for skill in edited if skill.folder]
        return [*edited, *project_skills(self.root, self._skills_dir, beside)]

    def _pair(self, stored: Sequence[Path]) -> None:
        now = then = self._skills_among([*stored, *self.base.changed], self.root)
        if not self.keeps_the_layout:
            then = self._skills_among([self.base.then(file) for file in stored], self.base_root)
        gone = {place: skill for place, skill in then.items() if place not in now}
        newcomers = now.keys() - then.keys()
        self._by_old_place: dict[Path, Lineage] = {}
        for place, skill in now.items():
            old_place = place if place in then else self._old_place(skill, gone, then, alone=len(newcomers) == 1)
            lineage = Lineage(skill, skill, then.get(old_place or place))  # Without its files: a library may be large.
            if old_place is None:
                lineage = Lineage(with_folder(skill, self.root), None, None)
            elif old_place != place or self._may_differ(skill, place):
                with self._unless_unchanged(place):
                    new = with_folder(skill, self.root, nothing_ignored=self.base.ignores_nothing_in(skill.folder))
                    old, new = self.base.both_versions(self.base.then(old_place), new, self.root)
                    if old.snapshot != new.snapshot:
                        lineage = replace(lineage, new=new, old=old)
            # An instruction file is gated as a skill only where somebody has written tasks for it.
            if not skill.always_in_prompt or self.tasks_now(lineage) or self._file_then(lineage.at_base):
                self.skills.append(lineage)
            if old_place == place or old_place in gone:
                self._by_old_place[old_place] = lineage
        self.skills.sort(key=lambda each: each.new.name.casefold())
        carried_on = {each.at_base.name for each in self.skills if each.at_base}
        self.deleted = [skill for skill in gone.values() if skill.name not in carried_on and not skill.always_in_prompt]

    def _skills_among(self, files: Sequence[Path], root: Path) -> dict[Path, Skill]:
        """By real path in the repository. Copies that another hides count too, since each is some agent's."""
        known = set(files)
        skills: dict[Path, Skill] = {}
        for skill in project_skills(root, self._skills_dir):
            if (place := skill.place_of(MAIN)) in known:
                skills.setdefault(place, replace(skill, bounds=self._bounds))

        own = [file for file in known if is_skill_file(file.name) and file not in skills and file.is_relative_to(root)]
        own = [file for file in sorted(own) if file.is_file() and may_be_a_skill(file.parent, root)]
        holders = {file.parent for file in (*own, *skills)} - {root}
        own = [file for file in own if holders.isdisjoint(file.parent.parents)]  # The others are examples.
        for file in (*own, *instruction_files(root)):
            place = file.resolve()
            if place in known and place not in skills:
                with self._unless_unchanged(place):
                    skills[place] = load_skill(file, self._bounds)
        return {self.base.now(place): skill for place, skill in skills.items()}

    def _unless_unchanged(self, place: Path) -> AbstractContextManager[None]:
        """A skill that cannot be read stops the gate only if the request has touched it."""
        return nullcontext() if place.parent in self._changed_places else suppress(InputError)

    def _may_differ(self, skill: Skill, place: Path) -> bool:
        """Most skills of a library are untouched, and that can be told without reading their old selves."""
        folder = skill.folder
        if (folder or place) in self._doubtful_places:
            return True
        if folder is None:
            return False
        stored = list(filter(os.path.isfile, self.base.stored(folder)))
        if not any(may_point_outside(file.read_bytes().decode(errors="replace"), self.base.top) for file in stored):
            return False
        files = {file.relative_to(folder).as_posix(): read_file(file) for file in stored}
        asked: list[Path] = []  # Of files that are gone too.
        borrower = Borrower(folder, self.root, asked.append)
        borrower.private = self._private
        borrower.follow(Snapshot(skill.text, files))
        return any(map(self._may_have_changed, asked))

    def _may_have_changed(self, path: Path) -> bool:
        """A link on the way to it may lead elsewhere now."""
        return path.resolve() in self._doubtful_places or not self.base.changed.isdisjoint((path, *path.parents))

    @cached_property
    def _private(self) -> PrivateFiles:
        """One for all the skills, so that git is asked once."""
        return PrivateFiles(self.base.top)

    def _old_place(self, skill: Skill, gone: dict[Path, Skill], then: dict[Path, Skill], *, alone: bool) -> Path | None:
        """Of a skill in a place where the base has none. `alone` says that there is no other such skill."""
        for place, old in (*gone.items(), *then.items()):
            if skill_key(old.name) == skill_key(skill.name):
                return place
        prompts = _prompts(usual_tasks([skill], self.root, known=self._evals[self.root]))
        for place, old in gone.items():
            if self._has_moved(place.parent, skill.place_of(MAIN).parent) or prompts & _prompts(self._file_then(old)):
                return place
        # It may have been renamed and rewritten at once, which leaves its tasks behind.
        left_tasks = [place for place, old in gone.items() if tasks_path(old, self.root).is_file()]
        if alone and not prompts and len(left_tasks) == 1:
            return left_tasks[0]
        return None

    def _has_moved(self, source: Path, target: Path) -> bool:
        """Whether a file went from one folder to the same path in the other. A licence shows nothing."""
        files = (file for file in self.base.stored(source) if not file.name.lower().startswith("licen"))
        return any(self.base.moves.get(target / file.relative_to(source)) == file for file in files)

    def tasks_now(self, skill: Lineage, *, triggers: bool = False) -> Path | None:
        """A skill that was renamed keeps the file that has its old name."""
        versions = [version for version in (skill.new, skill.old) if version]
        return usual_tasks(versions, self.root, triggers=triggers, known=self._evals[self.root])

    def unread_evals(self, skill: Lineage) -> Path | None:
        """Evals that the request changes to no effect, since a task file has taken their place."""
        if self.touches_only_instructions:
            return None
        evals = self._evals[self.root].of(skill.new)
        if evals and evals.resolve() in self._changed_places and evals != self.tasks_now(skill):
            return evals
        return None

    def _file_then(self, at_base: Skill | None, *, triggers: bool = False) -> Path | None:
        versions = [at_base] if at_base else []
        return usual_tasks(versions, self.base_root, triggers=triggers, known=self._evals[self.base_root])

    def both_tasks(
        self, skill: Lineage, heldout_fraction: float | None = None, *, triggers: bool = False
    ) -> tuple[TaskFile | None, TaskFile | None]:
        """Today's, and the base's with its own fixtures. The starter task of `init` is none."""
        now = None
        if path := self.tasks_now(skill, triggers=triggers):
            now = load_tasks(Path(shown_path(path)), heldout_fraction=heldout_fraction)
            if all(map(is_placeholder, now.tasks)):
                now = None
        if self.keeps_the_layout and not (now and any(map(self._may_have_changed, _files_of(now)))):
            return now, now
        if path := self._file_then(skill.at_base, triggers=triggers):
            with suppress(InputError):  # Tasks that could not be read gated nothing.
                return now, self._from_the_base(load_tasks(self._in_the_copy(path), heldout_fraction=heldout_fraction))
        return now, None

    def _in_the_copy(self, task_file: Path) -> Path:
        """A task file may name any other file, so the whole base is copied."""
        if self.keeps_the_layout:
            self.base.bring(self.base.folder)
        return self.base.then(task_file)

    def _from_the_base(self, file: TaskFile) -> TaskFile | None:
        for source in {source for task in file.tasks for source in task.sources}:
            self.base.bring_ignored(Path(os.path.normpath(source)))
        then = file.tasks[0].withheld
        withheld = Withheld(
            then.task_file,
            then.answers | set(map(self.base.now, then.answers)),
            then.from_projects | set(map(self.base.now, then.from_projects)),
        )
        tasks = tuple(replace(task, withheld=withheld) for task in file.tasks if not is_placeholder(task))
        return replace(file, path=self.base.now(file.path), tasks=tasks, warnings=()) if tasks else None

    def was_readable(self, skill: Lineage) -> bool:
        """Whether the base's harness, tasks and trigger set of this skill have no fault."""
        try:
            load_spec(usual_harness(filter(None, [skill.at_base]), self.base_root))
            for triggers in (False, True):
                if file := self._file_then(skill.at_base, triggers=triggers):
                    load_tasks(self._in_the_copy(file))
        except InputError:
            return False
        return True

    def harness(self, skill: Lineage, given: Path | None) -> HarnessChange:
        """A spec that the base lacks is taken to have been there all along."""
        path = given or usual_harness(filter(None, (skill.new, skill.old)), self.root)
        new = old = self._spec(path)
        if not self.keeps_the_layout:
            old_path = self.base.then(given.resolve()) if given else None
            with suppress(InputError):
                if old_path := old_path or usual_harness(filter(None, [skill.at_base]), self.base_root):
                    old = self._spec(old_path)

        agents = []
        listed = []
        told_otherwise = _told(old, skill) != _told(new, skill)
        for agent in old.agents:
            files = []
            for place in self._listed_at_base(_others(agent.skills, skill), old):
                other = self._by_old_place.get(place)
                if other and other.is_edited:
                    listed.append(other)
                is_gone = other is None and not place.exists()
                told_otherwise |= is_gone
                files.append(str(self.base.then(place) if is_gone or other in listed else place))
            agents.append(agent.model_copy(update={"skills": tuple(files)}))
        old_files = self._instruction_files(old, skill, self.base.then(self.root))
        new_files = self._instruction_files(new, skill, self.root)
        told_otherwise |= list(map(Path.read_bytes, old_files)) != list(map(Path.read_bytes, new_files))
        briefing = None
        if told_otherwise or listed:
            context = old.context.model_copy(update={"instruction_files": tuple(map(str, old_files))})
            briefing = {"agents": tuple(agents), "workflow": old.workflow, "context": context}
        return HarnessChange(path, new, old, briefing, tuple(dict.fromkeys(listed)))

    def _listed_at_base(self, names: Sequence[str], spec: Spec) -> Iterator[Path]:
        """Where in the repository the base had these skills."""
        for name in names:
            whole = str(self.base_root / name) if "/" in name else name  # Or it counts from the working folder first.
            with suppress(InputError):
                yield self.base.now(self._find(whole, self.base_root, spec.context.skills_dir).resolve())

    def _instruction_files(self, spec: Spec, skill: Lineage, root: Path) -> list[Path]:
        """Those that exist, but for the one under test."""
        files = []
        for name in spec.context.instruction_files:
            file = Path(os.path.normpath(root / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
            self.base.bring(file)
            self.base.bring_ignored(file)
            if os.path.isfile(file) and self.base.now(file.resolve()) != skill.new.place_of(MAIN):  # noqa: PTH113
                files.append(file)
        return files


def _with_folders(files: Iterable[Path]) -> set[Path]:
    return {place for file in files for place in (file, *file.parents)}


def _stated_name(file: Path) -> str:
    return read_frontmatter(file.read_text("utf-8", errors="replace")).name


def _files_of(file: TaskFile) -> set[Path]:
    sources = {source for task in file.tasks for source in task.sources}
    return {Path(os.path.normpath(path)) for path in sources | file.tasks[0].withheld.answers}


def _prompts(file: Path | None) -> set[str]:
    with suppress(InputError):
        if file:
            return {task.prompt for task in load_tasks(file).tasks if not is_placeholder(task)}
    return set()


def _others(names: Sequence[str], skill: Lineage) -> list[str]:
    """A spec may list the skill under test, by either of its names."""
    own = [version.name for version in (skill.new, skill.old) if version]
    return [name for name in names if not any(same_skill(name, each) for each in own)]


def _told(spec: Spec, skill: Lineage) -> list[object]:
    agents = spec.agents or (spec.lead_agent,)
    return [spec.workflow, *(each.model_copy(update={"skills": _others(each.skills, skill)}) for each in agents)]
