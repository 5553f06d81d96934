"""The kinds of check, built in or plugged in, and how an entry of a task file becomes one.

A kind is a frozen dataclass that is a `Check`. Its first field takes the value of the kind's key, and its other
fields are options. Its annotations are the schema, and a ValueError from `__post_init__` is a message for the user.
"""

import dataclasses
import inspect
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import Field, create_model

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.core.fitting import Form, MisfitError, blaming, fit, unknown_key
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.text import fold, one_line
from superqode_opt.tasks.judge_check import Judged, Prefer
from superqode_opt.tasks.task import Check, Mark, label_of
from superqode_opt.tasks.text_checks import Contains, Equals, JsonSchema, NotContains, NotRegex, Regex
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, SkillNotUsed, SkillUsed
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command

_CLASSES = (Contains, NotContains, Regex, NotRegex, Equals, JsonSchema, Judged, Prefer, SkillUsed, SkillNotUsed)
BUILT_IN: dict[str, type[Check]] = {check.kind: check for check in (*_CLASSES, *WORKSPACE_CHECKS, *TOOL_CHECKS)}
LISTABLE = BUILT_IN.keys() - {"equals", "json_schema", "tool_order"}
"""These take a list of texts: a command as its arguments, and the others as one check for each."""
NESTABLE = BUILT_IN.keys() - {"command", "json_schema"}
"""These take their fields as a mapping too, as in `file_contains: {path: notes.md, text: done}`."""

COMMON_OPTIONS = {
    "hint": "The rule in your words: feedback when the check fails, and a possible edit.",
    "ignore_case": "Take upper and lower case alike.",
}
_MARK_FIELDS = {
    "id": (str, Field("", pattern=r"^[^\x00-\x1f]*$", description="A name for reports. By default, what it tests.")),
    "weight": (float, Field(1.0, gt=0, le=1e6, description="Its share of the task's score, against the other checks.")),
}
"""The options that any check may have, and that its class never sees."""


def kind_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *plugin_names("checks")]))


@cache
def _check_class(kind: str) -> Any:
    found = BUILT_IN.get(kind) or load_plugin("checks", kind)
    if not dataclasses.is_dataclass(found) or not dataclasses.fields(found):
        raise InputError(f"The check plug-in {kind} must be a dataclass whose first field takes the check's value.")
    return found


def value_name(kind: str) -> str:
    """The name of the field that takes the value of the kind's key."""
    return dataclasses.fields(_check_class(kind))[0].name


@cache
def entry_model(kind: str) -> type[Form]:
    """The schema of this kind's entries."""
    check_class = _check_class(kind)
    annotations = get_type_hints(check_class, include_extras=True)
    fields: dict[str, Any] = dict(_MARK_FIELDS)
    for number, field in enumerate(field for field in dataclasses.fields(check_class) if field.init):
        key = field.name if number else kind
        about = field.metadata.get("description", COMMON_OPTIONS.get(key)) if number else inspect.getdoc(check_class)
        default: Any = ... if field.default is dataclasses.MISSING else field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        fields.pop(key, None)  # A plug-in may have its own `weight`.
        # The suffix keeps a name such as `schema` clear of BaseModel's own.
        fields[f"{field.name}_"] = (annotations[field.name], Field(default, alias=key, description=about))
    return create_model(check_class.__name__, __base__=Form, **fields)


class CheckBuilder:
    """Builds the checks of one file. Equal entries share their checks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kinds = kind_names()
        self._built: dict[str, list[tuple[Check, Mark]]] = {}

    def build(self, entries: list[dict[str, Any]]) -> list[tuple[Check, Mark]]:
        """Raises MisfitError, whose steps start at the list."""
        checks: list[tuple[Check, Mark]] = []
        for index, entry in enumerate(entries):
            written = repr(entry)
            if entry and written not in self._built:
                with blaming(index):
                    self._built[written] = self._checks_of(entry)
            checks += self._built.get(written, ())
        return checks

    def _checks_of(self, entry: dict[str, Any]) -> list[tuple[Check, Mark]]:
        key = self._key_of_kind(entry)
        kind = fold(key)
        if isinstance(entry[key], dict) and kind in NESTABLE:
            entry = _flattened(entry, key)
        with blaming(key):
            values = self._values(kind, entry[key])
        checks = [self._check(kind, entry | {key: value}) for value in values]
        mark = checks[0][1]
        if mark.id and len(checks) > 1:
            return [(check, Mark(f"{mark.id}: {label_of(check)}", mark.weight)) for check, _ in checks]
        return checks

    def _key_of_kind(self, entry: dict[str, Any]) -> str:
        keys = {fold(key): key for key in entry if fold(key) in self._kinds}
        for kind, key in keys.items():
            # One kind's name may be another's option, as `regex` is of `file_contains`.
            if len(keys) == 1 or keys.keys() <= {field.alias for field in entry_model(kind).model_fields.values()}:
                return key
        if keys:
            first, second, *_ = keys
            raise ValueError(f"has both {first} and {second}. Make each a list item of its own.")
        for key in entry:
            if fold(key) not in (*COMMON_OPTIONS, *_MARK_FIELDS):
                raise unknown_key(key, [*self._kinds, *COMMON_OPTIONS])
        raise ValueError(f"has options but no check. Put them in one item with one of: {', '.join(self._kinds)}.")

    def _values(self, kind: str, value: object) -> Sequence[object]:
        """One for each check that the value stands for."""
        if isinstance(value, list) and kind in LISTABLE:
            if not value or not all(isinstance(item, str) for item in value):
                raise ValueError("must list one text or more. Quote an item that holds `: ` or brackets.")
            return [shlex.join(value)] if kind == "command" else value
        if isinstance(value, str) and kind == "json_schema":
            return [_schema_in(self._folder / value)]
        return [value]

    def _check(self, kind: str, entry: dict[str, Any]) -> tuple[Check, Mark]:
        values = vars(fit(entry_model(kind), entry)).copy()
        mark = Mark(values.pop("id", "").strip(), values.pop("weight", 1.0))
        with blaming(kind):
            check = _check_class(kind)(**{name.removesuffix("_"): value for name, value in values.items()})
        if isinstance(check, Command):
            check = check.located(self._folder)
        return check, mark


def _flattened(entry: dict[str, Any], key: str) -> dict[str, Any]:
    name = value_name(fold(key))
    inner = {fold(each): value for each, value in entry[key].items()}
    if name not in inner:
        fix = "Add it, or put the whole value in quotes if the braces are part of it."
        raise MisfitError((key,), f'is a mapping without "{name}". {fix}')
    value = inner.pop(name)
    if repeated := inner.keys() & entry.keys():
        raise MisfitError((key,), f'"{one_line(min(repeated), 40)}" repeats another key. Keep one of the two.')
    return entry | inner | {key: value}


def _schema_in(path: Path) -> object:
    if path.suffix.lower() != ".json":
        raise ValueError("must be a schema as a mapping, or the path of a .json file.")
    try:
        return parse_json(read_plain(path, MEGABYTE), path, typed=True)
    except InputError as error:
        raise ValueError(str(error)) from None
