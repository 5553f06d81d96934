"""The formats of task files. Each is a function from text to a `Source`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.scalars import fold
from superqode_opt.core.yaml_events import parse_yaml
from superqode_opt.tasks.schema import MAX_TASKS
from superqode_opt.tasks.source import JSON_SUFFIXES, Origin, Source, too_many_tasks
from superqode_opt.tasks.tables import read_table

_FILLER = r"(?:[ \t]*+(?:#.*+|---[ \t]*+)?\n)*+"
_YAML_LIST = re.compile(rf"""(?:\A|^["']?tasks["']? *:.*\n){_FILLER}( *)-\s""", re.MULTILINE | re.IGNORECASE)
_JSON_LIST = re.compile(r'(?:\A|"tasks"\s*:)\s*\[\s*', re.IGNORECASE)
_JSON_COMMA = re.compile(r"\s*,\s*")
_FILLED_LINE = re.compile(r"\S.*")


def read_source(path: Path) -> Source:
    """A format plugs in as a function of the path and our parser, which gives None for a file that is not its own."""
    parse_once = cache(_parse)

    def parse(file: Path) -> Source:
        return parse_once(file) if file == path else _parse(file)

    for name in plugin_names("formats"):
        source: Source | None = load_plugin("formats", name)(path, parse)
        if source:
            return source
    return _without_nulls(parse(path))


def _parse(path: Path) -> Source:
    text = read_plain(path)
    if text.startswith("```"):
        raise InputError.at(path, "line 1", "is a Markdown code fence. Remove the first and the last line.")
    return _READERS.get(path.suffix.lower(), _read_yaml)(text, path)


def _read_yaml(text: str, path: Path) -> Source:
    # Parsing 100,000 tasks takes seconds, so the items of a list in the usual style are counted first.
    if text.count("-") > MAX_TASKS and (start := _YAML_LIST.search(text)):
        end = re.compile(r"\n[^\s#-]").search(text, start.end())
        items = re.compile(rf"\n{start[1]}-(?: +\S|\s+[^\s-])")
        _refuse_excess(items.finditer(text, start.end(), end.start() if end else len(text)), MAX_TASKS - 1, path)
    _count_json_tasks(text, path)
    return Source(path, parse_yaml(text, path), text)


def _read_json(text: str, path: Path) -> Source:
    _count_json_tasks(text, path)
    data = parse_json(text, path) if text and not text.isspace() else None
    return Source(path, data, text)


def _without_nulls(source: Source) -> Source:
    """In JSON, where text has quotes, a null field is simply absent."""
    data = source.data
    if source.path.suffix.lower() in JSON_SUFFIXES:
        for tasks in [data[key] for key in data if fold(key) == "tasks"] if isinstance(data, dict) else [data]:
            _drop_nulls(tasks)
    return source


def _drop_nulls(tasks: object) -> None:
    for task in tasks if isinstance(tasks, list) else ():
        if isinstance(task, dict) and None in task.values():
            for key in [key for key, value in task.items() if value is None]:
                del task[key]


def _count_json_tasks(text: str, path: Path) -> None:
    """Refuse too many tasks before they are all in memory. Syntax is left to the parser."""
    if text.count(",") < MAX_TASKS or not (separator := _JSON_LIST.search(text)):
        return
    decoder = json.JSONDecoder()
    with suppress(ValueError, RecursionError):
        for _ in range(MAX_TASKS):
            if not (separator := _JSON_COMMA.match(text, decoder.raw_decode(text, separator.end())[1])):
                return
        raise too_many_tasks(path)


def _read_json_lines(text: str, path: Path) -> Source:
    if text.startswith(("[", "{\n")):
        raise InputError.at(path, "line 1", "starts one JSON document, not a task for each line. Name the file .json.")
    _refuse_excess(_FILLED_LINE.finditer(text), MAX_TASKS, path)
    tasks = []
    origins = []
    line = 1
    position = 0
    for match in _FILLED_LINE.finditer(text):
        line += text.count("\n", position, match.start())
        position = match.end()
        tasks.append(parse_json(match[0], path, f"line {line}"))
        origins.append(Origin(path, line=line))
    return Source(path, tasks, origins=origins)


def _refuse_excess(matches: Iterator[re.Match[str]], limit: int, path: Path) -> None:
    if any(islice(matches, limit, None)):
        raise too_many_tasks(path)


_READERS: dict[str, Callable[[str, Path], Source]] = {
    ".json": _read_json,
    ".jsonl": _read_json_lines,
    ".ndjson": _read_json_lines,
    ".csv": read_table,
    ".tsv": read_table,
}
