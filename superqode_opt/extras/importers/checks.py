"""What the formats' assertions have in common, as entries of a task's `checks`."""

import re
from typing import Any

from superqode_opt.core.documents import typed_value
from superqode_opt.extras.importers.reading import Entry, UnsupportedError

CheckEntry = dict[str, Any]

_MAX_WEIGHT = 1_000_000
_LEADING_FLAGS = re.compile(r"(?:\(\?[a-z]+\))*")
_JAVASCRIPT_TOKEN = re.compile(r"\\u\{([0-9a-fA-F]{1,6})\}|\\k<|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_RESPELT = {"[^]": r"[\s\S]", "[]": "(?!)", r"\k<": r"\g<"}


def text_check(kind: str, value: str, *, ignore_case: bool = False, negate: bool = False, file: str = "") -> CheckEntry:
    """`contains`, `regex` or `equals`, or its opposite, on the reply or on a file."""
    options = {"ignore_case": True} if ignore_case else {}
    if kind == "equals" and (negate or file):
        kind = "regex"
        value = rf"\A\s*{re.escape(value.strip())}\s*\Z"
    if not file:
        return {f"not_{kind}" if negate else kind: value, **options}
    if negate:
        value = exactly(0, value if kind == "regex" else re.escape(value))
        kind = "regex"
    return {"file_contains": file, "text": value, "regex": kind == "regex", **options}


def tool_check(tool: str, least: str, most: str, input_match: str) -> CheckEntry:
    """A number of calls between two bounds, as they are written. `most` is empty where there is none."""
    check: CheckEntry = {"input_match": input_match} if input_match else {}
    if (least, most) == ("0", ""):
        raise UnsupportedError("they pass on any number of calls")
    if (least, most) == ("0", "0"):
        return {"tool_not_used": tool, **check}
    if most:
        check["max"] = most
    return {"tool_used": tool, "min": least, **check}


def exactly(count: int, pattern: str) -> str:
    """A pattern that matches a text in which `pattern` occurs this often."""
    if count and re.search(r"\\[1-9g]", pattern):
        raise UnsupportedError("they count the matches of a pattern with a back-reference")
    body = _LEADING_FLAGS.sub("", pattern, count=1)
    next_match = rf"[\s\S]*?(?:{body})"
    return pattern.removesuffix(body) + r"\A" + (f"(?>{next_match}){{{count}}}" if count else "") + f"(?!{next_match})"


def from_javascript(pattern: str, flags: str = "") -> str:
    """The same regular expression in our syntax. The flag `i` is left to the caller."""
    if set(flags) - set("dgimsu"):
        raise UnsupportedError(f"the regex flags `{flags}` have no equal here")
    inline = "".join(flag for flag in "ms" if flag in flags)
    # In JavaScript a word is ASCII, so `\bAPI\b` matches beside a Chinese character. But `(?a)` would also stop
    # other alphabets from matching in either case.
    if re.search(r"\\[bBwWdD]", pattern) and ("i" not in flags or pattern.isascii()):
        inline += "a"
    respelt = _JAVASCRIPT_TOKEN.sub(lambda m: rf"\U{m[1]:0>8}" if m[1] else _RESPELT.get(m[0], m[0]), pattern)
    return f"(?{inline}){respelt}" if inline else respelt


def weighted(checks: list[CheckEntry], entry: Entry) -> list[CheckEntry]:
    """The checks that one assertion became share its weight. One of no weight does not count."""
    written = typed_value(str(entry.peek("weight")))
    weight = 1.0
    if isinstance(written, int | float) and 0 <= written <= _MAX_WEIGHT:
        entry.accept("weight")
        weight = written
    if weight == 0:
        raise UnsupportedError("their weight is 0")
    return checks if weight == len(checks) else [check | {"weight": weight / len(checks)} for check in checks]
