"""YAML and JSON files that people write: text stays as typed, and a fault is one message with its place.

YAML is read from the parser's events, so that limits apply before memory is spent. `yaml.compose` would be shorter,
but its tree of nodes takes over 200 MB for 20,000 tasks, and five times as long.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import fold, one_line, printable, same_key

MAX_DEPTH = 64
MAX_ITEMS = 100_000
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep. Flatten it."
_QUOTE = "Put text in quotes if it holds `: ` or starts with a symbol."

_FREE_FORM_KEYS = frozenset({"json_schema", "metadata", "parameters"})
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# As in `bug #13` or `use #fff`, where no one meant a comment.
_CUT = re.compile(r" #(?:\d|[0-9a-fA-F]{3}(?:[0-9a-fA-F]{3})?\b(?! \w))")
# Aliases are charged by the characters that they repeat, plus this much for each value.
_VALUE_COST = 50
_MAX_ALIAS_COST = 100_000_000


class _Bare(str):
    """A number or a boolean without quotes, before it is known whether text is meant."""

    __slots__ = ()


def typed_value(text: str) -> object:
    """A bare value as YAML 1.2 reads it, so `no` and `12:30` stay text."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) else text


def _settled(value: object, typed: bool, depth: int = 0) -> object:
    """A copy in which each bare value has become text, or its own type where `typed` or under a free-form key."""
    if type(value) is str or value is None:
        return value
    if isinstance(value, bool):  # JSON's decoder has no hook for these.
        value = _Bare(json.dumps(value))
    if isinstance(value, _Bare):
        return typed_value(str(value)) if typed else str(value)
    if depth >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {key: _settled(item, typed or fold(key) in _FREE_FORM_KEYS, depth + 1) for key, item in value.items()}
    assert isinstance(value, list)
    return [_settled(item, typed, depth + 1) for item in value]


def one_or_many(value: Any) -> list[Any]:
    """A lone value is a list of one."""
    return value if isinstance(value, list) else [value]


def _repeated(key: str) -> str:
    return f'the key "{printable(one_line(key, 40))}" is repeated. Keep one of the two.'


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return entries


_bare = lru_cache(maxsize=1024)(_Bare)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique, parse_float=_bare, parse_int=_bare, parse_constant=_bare, strict=False
)


def parse_json(text: str, path: Path, place: str | None = None, *, typed: bool = False) -> object:
    """JSON, read by the rules of `parse_yaml`. `place` locates a text that is only a part of its file."""
    try:
        return _settled(_DECODER.decode(text.removeprefix("\ufeff")), typed)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg}). Check the commas, quotes and backslashes; JSON has no comments."
        raise InputError.at(path, place or f"line {error.lineno}, column {error.colno}", problem) from None
    except RecursionError:
        raise InputError.at(path, place, _TOO_DEEP) from None
    except KeyError as error:
        if not place:  # The decoder does not say where the key is. The YAML parser, which reads most JSON, does.
            with suppress(yaml.YAMLError):
                _Builder(text, path).document()
        raise InputError.at(path, place, _repeated(error.args[0])) from None


def parse_yaml(text: str, path: Path, *, typed: bool = False) -> object:
    """Gives dicts, lists, None and text as typed. Empty list items are left out.

    Numbers and booleans exist only under `metadata`, `json_schema` and `parameters`, or everywhere if `typed`.
    """
    try:
        return _settled(_Builder(text, path).document(), typed)
    except RecursionError:
        raise InputError.at(path, None, _TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        is_left_open = re.search("scalar|key", error.context or "")
        mark = error.context_mark if is_left_open else error.problem_mark
        place = f"line {mark.line + 1}" if mark else None
        problem = f"is not valid YAML ({error.problem}). {_syntax_fix(error, text)}"
        raise InputError.at(path, place, _TOO_DEEP if "nesting depth" in problem else problem) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(text.find(chr(error.character)), 0)) + 1
        problem = f"holds the control character U+{error.character:04X}. Remove it, and save the file as UTF-8."
        raise InputError.at(path, f"line {line}", problem) from None


def _syntax_fix(error: yaml.MarkedYAMLError, text: str) -> str:
    if stray := re.search(r"(?:^ *-?|:)\xa0", text, re.MULTILINE):
        line = text.count("\n", 0, stray.start()) + 1
        return f"Line {line} has a no-break space (U+00A0). Replace it with a plain one."
    if "escape" in str(error.problem):
        return "Use 'single quotes' around text that holds a backslash."
    return f"Indent with spaces, not tabs, and close each quote and bracket. {_QUOTE}"


def _events(text: str) -> Callable[[], Any]:
    """The function that gives the next event, from the first value on."""
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)(text.removeprefix("\ufeff"))
    next_event: Callable[[], Any] = loader.get_event
    next_event()
    next_event()
    return next_event


def _is_empty(event: Any) -> bool:
    return type(event) is ScalarEvent and not event.value and event.implicit[0]


class _Builder:
    """Builds the values of one document. An alias shares its anchor's value, and is charged as if it were a copy."""

    def __init__(self, text: str, path: Path) -> None:
        self._next = _events(text)
        self._path = path
        self._text = text.removeprefix("\ufeff")
        self._may_be_cut = bool(_CUT.search(text))
        self._anchors: dict[str, tuple[object, int]] = {}
        """Each value, with its cost."""
        self._cost = 0
        self._alias_budget = min(2_000_000 + 200 * len(text), _MAX_ALIAS_COST)

    def document(self) -> object:
        first = self._next()
        if first is None:
            return None
        value = self._value(first, 0)
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent) and not _is_empty(event):
                raise self._error(event, "starts a second document. Remove the `---` above it.")
        return value

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError.at(self._path, f"line {event.start_mark.line + 1}", problem)

    def _value(self, event: Any, depth: int) -> object:
        if type(event) is AliasEvent:
            return self._alias(event)
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(event, f"the tag {one_line(event.tag, 40)} is not supported. {_QUOTE}")
        cost_before = self._cost
        self._cost += _VALUE_COST
        if type(event) is ScalarEvent:
            value = self._scalar(event)
        elif depth >= MAX_DEPTH:
            raise self._error(event, _TOO_DEEP)
        elif type(event) is MappingStartEvent:
            value = self._mapping(depth + 1)
        else:
            value = self._list(depth + 1)
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, self._cost - cost_before)
        return value

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise self._error(event, f"no anchor &{one_line(event.anchor, 40)} ends before this alias. {_QUOTE}")
        value, cost = self._anchors[event.anchor]
        self._cost += cost
        self._alias_budget -= cost
        if self._alias_budget < 0:
            raise self._error(event, "its aliases expand to too much data. Use fewer aliases, or smaller ones.")
        return value

    def _scalar(self, event: Any) -> object:
        text: str = event.value
        self._cost += len(text)
        if not event.implicit[0]:
            return text
        if self._may_be_cut and not event.style and _CUT.match(self._text, event.end_mark.index):
            problem = "YAML reads what follows ` #` as a comment. Put the text in quotes, or a space after the #."
            raise self._error(event, problem)
        if text in _NULLS:
            return None
        return _bare(text) if text in _BOOLEANS or _NUMBER.fullmatch(text) else text

    def _list(self, depth: int) -> list[object]:
        items: list[object] = []
        while type(event := self._next()) is not SequenceEndEvent:
            if not _is_empty(event):
                items.append(self._value(event, depth))
            if len(items) > MAX_ITEMS:
                raise self._error(event, f"this list is over the limit of {MAX_ITEMS:,} items. Split the file.")
        return items

    def _mapping(self, depth: int) -> dict[str, object]:
        entries: dict[str, object] = {}
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is not ScalarEvent:
                raise self._error(event, f"a key must be text. {_QUOTE}")
            if event.value in entries:
                raise self._error(event, _repeated(event.value))
            entries[sys.intern(event.value)] = self._value(self._next(), depth)
        if "<<" not in entries:
            return entries
        merged: dict[str, object] = {}
        for source in reversed(one_or_many(entries.pop("<<"))):
            if not isinstance(source, dict):
                raise self._error(event, "`<<` takes an alias of a mapping, or a list of them.")
            merged |= source
        return merged | entries


def find_line(text: str, steps: Sequence[str | int]) -> int | None:
    """The line that these keys and list indexes lead to, or the last one on the way. Takes JSON too."""
    line = None
    try:
        next_event = _events(text)
        event = next_event()
        for step in steps:
            if type(event) not in (MappingStartEvent, SequenceStartEvent):
                break
            child = _find_child(next_event, step, type(event) is MappingStartEvent)
            if child is None:
                break
            line = child.start_mark.line + 1
            event = next_event() if type(event) is MappingStartEvent else child
    except yaml.YAMLError:
        return None
    return line


def _find_child(next_event: Callable[[], Any], step: str | int, in_mapping: bool) -> Any:
    index = 0
    while not isinstance(event := next_event(), yaml.CollectionEndEvent):
        if in_mapping:
            if same_key(getattr(event, "value", ""), str(step)):
                return event
            event = next_event()
        elif not _is_empty(event):
            if index == step:
                return event
            index += 1
        open_count = int(isinstance(event, yaml.CollectionStartEvent))
        while open_count:
            event = next_event()
            open_count += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
    return None
