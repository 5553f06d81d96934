"""The kinds of check, built in or plugged in, and how an entry of a task file becomes one.

A kind is a frozen dataclass that is a `Check`. Its first field takes the value of the kind's key, and its other
fields are options. Its annotations are the schema, and a ValueError from `__post_init__` is a message for the user.
"""

import dataclasses
import inspect
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, create_model

from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import MisfitError, fit, unknown_key
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.scalars import fold
from superqode_opt.tasks.check_ids import label_of
from superqode_opt.tasks.json_check import JsonSchema
from superqode_opt.tasks.judge_check import Judged, Prefer
from superqode_opt.tasks.spellings import plain_entries
from superqode_opt.tasks.task import Check, Mark
from superqode_opt.tasks.text_checks import Contains, Equals, NotContains, NotRegex, Regex
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command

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
