"""What the importers share. Their rule is that each key is honoured, or named in a warning.

An importer sees a file only through `Entry`, which counts a key as unused until it is taken. So a key that no importer
has heard of gets its warning with no code of its own.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from superqode_opt.core.documents import typed_value
from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import fold, listing, one_line, printable
from superqode_opt.tasks.formats import Origin, Source, too_many_tasks
from superqode_opt.tasks.schema import MAX_TASKS

BY_THE_JUDGE = "The judge grades these types"
_UNUSED = "These keys of the evals are not used"
_MOST_NAMES = 40
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
CheckEntry = dict[str, Any]

_MAX_WEIGHT = 1_000_000
_LEADING_FLAGS = re.compile(r"(?:\(\?[a-z]+\))*")
_JAVASCRIPT_TOKEN = re.compile(r"\\u\{([0-9a-fA-F]{1,6})\}|\\k<|\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_RESPELT = {"[^]": r"[\s\S]", "[]": "(?!)", r"\k<": r"\g<"}


class UnsupportedError(Exception):
    """A check or a case has no equal here. The message ends the sentence "... are left out, because"."""


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """One spelling for `testCases`, `test-cases` and `Test Cases`."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name))


def folded(data: object) -> dict[str, Any]:
    return {snake_case(key): value for key, value in data.items()} if isinstance(data, dict) else {}


def keys_in(cases: object) -> set[str]:
    """Those of all the mappings in a list, in snake case."""
    written: set[str] = set()
    for case in cases if isinstance(cases, list) else ():
        if isinstance(case, dict):
            written.update(case)
    return set(map(snake_case, written))


def listed(value: object) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if not is_blank(item)]


def is_blank(value: object) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return value in (None, [], {})


def truth(value: object) -> bool | None:
    return _TRUTH.get(str(value).strip().lower())


class Entry:
    """One mapping of an imported file. Keys are asked for in snake case."""

    def __init__(self, data: object, unused: Counter[str], prefix: str) -> None:
        self._values = folded(data)
        self._unused = unused
        written = data if isinstance(data, dict) else {}
        if len(self._values) < len(written):
            key = Counter(map(snake_case, written)).most_common(1)[0][0]
            raise MisfitError((), f'the key "{key}" is repeated in another spelling. Keep one of the two.')
        # A key that starts with `_` is JSON's way to write a comment.
        self._waiting = {snake_case(key): prefix + key for key in written if not key.startswith(("_", "$schema"))}
        unused.update(self._waiting.values())

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def peek(self, *keys: str) -> Any:
        """The first of these keys' values that is not blank, or None. It stays unused."""
        return next((self._values[key] for key in keys if not is_blank(self._values.get(key))), None)

    def take(self, *keys: str) -> Any:
        """As `peek`, and the key is now honoured. A second spelling with a value of its own is not."""
        if self._values.keys().isdisjoint(keys):
            return None
        value = self.peek(*keys)
        self.accept(*(key for key in keys if self.peek(key) in (None, value)))
        return value

    def text(self, *keys: str) -> str:
        """As `take`, for a value that is text. Any other stays unused."""
        return "" if isinstance(self.peek(*keys), dict | list) else str(self.take(*keys) or "")

    def flag(self, *keys: str) -> bool | None:
        if (value := self.take(*keys)) is not None and truth(value) is None:
            raise MisfitError((next(key for key in keys if self.peek(key) == value),), "must be true or false.")
        return truth(value)

    def unused(self) -> list[str]:
        return [key for key in self._waiting if not is_blank(self._values[key])]

    def accept(self, *keys: str) -> None:
        """These keys need nothing more. A label for readers is honoured by doing nothing, as in its own tool."""
        self._unused.subtract(self._waiting.pop(key) for key in keys if key in self._waiting)


class Reading:
    """One import: the tasks so far, and all that could not be carried over."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._tasks: list[object] = []
        self._origins: list[Origin] = []
        self._ids: Counter[str] = Counter()
        self._notes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._cases = 0
        self._lost_a_check = False
        self.parts: set[Path] = set()

    def entry(self, data: object, prefix: str = "") -> Entry:
        return Entry(data, self._notes[_UNUSED], prefix)

    def note(self, sentence: str, name: str) -> None:
        self._notes[sentence][name] += 1

    @contextmanager
    def case(self, name: str, written: object, origin: Origin) -> Iterator[None]:
        """Around the work on one case: a fault gets its place, and a case that cannot be run is left out."""
        self._cases += 1
        if self._cases > MAX_TASKS:
            raise too_many_tasks(self._path)
        self._lost_a_check = False
        try:
            yield
        except UnsupportedError as reason:
            self.note(f"These cases are left out, because {reason}", name)
        except MisfitError as misfit:
            raise origin.error(misfit, written, len(self._tasks)) from None

    @contextmanager
    def check(self, name: str, entry: Entry) -> Iterator[None]:
        """Around the work on one check: one that cannot be graded is left out, with its options."""
        try:
            yield
        except UnsupportedError as reason:
            self._lost_a_check = True
            entry.accept(*entry)
            self.note(f"These checks are left out, because {reason}", name)

    def add(self, task: dict[str, Any], origin: Origin) -> None:
        if self._lost_a_check and not task["checks"]:
            raise UnsupportedError("none of their checks is left")
        self._tasks.append({key: value for key, value in task.items() if value})
        self._origins.append(origin)

    def unique(self, name: str) -> str:
        """An id, for a format in which names may repeat."""
        name = one_line(printable(name), 100)
        self._ids[name] += 1
        return name if self._ids[name] == 1 else f"{name} ({self._ids[name]})"

    def source(self) -> Source:
        warnings = tuple(
            f"{sentence}: {listing(names, _MOST_NAMES)}."
            for sentence, counts in self._notes.items()
            if (names := [one_line(name, 60) for name in +counts])
        )
        if self._cases and not self._tasks:
            reasons = " ".join(warning for warning in warnings if " left out, because " in warning)
            raise InputError.at(self._path, None, printable(f"has no case that can be run here. {reasons}"))
        return Source(
            self._path, self._tasks, origins=self._origins, warnings=warnings, parts=tuple(sorted(self.parts))
        )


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
