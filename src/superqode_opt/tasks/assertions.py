"""One assertion of an `evals.json` as a check. A typed one needs no model, and none ever runs a command."""

import json
from typing import Any

from superqode_opt.core.scalars import fold
from superqode_opt.tasks.patterns import compile_pattern

_TYPES = {
    "contains": "contains contains_phrase contains_text includes",
    "regex": "regex contains_pattern matches matches_regex matches_pattern regex_match",
    "not_contains": "not_contains not_contains_phrase not_contains_text does_not_contain excludes",
    "not_regex": "not_regex not_contains_pattern not_matches",
    "equals": "equals exact_match",
    "file_exists": "file_exists file_created",
    "file_contains": "file_contains",
    "tool_used": "tool_used tool_called",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_PATTERN = {"contains": "regex", "not_contains": "not_regex"}
_PROSE = ("text", "description", "assertion", "statement", "criteria", "check", "name")
_LABELS = {*_PROSE, "type", "id", "weight"}


def folded(data: object) -> dict[str, Any]:
    return {fold(key): value for key, value in data.items()} if isinstance(data, dict) else {}


def first(entry: dict[str, Any], *keys: str) -> Any:
    """The first of these keys' values that is not blank, or None."""
    return next((entry[key] for key in keys if entry.get(key) and str(entry[key]).strip()), None)


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def check_of(assertion: object, untyped: set[str]) -> dict[str, Any]:
    """A type that only the judge can grade is added to `untyped`. Raises ValueError with the fix."""
    if isinstance(assertion, str):
        return {"judge": assertion}
    entry = folded(assertion)
    name = fold(str(entry.get("type") or ""))
    kind = _KINDS.get(name.removeprefix("output_").removeprefix("response_"))
    if kind and (check := _typed(kind, entry)):
        return check
    prose = dict.fromkeys(entry[key] for key in _PROSE if isinstance(first(entry, key), str))
    details = {key: value for key, value in entry.items() if key not in _LABELS and value}
    if not prose and not details:
        raise ValueError("says nothing to check. Write a statement, or a `type` with its value.")
    untyped.update([name] if name else [])
    parts = [*prose, *([f"{name} {json.dumps(details, ensure_ascii=False)}".strip()] if details else [])]
    return {"judge": " - ".join(parts)}


def _typed(kind: str, entry: dict[str, Any]) -> dict[str, Any] | None:
    """None where the assertion lacks the value that its type needs."""
    path, pattern = first(entry, "path", "file", "target"), first(entry, "pattern", "regex")
    value = pattern or first(entry, "phrase", "value", "expected", "substring", "tool")
    if kind == "file_exists":
        value = path or value
    if not isinstance(value, str) or (kind == "file_contains" and not path):
        return None
    if kind in ("file_exists", "tool_used"):
        return None if "*" in value else {kind: value}
    blind = (
        "true" in (entry.get("ignore_case"), entry.get("case_insensitive")) or entry.get("case_sensitive") == "false"
    )
    options = {"ignore_case": True} if blind else {}
    if kind == "file_contains":
        return {kind: path, "text": value, "regex": bool(pattern) and _is_pattern(value), **options}
    if pattern and kind in _PATTERN and _is_pattern(value):
        kind = _PATTERN[kind]
    return {kind: value, **options}


def _is_pattern(text: str) -> bool:
    """Under `pattern`, authors write both regular expressions and plain phrases."""
    try:
        compile_pattern(text)
    except ValueError:
        return False
    return any(symbol in text for symbol in "\\^$*+?[({|")
