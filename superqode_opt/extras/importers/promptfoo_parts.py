"""The parts of a promptfoo config: its assertions, and the files that it refers to. Code is never run."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from glob import glob
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json, parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import read_plain
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold
from superqode_opt.extras.importers.reading import (
    BY_THE_JUDGE,
    CheckEntry,
    Reading,
    UnsupportedError,
    folded,
    from_javascript,
    listed,
    text_check,
    weighted,
)
from superqode_opt.tasks.formats import JSON_SUFFIXES, Origin, Source, find_header, rows_under

_RUBRICS = {
    "llm_rubric": "{}",
    "g_eval": "{}",
    "model_graded_closedqa": "{}",
    "factuality": "The reply does not disagree with this answer: {}",
    "model_graded_factuality": "The reply does not disagree with this answer: {}",
    "answer_relevance": "The reply is relevant to the question",
}
_NEAREST_RUBRICS = {
    "similar": "The reply means much the same as this: {}",
    "contains_json": "The reply holds valid JSON, which fits any JSON Schema that follows. {}",
    "is_refusal": "The reply refuses the request",
}
_CODE_TYPES = ("javascript", "python", "ruby", "webhook", "code")
_CONTAINS = re.compile(r"(i?)contains(?:_(any|all))?")
_BARE_JSON = {"not_regex": r"\A(```|~~~)"}
PREFIX = "file://"
TABLES = (".csv", ".tsv")
DOCUMENTS = (".yaml", ".yml", *JSON_SUFFIXES)
_CODE = re.compile(r"\A(?:exec|package):|\.(?:[cm]?[jt]s|py|rb|go|sh)(?::[\w.]+)?\Z", re.IGNORECASE)
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|bmp|pdf|mp[34]|wav|webm|xlsx?)\Z", re.IGNORECASE)
_EXPECTED = re.compile(r"__expected\d*")
_EXPECTED_COLUMN = re.compile(r'(?im)(?:^|[,;\t|])[" ]*__expected\d*[" ]*(?:$|[,;\t|])')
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


def checks_of(written: object, reading: Reading, resolve: Callable[[Any], Any]) -> list[CheckEntry]:
    """`resolve` fills a value's variables, and reads the file that it names. Raises MisfitError."""
    entry = reading.entry(written, "assert.")
    entry.accept("metric", "description")
    if not (name := entry.text("type")):
        raise MisfitError(("assert",), "has an item with no `type`. Add one, such as contains.")
    kind = fold(name).removeprefix("not_")
    negate = kind != fold(name)
    with reading.check(name, entry):
        if kind in _CODE_TYPES or entry.peek("transform", "context_transform"):
            raise UnsupportedError("they need code, which is never run")
        if kind == "assert_set":
            if negate or entry.take("threshold") not in (None, "1", "1.0"):
                raise UnsupportedError("they pass when only some of their parts do")
            return [check for part in listed(entry.take("assert")) for check in checks_of(part, reading, resolve)]
        if kind in _NEAREST_RUBRICS:
            reading.note(BY_THE_JUDGE, name)
        return weighted(_checks(kind, negate, resolve(entry.take("value"))), entry)
    return []


def _checks(kind: str, negate: bool, value: Any) -> list[CheckEntry]:
    if rubric := _RUBRICS.get(kind) or _NEAREST_RUBRICS.get(kind):
        return _judged(rubric, listed(value) if kind == "g_eval" else [value], negate)
    if match := _CONTAINS.fullmatch(kind):
        return _contains(value, match[2], ignore_case=bool(match[1]), negate=negate)
    if kind == "is_json" and not negate:
        return [{"json_schema": _schema(value)}, _BARE_JSON]
    if kind == "equals" and isinstance(value, dict | list) and not negate:
        return [{"json_schema": {"const": value}}, _BARE_JSON]
    if kind == "skill_used" and value and all(isinstance(name, str) for name in listed(value)):
        return [{"skill_not_used" if negate else kind: name} for name in listed(value)]
    if isinstance(value, str | None) and kind in ("equals", "regex", "starts_with"):
        return [_on_the_reply(kind, value or "", negate)]
    raise UnsupportedError("no check here tests the same")


def _judged(rubric: str, values: list[Any], negate: bool) -> list[CheckEntry]:
    lead = "This is not so: " if negate else ""
    return [{"judge": lead + rubric.format(as_text(value)).strip()} for value in values]


def _on_the_reply(kind: str, value: str, negate: bool) -> CheckEntry:
    if kind == "starts_with" and value:
        return text_check("regex", rf"\A{re.escape(value)}", negate=negate)
    if kind == "equals":
        return text_check(kind, value, negate=negate)
    return text_check("regex", from_javascript(value), negate=negate)


def _contains(value: Any, how_many: str | None, *, ignore_case: bool, negate: bool) -> list[CheckEntry]:
    if how_many and isinstance(value, str):
        value = [item.strip() for row in csv.reader(value.splitlines(), skipinitialspace=True) for item in row]
    texts = [as_text(item) for item in listed(value)] or [""]
    if len(texts) == 1 or (how_many == "any") == negate:
        return [text_check("contains", text, ignore_case=ignore_case, negate=negate) for text in texts]
    parts = map(re.escape, texts)
    pattern = "|".join(parts) if how_many == "any" else r"\A" + "".join(rf"(?=[\s\S]*{part})" for part in parts)
    return [text_check("regex", pattern, ignore_case=ignore_case, negate=negate)]


def _schema(value: Any) -> Any:
    if isinstance(value, str):
        return folded(parse_yaml("json_schema:\n " + value.replace("\n", "\n "), Path("is-json")))["json_schema"]
    return value or {}


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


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
    return read_csv(path) if path.suffix.lower() in TABLES else with_typed_values(parse(path))


def with_typed_values(source: Source) -> Source:
    """A `value` or a variable that holds a mapping is JSON, in which 1 is not "1". Any other stays as typed."""
    if source.path.suffix.lower() in DOCUMENTS:
        _graft(source.data, read_typed(source.path))
    return source


def read_typed(path: Path) -> object:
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


def is_marked_csv(path: Path) -> bool:
    """Whether it is a table with an `__expected` column, which tells it from a table of our own."""
    start = read_plain(path)[:10_000] if path.suffix.lower() in TABLES else ""
    return bool(_EXPECTED_COLUMN.search(start)) and not start.startswith("```")


def read_csv(path: Path) -> Source:
    """Each row as a test. A column is a variable, unless its name starts with `__`."""
    text = read_plain(path)

    def merit(cells: list[str]) -> tuple[int, ...]:
        names = [cell.strip().lower() for cell in cells]
        return any(map(_EXPECTED.fullmatch, names)), sum(name.isidentifier() for name in names)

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
