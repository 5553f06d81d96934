"""What a pull request does to a project's skills: each skill now, beside its old self and what that ran on."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import skill_key
from superqode_opt.jobs.project import tasks_path, usual_tasks
from superqode_opt.skill.discovery import ProjectEvals, instruction_files, may_be_a_skill, project_skills
from superqode_opt.skill.folder import Borrower, read_file
from superqode_opt.skill.git import Checkout
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.private import PrivateFiles
from superqode_opt.skill.skill import Skill, is_skill_file, load_skill, with_folder
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import is_placeholder


@dataclass(frozen=True, eq=False)
class Lineage:
    """One skill, then and now."""

    new: Skill
    old: Skill | None
    """An earlier version of `new`, in its place. None for a new skill."""
    at_base: Skill | None
    """The old SKILL.md where the base's checkout has it, which is what finds the base's tasks and harness."""

    @cached_property
    def is_edited(self) -> bool:
        return self.old is None or self.old.snapshot != self.new.snapshot


class Changes:
    """Reads both sides. The base's files are there only as long as its checkout is."""

    def __init__(self, base: Checkout, root: Path, skills_dir: Path | None, bounds: Bounds) -> None:
        self.base = base
        self.root = root.resolve()
        self.base_root = base.then(self.root)
        self._skills_dir = skills_dir
        self._bounds = bounds
        self._evals = {self.root: ProjectEvals(self.root), self.base_root: ProjectEvals(self.base_root)}
        self._changed_folders = {folder for file in base.changed for folder in file.parents}
        self.skills: list[Lineage] = []
        self.deleted: list[Skill] = []
        if base.changed:
            base.bring(base.folder)
            self._pair()

    @cached_property
    def library(self) -> list[Skill]:
        """Every skill that an agent chooses among now, the edited ones first."""
        edited = [each.new for each in self.skills if each.is_edited and not each.new.always_in_prompt]
        beside = [skill.folder for skill in edited if skill.folder]
        return [*edited, *project_skills(self.root, self._skills_dir, beside)]

    @cached_property
    def by_base_file(self) -> dict[Path, Lineage]:
        return {each.at_base.path.resolve(): each for each in self.skills if each.at_base and each.at_base.path}

    def tasks_now(self, skill: Lineage, *, triggers: bool = False) -> Path | None:
        """A skill that was renamed keeps the file that has its old name."""
        versions = [version for version in (skill.new, skill.old) if version]
        return usual_tasks(versions, self.root, triggers=triggers, known=self._evals[self.root])

    def tasks_then(self, skill: Lineage, *, triggers: bool = False) -> Path | None:
        if skill.at_base is None:
            return None
        return usual_tasks([skill.at_base], self.base_root, triggers=triggers, known=self._evals[self.base_root])

    def _pair(self) -> None:
        stored = list(self.base.stored(self.base.top))
        now = self._skills_among([*stored, *self.base.changed], self.root)
        then = self._skills_among([self.base.then(file) for file in stored], self.base_root)
        then = {self.base.now(place): skill for place, skill in then.items()}
        gone = {place: skill for place, skill in then.items() if place not in now}
        newcomers = [skill for place, skill in now.items() if place not in then]
        for place, skill in now.items():
            at_base = then.get(place) or self._old_self(skill, gone, then, alone=len(newcomers) == 1)
            lineage = self._lineage(skill, at_base)
            # An instruction file is gated as a skill only where somebody has written tasks for it.
            if not skill.always_in_prompt or self.tasks_now(lineage) or self.tasks_then(lineage):
                self.skills.append(lineage)
        self.skills.sort(key=lambda each: each.new.name.casefold())
        carried_on = {each.at_base.name for each in self.skills if each.at_base}
        self.deleted = [skill for skill in gone.values() if skill.name not in carried_on and not skill.always_in_prompt]

    def _skills_among(self, files: Sequence[Path], root: Path) -> dict[Path, Skill]:
        """By real path. Copies that another hides count too, since each is some agent's."""
        known = set(files)
        skills: dict[Path, Skill] = {}
        for skill in project_skills(root, self._skills_dir):
            assert skill.path
            if (place := skill.path.resolve()) in known:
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
        return skills

    def _unless_unchanged(self, place: Path) -> AbstractContextManager[None]:
        """A skill that cannot be read stops the gate only if the request has touched it."""
        if place.parent in self._changed_folders:
            return nullcontext()
        return suppress(InputError)

    def _lineage(self, skill: Skill, at_base: Skill | None) -> Lineage:
        assert skill.path
        with self._unless_unchanged(skill.path.resolve()):
            if at_base is None:
                return Lineage(with_folder(skill, self.root), None, None)
            assert at_base.path
            if self._may_differ(skill, at_base):
                old, new = self.base.both_versions(at_base.path, with_folder(skill, self.root), self.root)
                if old.snapshot != new.snapshot:
                    return Lineage(new, old, at_base)
        return Lineage(skill, skill, at_base)  # Its other files are not kept, since a library may be large.

    def _may_differ(self, new: Skill, at_base: Skill) -> bool:
        """Most skills of a library are untouched, and that can be told without reading their old selves."""
        folder = new.folder
        if new.text != at_base.text or folder in self._changed_folders or self._moves_the_ground:
            return True
        if folder is None:
            return False
        stored = list(self.base.stored(folder))
        if any(file.is_symlink() for file in stored):
            return True
        files = {file.relative_to(folder).as_posix(): read_file(file) for file in stored if file.is_file()}
        borrower = Borrower(folder, self.root)
        borrower.private = self._private
        borrower.follow(Snapshot(new.text, files))
        return any(new.place_of(path) in self.base.changed for path in borrower.files)

    @cached_property
    def _private(self) -> PrivateFiles:
        """One for all the skills, so that git is asked once."""
        return PrivateFiles(self.base.top)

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
    def _moves_the_ground(self) -> bool:
        """A file that is gone, or a link that leads elsewhere now, may have been borrowed by any skill."""
        changed = self.base.changed
        return any(not file.exists() or file.is_symlink() or self.base.then(file).is_symlink() for file in changed)

    def _old_self(self, skill: Skill, gone: dict[Path, Skill], then: dict[Path, Skill], *, alone: bool) -> Skill | None:
        """Of a skill in a place where the base has none. `alone` says that there is no other such skill."""
        assert skill.path
        for candidates in (gone, then):
            for old in candidates.values():
                if skill_key(old.name) == skill_key(skill.name):
                    return old
        moved_from = self._moved_into[skill.path.resolve().parent]
        prompts = self._prompts(self.tasks_now(Lineage(skill, None, None)))
        for place, old in gone.items():
            if place.parent in moved_from or prompts & self._prompts(self.tasks_then(Lineage(old, old, old))):
                return old
        # It may have been renamed and rewritten at once, which leaves its tasks behind.
        left_tasks = [old for old in gone.values() if tasks_path(old, self.root).is_file()]
        if alone and not prompts and len(left_tasks) == 1:
            return left_tasks[0]
        return None

    @cached_property
    def _moved_into(self) -> defaultdict[Path, set[Path]]:
        """For each folder, those from which a file has moved to the same path in it. A licence shows nothing."""
        sources = defaultdict(set)
        for new, old in self.base.moves.items():
            if not new.name.lower().startswith("licen"):
                for here, there in _same_steps_up(new, old):
                    sources[here].add(there)
        return sources

    def _prompts(self, file: Path | None) -> set[str]:
        with suppress(InputError):
            if file:
                return {task.prompt for task in load_tasks(file).tasks if not is_placeholder(task)}
        return set()


def _same_steps_up(one: Path, other: Path) -> Iterator[tuple[Path, Path]]:
    while one.name == other.name and one != other:
        one = one.parent
        other = other.parent
        yield one, other


def renamed_as(old: Skill, new: Skill) -> Skill:
    """So that a query for the new name can be answered by the old description."""
    if old.name == new.name:
        return old
    return replace(old, name=new.name, text=re.sub(r"(?m)^name:.*", lambda _: f"name: {new.name}", old.text, count=1))
