"""`--also-model` in a run: a task has a copy for each other model, so one search and one gate cover them all."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from superqode_opt.tasks.task import Task, TaskFile


def with_copies(file: TaskFile, models: Iterable[str]) -> TaskFile:
    copies = (replace(task, id=id_on(task.id, model), model=model) for model in models for task in file.tasks)
    return replace(file, tasks=(*file.tasks, *copies))


def original_id(task_id: str, model: str) -> str:
    """Of the task in the file, for the id of its copy on that model."""
    return task_id.removesuffix(id_on("", model)) if model else task_id


def and_their_copies(task_ids: Collection[str], tasks: Sequence[Task]) -> tuple[str, ...]:
    originals = {task.id: original_id(task.id, task.model) for task in tasks}
    shown = {originals.get(task_id, task_id) for task_id in task_ids}
    return tuple(dict.fromkeys((*task_ids, *(each for each, original in originals.items() if original in shown))))


def by_model(tasks: Iterable[Task]) -> dict[str, list[Task]]:
    """The first model's are under ""."""
    groups: dict[str, list[Task]] = {}
    for task in tasks:
        groups.setdefault(task.model, []).append(task)
    return groups


def twins_among(tasks: Sequence[Task], twins: Mapping[str, str]) -> dict[str, str]:
    """`twins` for one model's tasks alone. Among all the models' tasks, every copy is its original's twin."""
    firsts: dict[str, str] = {}
    in_order = sorted(tasks, key=lambda task: task.split == "held-out")
    found = {task.id: firsts.setdefault(twins.get(task.id, task.id), task.id) for task in in_order}
    return {task_id: first for task_id, first in found.items() if first != task_id}


def id_on(task_id: str, model: str) -> str:
    return f"{task_id} on {model}"
