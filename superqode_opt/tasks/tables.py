"""Tasks in a table, as spreadsheets save one: a row for each task, a column for each field or check."""

import csv
import json
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import suggestion
from superqode_opt.core.scalars import fold
from superqode_opt.core.text import listing, one_line, printable
from superqode_opt.tasks.check_kinds import COMMON_OPTIONS, kind_names
from superqode_opt.tasks.schema import MAX_TASKS, TaskEntry
from superqode_opt.tasks.source import Origin, Source, too_many_tasks

MAX_TITLE_ROWS = 30
_DELIMITERS = ",;\t|"
_LINE = re.compile(r".*\n|.+")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)
_LIST_COLUMNS = ("expect_contains", "contains", "not_contains")

Row = tuple[int, list[str]]
"""The line that it starts on, and its cells."""


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    cells: list[str]
    delimiter: str

    @property
    def spaced(self) -> bool:
        """Whether the file was typed with a space after each delimiter."""
        return all(cell.startswith(" ") for cell in self.cells[1:] if cell)


def read_table(text: str, path: Path) -> Source:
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
            checks.append({column: _json_in(cell, column, path, line)})
        elif column in kinds:
            checks.append({column: cell})
        elif column in COMMON_OPTIONS:
            options[column] = cell.strip()
        elif column in ("checks", "files", "history", "turns", "user", "tools"):
            task[column] = _json_in(cell, column, path, line)
        else:
            task[column] = (_list_in(cell) or re.split("[,;\n]", cell)) if column == "tags" else cell.strip()
    written = task.get("checks", [])
    checks += written if isinstance(written, list) else [written]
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


def _json_in(cell: str, column: str, path: Path, line: int) -> object:
    return parse_json(cell, path, f"line {line}, {column}", typed=column == "json_schema")


def _padding_warnings(rows: list[Row], columns: list[str]) -> tuple[str, ...]:
    """In these columns a space at either end counts, and a spreadsheet does not show it."""
    exact = [number for number, column in enumerate(columns) if column in (*_LIST_COLUMNS, "regex")]
    lines = [
        str(line)
        for line, cells in rows
        if any(cells[number].strip() not in ("", cells[number]) for number in exact if number < len(cells))
    ]
    return (f"A check starts or ends with a space, which must match too: line {listing(lines)}.",) if lines else ()
