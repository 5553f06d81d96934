"""One entry of a promptfoo test's `assert` as checks."""

import csv
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold
from superqode_opt.extras.importers.checks import CheckEntry, from_javascript, text_check, weighted
from superqode_opt.extras.importers.promptfoo.variables import as_text
from superqode_opt.extras.importers.reading import BY_THE_JUDGE, Reading, UnsupportedError, folded, listed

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
_CODE = ("javascript", "python", "ruby", "webhook", "code")
_CONTAINS = re.compile(r"(i?)contains(?:_(any|all))?")
_BARE_JSON = {"not_regex": r"\A(```|~~~)"}


def checks_of(written: object, reading: Reading, resolve: Callable[[Any], Any]) -> list[CheckEntry]:
    """`resolve` fills a value's variables, and reads the file that it names. Raises MisfitError."""
    entry = reading.entry(written, "assert.")
    entry.accept("metric", "description")
    if not (name := entry.text("type")):
        raise MisfitError(("assert",), "has an item with no `type`. Add one, such as contains.")
    kind = fold(name).removeprefix("not_")
    negate = kind != fold(name)
    with reading.check(name, entry):
        if kind in _CODE or entry.peek("transform", "context_transform"):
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
