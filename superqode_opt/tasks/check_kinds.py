"""The kinds of check, built in or plugged in, and how an entry of a task file becomes one.

A kind is a frozen dataclass that is a `Check`. Its first field takes the value of the kind's key, and its other
fields are options. Its annotations are the schema, and a ValueError from `__post_init__` is a message for the user.
"""

import dataclasses
import inspect
import re
import shlex
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from superqode_opt.core.documents import parse_json
from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.core.fitting import MisfitError, fit, unknown_key
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.text import fold, listing, one_line
from superqode_opt.tasks.judge_check import Judged, Prefer
from superqode_opt.tasks.task import Check, Mark, label_of
from superqode_opt.tasks.text_checks import Contains, Equals, JsonSchema, NotContains, NotRegex, Regex
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command

LISTABLE = (
    "contains",
    "not_contains",
    "regex",
    "not_regex",
    "file_exists",
    "tool_used",
    "tool_not_used",
    "skill_not_used",
    "judge",
    "prefer",
)
_TEXT = ("text", "value")
VALUE_KEYS = {
    **dict.fromkeys(("contains", "not_contains", "equals"), _TEXT),
    **dict.fromkeys(("regex", "not_regex"), ("pattern", *_TEXT)),
    **dict.fromkeys(("file_exists", "file_contains"), ("path", "file")),
    **dict.fromkeys(("tool_used", "tool_not_used"), ("tool", "name")),
}
"""For each kind that takes a mapping, the keys that may hold its value."""
FILE_TEXT_KEYS = ("contains", "value", "pattern")
"""Inside the mapping of `file_contains`, other names for `text`."""

_BRACKETED = re.compile(r"""\b(?:not_)?(?:contains|regex): +\[[^][,"'\n]{1,200}\]""")


def plain_entries(kind: str, entry: dict[str, Any], folder: Path) -> list[dict[str, Any]]:
    """The entry as one or more in the form that the kind's schema describes. Raises MisfitError."""
    key = next(key for key in entry if fold(key) == kind)
    if isinstance(entry[key], dict) and kind in VALUE_KEYS:
        entry = _flattened(kind, key, entry)
    value = entry[key]
    if isinstance(value, list) and kind in (*LISTABLE, "command"):
        if not value or not all(isinstance(item, str) for item in value):
            raise MisfitError((kind,), "must list one text or more. Quote an item that holds `: ` or brackets.")
        return [entry | {key: item} for item in ([shlex.join(value)] if kind == "command" else value)]
    if isinstance(value, str) and kind == "json_schema":
        return [entry | {key: _schema_in(folder / value)}]
    return [entry]


def _flattened(kind: str, key: str, entry: dict[str, Any]) -> dict[str, Any]:
    inner = entry[key]
    flat = {name: value for name, value in entry.items() if name != key}
    if not any(fold(name) in VALUE_KEYS[kind] for name in inner):
        if kind == "file_contains" and len(inner) == 1 and not {*map(fold, inner)} & {"text", *FILE_TEXT_KEYS}:
            inner = dict(zip(("path", "text"), *inner.items(), strict=True))
        else:
            fix = "Add it, or put the whole value in quotes if the braces are part of it."
            raise MisfitError((kind,), f'is a mapping without "{VALUE_KEYS[kind][0]}". {fix}')
    for written, value in inner.items():
        name = key if fold(written) in VALUE_KEYS[kind] else fold(written)
        if kind == "file_contains" and name in FILE_TEXT_KEYS:
            flat |= {"regex": True} if name == "pattern" else {}
            name = "text"
        if name in flat:
            raise MisfitError((kind,), f'"{one_line(written, 40)}" repeats another key. Keep one of the two.')
        flat[name] = value
    return flat


def _schema_in(path: Path) -> object:
    if path.suffix.lower() != ".json":
        raise MisfitError(("json_schema",), "must be a schema as a mapping, or the path of a .json file.")
    try:
        return parse_json(read_plain(path, MEGABYTE), path, typed=True)
    except InputError as error:
        raise MisfitError(("json_schema",), str(error)) from None


def bracket_warnings(text: str) -> Iterator[str]:
    """YAML reads `contains: [VT-1]` as a list, which may not be what was meant."""
    if found := list(dict.fromkeys(_BRACKETED.findall(text))):
        yield f"Read as a list of one: {listing(found)}. Quote the value if its brackets count, or else the item."


BUILT_IN: dict[str, type[Check]] = {
    check.kind: check
    for check in (Contains, NotContains, Regex, NotRegex, Equals, JsonSchema, Judged, Prefer, *WORKSPACE_CHECKS)
}

COMMON_OPTIONS = {
    "hint": "The rule in your words: feedback when the check fails, and a possible edit.",
    "ignore_case": "Take upper and lower case alike.",
}


class MarkEntry(BaseModel):
    """The options that any check may have, and that its class never sees."""

    model_config = ConfigDict(defer_build=True, str_strip_whitespace=True)
    id: str = Field("", pattern=r"^[^\x00-\x1f]*$", description="A name for reports. By default, what the check tests.")
    weight: float = Field(1.0, gt=0, le=1e6, description="Its share of the task's score, against the other checks.")


def kind_names() -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *plugin_names("checks")]))


@cache
def _check_class(kind: str) -> Any:
    found = BUILT_IN.get(kind) or load_plugin("checks", kind)
    if not dataclasses.is_dataclass(found) or not dataclasses.fields(found):
        raise InputError(f"The check plug-in {kind} must be a dataclass whose first field takes the check's value.")
    return found


@cache
def entry_model(kind: str) -> type[BaseModel]:
    """The schema of this kind's entries."""
    check_class = _check_class(kind)
    annotations = get_type_hints(check_class, include_extras=True)
    fields: dict[str, Any] = {}
    for number, field in enumerate(field for field in dataclasses.fields(check_class) if field.init):
        key = field.name if number else kind
        about = field.metadata.get("description", COMMON_OPTIONS.get(key)) if number else inspect.getdoc(check_class)
        default: Any = ... if field.default is dataclasses.MISSING else field.default
        if field.default_factory is not dataclasses.MISSING:
            default = field.default_factory()
        # The suffix keeps a name such as `schema` clear of BaseModel's own.
        fields[f"{field.name}_"] = (annotations[field.name], Field(default, alias=key, description=about))
    return create_model(check_class.__name__, __config__=ConfigDict(extra="forbid"), **fields)


class CheckBuilder:
    """Builds the checks of one file. Equal entries share one check."""

    def __init__(self, folder: Path = Path()) -> None:
        self._folder = folder
        self._kinds = kind_names()
        self._built: dict[str, Check] = {}
        self._expanded: dict[str, tuple[tuple[Check, Mark], ...]] = {}

    def build_all(self, entry: dict[str, Any]) -> tuple[Check, ...]:
        """The checks of an entry in any spelling: one for each value that it lists. Raises MisfitError."""
        return tuple(check for check, _ in self.build_marked(entry))

    def build_marked(self, entry: dict[str, Any]) -> tuple[tuple[Check, Mark], ...]:
        """As `build_all`, with each check's id and weight."""
        written = repr(entry)
        if written not in self._expanded:
            self._expanded[written] = self._marked(entry)
        return self._expanded[written]

    def _marked(self, entry: dict[str, Any]) -> tuple[tuple[Check, Mark], ...]:
        kind = self._kind(entry)
        own = {field.alias for field in entry_model(kind).model_fields.values()}  # A plug-in may have its own `weight`.
        options = {key: value for key, value in entry.items() if fold(key) in MarkEntry.model_fields.keys() - own}
        mark = Mark(**vars(fit(MarkEntry, options))) if options else Mark()
        rest = {key: value for key, value in entry.items() if key not in options}
        checks = [self.build(plain) for plain in plain_entries(kind, rest, self._folder)]
        if mark.id and len(checks) > 1:
            return tuple((check, Mark(f"{mark.id}: {label_of(check)}", mark.weight)) for check in checks)
        return tuple((check, mark) for check in checks)

    def build(self, entry: dict[str, Any]) -> Check:
        """The check of an entry in its plain form. Raises MisfitError."""
        written = repr(entry)
        if written not in self._built:
            kind = self._kind(entry)
            values = vars(fit(entry_model(kind), entry))
            try:
                check = _check_class(kind)(**{name[:-1]: value for name, value in values.items()})
                self._built[written] = check.located(self._folder) if isinstance(check, Command) else check
            except ValueError as error:
                raise MisfitError((kind,), str(error)) from None
        return self._built[written]

    def _kind(self, entry: dict[str, Any]) -> str:
        keys = [fold(key) for key in entry]
        kinds = list(dict.fromkeys(key for key in keys if key in self._kinds))
        if len(kinds) == 1:
            return kinds[0]
        # One kind's name may be another's option.
        for kind in kinds:
            if {field.alias for field in entry_model(kind).model_fields.values()}.issuperset(kinds):
                return kind
        if kinds:
            raise MisfitError((), f"has both {kinds[0]} and {kinds[1]}. Make each a list item of its own.")
        for key in entry:
            if fold(key) not in (*COMMON_OPTIONS, *MarkEntry.model_fields):
                raise unknown_key(key, [*self._kinds, *COMMON_OPTIONS])
        raise MisfitError((), f"has options but no check. Put them in one item with one of: {', '.join(self._kinds)}.")
