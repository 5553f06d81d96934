"""Finding and checking what several commands read, before anything is spent."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.experiment.options import RunOptions
from superqode_opt.harness.harness import Harness, build_harness
from superqode_opt.harness.spec.loading import Spec, load_spec
from superqode_opt.jobs import layout
from superqode_opt.models.base import AGENT_CLIS
from superqode_opt.models.models import split_model
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.paths import tasks_beside
from superqode_opt.tasks.starter import is_placeholder
from superqode_opt.tasks.task import Task, TaskFile


def without_answers(tasks: TaskFile, *skills: Skill) -> list[Skill]:
    """A task file may lie in the skill's folder, and so may the files of its checks and its held-out tasks."""
    withheld = tasks.tasks[0].withheld.from_projects
    paths = {path for skill in skills for path in skill.paths_of(withheld)}
    return [skill.without(paths) for skill in skills]


@dataclass(frozen=True)
class Files:
    """The harness spec and the task file that a command works on."""

    spec_path: Path | None
    spec: Spec
    tasks_path: Path | None
    found: tuple[str, ...]
    """Those that the user did not name, for the plan."""
    other_ways: str
    """To give tasks, besides `--tasks`."""

    def read_tasks(self) -> TaskFile:
        if self.tasks_path is None:
            raise InputError(f"There are no tasks to run. Give --tasks FILE{self.other_ways}.")
        return load_tasks(self.tasks_path, heldout_fraction=self.spec.optimization.heldout_fraction)


def choose_files(spec_path: Path | None, options: RunOptions, *skills: Skill | None, triggers: bool = False) -> Files:
    """What the user named, else what `init` wrote for one of the skills, else the evals beside one.

    With no skill nothing is looked for, which is how a resumed run keeps the files that it started with.
    """
    known, root = [skill for skill in skills if skill], options.root
    spec = spec_path or _first_file(layout.harness_path(skill, root) for skill in known)
    tasks = options.tasks or usual_tasks(known, root, triggers=triggers)
    found = tuple(shown_path(path) for path, given in ((spec, spec_path), (tasks, options.tasks)) if path and not given)
    draft, evals = ("tasks draft --triggers", "trigger-evals") if triggers else ("tasks draft", "evals")
    other_ways = f", write some with `{draft}`, or put evals/{evals}.json beside the skill" if known else ""
    return Files(spec, load_spec(spec), tasks, found, other_ways)


def usual_tasks(skills: Sequence[Skill], root: Path, *, triggers: bool) -> Path | None:
    own = _first_file(layout.tasks_path(skill, root, triggers=triggers) for skill in skills)
    evals = _first_file(tasks_beside(skill.path, triggers=triggers) for skill in skills if skill.path)
    if own and evals and all(map(is_placeholder, load_tasks(own).tasks)):
        return evals
    return own or evals


def _first_file(paths: Iterable[Path | None]) -> Path | None:
    return next((path for path in paths if path and path.is_file()), None)


def read_harness(spec: Spec, options: RunOptions, skill: Skill | None, tasks: Sequence[Task]) -> Harness:
    """The harness for these tasks: with their judge, and refusing to open where it cannot run them."""
    return build_harness(spec, options, skill=skill, bounded=options.max_cost is not None, tasks=tasks)


def read_harnesses(
    spec: Spec, options: RunOptions, skill: Skill, tasks: Sequence[Task], rivals: Sequence[Skill] | None = None
) -> list[Harness]:
    """One for each model. All share the first's judge and played user."""

    def build(flags: RunOptions, first: Harness | None) -> Harness:
        judge, player = (first.judge, first.player) if first else (None, None)
        bounded = options.max_cost is not None
        return build_harness(
            spec, flags, skill=skill, bounded=bounded, tasks=tasks, judge=judge, player=player, rivals=rivals
        )

    return on_each_model(options, build)


def on_each_model(options: RunOptions, build: Callable[[RunOptions, Harness | None], Harness]) -> list[Harness]:
    """The usual harness, and one for each `--also-model` that is not its own. `build` is given the first."""
    first = build(options, None)
    harnesses = {first.label: first}
    for name in options.also_model:
        other = build(on_model(options, name), first)
        harnesses.setdefault(other.label, other)
    return list(harnesses.values())


def on_model(options: RunOptions, name: str) -> RunOptions:
    if not (name := name.strip()):
        raise InputError("--also-model is empty. Give provider/model, or an agent CLI.")
    if name.lower() in AGENT_CLIS:
        return replace(options, runtime=name.lower(), model=None, provider=None)
    if split_model(name)[0]:
        return replace(options, model=name, provider=None)
    return replace(options, model=name, provider=options.provider or split_model(options.model or "")[0])
