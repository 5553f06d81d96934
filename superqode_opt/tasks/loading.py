"""From a task file to tasks, with a warning for what looks like a slip. An evaluator's dataset becomes tasks too."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import one_or_many, parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, read_plain
from superqode_opt.core.fitting import MisfitError, blaming, fit
from superqode_opt.core.text import fold, listing, plural, printable
from superqode_opt.core.transcript import Utterance
from superqode_opt.tasks.check_kinds import COMMON_OPTIONS, CheckBuilder, kind_names
from superqode_opt.tasks.formats import Source, json_lines, read_source, too_many_tasks
from superqode_opt.tasks.schema import (
    DEFAULT_HELDOUT_FRACTION,
    MAX_TASKS,
    MIN_TASKS_TO_SPLIT,
    EvaluatorEntry,
    Setup,
    TaskEntry,
    TaskFileEntry,
    hashed_split,
    parse_split,
    task_file_entry,
)
from superqode_opt.tasks.task import (
    CONTROL,
    Check,
    Fingerprints,
    Mark,
    SetupStep,
    Split,
    Task,
    TaskFile,
    Withheld,
    missing_inputs,
    own_files,
    placed_files,
    twins,
)
from superqode_opt.tasks.text_checks import Contains, Regex
from superqode_opt.tasks.workspace_checks import Command, covers, files_beside

MAX_VARIABLE_BYTES = 100_000
"""Linux starts no program that has an environment variable of over 128 KiB."""
SINGLE_TASK = Task("task", "")
"""What runs where there is no dataset."""
_UNMARKED = Mark()
_BRACKETED = re.compile(r"""\b(?:not_)?(?:contains|regex): +\[[^][,"'\n]{1,200}\]""")


def load_tasks(path: Path, *, heldout_fraction: float | None = None) -> TaskFile:
    """Read YAML, JSON, JSON Lines, CSV or another tool's evals. `heldout_fraction` applies where no split is named."""
    fraction = DEFAULT_HELDOUT_FRACTION if heldout_fraction is None else heldout_fraction
    if not 0 <= fraction < 1:
        raise InputError(f"heldout_fraction is {fraction:g}. Use a share from 0 up to 1, such as 0.3.")
    source = read_source(path)
    try:
        return _task_file(source, fraction)
    except MisfitError as misfit:
        raise source.error(misfit) from None


def _task_file(source: Source, heldout_fraction: float) -> TaskFile:
    document = task_file_entry(source.data or [])
    if len(document.tasks) > MAX_TASKS:
        raise too_many_tasks(source.path)
    builder = TaskBuilder(source.path.parent, document)
    tasks = builder.build_all(document.tasks)
    if not tasks:
        raise InputError.at(source.path, None, "has no tasks. Add one, with a prompt and a check.")
    if not builder.names_splits and len(tasks) >= MIN_TASKS_TO_SPLIT:
        for index, task in enumerate(tasks):
            if hashed_split(task.id, heldout_fraction) == "held-out":
                tasks[index] = replace(task, split="held-out")
    fingerprints = Fingerprints()
    each = (digest(task.id, task.split, task.reference or "", fingerprints.of(task)) for task in tasks)
    return TaskFile(
        path=source.path,
        tasks=withholding(tasks, source.path, source.parts),
        fingerprint=digest(*each),
        variants=tuple(source.path.parent / variant.spec for variant in document.variants),
        warnings=tuple(map(printable, _warnings(source, tasks, builder.null_references))),
    )


def withholding(tasks: list[Task], task_file: Path, parts: tuple[Path, ...] = ()) -> tuple[Task, ...]:
    """The tasks, each knowing what its workspace must not hold."""
    answers = {source for task in tasks for check in task.checks for source in own_files(check).values()}
    always = _real({task_file, *parts, *answers})
    unseen = _inputs(tasks, "held-out") - _inputs(tasks, "held-in")
    withheld = {
        "held-in": Withheld(task_file.resolve(), always | unseen, always | unseen),
        "held-out": Withheld(task_file.resolve(), always, always | unseen),
    }
    return tuple(replace(task, withheld=withheld[task.split]) for task in tasks)


def _inputs(tasks: list[Task], split: Split) -> frozenset[Path]:
    return _real({source for task in tasks if task.split == split for source in task.files.values()})


def _real(paths: set[Path]) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(path)) for path in paths)


class TaskBuilder:
    """Builds tasks under the top-level `checks` and `setup` of one file. Raises MisfitError."""

    def __init__(self, folder: Path, document: TaskFileEntry) -> None:
        self._folder = folder.absolute()
        self._checks = CheckBuilder(self._folder)
        with blaming("checks"):
            self.file_checks = self._checks.build(document.checks)
        self.file_setup = _setup_steps(document.setup)
        self.names_splits = False
        self.null_references: list[str] = []

    def build_all(self, entries: list[Any]) -> list[Task]:
        tasks: dict[str, Task] = {}
        for index, data in enumerate(entries):
            if not data:
                continue
            with blaming("tasks", index):
                task = self._task(_entry_of(data))
                if task.id in tasks:
                    what = "prompt, and neither has an id" if task.id == _default_id(task.prompt) else "id"
                    raise ValueError(f"an earlier task has the same {what}. Give each task its own id.")
            tasks[task.id] = task
        return list(tasks.values())

    def _task(self, entry: TaskEntry) -> Task:
        task_id = (entry.id or "").strip() or _default_id(entry.prompt)
        if entry.reference is None and "reference" in entry.model_fields_set:
            self.null_references.append(task_id)
        split: Split = "held-in"
        if entry.split and entry.split.strip():
            self.names_splits = True
            with blaming("split"):
                split = parse_split(entry.split)
        marked = self._marked_checks(entry)
        return Task(
            id=task_id,
            prompt=entry.prompt,
            checks=tuple(check for check, _ in marked),
            split=split,
            reference=entry.reference if entry.reference and entry.reference.strip() else None,
            tags=tuple(filter(None, map(str.strip, one_or_many(entry.tags)))),
            files=placed_files(entry.files, self._folder),
            marks=_marks([mark for _, mark in marked]),
            turns=tuple(turn.say for turn in entry.turns),
            history=tuple(Utterance(message.role, message.content) for message in entry.history),
            user=entry.user,
            tools=tuple(entry.tools),
            setup=(*self.file_setup, *_setup_steps(entry.setup)),
        )

    def _marked_checks(self, entry: TaskEntry) -> list[tuple[Check, Mark]]:
        marked = []
        for index, turn in enumerate(entry.turns):
            with blaming("turns", index, "expect"):
                for check, mark in self._checks.build(turn.expect):
                    if own_files(check):
                        raise ValueError("has a command whose `files` the agent would then see. Move it to `checks`.")
                    marked.append((check, replace(mark, turn=index)))
        marked += self.file_checks
        with blaming("expect_contains"):
            marked += [(Contains(text), _UNMARKED) for text in one_or_many(entry.expect_contains)]
        if entry.evaluator:
            marked += [(check, _UNMARKED) for check in _evaluator_checks(entry.evaluator)]
        with blaming("checks"):
            return marked + self._checks.build(entry.checks)


def _entry_of(data: object) -> TaskEntry:
    try:
        entry = fit(TaskEntry, data)
    except MisfitError as misfit:
        if not misfit.steps and fold(misfit.key or "") in (*kind_names(), *COMMON_OPTIONS, "weight"):
            misfit.problem = f'"{misfit.key}" goes in the task\'s `checks` list. Move it there.'
        raise
    if not entry.prompt.strip():
        raise MisfitError(("prompt",), "is empty. Write the prompt, or remove the task.")
    if CONTROL.search((entry.id or "").strip()):
        raise MisfitError(("id",), "holds a line break or a control character. Use a plain name.")
    if entry.turns and entry.user:
        raise MisfitError((), "has both `turns` and `user`. Script the user, or have a model play it.", "user")
    names = [stub.name.lower() for stub in entry.tools]
    for index, name in enumerate(names):
        if name in names[:index]:
            raise MisfitError(("tools", index, "name"), "is an earlier tool's name too. Give each tool its own.")
    return entry


def _setup_steps(written: Setup) -> tuple[SetupStep, ...]:
    if not isinstance(written, str):
        return tuple(one_or_many(written))
    return (SetupStep(command=written),) if written.strip() else ()


def _marks(marks: list[Mark]) -> tuple[Mark, ...]:
    if all(mark == _UNMARKED for mark in marks):
        return ()
    for name, count in Counter(mark.id for mark in marks if mark.id).items():
        if count > 1:
            raise MisfitError(("checks",), f'two checks have the id "{name}". Give each its own.')
    return tuple(marks)


def _evaluator_checks(evaluator: EvaluatorEntry) -> list[Check]:
    kind = fold(evaluator.type or "")
    if kind == "non_empty":
        return [Regex(r"\S")]
    if kind != "contains":
        fix = "Under `checks`, use `judge` for a rubric, and `json_schema` or `equals` for a decision."
        raise MisfitError(("evaluator",), f"must have the type contains or non_empty. {fix}")
    texts = one_or_many(evaluator.expected)
    if not texts or not all(text and isinstance(text, str) for text in texts):
        raise MisfitError(("evaluator",), "needs `expected`: one text or a list. Add it.")
    return [Contains(text) for text in texts]


def _default_id(prompt: str) -> str:
    return f"task-{digest(prompt.strip())[:12]}"


def _warnings(source: Source, tasks: list[Task], null_references: list[str]) -> Iterator[str]:
    yield from source.warnings
    if bracketed := list(dict.fromkeys(_BRACKETED.findall(source.text))):  # As in `contains: [VT-1]`.
        yield f"Read as a list of one: {listing(bracketed)}. Quote the value if its brackets count, or else the item."
    if unchecked := [task.id for task in tasks if not task.checks]:
        yield f"{plural(len(unchecked), 'task')} with no check will pass on any reply: {listing(unchecked)}."
    held_out = {task.id for task in tasks if task.split == "held-out"}
    pairs = twins(tasks).items() if held_out else ()
    if repeats := [f"{copy} (as {first})" for copy, first in pairs if copy in held_out and first not in held_out]:
        yield f"A held-out task that repeats a held-in prompt proves nothing: {listing(repeats)}."
    yield from missing_inputs(tasks)
    if null_references:
        yield f'A reference with no value is left out (for the word, write "null"): {listing(null_references)}.'
    seen = _inputs(tasks, "held-in")
    if inner := sorted(path.name for path in _inputs(tasks, "held-out") - seen if not seen.isdisjoint(path.parents)):
        yield (
            f"Held-in tasks get their folders without what only held-out tasks list: {listing(inner)}. "
            "If they need one of those, list it in a held-in task too."
        )
    yield from _files_left_behind(tasks, source.path.parent.absolute())


def _files_left_behind(tasks: list[Task], folder: Path) -> Iterator[str]:
    beside = cache(lambda command: list(files_beside(command, folder)))
    left: dict[str, None] = {}
    for task in tasks:
        if commands := [check for check in task.checks if isinstance(check, Command)]:
            placed = [*task.files, *(name for check in commands for name in check.files)]
            left |= {name: None for check in commands for name in beside(check.command) if not covers(placed, name)}
    if left:
        name = os.path.relpath(folder / next(iter(left)), folder)
        yield (
            f"A command runs in the workspace, but names files beside the task file: {listing(list(left))}. "
            f"Unless --working-dir brings them, add `files: {{{name}: {name}}}` to the check, and use that path."
        )


def load_examples(path: Path, prefix: str = "example") -> tuple[Task, ...]:
    """A JSON list or JSON Lines. Each example is a task whose prompt is its JSON, with an id such as `prefix-1`."""
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError.at(path, None, "is CSV, and a dataset is JSON. Save it as a JSON list, or as JSON Lines.")
    tasks = []
    for number, (place, example) in enumerate(_examples(read_plain(path), path), start=1):
        if number > MAX_TASKS:
            raise InputError.at(path, None, f"is over the limit of {MAX_TASKS:,} examples. Take a sample of them.")
        tasks.append(Task(f"{prefix}-{number}", _as_json(example, path, place)))
    if not tasks:
        raise InputError.at(path, None, "has no examples. Write a JSON list, or one JSON value on each line.")
    return tuple(tasks)


def _examples(text: str, path: Path) -> Iterator[tuple[str, object]]:
    by_line = path.suffix.lower() in (".jsonl", ".ndjson")
    is_one_document = re.match(r"\s*[\[{]\n", text) or (not by_line and re.match(r"\s*(\[|\{.*+\s*\Z)", text))
    if not is_one_document:
        yield from ((f"line {line}", example) for line, example in json_lines(text, path, typed=True))
        return
    items = parse_json(text, path, typed=True)
    if isinstance(items, dict) and len(items) == 1:
        (items,) = items.values()
    if not isinstance(items, list):
        raise InputError.at(path, None, "is one JSON object. Write a JSON list, or an example to a line in a .jsonl.")
    yield from ((f"example {number}", item) for number, item in enumerate(items, start=1))


def _as_json(example: object, path: Path, place: str) -> str:
    try:
        text = json.dumps(example, ensure_ascii=False, allow_nan=False)
        size = len(text.encode())
    except ValueError:
        raise InputError.at(path, place, "holds an infinite number or a lone surrogate. Remove it.") from None
    if size > MAX_VARIABLE_BYTES:
        problem = f"is over the limit of {MAX_VARIABLE_BYTES:,} bytes. Put the data in a file, and its path here."
        raise InputError.at(path, place, problem)
    return text
