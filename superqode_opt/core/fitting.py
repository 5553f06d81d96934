"""Fitting a parsed document to a pydantic model, and saying in plain words where it does not fit."""

import difflib
import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from superqode_opt.core.documents import find_line
from superqode_opt.core.errors import InputError
from superqode_opt.core.text import fold, listing, one_line, printable, same_key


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
    data = path.read_bytes()
    try:
        stored = json.loads(data)
        if stored[key] > newest:
            problem = f"has format version {stored[key]}, which needs a newer superqode-opt. Upgrade."
            raise InputError.at(path, None, problem)
        if stored[key] < newest:
            data = json.dumps(migrate(stored)).encode()
        return _codec(kind).validate_json(data)
    except (ValueError, KeyError, TypeError):
        raise InputError.at(path, None, f"is damaged. {remedy}") from None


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


class MisfitError(Exception):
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


def fit(model: type[M], data: object) -> M:
    """The data as that model, whatever the letter case of its keys. Raises MisfitError."""
    tidy = _tidy({} if data is None else data, _shape(model))
    try:
        return model.model_validate(tidy)
    except ValidationError as error:
        misfits = (_explain(details, tidy, _shape(model)) for details in error.errors(include_url=False)[:50])
        # A misspelt key explains a missing one, and the deepest branch of a union is the one that was meant.
        raise max(misfits, key=lambda misfit: (misfit.key is not None, len(misfit.steps))) from None


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(fold(name[:100]), known, n=1, cutoff=0.65)
    return f'Did you mean "{close[0]}"?' if close else f"Use one of: {listing(list(known), 20)}."


def unknown_key(key: str, known: Collection[str]) -> MisfitError:
    fix = suggestion(key, known)
    if "metadata" in known and not fix.endswith("?"):
        fix += " Free-form data goes under metadata."
    return MisfitError((), f'unknown key "{one_line(key, 40)}". {fix}', key)


@dataclass(slots=True)
class _Shape:
    """What an annotation says about the containers that it takes."""

    fields: dict[str, "_Shape"] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    """Each field's key, by its folded form."""
    omissible: set[str] = field(default_factory=set)
    """Keys for which no value means the default. Not those that take text: it may be the word null."""
    item: "_Shape | None" = None
    value: "_Shape | None" = None


def _branches(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Annotated:
        yield from _branches(get_args(annotation)[0])
    elif get_origin(annotation) in (Union, UnionType):
        for argument in get_args(annotation):
            yield from _branches(argument)
    else:
        yield annotation


@cache
def _shape(annotation: Any) -> _Shape:
    shape = _Shape()
    for branch in _branches(annotation):
        origin = get_origin(branch)
        arguments = get_args(branch)
        if origin in (list, tuple, Sequence):
            shape.item = _shape(arguments[0])
        elif origin in (dict, Mapping):
            shape.value = _shape(arguments[1])
        elif origin is None and isinstance(branch, type) and issubclass(branch, BaseModel):
            for name, info in branch.model_fields.items():
                key = info.alias or name
                taken: Any = info.annotation
                shape.fields[key] = _shape(taken)
                shape.spellings[fold(key)] = key
                if not info.is_required() and not {str, type(None), Any} & set(_branches(taken)):
                    shape.omissible.add(key)
    return shape


def _tidy(data: Any, shape: _Shape) -> object:
    """The data with each model's keys spelt as the model spells them."""
    if isinstance(data, list) and shape.item:
        return [_tidy_at(index, item, shape.item) for index, item in enumerate(data)]
    if not isinstance(data, dict):
        return data
    if not shape.fields:
        return {key: _tidy_at(key, item, shape.value) for key, item in data.items()} if shape.value else data
    tidy = {}
    for written, item in data.items():
        key = written if written in shape.fields else shape.spellings.get(fold(written), written)
        if key in tidy:
            raise MisfitError((), f'the key "{key}" is repeated in another spelling. Keep one of the two.', written)
        if item is not None or key not in shape.omissible:
            tidy[key] = item if type(item) is str or key not in shape.fields else _tidy_at(key, item, shape.fields[key])
    return tidy


def _tidy_at(step: str | int, data: object, shape: _Shape) -> object:
    try:
        return _tidy(data, shape)
    except MisfitError as misfit:
        raise misfit.under(step) from None


def _explain(details: ErrorDetails, data: Any, shape: _Shape) -> MisfitError:
    about_key = details["type"] in ("extra_forbidden", "missing")
    steps: Steps = ()
    # Besides keys and indexes, pydantic's location names the branches of unions.
    for step in details["loc"][:-1] if about_key else details["loc"]:
        if isinstance(data, dict) and step in data:
            shape = shape.fields.get(str(step)) or shape.value or _Shape()
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            shape = shape.item or _Shape()
        else:
            continue
        data = data[step]
        steps = (*steps, step)
    if details["type"] == "extra_forbidden":
        return unknown_key(str(details["loc"][-1]), shape.fields).under(*steps)
    return MisfitError(steps, _problem(details))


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
    """The data parsed from `text` as that model. Keys ignore letter case; an empty section takes its default."""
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
        data = _child(data, step)
        name = _child(data, "id")
        if isinstance(step, str):
            trail += f".{one_line(step, 40)}" if trail else one_line(step, 40)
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
        return next((value for key, value in data.items() if same_key(key, str(step))), None)
    return None
