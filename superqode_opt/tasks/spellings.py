"""The other ways to write a check: a list of values, options inside the value, a list of arguments, a schema's file."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.scalars import fold
from superqode_opt.core.text import listing, one_line

LISTABLE = (
    "contains",
    "not_contains",
    "regex",
    "not_regex",
    "file_exists",
    "tool_used",
    "tool_not_used",
    "skill_not_used",
    "judge",
    "prefer",
)
_TEXT = ("text", "value")
VALUE_KEYS = {
    **dict.fromkeys(("contains", "not_contains", "equals"), _TEXT),
    **dict.fromkeys(("regex", "not_regex"), ("pattern", *_TEXT)),
    **dict.fromkeys(("file_exists", "file_contains"), ("path", "file")),
    **dict.fromkeys(("tool_used", "tool_not_used"), ("tool", "name")),
}
"""For each kind that takes a mapping, the keys that may hold its value."""
FILE_TEXT_KEYS = ("contains", "value", "pattern")
"""Inside the mapping of `file_contains`, other names for `text`."""

_BRACKETED = re.compile(r"""\b(?:not_)?(?:contains|regex): +\[[^][,"'\n]{1,200}\]""")


def plain_entries(kind: str, entry: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    """The entry as one or more in the form that the kind's schema describes. Raises MisfitError."""
    key = next(key for key in entry if fold(key) == kind)
    if isinstance(entry[key], dict) and kind in VALUE_KEYS:
        entry = _flattened(kind, key, entry)
    value = entry[key]
    if isinstance(value, list) and kind in (*LISTABLE, "command"):
        if not value or not all(isinstance(item, str) for item in value):
            raise MisfitError((kind,), "must list one text or more. Quote an item that holds `: ` or brackets.")
        return [entry | {key: item} for item in ([shlex.join(value)] if kind == "command" else value)]
    if isinstance(value, str) and kind == "json_schema":
        return [entry | {key: _schema_in(folder / value)}]
    return [entry]


def _flattened(kind: str, key: str, entry: dict[str, Any]) -> dict[str, Any]:
    inner = entry[key]
    flat = {name: value for name, value in entry.items() if name != key}
    if not any(fold(name) in VALUE_KEYS[kind] for name in inner):
        if kind == "file_contains" and len(inner) == 1 and not {*map(fold, inner)} & {"text", *FILE_TEXT_KEYS}:
            inner = dict(zip(("path", "text"), *inner.items(), strict=True))
        else:
            fix = "Add it, or put the whole value in quotes if the braces are part of it."
            raise MisfitError((kind,), f'is a mapping without "{VALUE_KEYS[kind][0]}". {fix}')
    for written, value in inner.items():
        name = key if fold(written) in VALUE_KEYS[kind] else fold(written)
        if kind == "file_contains" and name in FILE_TEXT_KEYS:
            flat |= {"regex": True} if name == "pattern" else {}
            name = "text"
        if name in flat:
            raise MisfitError((kind,), f'"{one_line(written, 40)}" repeats another key. Keep one of the two.')
        flat[name] = value
    return flat


def _schema_in(path: Path) -> object:
    if path.suffix.lower() != ".json":
        raise MisfitError(("json_schema",), "must be a schema as a mapping, or the path of a .json file.")
    try:
        return parse_json(read_plain(path, MEGABYTE), path, typed=True)
    except InputError as error:
        raise MisfitError(("json_schema",), str(error)) from None


def bracket_warnings(text: str) -> Iterator[str]:
    """YAML reads `contains: [VT-1]` as a list, which may not be what was meant."""
    if found := list(dict.fromkeys(_BRACKETED.findall(text))):
        yield f"Read as a list of one: {listing(found)}. Quote the value if its brackets count, or else the item."
