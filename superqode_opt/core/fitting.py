"""Fitting data to a type: a document that a person wrote, with each fault in plain words, or a file that we stored."""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from superqode_opt.core.documents import find_line
from superqode_opt.core.errors import InputError
from superqode_opt.core.text import fold, one_line, printable, same_key, suggestion

M = TypeVar("M", bound=BaseModel)
Steps = tuple[str | int, ...]
"""The keys and list indexes that lead to a value."""

_EXPECTED = {
    "string_type": "text. Put it in quotes",
    "list_type": "a list. Start each item with `- `",
    "tuple_type": "a list. Start each item with `- `",
    "dict_type": "a mapping of `key: value` pairs",
    "model_type": "a mapping of `key: value` pairs",
    "bool_parsing": "true or false",
    "int_parsing": "a whole number",
    "float_parsing": "a number",
}


class MisfitError(ValueError):
    """A fault at one place in a document. Whoever has the file turns it into an InputError."""

    def __init__(self, steps: Steps, problem: str, key: str | None = None) -> None:
        super().__init__(problem)
        self.steps = steps
        self.problem = problem
        self.key = key
        """The key to blame in the mapping at `steps`."""

    @property
    def trail(self) -> Steps:
        return self.steps if self.key is None else (*self.steps, self.key)

    def under(self, *steps: str | int) -> "MisfitError":
        return MisfitError(steps + self.steps, self.problem, self.key)


@contextmanager
def blaming(*steps: str | int) -> Iterator[None]:
    """A ValueError in here is a fault at these steps."""
    try:
        yield
    except MisfitError as misfit:
        raise misfit.under(*steps) from None
    except ValueError as error:
        raise MisfitError(steps, str(error)) from None


class Form(BaseModel):
    """A mapping that a person writes. Its keys ignore letter case, and a key with no value takes its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _with_known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = _fields_of(cls)
        tidy = {}
        for written, value in data.items():
            key = fold(written)
            if key not in fields:
                if cls.model_config["extra"] == "forbid":
                    raise unknown_key(written, fields)
                key = written
            if key in tidy:
                raise MisfitError((), f'the key "{key}" is repeated in another spelling. Keep one of the two.', written)
            if value is not None or key not in fields or _keeps_null(fields[key]):
                tidy[key] = value
        return tidy


@cache
def _fields_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return {info.alias or name: info for name, info in model.model_fields.items()}


def _keeps_null(field: FieldInfo) -> bool:
    """Where a key takes text, the word null may be meant. That gets a message, and is not taken for the default."""
    takes: tuple[object, ...] = (field.annotation,)
    if get_origin(field.annotation) in (Union, UnionType):
        takes = get_args(field.annotation)
    return field.is_required() or str in takes or NoneType in takes


def unknown_key(key: str, known: Collection[str]) -> MisfitError:
    fix = suggestion(key, known)
    if "metadata" in known and not fix.endswith("?"):
        fix += " Free-form data goes under metadata."
    return MisfitError((), f'unknown key "{one_line(key, 40)}". {fix}', key)


def fit(model: type[M], data: object) -> M:
    """The data as that model. Raises MisfitError."""
    try:
        return model.model_validate({} if data is None else data)
    except ValidationError as error:
        misfits = (_explain(details, data) for details in error.errors(include_url=False)[:50])
        # The deepest branch of a union is the one that was meant.
        raise max(misfits, key=lambda misfit: len(misfit.trail)) from None


def _explain(details: ErrorDetails, data: object) -> MisfitError:
    steps = []
    for step in details["loc"]:
        with suppress(LookupError):  # Besides keys and indexes, pydantic's location names the branches of unions.
            data = _child(data, step)
            steps.append(step)
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, MisfitError):
        return cause.under(*steps)
    return MisfitError(tuple(steps), _problem(details))


def _problem(details: ErrorDetails) -> str:
    kind = details["type"]
    value = details["input"]
    if kind == "missing":
        return f'"{details["loc"][-1]}" is missing. Add it.'
    if kind == "value_error":
        return str(details["ctx"]["error"])
    if value is None:
        return 'has no value. Give it one or remove it; for the word null, write "null" in quotes.'
    if isinstance(value, dict):
        found = "a mapping"
    elif isinstance(value, list):
        found = "a list"
    else:
        found = f'"{one_line(str(value), 40)}"'
    if kind in _EXPECTED:
        return f"is {found}, but must be {_EXPECTED[kind]}."
    return f"is {found}, but {details['msg'].removeprefix('Input ')}."


def validate(model: type[M], data: object, path: Path, text: str) -> M:
    """The data parsed from `text` as that model."""
    try:
        return fit(model, data)
    except MisfitError as misfit:
        raise locate(misfit, data, path, text) from None


def locate(misfit: MisfitError, data: object, path: Path, text: str, line: int | None = None) -> InputError:
    """The message for a fault, with its line looked up in the text unless it is given."""
    line = line or find_line(text, misfit.trail)
    place = ", ".join(filter(None, [f"line {line}" if line else "", *_place(data, misfit.steps)]))
    return InputError.at(path, printable(place), printable(misfit.problem))


def _place(data: object, steps: Steps) -> list[str]:
    """Such as `task "parser-fix"` and `checks[2].regex`. Items count from 1."""
    named: list[str] = []
    trail = ""
    for step in steps:
        name = None
        with suppress(LookupError):
            data = _child(data, step)
            name = _child(data, "id")
        if isinstance(step, str):
            trail = f"{trail}.{one_line(step, 40)}".removeprefix(".")
        elif isinstance(name, str) and name.strip() and trail.endswith("s"):
            named.append(f'{trail[:-1]} "{one_line(name, 60)}"')
            trail = ""
        else:
            trail += f"[{step + 1}]"
    return [*named, trail]


def _child(data: object, step: str | int) -> object:
    if isinstance(data, list) and isinstance(step, int):
        return data[step]
    if isinstance(data, dict):
        for key, value in data.items():
            if same_key(key, str(step)):
                return value
    raise LookupError(step)


@cache
def _codec(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def as_json(value: object) -> str:
    kind: type = type(value)
    return _codec(kind).dump_json(value, indent=2).decode()


def read_versioned(
    path: Path,
    kind: type,
    newest: int,
    remedy: str,
    *,
    key: str = "version",
    migrate: Callable[[dict[str, Any]], dict[str, Any]] = dict,
) -> Any:
    """Refuses a file that is damaged, or that a later release wrote."""
    data = path.read_bytes().removeprefix(BOM_UTF8)
    try:
        stored = json.loads(data)
        if stored[key] > newest:
            problem = f"has format version {stored[key]}, which needs a newer superqode-opt. Upgrade."
            raise InputError.at(path, None, problem)
        if stored[key] < newest:
            data = json.dumps(migrate(stored)).encode()
        return _codec(kind).validate_json(data)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError.at(path, None, f"is damaged. {remedy}") from None
