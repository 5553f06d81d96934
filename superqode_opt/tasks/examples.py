"""The examples that an evaluator script is run on. Each is a task whose prompt is its JSON."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.tasks.schema import MAX_TASKS
from superqode_opt.tasks.task import Task

MAX_BYTES = 50 * MEGABYTE
MAX_VARIABLE_BYTES = 100_000
"""Linux starts no program that has an environment variable of over 128 KiB."""

SINGLE_TASK = Task("task", "")
"""What runs where there is no dataset."""


def load_examples(path: Path, prefix: str = "example") -> tuple[Task, ...]:
    """A JSON list or JSON Lines, with the ids `prefix-1`, `prefix-2` and so on."""
    text = read_plain(path, MAX_BYTES)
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
