"""The formats of task files. Each is a function from text to a `Source`, which is parsed and not yet validated."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import find_line, one_or_many, parse_json, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.core.fitting import MisfitError, Steps, locate
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.text import fold, listing, one_line, printable, suggestion
from superqode_opt.tasks.check_kinds import COMMON_OPTIONS, kind_names
from superqode_opt.tasks.schema import MAX_TASKS, TaskEntry

MAX_BYTES = 50 * MEGABYTE
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_TITLE_ROWS = 30
_PROMPT_KEY = re.compile(r"""(?:^[ -]*+|[{,] *+)["']?(?:prompt|query)["']? *:""", re.MULTILINE | re.IGNORECASE)
_DELIMITERS = ",;\t|"
_LINE = re.compile(r".*\n|.+")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LIST_COLUMNS = ("expect_contains", "contains", "not_contains")
Row = tuple[int, list[str]]
"""The line that it starts on, and its cells."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a task, or a list of them, is written."""

    path: Path
    text: str = ""
    """The YAML or JSON in which to look up `steps`."""
    steps: Steps = ()
    line: int | None = None
    """Or the line itself."""

    def under(self, *steps: str | int) -> "Origin":
        return replace(self, steps=(*self.steps, *steps))

    def error(self, misfit: MisfitError, task: object, index: int) -> InputError:
        """The message for a fault whose steps start at the task."""
        line = self.line or (find_line(self.text, (*self.steps, *misfit.trail)) if self.text else None)
        return locate(misfit.under("tasks", index), {"tasks": [None] * index + [task]}, self.path, "", line)


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    data: object
    """What the same tasks in YAML would parse to: a mapping, or a bare list of tasks."""
    text: str = ""
    """The YAML or JSON in which to look up the line of a fault."""
    origins: Sequence[Origin] = ()
    """Or where each task of a bare list is."""
    warnings: tuple[str, ...] = ()
    parts: tuple[Path, ...] = ()
    """Other files and folders that hold some of the tasks, which a workspace must not get either."""

    def origin(self, *steps: str | int) -> Origin:
        """Of the task at these steps."""
        if self.origins and steps:
            return self.origins[int(steps[0])].under(*steps[1:])
        return Origin(self.path, self.text, steps)

    def error(self, misfit: MisfitError) -> InputError:
        """The message for a fault, whose steps start at the top of a file with a `tasks` key."""
        if not isinstance(self.data, list):
            return locate(misfit, self.data, self.path, self.text)
        index = int(misfit.steps[1])
        within = MisfitError(misfit.steps[2:], misfit.problem, misfit.key)
        return self.origin(index).error(within, self.data[index], index)


def too_many_tasks(path: Path) -> InputError:
    return InputError.at(path, None, f"is over the limit of {MAX_TASKS:,} tasks. Split the file.")


def read_source(path: Path) -> Source:
    """A format plugs in as a function of the path and our parser, which gives None for a file that is not its own."""
    parse_once = cache(_parse)

    def parse(file: Path) -> Source:
        return parse_once(file) if file == path else _parse(file)

    for name in plugin_names("formats"):
        source: Source | None = load_plugin("formats", name)(path, parse)
        if source:
            return source
    source = parse(path)
    if path.suffix.lower() in JSON_SUFFIXES:  # There text has quotes, so a null field is simply absent.
        tasks = section(source.data, "tasks")
        for index, task in enumerate(tasks):
            if isinstance(task, dict) and None in task.values():
                tasks[index] = {key: value for key, value in task.items() if value is not None}
    return source


def section(data: object, name: str) -> list[Any]:
    """The `tasks` or the `checks` of a parsed file."""
    document = data if isinstance(data, dict) else {"tasks": data}
    return next((value for key, value in document.items() if fold(key) == name and isinstance(value, list)), [])


def _parse(path: Path) -> Source:
    text = read_plain(path, MAX_BYTES)
    suffix = path.suffix.lower()
    if text.startswith("```"):
        raise InputError.at(path, "line 1", "is a Markdown code fence. Remove the first and the last line.")
    if suffix in (".csv", ".tsv"):
        return _read_table(text, path)
    # Parsing too many tasks would take seconds and gigabytes, so their prompts are counted first.
    if text.count(":") > MAX_TASKS and any(islice(_PROMPT_KEY.finditer(text), MAX_TASKS, None)):
        raise too_many_tasks(path)
    if suffix not in JSON_SUFFIXES:
        return Source(path, parse_yaml(text, path), text)
    if suffix == ".json":
        return Source(path, parse_json(text or "[]", path), text)
    if text.startswith(("[", "{\n")):
        raise InputError.at(path, "line 1", "starts one JSON document, not a task for each line. Name the file .json.")
    tasks = dict(islice(json_lines(text, path), MAX_TASKS + 1))
    if len(tasks) > MAX_TASKS:
        raise too_many_tasks(path)
    return Source(path, list(tasks.values()), origins=[Origin(path, line=line) for line in tasks])


def json_lines(text: str, path: Path, *, typed: bool = False) -> Iterator[tuple[int, object]]:
    """The value on each line that has one, with the line's number."""
    for number, line in enumerate(_LINE.finditer(text), start=1):
        if line[0].strip():
            yield number, parse_json(line[0], path, f"line {number}", typed=typed)


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str

    @property
    def spaced(self) -> bool:
        """Whether the file was typed with a space after each delimiter."""
        return all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def _read_table(text: str, path: Path) -> Source:
    """As spreadsheets save one: a row for each task, and a column for each field or check."""
    kinds = kind_names()
    known = [*TaskEntry.model_fields, *kinds, *COMMON_OPTIONS]

    def named(cells: list[str]) -> tuple[int, ...]:
        names = {_name(cell) for cell in cells}
        return "prompt" in names, len(names.intersection(known))

    header = find_header(text, path, named)
    columns = _columns(header, path, known, repeatable=[*kinds, "expect_contains"])
    rows = rows_under(header, text, path)
    tasks = [_task(row, columns, kinds, path) for row in rows]
    origins = [Origin(path, line=line) for line, _ in rows]
    return Source(path, tasks, origins=origins, warnings=_padding_warnings(rows, columns))


def find_header(text: str, path: Path, merit: Callable[[list[str]], tuple[int, ...]]) -> Header:
    """The early row, under any delimiter, whose cells have the most merit."""
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    stated = _SEPARATOR_LINE.match(text)
    top = text[:100_000]
    candidates = [
        Header(line, cells, delimiter)
        for delimiter in (stated[1] if stated and stated[1] != '"' else _DELIMITERS)
        for line, cells in islice(_rows(top, path, delimiter, strict=False), MAX_TITLE_ROWS + 1)
    ]
    header = max(candidates, key=lambda header: merit(header.cells), default=None)
    if header is None or not any(merit(header.cells)):
        raise InputError.at(path, None, "has no header row. Start it with column names, such as id,prompt,equals.")
    return header


def rows_under(header: Header, text: str, path: Path) -> list[Row]:
    body = (row for row in _rows(text, path, header.delimiter, header.spaced) if row[0] > header.line)
    rows = list(islice((row for row in body if row[1] != header.cells), MAX_TASKS + 1))
    if len(rows) > MAX_TASKS:
        raise too_many_tasks(path)
    return rows


def _rows(text: str, path: Path, delimiter: str, spaced: bool = False, strict: bool = True) -> Iterator[Row]:
    """The rows that are not empty."""
    lines = (match[0] for match in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        problem = f'is not valid CSV ({error}). Close each quote, and write a quote inside a quoted cell as "".'
        raise InputError.at(path, f"line {line}", problem) from None


def _name(cell: str) -> str:
    return fold(cell.strip().strip('"'))


def _columns(header: Header, path: Path, known: Collection[str], repeatable: Collection[str]) -> list[str]:
    """The name of each column; empty for one without a name, and `metadata` for each that is the user's own."""
    columns = ["metadata" if _name(cell).startswith("metadata") else _name(cell) for cell in header.cells]
    seen = set()
    for cell, column in zip(header.cells, columns, strict=True):
        shown = printable(one_line(cell, 40))
        if column and column not in known:
            fix = f'{suggestion(column, known)} A column of your own is named "metadata.{shown}".'
            raise InputError.at(path, f"line {header.line}", f'unknown column "{shown}". {fix}')
        if column in seen and column not in ("", "metadata", *repeatable):
            raise InputError.at(path, f"line {header.line}", f'the column "{shown}" is repeated. Keep one of the two.')
        seen.add(column)
    if "prompt" not in seen:
        raise InputError.at(path, f"line {header.line}", 'has no "prompt" column. Add one.')
    return columns


def _task(row: Row, columns: list[str], kinds: Collection[str], path: Path) -> dict[str, Any]:
    line, cells = row
    task: dict[str, Any] = {}
    checks: list[dict[str, Any]] = []
    options: dict[str, str] = {}
    for number, (column, cell) in enumerate(zip_longest(columns[: len(cells)], cells), 1):
        if not cell.strip() or column == "metadata":
            continue
        if not column:
            problem = f"cell {number} is under no column name. Name the column, or quote text that holds the delimiter."
            raise InputError.at(path, f"line {line}", problem)
        if column in _LIST_COLUMNS:
            checks += [{column.removeprefix("expect_"): text} for text in _list_in(cell) or [cell]]
        elif column in ("json_schema", "tool_order"):
            checks.append({column: parse_json(cell, path, f"line {line}, {column}", typed=column == "json_schema")})
        elif column in kinds:
            checks.append({column: cell})
        elif column in COMMON_OPTIONS:
            options[column] = cell.strip()
        elif column in ("checks", "files", "history", "turns", "user", "tools"):
            task[column] = parse_json(cell, path, f"line {line}, {column}")
        else:
            task[column] = (_list_in(cell) or re.split("[,;\n]", cell)) if column == "tags" else cell.strip()
    checks += one_or_many(task.get("checks", []))
    return task | {"checks": [_with_options(check, options) for check in checks]}


def _with_options(check: object, options: dict[str, str]) -> object:
    if not check or not isinstance(check, dict):
        return check
    return {key: value for key, value in options.items() if key == "hint" or "json_schema" not in check} | check


def _list_in(cell: str) -> list[str]:
    """The texts of a cell such as `["a", "b"]`; none for one such as `[VT-170]`."""
    if cell.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            items: list[str] = json.loads(cell)
            return items if all(isinstance(item, str) for item in items) else []
    return []


def _padding_warnings(rows: list[Row], columns: list[str]) -> tuple[str, ...]:
    """In these columns a space at either end counts, and a spreadsheet does not show it."""
    exact = [number for number, column in enumerate(columns) if column in (*_LIST_COLUMNS, "regex")]
    lines = [
        str(line)
        for line, cells in rows
        if any(cells[number].strip() not in ("", cells[number]) for number in exact if number < len(cells))
    ]
    return (f"A check starts or ends with a space, which must match too: line {listing(lines)}.",) if lines else ()
