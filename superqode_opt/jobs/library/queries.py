"""Trigger sets as tasks for a whole library, in which each check names its skill."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import listing, one_line, skill_key
from superqode_opt.experiment.options import RunOptions
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.project import Project, usual_tasks
from superqode_opt.skill.discovery import ProjectEvals
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.tasks.tool_checks import SkillChosen, SkillUsed, wanted_by

NEIGHBOURS_QUERIES = 100
"""The most for each skill that changes, so that a change costs no more as the library grows."""


@dataclass(frozen=True)
class Queries:
    tasks: tuple[Task, ...]
    without: tuple[Skill, ...]
    """The skills that have no trigger set."""
    warnings: tuple[str, ...]


def read_queries(
    owners: Iterable[Skill], library: Sequence[Skill], root: Path, heldout_fraction: float | None = None
) -> Queries:
    """Each query once. A skill that only a user may call is never chosen, so it has none."""
    names = _choices(library)
    tasks: list[Task] = []
    without = []
    warnings: list[str] = []
    known = ProjectEvals(root)
    for skill in owners:
        if is_manual_only(skill.text):
            continue
        if path := usual_tasks([skill], root, triggers=True, known=known):
            file = load_tasks(path, heldout_fraction=heldout_fraction)
            tasks += _named(file, skill, names)
            warnings += file.warnings
        else:
            without.append(skill)
    distinct, disputed = _distinct(tasks)
    if disputed:
        warnings.append(f"Two skills want the same query, which counts for the first: {listing(disputed, 3)}.")
    return Queries(distinct, tuple(without), tuple(warnings))


def _choices(library: Sequence[Skill]) -> dict[str, str]:
    return {skill_key(skill.name): skill.name for skill in reversed(library) if not is_manual_only(skill.text)}


def named_queries(file: TaskFile, owner: Skill, library: Sequence[Skill]) -> Iterator[Task]:
    return _named(file, owner, _choices(library))


def _named(file: TaskFile, owner: Skill, names: dict[str, str]) -> Iterator[Task]:
    def named(check: SkillUsed) -> SkillChosen:
        name = names.get(skill_key(check.subject(owner.name) or owner.name))
        if name is None and check.expected:  # It is for a skill that is not here, so the owner must leave it alone.
            return SkillChosen(owner.name, check.hint, wanted=False)
        return SkillChosen(name or check.value, check.hint, wanted=check.expected)

    for task in file.tasks:
        if not (checks := tuple(named(check) for check in task.checks if isinstance(check, SkillUsed))):
            problem = "is in a trigger set, and has no should_trigger or skill_used check. Add one, or move the task."
            raise InputError.at(file.path, f"task {task.id}", problem)
        yield replace(task, id=f"{owner.name}/{task.id}", checks=checks, marks=(), turns=(), user=None)


def _question(task: Task) -> tuple[object, ...]:
    return (" ".join(task.prompt.casefold().split()), task.history, *sorted(task.files.items()))


def _distinct(tasks: Iterable[Task]) -> tuple[tuple[Task, ...], list[str]]:
    """One skill's near miss is often another's query, and must not be held in for one and held out for the other."""
    kept: dict[tuple[object, ...], Task] = {}
    disputed = []
    for task in tasks:
        first = kept.setdefault(key := _question(task), task)
        if wanted_by(first) is None:
            merged = replace(first, checks=tuple(dict.fromkeys((*first.checks, *task.checks))))
            kept[key] = task if wanted_by(task) else merged
        elif wanted_by(task) not in (None, wanted_by(first)):
            disputed.append(f'"{one_line(task.prompt, 60)}" ({first.id}, {task.id})')
    return tuple(kept.values()), disputed


def at_risk(queries: Sequence[Task], skills: Sequence[Skill], own: Collection[Task] = ()) -> tuple[list[Task], str]:
    """The other skills' queries that these could steal, and a note if there are too many to take them all.

    The nearest are those that share the rarest words with a description.
    """
    names, asked = {skill_key(skill.name) for skill in skills}, set(map(_question, own))
    others = [
        task
        for task in queries
        if (wanted := wanted_by(task)) and skill_key(wanted) not in names and _question(task) not in asked
    ]
    if len(others) <= NEIGHBOURS_QUERIES * len(names):
        return others, ""
    words = [_words(task.prompt) for task in others]
    counts = Counter(word for found in words for word in found)
    weights = {word: math.log(len(others) / count) for word, count in counts.items()}
    nearest: set[int] = set()
    for described in {_words(f"{skill.name} {skill.description}") for skill in skills}:
        shared = [math.fsum(weights[word] for word in found & described) for found in words]
        nearest.update(sorted(range(len(others)), key=shared.__getitem__, reverse=True)[:NEIGHBOURS_QUERIES])
    note = f"Of the other skills' {len(others):,} queries, only the {len(nearest):,} nearest in wording are run."
    return [others[place] for place in sorted(nearest)], note


def _words(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in re.findall(r"[^\W_]+", text.casefold()))


def choosing_project(options: RunOptions, spec_path: Path | None, tasks: Sequence[Task]) -> Project:
    """For queries to a whole library. Its harness has no skills of its own, since a snapshot brings them all."""
    spec = load_spec(spec_path)
    agents = tuple(agent.model_copy(update={"skills": ()}) for agent in spec.agents)
    return Project(
        options=options,
        spec=spec.model_copy(update={"agents": agents, "flavor": "coding"}),
        spec_path=spec_path,
        task_file=TaskFile(options.root, tuple(tasks), ""),
        tasks=tuple(tasks),
        rivals=(),
    )
