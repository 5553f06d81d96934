"""YAML and JSON files that people write: text stays as typed, and a fault is one message with its place.

YAML is read from the parser's events, so that limits apply before memory is spent. `yaml.compose` would be shorter,
but its tree of nodes takes over 200 MB for 20,000 tasks, and five times as long.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import fold, one_line, printable, same_key

MAX_DEPTH = 64
MAX_ITEMS = 100_000
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep. Flatten it."

_FREE_FORM_KEYS = frozenset({"json_schema", "metadata", "parameters"})
_BOOLEANS = {"true": True, "True": True, "TRUE": True, "false": False, "False": False, "FALSE": False}
_INTEGER = re.compile(r"[-+]?[0-9]{1,1000}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?")


class Bare(str):
    """A value written without quotes, before it is known whether text is meant."""

    __slots__ = ()


def typed_value(text: str) -> object:
    """A bare value as YAML 1.2 reads it, so `no` and `12:30` stay text."""
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


class TypedKeys(dict[str, bool]):
    """For each key, whether the values under it keep their types."""

    def __missing__(self, key: str) -> bool:
        self[key] = fold(key) in _FREE_FORM_KEYS
        return self[key]


def settle(value: object, typed: bool, keys: TypedKeys, depth: int = 0) -> object:
    """A copy in which each bare value has become text, or its own type where `typed`."""
    if type(value) is str or value is None:
        return value
    if isinstance(value, Bare):
        return typed_value(str(value)) if typed else str(value)
    if isinstance(value, bool):
        return value if typed else str(value).lower()
    if depth >= MAX_DEPTH:
        raise RecursionError
    if isinstance(value, dict):
        return {key: settle(item, typed or keys[key], keys, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [settle(item, typed, keys, depth + 1) for item in value]
    return value


_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_QUOTE = "Put text in quotes if it holds `: ` or starts with a symbol."
# As in `bug #13` or `use #fff`, where no one meant a comment.
_CUT = re.compile(r" #(?:\d|[0-9a-fA-F]{3}(?:[0-9a-fA-F]{3})?\b(?! \w))")
# Aliases are charged by the characters that they repeat, plus this much for each value.
_VALUE_COST = 50
_MAX_ALIAS_COST = 100_000_000

# Whether bare values keep their types; None under an anchor, where each alias decides for itself.
Typed = bool | None


def parse_yaml(text: str, path: Path, *, typed: bool = False) -> object:
    """Dicts, lists, None and text as typed. Numbers and booleans exist only under `metadata`,
    `json_schema` and `parameters`, or everywhere if `typed`. Empty list items are left out."""
    try:
        return _Builder(text, path).document(typed)
    except yaml.MarkedYAMLError as error:
        in_scalar = "scalar" in (error.context or "") or "key" in (error.context or "")
        mark = error.context_mark if in_scalar else error.problem_mark
        place = f"line {mark.line + 1}" if mark else None
        problem = f"is not valid YAML ({error.problem}). {_syntax_fix(error, text)}"
        raise InputError.at(path, place, TOO_DEEP if "nesting depth" in problem else problem) from None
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


@dataclass(slots=True)
class _Anchor:
    value: object
    cost: int
    depth: int
    settled: dict[bool, object] = field(default_factory=dict)


class _Builder:
    def __init__(self, text: str, path: Path) -> None:
        self._next = _events(text)
        self._path = path
        self._text = text.removeprefix("\ufeff")
        self._may_be_cut = bool(_CUT.search(text))
        self._typed_keys = TypedKeys()
        self._keys: dict[str, str] = {}
        self._anchors: dict[str, _Anchor] = {}
        self._measures: dict[int, tuple[int, int, object]] = {}
        self._alias_budget = min(2_000_000 + 200 * len(text), _MAX_ALIAS_COST)

    def document(self, typed: bool) -> object:
        first = self._next()
        value = None if first is None else self._value(first, typed, 0)
        while (event := self._next()) is not None:
            if isinstance(event, yaml.NodeEvent) and not _is_empty(event):
                raise self._error(event, "starts a second document. Remove the `---` above it.")
        return value

    def _error(self, event: Any, problem: str) -> InputError:
        return InputError.at(self._path, f"line {event.start_mark.line + 1}", problem)

    def _value(self, event: Any, typed: Typed, depth: int) -> object:
        if event.anchor is not None:
            return self._shared(event, typed, depth)
        if event.tag is not None and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._error(event, f"the tag {one_line(event.tag, 40)} is not supported. {_QUOTE}")
        if type(event) is ScalarEvent:
            text: str = event.value
            if not event.implicit[0]:
                return text
            if self._may_be_cut and self._is_cut(event):
                problem = "YAML reads what follows ` #` as a comment. Put the text in quotes, or a space after the #."
                raise self._error(event, problem)
            if text in _NULLS:
                return None
            if typed is None:
                return Bare(text)
            return typed_value(text) if typed else text
        if depth >= MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        return self._mapping(typed, depth + 1) if type(event) is MappingStartEvent else self._list(typed, depth + 1)

    def _is_cut(self, event: Any) -> bool:
        return not event.style and bool(_CUT.match(self._text, event.end_mark.index))

    def _list(self, typed: Typed, depth: int) -> list[object]:
        items: list[object] = []
        while type(event := self._next()) is not SequenceEndEvent:
            item = self._value(event, typed, depth)
            if item is not None or not _is_empty(event):
                items.append(item)
            if len(items) > MAX_ITEMS:
                raise self._error(event, f"this list is over the limit of {MAX_ITEMS:,} items. Split the file.")
        return items

    def _mapping(self, typed: Typed, depth: int) -> dict[str, object]:
        entries: dict[str, object] = {}
        merged: dict[str, object] = {}
        while type(event := self._next()) is not MappingEndEvent:
            if type(event) is not ScalarEvent:
                raise self._error(event, f"a key must be text. {_QUOTE}")
            key = self._keys.setdefault(event.value, event.value)
            if key in entries or (merged and key == "<<"):
                raise self._error(event, f'the key "{one_line(key, 40)}" is repeated. Keep one of the two.')
            if key == "<<" and event.implicit[0]:
                merged = self._merge(event, self._value(self._next(), typed, depth))
            else:
                entries[key] = self._value(self._next(), self._typed_keys[key] if typed is False else typed, depth)
        return merged | entries if merged else entries

    def _merge(self, event: Any, sources: object) -> dict[str, object]:
        merged: dict[str, object] = {}
        for source in reversed(sources) if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise self._error(event, "`<<` takes an alias of a mapping, or a list of them.")
            merged |= source
        return merged

    def _shared(self, event: Any, typed: Typed, depth: int) -> object:
        """The value at an anchor or an alias."""
        name = event.anchor
        if type(event) is not AliasEvent:
            event.anchor = None
            value = self._value(event, None, depth)
            self._anchors[name] = _Anchor(value, *self._measure(value))
        elif name not in self._anchors:
            raise self._error(event, f"no anchor &{one_line(name, 40)} ends before this alias. {_QUOTE}")
        else:
            self._alias_budget -= self._anchors[name].cost
        anchor = self._anchors[name]
        if self._alias_budget < 0:
            raise self._error(event, "its aliases expand to too much data. Use fewer aliases, or smaller ones.")
        if depth + anchor.depth > MAX_DEPTH:
            raise self._error(event, TOO_DEEP)
        if typed is None:
            return anchor.value
        if typed not in anchor.settled:
            anchor.settled[typed] = settle(anchor.value, typed, self._typed_keys)
        return anchor.settled[typed]

    def _measure(self, value: object) -> tuple[int, int]:
        """The cost and the depth of a value with its aliases written out."""
        if not isinstance(value, dict | list):
            return _VALUE_COST + len(str(value)), 0
        if id(value) not in self._measures:
            parts = [self._measure(item) for item in (value.values() if isinstance(value, dict) else value)]
            costs, depths = zip((_VALUE_COST, 0), *parts, strict=True)
            # Holding the value keeps its id from being reused.
            self._measures[id(value)] = (sum(costs), 1 + max(depths), value)
        return self._measures[id(value)][:2]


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


def _unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
    entries = dict(pairs)
    if len(entries) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return entries


_bare = lru_cache(maxsize=1024)(Bare)
_DECODER = json.JSONDecoder(
    object_pairs_hook=_unique, parse_float=_bare, parse_int=_bare, parse_constant=_bare, strict=False
)


def parse_json(text: str, path: Path, place: str | None = None, *, typed: bool = False) -> object:
    """JSON, read by the rules of `parse_yaml`. `place` locates a text that is only a part of its file."""
    try:
        return settle(_DECODER.decode(text.removeprefix("\ufeff")), typed, TypedKeys())
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON ({error.msg}). Check the commas, quotes and backslashes; JSON has no comments."
        raise InputError.at(path, place or f"line {error.lineno}, column {error.colno}", problem) from None
    except RecursionError:
        raise InputError.at(path, place, TOO_DEEP) from None
    except KeyError as error:
        if not place:
            _raise_with_line(text, path)
        problem = f'the key "{printable(one_line(error.args[0], 40))}" is repeated. Keep one of the two.'
        raise InputError.at(path, place, problem) from None


def _raise_with_line(text: str, path: Path) -> None:
    """The JSON decoder does not say where a repeated key is; the YAML parser, which reads most JSON, does."""
    try:
        parse_yaml(text, path)
    except InputError as error:
        if "is repeated" in str(error):
            raise error from None
