"""What goes into a rollout's workspace, and what never does: answers, runs, private files and the live skill."""

import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path, PurePath

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest, repository_of
from superqode_opt.core.policy import Policy
from superqode_opt.core.text import safe_name, same_skill, skill_key
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.preparing import PREPARED, run_setup, start_repository
from superqode_opt.harness.prompts import only_asks_what_loads
from superqode_opt.harness.runtimes.base import Installed
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.sandbox.shell import Shell
from superqode_opt.sandbox.workspace import (
    PREFIX,
    Entry,
    LeaveOut,
    copy_into,
    folder_digest,
    fresh_workspace,
    listed,
    put_file,
    workspaces_folder,
)
from superqode_opt.skill.description import is_neighbour, neighbours_in
from superqode_opt.skill.discovery import file_of
from superqode_opt.skill.document import read_frontmatter
from superqode_opt.skill.folder import PLUGIN_ROOT, SKILL_DIR, plugin_root_from
from superqode_opt.skill.private import (
    PrivateFiles,
    holds_evals,
    is_eval_name,
    is_eval_path,
    is_private_in_a_fixture,
    is_run,
    is_saved_result,
    private_warning,
)
from superqode_opt.skill.skill import Skill, is_skill_file, load_skill, name_by_place
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task, Withheld, task_fingerprint
from superqode_opt.tasks.tool_checks import SkillUsed

_UNKNOWN_TASKS = Withheld()
_UNNAMED = {"node_modules", ".DS_Store", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
"""These are not worth naming in a plan."""


class Exclusions:
    """Decides for each entry of a folder that is being copied. Paths are real ones."""

    def __init__(self, skill: Skill | None, paths: frozenset[Path], *, project: PrivateFiles | None = None) -> None:
        """In a `project`, as against a fixture, the history and all the user's own files stay behind too."""
        self._skill = skill
        self._project = project
        self._live = skill.path.resolve() if skill and skill.path else None
        self._paths, self._holders, self._inodes = _index(paths, self._live)

    def __call__(self, entry: Entry) -> bool:
        return self._is_withheld(entry) or self._is_private(entry)

    def private_in(self, folder: Path) -> list[str]:
        """The paths that a copy of the folder loses only because they are the user's own."""
        found = []

        def left_out(entry: Entry) -> bool:
            if self._is_withheld(entry) or entry.name in _UNNAMED:
                return True
            if is_private := self._is_private(entry):
                found.append(Path(entry.path).relative_to(folder).as_posix())
            return is_private

        with suppress(OSError, RolloutError):  # The copy itself reports these.
            listed(folder, left_out)
        return found

    def _is_private(self, entry: Entry) -> bool:
        place = Path(entry.path)
        if self._project is None:
            return is_private_in_a_fixture(place)
        return place.relative_to(self._project.folder).as_posix() in self._project

    def _is_withheld(self, entry: Entry) -> bool:
        place = Path(entry.path)
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name == "__pycache__" or entry.name.startswith(PREFIX) or entry.path in self._paths:
            return True
        if is_eval_name(entry.name) or (is_eval_path(PurePath(entry.name)) and file_of(place.parent)):
            return True
        if entry.name == ".git":  # History holds all that is withheld, and a `.git` file leads to the real repository.
            return self._project is not None or not is_folder or str(place.parent) in self._holders
        if is_folder:
            return (place / "pyvenv.cfg").exists() or holds_evals(place) or self._is_under_test(file_of(place))
        if is_skill_file(entry.name):
            return self._is_under_test(place)
        status = entry.stat(follow_symlinks=False)
        if self._project and entry.is_file(follow_symlinks=False) and is_saved_result(entry.path, status):
            return True
        return (status.st_dev, status.st_ino) in self._inodes  # A hard link, or another letter case.

    def _is_under_test(self, file: Path | None) -> bool:
        if self._skill is None or file is None:
            return False
        names = [name_by_place(file)]
        with suppress(InputError):
            names.append(load_skill(file).name)
        return file.resolve() == self._live or any(same_skill(name, self._skill.name) for name in names)


@lru_cache(maxsize=16)
def _index(withheld: frozenset[Path], live: Path | None) -> tuple[set[str], set[str], set[tuple[int, int]]]:
    """The paths, the folders above them, and their files' identities."""
    paths = list(filter(None, (*withheld, live)))
    holders = {str(folder) for path in paths for folder in path.parents}
    statuses = (path.stat() for path in paths if os.path.isfile(path))  # noqa: PTH113 (never raises)
    return set(map(str, paths)), holders, {(status.st_dev, status.st_ino) for status in statuses}


@dataclass(frozen=True, eq=False)
class Workspaces:
    parent: Path
    """The folder that they are made in."""
    root: Path
    policy: Policy
    working_dir: Path | None
    runtime: str
    under_test: Skill | None
    listed: tuple[Skill, ...]
    rivals: tuple[Skill, ...]
    """The project's other skills, which are there when a task asks which skill is loaded."""
    is_repository: bool = False
    """The working folder is in a git repository, so its copy becomes one."""

    @classmethod
    def of(
        cls,
        options: HarnessOptions,
        policy: Policy,
        runtime: str,
        under_test: Skill | None,
        listed: Sequence[Skill],
        others: Sequence[Skill],
    ) -> "Workspaces":
        """Paths are made absolute, since a rollout runs in another folder."""

        def anchored(skill: Skill) -> Skill:
            return replace(skill, path=skill.path and skill.path.absolute())

        root = options.root.resolve()
        working_dir = options.working_dir and options.working_dir.resolve()
        by_name = {skill_key(skill.name): anchored(skill) for skill in listed}
        taken = {skill_key(skill.name) for skill in (*listed, under_test) if skill}
        rivals = {skill_key(skill.name): skill for skill in others if skill_key(skill.name) not in taken}
        skills = (under_test and anchored(under_test), tuple(by_name.values()), tuple(rivals.values()))
        is_repository = bool(working_dir and repository_of(working_dir))
        return cls(workspaces_folder(root), root, policy, working_dir, runtime, *skills, is_repository)

    @property
    def skills_folder(self) -> str:
        """Where in a workspace the agent looks."""
        return AGENTS[self.runtime].skills_folder if self.runtime in AGENTS else ".agents/skills"

    @cached_property
    def fingerprint(self) -> str:
        """Raises InputError where a folder cannot be copied."""
        others = (*self.listed, *self.rivals)
        skills = (*others, *([self.under_test] if self.under_test else []))
        folders = [(each.folder, self.beside(each)) for each in skills]
        folders.insert(0, (self.working_dir, self.exclusions(self.working_dir or self.root)))
        try:
            contents = [folder_digest(folder, left_out) if folder else "" for folder, left_out in folders]
        except OSError as error:
            raise InputError.at(error.filename, None, f"cannot be copied to a workspace ({error.strerror}).") from None
        except RolloutError as error:
            raise InputError(str(error)) from None
        names = (skill.name for skill in skills)
        if self.is_repository:
            contents.append("git")
        contents += [skill.snapshot.digest for skill in self.listed if skill.files]
        return digest(repr(self.policy), str(len(self.listed)), *names, *(skill.text for skill in others), *contents)

    def skills(self, version: Snapshot, task: Task, workspace: Path) -> tuple[Installed, ...]:
        """By name, so that the place of the one under test gives nothing away."""
        with_rivals = any(isinstance(check, SkillUsed) for check in task.checks)
        folder = workspace / self.skills_folder
        return tuple(self._placed(skill, folder, task) for skill in self._skills_of(version, with_rivals))

    def _placed(self, skill: Skill, skills_folder: Path, task: Task) -> Installed:
        """What a skill borrows keeps its place beside it, unless that is above the workspace or is a task's file."""
        homeless = set()
        for path in (path for path in skill.files if path.startswith("../")):
            place = posixpath.normpath(f"{self.skills_folder}/{safe_name(skill.name)}/{path}")
            if place.startswith("../") or _is_given(place, task):
                homeless.add(path)
        if homeless:
            skill = skill.without(homeless)
        if self.runtime in ("builtin", "claude") and "CLAUDE_" in skill.text:  # No other agent fills these in.
            folder = skills_folder / safe_name(skill.name)
            plugin = os.path.normpath(folder / plugin_root_from(skill.folder or folder))
            text = PLUGIN_ROOT.sub(lambda _: plugin, SKILL_DIR.sub(lambda _: str(folder), skill.text))
            skill = replace(skill, text=text)
        return Installed(skill, skills_folder)

    @lru_cache(maxsize=8)  # noqa: B019 (it holds on to no more than eight)
    def _skills_of(self, version: Snapshot, with_rivals: bool) -> list[Skill]:
        skills = {skill_key(skill.name): skill for skill in self.listed}
        if with_rivals:
            skills |= {skill_key(skill.name): skill for skill in self.rivals}
        for neighbour in neighbours_in(version):
            key = skill_key(neighbour.name)
            skills[key] = replace(skills.get(key, neighbour), text=neighbour.text, description=neighbour.description)
        if self.under_test and version.text and not self.under_test.always_in_prompt:
            borrowed = self.under_test.borrowed
            files = {path: file for path, file in version.files.items() if path in borrowed or not is_neighbour(path)}
            description = read_frontmatter(version.text).description
            tested = replace(self.under_test, text=version.text, files=files, description=description)
            skills[skill_key(tested.name)] = tested
        return sorted(skills.values(), key=lambda skill: skill.name.casefold())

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
    def furnished(self, version: Snapshot, task: Task) -> Iterator[Shell]:
        """An OSError, in here or in the caller's block, becomes a RolloutError."""
        tested = self.under_test.name if self.under_test else None
        # A query to the built-in agent ends at its choice, so a large library need not be written out for each.
        only_the_tested = self.runtime == "builtin" and only_asks_what_loads(task)
        try:
            with fresh_workspace(self.parent) as workspace:
                self._fill(workspace, task)
                # The one under test comes last, so that its version of a sibling's file stands.
                for each in sorted(self.skills(version, task, workspace), key=lambda each: each.skill.name == tested):
                    if each.skill.name == tested or not only_the_tested:
                        self._install(workspace, each, task)
                yield self._shell(workspace, task)
        except OSError as error:
            raise RolloutError(f"The workspace failed at {error.filename} ({error.strerror}).") from None

    def _shell(self, workspace: Path, task: Task) -> Shell:
        private = (self.root, self.working_dir, task.withheld.task_file)
        return Shell(workspace, self.policy, tuple(filter(None, private)))

    def _fill(self, workspace: Path, task: Task) -> None:
        def prepare(folder: Path) -> None:
            self._copy_files(folder, task)
            run_setup(task.setup, self._shell(folder, task))

        if task.setup:
            fixture = task_fingerprint(Task("", "", files=task.files, setup=task.setup))
            PREPARED.copy_into(workspace, (self.fingerprint, fixture, task.withheld), prepare)
        else:
            self._copy_files(workspace, task)

    def _copy_files(self, workspace: Path, task: Task) -> None:
        if self.working_dir:
            copy_into(workspace, ".", self.working_dir, self.exclusions(self.working_dir, task.withheld))
            if self.is_repository:
                start_repository(workspace, self.skills_folder)
        exclusions = Exclusions(self.under_test, task.withheld.answers)
        # A folder comes before what is put into it.
        for name, source in sorted(task.files.items(), key=lambda item: Path(item[0]).parts):
            if self.forbids(source, task):
                raise RolloutError(f"{source} may not go into a workspace.")
            copy_into(workspace, name, source, exclusions)
            lost_its_history = (source / ".git").exists() and not (workspace / name / ".git").exists()
            if lost_its_history:
                start_repository(workspace / name, self.skills_folder)

    def _install(self, workspace: Path, each: Installed, task: Task) -> None:
        file = each.file.relative_to(workspace)
        if folder := each.skill.folder:
            copy_into(workspace, str(file.parent), folder, self.beside(each.skill, task.withheld))
        for path, other in each.skill.files.items():
            put_file(workspace, os.path.normpath(file.parent / path), other.data, other.executable)
        put_file(workspace, str(file), each.skill.text.encode(errors="replace"))

    def beside(self, skill: Skill, withheld: Withheld = _UNKNOWN_TASKS) -> LeaveOut:
        """Of a live folder, a workspace gets only what no snapshot stands in for, such as installed packages."""
        folder = skill.folder or Path()
        excluded = self.exclusions(folder, withheld)
        files = {str(folder / path) for path in skill.on_disk}
        folders = {str(folder / parent) for path in skill.on_disk for parent in Path(path).parents}

        def left_out(entry: Entry) -> bool:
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

    def warnings(self) -> Iterator[str]:
        """Name the private files of the working folder and of the listed skills."""
        for folder in filter(None, (self.working_dir, *(skill.folder for skill in self.listed))):
            if private := self.exclusions(folder).private_in(folder):
                yield private_warning(folder, private)


def _is_given(place: str, task: Task) -> bool:
    """Whether one of the task's own files goes to this path of the workspace."""
    return any(
        os.path.lexists(source / Path(place).relative_to(name))
        for name, source in task.files.items()
        if Path(place).is_relative_to(name)
    )
