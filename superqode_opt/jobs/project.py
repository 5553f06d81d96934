"""What a command works on: a skill, its tasks and its harness, found, read and checked once."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import shown_path
from superqode_opt.core.text import command_line, safe_name
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.options import HarnessOptions, ModelOptions
from superqode_opt.harness.spec.schema import Spec, load_spec
from superqode_opt.models.base import AGENT_CLIS
from superqode_opt.models.providers import split_model
from superqode_opt.skill.discovery import ProjectEvals, find_skill
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, TaskFile, Withheld, is_placeholder, tasks_in

SCHEMA_FILE = "task-file.schema.json"


def harness_path(skill: Skill, root: Path) -> Path:
    return _as_saved(root / "harness" / f"{safe_name(skill.name)}.yaml")


def tasks_path(skill: Skill, root: Path, *, triggers: bool = False) -> Path:
    ending = "-triggers.yaml" if triggers else ".yaml"
    return _as_saved(root / "tasks" / f"{safe_name(skill.name)}{ending}")


def _as_saved(path: Path) -> Path:
    """A YAML file may have either ending."""
    if not path.exists() and (other := path.with_suffix(".yml")).is_file():
        return other
    return path


def usual_harness(skills: Iterable[Skill], root: Path) -> Path | None:
    """The first that `init` wrote for one of them."""
    return _first_file(harness_path(skill, home) for skill in skills for home in _homes(skill, root, "harness"))


def usual_tasks(
    skills: Sequence[Skill], root: Path, *, triggers: bool = False, known: ProjectEvals | None = None
) -> Path | None:
    """What `init` wrote for one of the skills, else the project's evals for one.

    A caller that asks about many skills passes the same `known` each time.
    """
    known = known or ProjectEvals(root)
    paths = (tasks_path(skill, home, triggers=triggers) for skill in skills for home in _homes(skill, root, "tasks"))
    own = _first_file(paths)
    if own and b"TODO" not in own.read_bytes():  # It is no starter, which spares a search of the whole project.
        return own
    evals = next(filter(None, (known.of(skill, triggers=triggers) for skill in skills)), None)
    if own and evals and all(map(is_placeholder, load_tasks(own).tasks)):
        return evals
    return own or evals


def _homes(skill: Skill, root: Path, folder: str) -> list[Path]:
    """Where its `tasks/` and `harness/` may be, the nearest first: a package of a monorepo may have its own."""
    inside = Path(os.path.relpath(os.path.realpath(skill.path or root), os.path.realpath(root)))
    above = () if os.pardir in inside.parts else inside.parents[1:-1]
    return [*(root / each for each in above if os.path.isdir(f"{root}/{each}/{folder}")), root]  # noqa: PTH112 (quicker)


def _first_file(paths: Iterable[Path | None]) -> Path | None:
    return next((path for path in paths if path and path.is_file()), None)


def coverage_path(skill: Skill, root: Path) -> Path:
    return root / ".superqode" / "coverage" / f"{safe_name(skill.name)}.json"


def harness_flags(spec_path: Path | None, options: HarnessOptions) -> dict[str, object]:
    """What the next command needs to run on the same harness."""
    names = ("model", "provider", "runtime", "judge_lm", "user_lm", "working_dir", "sandbox", "root")
    return {"harness": spec_path} | {name: getattr(options, name) for name in names}


def command_on(
    words: Sequence[str], skills: Sequence[Skill], spec_path: Path | None, options: HarnessOptions, **flags: object
) -> str:
    """A live command on these skills and the same harness."""
    flags |= harness_flags(spec_path, options)
    if words[-1] == "draft":  # It runs no task, and refuses the flags for that.
        flags |= dict.fromkeys(("judge_lm", "user_lm", "working_dir", "sandbox"))
    return command_line(*words, *(name_or_path(skill, options.root) for skill in skills), **flags, live=True)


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


@dataclass(frozen=True, kw_only=True)
class Project:
    """Nothing in here calls a model or needs a key."""

    options: RunOptions
    spec: Spec
    spec_path: Path | None
    task_file: TaskFile
    tasks: tuple[Task, ...]
    """Those of the file that the command runs."""
    versions: tuple[Skill, ...] = ()
    """The skill under test, and then any other version of it. None of them holds the tasks' answers."""
    rivals: Sequence[Skill] | None = None
    """Take the place of the project's other skills."""
    helpers_of: Harness | None = None
    """Of another project, whose judge and played user this one shares."""
    found_files: tuple[str, ...] = ()
    """The files that the user did not name, for the plan."""

    @property
    def skill(self) -> Skill:
        return self.versions[0]

    @property
    def snapshot(self) -> Snapshot:
        """Of the skill under test. It is empty where there is none."""
        if self.versions:
            return self.skill.snapshot
        return Snapshot()

    @cached_property
    def harnesses(self) -> tuple[Harness, ...]:
        """The usual harness, and one for each `--also-model` that is not its own model."""
        usual, *others = each_model(self.options)
        first = self.harness_on(usual, self.helpers_of)
        by_label = {first.label: first}
        for flags in others:
            harness = self.harness_on(flags, helpers_of=first)
            by_label.setdefault(harness.label, harness)
        return tuple(by_label.values())

    @property
    def harness(self) -> Harness:
        return self.harnesses[0]

    def search_harness(self, name: str | None) -> Harness | None:
        """For `--search-model`. None where the search runs on the usual harness."""
        if name is None:
            return None
        harness = self.harness_on(_on_model(self.options, name, "--search-model"), helpers_of=self.harness)
        if harness.label == self.harness.label:
            return None
        return harness

    def harness_on(self, flags: RunOptions, helpers_of: Harness | None = None) -> Harness:
        """Harnesses that are compared share one judge and one played user, those of `helpers_of`."""
        return build_harness(
            self.spec,
            flags,
            skill=self.skill if self.versions else None,
            bounded=flags.firm_cap is not None,
            tasks=self.tasks,
            judge=helpers_of.judge if helpers_of else None,
            player=helpers_of.player if helpers_of else None,
            rivals=self.rivals,
        )

    def command(self, *words: str, **flags: object) -> str:
        """A live command on this skill, these tasks and this harness."""
        return command_on(words, [self.skill], self.spec_path, self.options, **flags, tasks=self.task_file.path)

    def arms(self, snapshot: Snapshot) -> list[Arm]:
        """This snapshot on each model. The tasks of two files may share an id, so an arm is named for its file."""
        file = shown_path(self.task_file.path)
        return [Arm(each, snapshot, f"{file} on {each.label}", model=each.label) for each in self.harnesses]


def load_project(
    options: RunOptions,
    spec_path: Path | None,
    *versions: Skill,
    split: SplitChoice = "all",
    triggers: bool = False,
    resumed: bool = False,
) -> Project:
    """Takes the files that the user named, else those that the project keeps for one of the versions.

    A resumed run keeps the files that it started with, so nothing is looked for.
    """
    owners = () if resumed else versions
    found = []
    if spec_path is None and (spec_path := usual_harness(owners, options.root)):
        found.append(shown_path(spec_path))
    tasks_path = options.tasks
    if tasks_path is None and (tasks_path := usual_tasks(owners, options.root, triggers=triggers)):
        found.append(shown_path(tasks_path))

    spec = load_spec(spec_path)
    if tasks_path is None:
        raise _no_tasks(of_a_skill=bool(owners), triggers=triggers)
    task_file = load_tasks(tasks_path, heldout_fraction=spec.optimization.heldout_fraction)
    task_file = _withholding_private_files(task_file, versions)
    return Project(
        options=options,
        spec=spec,
        spec_path=spec_path,
        task_file=task_file,
        tasks=tasks_in(task_file, split),
        versions=without_answers(task_file, versions),
        found_files=tuple(found),
    )


def _no_tasks(*, of_a_skill: bool, triggers: bool) -> InputError:
    if not of_a_skill:
        ways = ""
    elif triggers:
        ways = ", write some with `tasks draft --triggers`, or put evals/trigger-evals.json beside the skill"
    else:
        ways = ", write some with `tasks draft`, or put evals/evals.json beside the skill"
    return InputError(f"There are no tasks to run. Give --tasks FILE{ways}.")


def _withholding_private_files(task_file: TaskFile, versions: Sequence[Skill]) -> TaskFile:
    """A task may list a folder that is part of the skill, or that holds it."""
    private: set[Path] = set()
    for skill in versions:
        private |= skill.private_places
    if not private:
        return task_file
    wider = {}
    for withheld in {task.withheld for task in task_file.tasks}:
        wider[withheld] = Withheld(withheld.task_file, withheld.answers | private, withheld.from_projects | private)
    return replace(task_file, tasks=tuple(replace(task, withheld=wider[task.withheld]) for task in task_file.tasks))


def without_answers(task_file: TaskFile, versions: Sequence[Skill]) -> tuple[Skill, ...]:
    """A task file may lie in the skill's folder, and so may the files of its checks and its held-out tasks."""
    withheld = task_file.tasks[0].withheld.from_projects
    answers: set[str] = set()
    for skill in versions:
        answers |= skill.paths_of(withheld)
    return tuple(skill.without(answers) for skill in versions)


def each_model(options: RunOptions) -> list[RunOptions]:
    """The flags as they were given, and then as they are for each `--also-model`."""
    return [options, *(_on_model(options, name, "--also-model") for name in options.also_model)]


def _on_model(options: RunOptions, name: str, flag: str) -> RunOptions:
    name = name.strip()
    if not name:
        raise InputError(f"{flag} is empty. Give provider/model, or an agent CLI.")
    if name.lower() in AGENT_CLIS:
        return replace(options, runtime=name.lower(), model=None, provider=None)
    if split_model(name)[0]:
        return replace(options, model=name, provider=None)
    return replace(options, model=name, provider=options.provider or split_model(options.model or "")[0])
