"""YAML and JSON files that people write: text stays as typed, and a fault is one message with its place."""

import json
from collections import Counter
from functools import lru_cache
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import M, MisfitError, Steps, fit
from superqode_opt.core.scalars import TOO_DEEP, Bare, TypedKeys, same_key, settle
from superqode_opt.core.text import one_line, printable
from superqode_opt.core.yaml_events import find_line, parse_yaml

__all__ = ["locate", "parse_json", "parse_yaml", "validate"]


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
