"""From a task file to tasks."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, digest, read_plain
from superqode_opt.core.fitting import MisfitError, Steps, fit
from superqode_opt.core.text import fold, listing, plural, printable
from superqode_opt.core.transcript import Utterance
from superqode_opt.tasks.check_kinds import COMMON_OPTIONS, CheckBuilder, bracket_warnings, kind_names
from superqode_opt.tasks.formats import Source, read_source, too_many_tasks
from superqode_opt.tasks.schema import (
    DEFAULT_HELDOUT_FRACTION,
    MAX_TASKS,
    MIN_TASKS_TO_SPLIT,
    EvaluatorEntry,
    Setup,
    SetupEntry,
    StubEntry,
    TaskEntry,
    hashed_split,
    parse_split,
    repeated_prompts,
    task_file_entry,
)
from superqode_opt.tasks.task import (
    CONTROL,
    Check,
    Fingerprints,
    Mark,
    PlayedUser,
    SetupStep,
    Split,
    Stub,
    Task,
    TaskFile,
    Withheld,
    missing_inputs,
    own_files,
    placed_file,
)
from superqode_opt.tasks.text_checks import Contains, Regex
from superqode_opt.tasks.workspace_checks import Command, covers, files_beside

_MOST_BYTES = 50 * MEGABYTE
MAX_VARIABLE_BYTES = 100_000
"""Linux starts no program that has an environment variable of over 128 KiB."""

SINGLE_TASK = Task("task", "")
"""What runs where there is no dataset."""


def load_examples(path: Path, prefix: str = "example") -> tuple[Task, ...]:
    """A JSON list or JSON Lines, with the ids `prefix-1`, `prefix-2` and so on."""
    text = read_plain(path, _MOST_BYTES)
    examples = list(islice(_examples(text, path), MAX_TASKS + 1))
    if not examples:
        raise InputError.at(path, None, "has no examples. Write a JSON list, or one JSON value on each line.")
    if len(examples) > MAX_TASKS:
        raise InputError.at(path, None, f"is over the limit of {MAX_TASKS:,} examples. Take a sample of them.")
    return tuple(
        Task(f"{prefix}-{number}", _as_json(example, path, place))
        for number, (place, example) in enumerate(examples, start=1)
    )


def _examples(text: str, path: Path) -> Iterator[tuple[str, object]]:
    start = text.lstrip()[:2]
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError.at(path, None, "is CSV, and a dataset is JSON. Save it as a JSON list, or as JSON Lines.")
    by_line = path.suffix.lower() in (".jsonl", ".ndjson")
    one_object = start == "{\n" or (start.startswith("{") and not by_line and "\n" not in text.strip())
    if one_object or start == "[\n" or (start.startswith("[") and not by_line):
        items = _list_in(parse_json(text, path, typed=True), path)
        yield from ((f"example {number}", item) for number, item in enumerate(items, start=1))
        return
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            yield f"line {number}", parse_json(line, path, f"line {number}", typed=True)


def _list_in(document: object, path: Path) -> list[object]:
    """A list, bare or as an object's only value."""
    if isinstance(document, dict) and len(document) == 1:
        (document,) = document.values()
    if not isinstance(document, list):
        raise InputError.at(
            path, None, "is one JSON object. Write a JSON list, or one example on each line of a .jsonl."
        )
    return document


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


_UNMARKED = Mark()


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
    data = source.data or []
    document = task_file_entry(data)
    if len(document.tasks) > MAX_TASKS:
        raise too_many_tasks(source.path)
    builder = _TaskBuilder(source.path.parent, document.checks, document.setup)
    tasks = builder.build_all(document.tasks)
    if not tasks:
        raise InputError.at(source.path, None, "has no tasks. Add one, with a prompt and a check.")
    if not builder.names_splits and len(tasks) >= MIN_TASKS_TO_SPLIT:
        held_out = {task.id for task in tasks if hashed_split(task.id, heldout_fraction) == "held-out"}
        tasks = [replace(task, split="held-out") if task.id in held_out else task for task in tasks]
    warnings = (
        *source.warnings,
        *bracket_warnings(source.text),
        *_warnings(tasks, builder.null_references),
        *_held_out_files_in_folders(tasks),
        *_files_left_behind(tasks, source.path.parent.absolute()),
    )
    return TaskFile(
        path=source.path,
        tasks=withholding(tasks, source.path, source.parts),
        fingerprint=_fingerprint(tasks),
        variants=tuple(source.path.parent / variant.spec for variant in document.variants),
        warnings=tuple(map(printable, warnings)),
    )


def build_task(entry: dict[str, Any]) -> Task:
    """One task that names no file. Raises MisfitError."""
    return _TaskBuilder(Path(), []).build_all([entry])[0]


def withholding(tasks: list[Task], task_file: Path, parts: tuple[Path, ...] = ()) -> tuple[Task, ...]:
    """The tasks, each knowing what its workspace must not hold."""
    answers = {source for task in tasks for check in task.checks for source in own_files(check).values()}
    inputs: dict[Split, set[Path]] = {"held-in": set(), "held-out": set()}
    for task in tasks:
        inputs[task.split].update(task.files.values())
    always = _real({task_file, *parts, *answers})
    unseen = _real(inputs["held-out"]) - _real(inputs["held-in"])
    withheld = {
        "held-in": Withheld(task_file.resolve(), always | unseen, always | unseen),
        "held-out": Withheld(task_file.resolve(), always, always | unseen),
    }
    return tuple(replace(task, withheld=withheld[task.split]) for task in tasks)


def _real(paths: set[Path]) -> frozenset[Path]:
    return frozenset(Path(os.path.realpath(path)) for path in paths)


class _TaskBuilder:
    def __init__(self, folder: Path, file_checks: list[dict[str, Any]], setup: Setup = "") -> None:
        self._file_setup = setup_steps(setup)
        self._folder = folder.absolute()
        self._check_builder = CheckBuilder(self._folder)
        self._file_checks = self._checks(file_checks)
        self.names_splits = False
        self.null_references: list[str] = []

    def build_all(self, entries: list[Any]) -> list[Task]:
        tasks: dict[str, Task] = {}
        for index, data in enumerate(entries):
            if not data:
                continue
            try:
                task = self._task(fit(TaskEntry, data))
                if task.id in tasks:
                    what = "prompt, and neither has an id" if task.id == _default_id(task.prompt) else "id"
                    raise MisfitError((), f"an earlier task has the same {what}. Give each task its own id.")
            except MisfitError as misfit:
                raise _with_advice(misfit).under("tasks", index) from None
            tasks[task.id] = task
        return list(tasks.values())

    def _task(self, entry: TaskEntry) -> Task:
        if not entry.prompt.strip():
            raise MisfitError(("prompt",), "is empty. Write the prompt, or remove the task.")
        task_id = (entry.id or "").strip() or _default_id(entry.prompt)
        if CONTROL.search(task_id):
            raise MisfitError(("id",), "holds a line break or a control character. Use a plain name.")
        if entry.reference is None and "reference" in entry.model_fields_set:
            self.null_references.append(task_id)
        shorthands = (*self._expectations(entry.expect_contains), *_evaluator_checks(entry.evaluator))
        marked = [
            *self._turn_checks(entry),
            *self._file_checks,
            *((check, _UNMARKED) for check in shorthands),
            *self._checks(entry.checks),
        ]
        checks = tuple(check for check, _ in marked)
        return Task(
            id=task_id,
            prompt=entry.prompt,
            checks=checks,
            split=self._split(entry.split),
            reference=entry.reference if entry.reference and entry.reference.strip() else None,
            tags=tuple(filter(None, map(str.strip, _listed(entry.tags)))),
            files=self._files(entry.files),
            expected_phrases=tuple(
                dict.fromkeys(phrase for check in checks for phrase in getattr(check, "expected_phrases", ()))
            ),
            marks=_marks([mark for _, mark in marked]),
            turns=tuple(turn.say for turn in entry.turns),
            history=tuple(Utterance(message.role, message.content) for message in entry.history),
            user=PlayedUser(entry.user.goal, entry.user.max_turns) if entry.user else None,
            tools=_stubs(entry.tools),
            setup=(*self._file_setup, *setup_steps(entry.setup)),
        )

    def _turn_checks(self, entry: TaskEntry) -> Iterator[tuple[Check, Mark]]:
        if entry.turns and entry.user:
            raise MisfitError((), "has both `turns` and `user`. Script the user, or have a model play it.", "user")
        for index, turn in enumerate(entry.turns):
            for check, mark in self._checks(turn.expect, ("turns", index, "expect")):
                if own_files(check):
                    problem = "has a command with `files`, which the agent would then see. Move it to `checks`."
                    raise MisfitError(("turns", index, "expect"), problem)
                yield check, replace(mark, turn=index)

    def _expectations(self, texts: list[str] | str) -> list[Check]:
        try:
            return [Contains(text) for text in _listed(texts)]
        except ValueError as error:
            raise MisfitError(("expect_contains",), str(error)) from None

    def _checks(self, entries: list[dict[str, Any]], place: Steps = ("checks",)) -> list[tuple[Check, Mark]]:
        checks: list[tuple[Check, Mark]] = []
        for index, entry in enumerate(entries):
            try:
                checks += self._check_builder.build_marked(entry) if entry else ()
            except MisfitError as misfit:
                raise misfit.under(*place, index) from None
        return checks

    def _split(self, name: str | None) -> Split:
        if not name or name.isspace():
            return "held-in"
        self.names_splits = True
        try:
            return parse_split(name)
        except ValueError as error:
            raise MisfitError(("split",), str(error)) from None

    def _files(self, written: dict[str, str]) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for name, source in written.items():
            try:
                files |= placed_file(name, source, self._folder, files)
            except ValueError as error:
                raise MisfitError(("files",), str(error), name) from None
        return files


def setup_steps(written: Setup) -> tuple[SetupStep, ...]:
    if isinstance(written, str):
        written = [fit(SetupEntry, {"command": written})] if written.strip() else []
    elif isinstance(written, SetupEntry):
        written = [written]
    return tuple(SetupStep(entry.command, entry.network, float(entry.timeout)) for entry in written)


def _marks(marks: list[Mark]) -> tuple[Mark, ...]:
    if all(mark == _UNMARKED for mark in marks):
        return ()
    for name, count in Counter(mark.id for mark in marks if mark.id).items():
        if count > 1:
            raise MisfitError(("checks",), f'two checks have the id "{name}". Give each its own.')
    return tuple(marks)


def _stubs(entries: list[StubEntry]) -> tuple[Stub, ...]:
    stubs: dict[str, Stub] = {}
    for index, entry in enumerate(entries):
        if entry.name.lower() in stubs:
            raise MisfitError(("tools", index, "name"), "is an earlier tool's name too. Give each tool its own.")
        stubs[entry.name.lower()] = entry.stub()
    return tuple(stubs.values())


def _evaluator_checks(evaluator: EvaluatorEntry | None) -> list[Check]:
    if evaluator is None:
        return []
    kind = fold(evaluator.type or "")
    if kind == "non_empty":
        return [Regex(r"\S")]
    if kind != "contains":
        fix = "Under `checks`, use `judge` for a rubric, and `json_schema` or `equals` for a decision."
        raise MisfitError(("evaluator",), f"must have the type contains or non_empty. {fix}")
    texts = evaluator.expected if isinstance(evaluator.expected, list) else [evaluator.expected]
    if not texts or not all(text and isinstance(text, str) for text in texts):
        raise MisfitError(("evaluator",), "needs `expected`: one text or a list. Add it.")
    return [Contains(text) for text in texts]


def _held_out_files_in_folders(tasks: list[Task]) -> Iterator[str]:
    sources = {
        split: _real({source for task in tasks if task.split == split for source in task.files.values()})
        for split in ("held-in", "held-out")
    }
    unseen = sources["held-out"] - sources["held-in"]
    if inner := sorted(path.name for path in unseen if not sources["held-in"].isdisjoint(path.parents)):
        yield (
            f"Held-in tasks get their folders without what only held-out tasks list: {listing(inner)}. "
            "If they need one of those, list it in a held-in task too."
        )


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


def _with_advice(misfit: MisfitError) -> MisfitError:
    if not misfit.steps and misfit.key and fold(misfit.key) in (*kind_names(), *COMMON_OPTIONS, "weight"):
        return MisfitError((), f'"{misfit.key}" goes in the task\'s `checks` list. Move it there.', misfit.key)
    return misfit


def _listed(value: list[str] | str) -> list[str]:
    return [value] if isinstance(value, str) else value


def _default_id(prompt: str) -> str:
    return f"task-{digest(prompt.strip())[:12]}"


def _fingerprint(tasks: list[Task]) -> str:
    fingerprints = Fingerprints()
    return digest(*(digest(task.id, task.split, task.reference or "", fingerprints.of(task)) for task in tasks))


def _warnings(tasks: list[Task], null_references: list[str]) -> Iterator[str]:
    if unchecked := [task.id for task in tasks if not task.checks]:
        yield f"{plural(len(unchecked), 'task')} with no check will pass on any reply: {listing(unchecked)}."
    if repeats := [f"{task.id} (as {twin.id})" for task, twin in repeated_prompts(tasks)]:
        yield f"A held-out task that repeats a held-in prompt proves nothing: {listing(repeats)}."
    yield from missing_inputs(tasks)
    if null_references:
        yield f'A reference with no value is left out (for the word, write "null"): {listing(null_references)}.'
