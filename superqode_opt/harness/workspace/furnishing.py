"""Furnishing each rollout's workspace with the task's files and the skills."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.names import safe_name, skill_key
from superqode_opt.core.policy import Policy
from superqode_opt.harness.runtimes.base import Installed
from superqode_opt.harness.workspace.withheld import Exclusions
from superqode_opt.sandbox import copying
from superqode_opt.sandbox.shell import Shell
from superqode_opt.sandbox.workspace import fresh_workspace
from superqode_opt.skill.answer_keys import is_run
from superqode_opt.skill.document import read_frontmatter
from superqode_opt.skill.neighbours import is_neighbour, neighbours_in
from superqode_opt.skill.private import PrivateFiles, private_warning
from superqode_opt.skill.skill import SKILL_FILE, Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task, Withheld
from superqode_opt.tasks.workspace_checks import SkillUsed

_UNKNOWN_TASKS = Withheld()


@dataclass(frozen=True)
class Workspaces:
    parent: Path
    """The folder that they are made in."""
    root: Path
    policy: Policy
    working_dir: Path | None
    skills_folder: str
    """Where in a workspace the agent looks."""
    under_test: Skill | None
    listed: tuple[Skill, ...]
    rivals: tuple[Skill, ...]
    """The project's other skills, which are there when a task asks which skill is loaded."""

    @cached_property
    def fingerprint(self) -> str:
        """Raises InputError where a folder cannot be copied."""
        others = (*self.listed, *self.rivals)
        skills = (*others, *([self.under_test] if self.under_test else []))
        folders = [(each.folder, self.beside(each)) for each in skills]
        folders.insert(0, (self.working_dir, self.exclusions(self.working_dir or self.root)))
        try:
            contents = [copying.fingerprint(folder, left_out) if folder else "" for folder, left_out in folders]
        except OSError as error:
            raise InputError.at(error.filename, None, f"cannot be copied to a workspace ({error.strerror}).") from None
        except RolloutError as error:
            raise InputError(str(error)) from None
        names = (skill.name for skill in skills)
        return digest(repr(self.policy), str(len(self.listed)), *names, *(skill.text for skill in others), *contents)

    def skills(self, version: Snapshot, task: Task, workspace: Path = Path()) -> tuple[Installed, ...]:
        """By name, so that the place of the one under test gives nothing away."""
        rivals = self.rivals if any(isinstance(check, SkillUsed) for check in task.checks) else ()
        skills = {skill_key(skill.name): skill for skill in (*self.listed, *rivals)}
        for each in neighbours_in(version):
            live = skills.get(key := skill_key(each.name))
            skills[key] = replace(live, text=each.text, description=each.description) if live else each
        if self.under_test and version.text:
            files = {path: file for path, file in version.files.items() if not is_neighbour(path)}
            description = read_frontmatter(version.text).description
            tested = replace(self.under_test, text=version.text, files=files, description=description)
            skills[skill_key(tested.name)] = tested
        folder = workspace / self.skills_folder
        by_name = sorted(skills.values(), key=lambda skill: skill.name.casefold())
        return tuple(Installed(skill, folder.joinpath(safe_name(skill.name), SKILL_FILE)) for skill in by_name)

    def forbids(self, source: Path, task: Task) -> bool:
        """Whether a source that a task names is itself something that no workspace may hold."""
        real = Path(os.path.realpath(source))
        live = self.under_test.path.resolve() if self.under_test and self.under_test.path else None
        return (
            real in (task.withheld.task_file, live)
            or real.name in ("evals.json", ".superqode")
            or any(map(is_run, (real, *real.parents)))
        )

    @contextmanager
    def furnished(self, version: Snapshot, task: Task) -> Iterator[tuple[Shell, tuple[Installed, ...]]]:
        """An OSError, in here or in the caller's block, becomes a RolloutError."""
        try:
            with fresh_workspace(self.parent) as workspace:
                self._copy_files(workspace, task)
                skills = self.skills(version, task, workspace)
                for each in skills:
                    self._install(workspace, each, task)
                private = (self.root, self.working_dir, task.withheld.task_file)
                yield Shell(workspace, self.policy, tuple(filter(None, private))), skills
        except OSError as error:
            raise RolloutError(f"The workspace failed at {error.filename} ({error.strerror}).") from None

    def _copy_files(self, workspace: Path, task: Task) -> None:
        if self.working_dir:
            copying.copy_into(workspace, ".", self.working_dir, self.exclusions(self.working_dir, task.withheld))
        exclusions = Exclusions(self.under_test, task.withheld.answers)
        # A folder comes before what is put into it.
        for name, source in sorted(task.files.items(), key=lambda item: Path(item[0]).parts):
            if self.forbids(source, task):
                raise RolloutError(f"{source} may not go into a workspace.")
            copying.copy_into(workspace, name, source, exclusions)

    def _install(self, workspace: Path, each: Installed, task: Task) -> None:
        file = each.file.relative_to(workspace)
        if folder := each.skill.folder:
            copying.copy_into(workspace, str(file.parent), folder, self.beside(each.skill, task.withheld))
        for path, other in each.skill.files.items():
            target = copying.clear_way(workspace, str(file.parent / path))
            target.write_bytes(other.data)
            if other.executable:
                target.chmod(0o755)
        copying.clear_way(workspace, str(file)).write_bytes(each.skill.text.encode(errors="replace"))

    def beside(self, skill: Skill, withheld: Withheld = _UNKNOWN_TASKS) -> copying.LeaveOut:
        """Of a live folder, a workspace gets only what no snapshot stands in for, such as installed packages."""
        folder = skill.folder or Path()
        excluded = self.exclusions(folder, withheld)
        files = {str(folder / path) for path in skill.on_disk}
        folders = {str(folder / parent) for path in skill.on_disk for parent in Path(path).parents}

        def left_out(entry: copying.Entry) -> bool:
            if entry.path in folders:
                with os.scandir(entry.path) as inner:
                    return all(map(left_out, inner))
            return entry.path in files or excluded(entry)

        return left_out

    def exclusions(self, folder: Path, withheld: Withheld = _UNKNOWN_TASKS) -> Exclusions:
        """What stays behind of the working folder, or of a skill's."""
        private = self._private_files.setdefault(folder, PrivateFiles(folder.resolve()))
        return Exclusions(self.under_test, withheld.from_projects, project=private)

    @cached_property
    def _private_files(self) -> dict[Path, PrivateFiles]:
        """By folder, so that git is asked once and not for each rollout."""
        return {}

    def warnings(self) -> list[str]:
        """Name the private files of the working folder and of the listed skills."""
        warnings = []
        for folder in filter(None, (self.working_dir, *(skill.folder for skill in self.listed))):
            private = self.exclusions(folder).private_in(folder)
            if private:
                warnings.append(private_warning(folder, private))
        return warnings
