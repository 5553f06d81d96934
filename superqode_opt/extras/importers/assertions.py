"""One assertion of an `evals.json` as a check. A typed one needs no model, and none ever runs a command."""

import json
import re

from superqode_opt.core.fitting import MisfitError
from superqode_opt.extras.importers.checks import CheckEntry, text_check, tool_check, weighted
from superqode_opt.extras.importers.reading import BY_THE_JUDGE, Entry, Reading, snake_case, truth
from superqode_opt.tasks.text_checks import compile_pattern

_TYPES = {
    "contains": "contains contains_phrase contains_text includes",
    "regex": "regex contains_pattern matches matches_regex matches_pattern regex_match",
    "not_contains": "not_contains not_contains_phrase not_contains_text does_not_contain excludes",
    "not_regex": "not_regex not_contains_pattern not_matches",
    "equals": "equals exact_match",
    "file_exists": "file_exists",
    "file_created": "file_created",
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
_LEAST = ("min", "min_times", "min_calls", "min_count", "at_least")
_MOST = ("max", "max_times", "max_calls", "max_count", "at_most")
_EXACTLY = ("count", "times", "exactly")
_QUALIFIER = re.compile(
    r"(?:min|max|at|should|must|expect(?:ed)?|count|times|exact(?:ly)?|arg(?:ument)?s|params?|parameters|input|with"
    r"|flags|match|mode|operator|scope|target|path|file|section|present|absent|exists|negated?|invert|not|before|after"
    r"|values?|patterns?|regex|phrases?)(?:_.*)?"
)
"""Keys that change what an assertion means, where others such as `reason` only describe it."""


def checks_of(assertion: object, reading: Reading, *, in_scenario: bool = False) -> list[CheckEntry]:
    """`in_scenario` is for skill-validator's files, whose checks on the output ignore case. Raises MisfitError."""
    if isinstance(assertion, str):
        return [{"judge": assertion}]
    entry = reading.entry(assertion, "assertions.")
    entry.accept(*_LABELS)
    name = snake_case(entry.text("type"))
    with reading.check(name or "statement", entry):
        check = _typed(name, entry, reading, ignore_case=in_scenario and name.startswith("output_"))
        if check is None or any(map(_QUALIFIER.fullmatch, entry.unused())):
            check = _statement(name, entry, reading)
        return weighted([check], entry)
    return []


def _statement(name: str, entry: Entry, reading: Reading) -> CheckEntry:
    """The judge is given all that the assertion says."""
    parts = list(dict.fromkeys(entry.peek(key) for key in _PROSE if isinstance(entry.peek(key), str)))
    details = {key: value for key in entry if key not in (*_LABELS, "weight") and (value := entry.take(key))}
    if not parts and not details:
        raise MisfitError((), "says nothing to check. Write a statement, or a `type` with its value.")
    if name:
        reading.note(BY_THE_JUDGE, name)
    if details:
        parts.append(f"{name} {json.dumps(details, ensure_ascii=False)}".strip())
    return {"judge": " - ".join(parts)}


def _typed(name: str, entry: Entry, reading: Reading, *, ignore_case: bool) -> CheckEntry | None:
    """None where the type is unknown, lacks its value, or asks what no check can."""
    if name == "exit_success":  # It asks only that the agent ended with a reply.
        return {"regex": r"\S"}
    kind = _KINDS.get(name.removeprefix("output_").removeprefix("response_"))
    if kind is None:
        return None
    negate = kind.startswith("not_") != _is_negated(entry)
    kind = kind.removeprefix("not_")
    if kind in ("file_exists", "file_created"):
        return None if negate else _on_a_file(kind, entry)
    if kind == "tool_used":
        return _on_a_tool(entry, negate)
    return _on_text(kind, entry, reading, negate=negate, ignore_case=ignore_case)


def _on_a_file(kind: str, entry: Entry) -> CheckEntry | None:
    for key in ("exists", "expected", "value"):
        if truth(entry.peek(key)) is False:
            return None
        if truth(entry.peek(key)):
            entry.accept(key)
    keys = _PATHS if entry.peek(*_PATHS) else _VALUES
    if not _is_name(entry.peek(*keys)):
        return None
    return {kind: entry.take(*keys)}


def _on_a_tool(entry: Entry, negate: bool) -> CheckEntry | None:
    if not _is_name(entry.peek(*_VALUES)):
        return None
    exactly, least, most = (entry.text(*keys).removesuffix(".0") for keys in (_EXACTLY, _LEAST, _MOST))
    least = least or exactly
    most = most or exactly
    if negate and (least or most not in ("", "0")):
        return None
    if negate:
        most = "0"
    if not least:
        least = "0" if most == "0" else "1"
    return tool_check(entry.take(*_VALUES), least, most, entry.text("input_match"))


def _on_text(kind: str, entry: Entry, reading: Reading, *, negate: bool, ignore_case: bool) -> CheckEntry | None:
    # Beside another type, `target` and `path` may as well mean a part of the reply.
    file = entry.text(*_PATHS) if kind == "file_contains" else entry.text("file")
    if not isinstance(entry.peek(*_VALUES), str) or (kind == "file_contains" and not file):
        return None
    value = entry.take(*_VALUES)
    if kind == "file_contains":
        kind = "contains"
    if kind == "contains" and entry.peek("regex") == value:
        kind = "regex"
    elif kind == "contains" and entry.peek("pattern") == value and _may_be_a_pattern(value):
        # Authors write both phrases and regular expressions here. A reply fails only if it fails both.
        if negate:
            reading.note("These forbidden texts are taken literally (for a pattern, use `not_regex`)", value)
        else:
            kind = "regex"
            value = f"{value}|{re.escape(value)}"
    if (case_sensitive := entry.flag("case_sensitive")) is not None:
        ignore_case = not case_sensitive
    if entry.flag("ignore_case", "case_insensitive"):
        ignore_case = True
    if entry.peek("flags") == "i":
        entry.accept("flags")
        ignore_case = True
    return text_check(kind, value, ignore_case=ignore_case, negate=negate, file=file)


def _is_negated(entry: Entry) -> bool:
    if entry.peek("match") in ("contains", "not_contains"):
        return bool(entry.take("match") == "not_contains")
    return truth(entry.peek(*_NEGATIONS)) is not None and bool(entry.flag(*_NEGATIONS))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and "*" not in value


def _may_be_a_pattern(text: str) -> bool:
    try:
        compile_pattern(text)
    except ValueError:
        return False
    return any(symbol in text for symbol in "\\^$*+?[({|")
