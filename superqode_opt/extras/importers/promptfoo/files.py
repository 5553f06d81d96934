"""What a promptfoo config refers to with `file://`: tests, prompts and values. Code is never run."""

import re
from collections.abc import Callable, Iterator
from glob import glob
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.text import fold
from superqode_opt.extras.importers.reading import UnsupportedError
from superqode_opt.tasks.formats import JSON_SUFFIXES, Origin, Source, find_header, rows_under

PREFIX = "file://"
TABLES = (".csv", ".tsv")
DOCUMENTS = (".yaml", ".yml", *JSON_SUFFIXES)
_CODE = re.compile(r"\A(?:exec|package):|\.(?:[cm]?[jt]s|py|rb|go|sh)(?::[\w.]+)?\Z", re.IGNORECASE)
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|bmp|pdf|mp[34]|wav|webm|xlsx?)\Z", re.IGNORECASE)
_EXPECTED = re.compile(r"__expected\d*")
_TYPED_CELL = re.compile(
    r"((?:trajectory:)?[a-z][a-z1-]*(?::(?:cosine|dot|euclidean)\b)?)(?:\(([\d.]+)\))?(?::(.*))?", re.DOTALL
)
_CELL_TYPES = re.compile(
    r"(not-)?(i?contains(-.+)?|is-.+|equals|regex|starts-with|llm-rubric|g-eval|factuality|model-graded-.+|similar.*"
    r"|javascript|python|ruby|webhook|cost|latency|levenshtein|perplexity.*|rouge-.|bleu|classifier|moderation"
    r"|answer-relevance|context-.+|word-count|skill-used|fn|eval|grade|finish-reason|search-rubric|gleu"
    r"|meteor|select-best|max-score|guardrails|conversation-relevance|tool-call-f1|trace-.+|trajectory:.+)"
)
_OLD_TYPES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}


def is_reference(value: object) -> bool:
    return isinstance(value, str) and value.startswith(PREFIX)


def paths_of(reference: str, folder: Path) -> list[Path]:
    """The file, or the matches of a glob. Raises UnsupportedError for one that is not text on this machine."""
    name = reference.strip().removeprefix(PREFIX)
    if _CODE.search(name):
        raise UnsupportedError("they need code, which is never run")
    if "://" in name or "\0" in name or _MEDIA.search(name):
        raise UnsupportedError("they need something other than a local text file")
    return [folder / match for match in sorted(glob(name, root_dir=folder, recursive=True))] or [folder / name]  # noqa: PTH207


def read_document(path: Path, parse: Callable[[Path], Source]) -> Source:
    return read_csv(read_plain(path), path) if path.suffix.lower() in TABLES else with_typed_values(parse(path))


def with_typed_values(source: Source) -> Source:
    """A `value` or a variable that holds a mapping is JSON, in which 1 is not "1". Any other stays as typed."""
    if source.path.suffix.lower() in DOCUMENTS:
        _graft(source.data, typed(source.path))
    return source


def typed(path: Path) -> object:
    """The document with its numbers and booleans."""
    text = read_plain(path)
    if path.suffix.lower() not in JSON_SUFFIXES:
        return parse_yaml(text, path, typed=True)
    if path.suffix.lower() == ".json":
        return parse_json(text, path, typed=True) if text.strip() else None
    return [parse_json(line, path, typed=True) for line in text.split("\n") if line.strip()]


def _graft(plain: Any, exact: Any, *, in_vars: bool = False) -> None:
    if isinstance(plain, list):
        for item, exact_item in zip(plain, exact, strict=True):
            _graft(item, exact_item)
    elif isinstance(plain, dict):
        is_equals = fold(str(plain.get("type"))) == "equals"
        for key, value in plain.items():
            is_value = fold(key) == "value"
            is_json = isinstance(value, dict) or (isinstance(value, list) and (in_vars or is_equals))
            if is_json and (in_vars or is_value):
                plain[key] = exact[key]
            else:
                _graft(value, exact[key], in_vars=fold(key) == "vars")


def is_csv(text: str) -> bool:
    return bool(re.search(r"(?im)(?:^|[,;\t|])[\" ]*__expected\d*[\" ]*(?:$|[,;\t|])", text[:10_000]))


def read_csv(text: str, path: Path) -> Source:
    """Each row as a test. A column is a variable, unless its name starts with `__`."""
    marked = is_csv(text)

    def merit(cells: list[str]) -> tuple[int, ...]:
        names = [cell.strip().lower() for cell in cells]
        return marked and any(map(_EXPECTED.fullmatch, names)), sum(name.isidentifier() for name in names)

    header = find_header(text, path, merit)
    names = [cell.strip() for cell in header.cells]
    rows = rows_under(header, text, path)
    for line, cells in rows:
        if any(cell.strip() and not any(names[number : number + 1]) for number, cell in enumerate(cells)):
            problem = "has a cell under no column name. Name the column, or quote text that holds the delimiter."
            raise InputError.at(path, f"line {line}", problem)
    tests = [_test(zip(names, cells, strict=False)) for _, cells in rows]
    return Source(path, tests, origins=[Origin(path, line=line) for line, _ in rows])


def _test(cells: Iterator[tuple[str, str]]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}}
    for name, cell in cells:
        column = name.lower()
        if name and not name.startswith("__"):
            test["vars"][name] = cell
        elif not cell.strip() or column.startswith(("__metadata", "__metric")):
            continue
        elif _EXPECTED.fullmatch(column):
            test["assert"].append(_assertion(cell.strip()))
        else:
            (test["options"] if column in ("__prefix", "__suffix") else test)[column.lstrip("_")] = cell
    return test


def _assertion(cell: str) -> dict[str, Any]:
    if is_reference(cell) and _CODE.search(cell):
        return {"type": "code", "value": cell}
    match = _TYPED_CELL.fullmatch(cell)
    if not match or not _CELL_TYPES.fullmatch(match[1]):
        return {"type": "equals", "value": cell}
    assertion = {"type": _OLD_TYPES.get(match[1], match[1]), "value": (match[3] or "").strip(), "threshold": match[2]}
    return {key: value for key, value in assertion.items() if value}
