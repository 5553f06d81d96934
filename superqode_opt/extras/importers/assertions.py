"""One assertion of an `evals.json` as a check. A typed one needs no model, and none ever runs a command."""

import json

from superqode_opt.core.models import MisfitError
from superqode_opt.core.scalars import fold
from superqode_opt.extras.importers.checks import CheckEntry, text_check, weighted
from superqode_opt.extras.importers.reading import BY_THE_JUDGE, Entry, Reading, truth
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
    "not_tool_used": "tool_not_used tool_not_called",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}
_PROSE = ("text", "description", "assertion", "statement", "criteria", "check", "name")
_LABELS = (*_PROSE, "type", "id")
_PATTERNS = ("pattern", "regex")
_VALUES = (*_PATTERNS, "phrase", "value", "expected", "substring", "tool")
_PATHS = ("path", "file", "target")
_NEGATIONS = ("negate", "negated", "invert", "not")


def checks_of(assertion: object, reading: Reading) -> list[CheckEntry]:
    """Raises MisfitError."""
    if isinstance(assertion, str):
        return [{"judge": assertion}]
    entry = reading.entry(assertion, "assertions.")
    entry.accept(*_LABELS)
    name = fold(entry.text("type"))
    kind = _KINDS.get(name.removeprefix("output_").removeprefix("response_"))
    with reading.check(name or "statement", entry):
        return weighted([(kind and _typed(kind, entry)) or _statement(name, entry, reading)], entry)
    return []


def _statement(name: str, entry: Entry, reading: Reading) -> CheckEntry:
    """The judge is given all that the assertion says."""
    prose = dict.fromkeys(entry.peek(key) for key in _PROSE if isinstance(entry.peek(key), str))
    details = {key: value for key in entry if key not in (*_LABELS, "weight") and (value := entry.take(key))}
    if not prose and not details:
        raise MisfitError((), "says nothing to check. Write a statement, or a `type` with its value.")
    if name:
        reading.note(BY_THE_JUDGE, name)
    parts = [*prose, *([f"{name} {json.dumps(details, ensure_ascii=False)}".strip()] if details else [])]
    return {"judge": " - ".join(parts)}


def _typed(kind: str, entry: Entry) -> CheckEntry | None:
    """None where the assertion lacks the value that its type needs, or asks what no check can."""
    negate = kind.startswith("not_") != _is_negated(entry)
    kind = kind.removeprefix("not_")
    if kind == "file_exists":
        keys = _PATHS if entry.peek(*_PATHS) else _VALUES
        absent = negate or any(truth(entry.peek(key)) is False for key in ("exists", "expected", "value"))
        return None if absent or not _is_name(entry.peek(*keys)) else {kind: entry.take(*keys)}
    if kind == "tool_used":
        kind = "tool_not_used" if negate else kind
        return {kind: entry.take(*_VALUES)} if _is_name(entry.peek(*_VALUES)) else None
    # Beside another type, `target` and `path` may as well mean a part of the reply.
    file = entry.text(*_PATHS) if kind == "file_contains" else entry.text("file")
    if not isinstance(entry.peek(*_VALUES), str) or (kind == "file_contains" and not file):
        return None
    value = entry.take(*_VALUES)
    if kind in ("contains", "file_contains"):
        kind = "regex" if entry.peek(*_PATTERNS) and _is_pattern(value) else "contains"
    blind = entry.flag("ignore_case", "case_insensitive") or entry.flag("case_sensitive") is False
    if entry.peek("flags") == "i":
        blind = bool(entry.take("flags"))
    return text_check(kind, value, ignore_case=blind, negate=negate, file=file)


def _is_negated(entry: Entry) -> bool:
    if entry.peek("match") in ("contains", "not_contains"):
        return bool(entry.take("match") == "not_contains")
    return truth(entry.peek(*_NEGATIONS)) is not None and bool(entry.flag(*_NEGATIONS))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and "*" not in value


def _is_pattern(text: str) -> bool:
    """Under `pattern`, authors write both regular expressions and plain phrases."""
    try:
        compile_pattern(text)
    except ValueError:
        return False
    return any(symbol in text for symbol in "\\^$*+?[({|")
