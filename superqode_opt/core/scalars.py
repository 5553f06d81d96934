"""Which values of a document stay text, and the limits that every document obeys."""

import re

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


def fold(name: str) -> str:
    """One spelling for a name, whatever its letter case and its separators."""
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def same_key(one: str, other: str) -> bool:
    return fold(one).replace("_", "") == fold(other).replace("_", "")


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
