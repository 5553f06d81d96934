"""The `json_schema` check. The jsonschema package is imported only by task files that use it."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from superqode_opt.core.outcome import CheckResult
from superqode_opt.core.text import one_line
from superqode_opt.tasks.patterns import compile_pattern, occurs
from superqode_opt.tasks.task import Attempt
from superqode_opt.tasks.text_checks import graded_text, result

_FENCED = re.compile(r"(`{3,}+|~{3,}+)[A-Za-z]*+(.*)\1", re.DOTALL)


@dataclass(frozen=True, slots=True)
class JsonSchema:
    """The reply is JSON that fits this JSON Schema. One code fence may surround it."""

    kind: ClassVar[str] = "json_schema"
    schema: dict[str, Any]
    hint: str | None = None

    def __post_init__(self) -> None:
        _validator_class(json.dumps(self.schema))

    def run(self, attempt: Attempt) -> CheckResult:
        from jsonschema.exceptions import best_match
        from referencing import Registry

        reply = graded_text(attempt)
        fenced = _FENCED.fullmatch(reply)
        keys: set[str] = set()

        def note_keys(entries: dict[str, Any]) -> dict[str, Any]:
            keys.update(entries)
            return entries

        try:
            value = json.loads(
                fenced[2] if fenced else reply,
                parse_constant=int,  # which refuses NaN and Infinity
                object_hook=note_keys,
            )
        except (ValueError, RecursionError):
            return result(self, False, "expected JSON and nothing else")
        source = json.dumps(self.schema)
        # An empty registry has no way to fetch a remote reference.
        validator = _validator_class(source)(_with_safe_patterns(source, keys), registry=Registry())
        error = best_match(validator.iter_errors(value))
        return result(self, error is None, "" if error is None else _reason(error))


def _reason(error: Any) -> str:
    place = "$" + "".join("[]" if isinstance(step, int) else f".{step}" for step in error.absolute_path)
    if error.validator == "required":
        missing = next(key for key in error.validator_value if key not in error.instance)
        return f'expected JSON with the key "{missing}" at {place}'
    if error.validator is None:
        return f"expected JSON without a value that the schema forbids at {place}"
    rule = one_line(json.dumps(error.validator_value, ensure_ascii=False), 120)
    return f"expected JSON with {error.validator} {rule} at {place}"


def _subschemas(schema: Any) -> list[tuple[dict[str, Any], Any]]:
    """Each schema in this one, itself included, with the resolver for its references."""
    from referencing import Registry, Resource
    from referencing.jsonschema import DRAFT202012

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    found = [(root, Registry[Any]().resolver_with_root(root))]
    for resource, resolver in found:
        found.extend((child, resolver.in_subresource(child)) for child in resource.subresources())
    return [(resource.contents, resolver) for resource, resolver in found if isinstance(resource.contents, dict)]


def _with_safe_patterns(source: str, keys: set[str]) -> Any:
    """jsonschema matches keys with `re`, which has no timeout. So each pattern becomes a list of the keys it takes."""
    schema = json.loads(source)
    for part, _ in _subschemas(schema):
        part.pop("$schema", None)  # or jsonschema would switch back to its stock validator here
        patterns = part.get("patternProperties", {})
        for number, pattern in enumerate(list(patterns)):
            taken = "|".join(rf"\A{re.escape(key)}\Z" for key in keys if occurs(pattern, key))
            patterns[f"(?#{number}){taken or '(?!)'}"] = patterns.pop(pattern)
    return schema


def _timed_pattern(validator: Any, pattern: str, instance: object, schema: object) -> Iterator[Exception]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not occurs(pattern, instance):
        yield ValidationError("does not match")


@lru_cache(maxsize=8)
def _with_timeouts(stock: Any) -> Any:
    from jsonschema import validators

    return validators.extend(stock, {"pattern": _timed_pattern})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=1024)
def _validator_class(source: str) -> Any:
    """The validator for the schema's draft. Raises ValueError where the schema is faulty."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = json.loads(source)
    stock: Any = Draft202012Validator
    if isinstance(schema.get("$schema"), str):
        stock = validators.validator_for(schema, default=stock)
    try:
        stock.check_schema(schema, format_checker=None)
    except SchemaError as error:
        fix = 'Write "null" in quotes.' if error.instance is None else "Correct it."
        raise ValueError(f"is not a JSON Schema at {error.json_path}: {one_line(error.message, 150)}. {fix}") from None
    for part, resolver in _subschemas(schema):
        for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
            compile_pattern(pattern)
        _refuse_misspelling(part, list(stock.VALIDATORS))
        _refuse_outside_reference(part, resolver)
    return _with_timeouts(stock)


def _refuse_misspelling(part: dict[str, Any], keywords: list[str]) -> None:
    """JSON Schema ignores a keyword that it does not know, which would let every reply pass."""
    for key in part:
        for close in difflib.get_close_matches(key, keywords, n=1, cutoff=0.75):
            if key != close and not key.startswith(("$", "x-")) and key not in ("minContains", "maxContains"):
                raise ValueError(f'"{key}" is no keyword of this JSON Schema draft. Did you mean "{close}"?')


def _refuse_outside_reference(part: dict[str, Any], resolver: Any) -> None:
    from referencing.exceptions import Unresolvable

    for reference in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(
                f'"{one_line(reference)}" is not in this schema, and none is fetched. Put it under $defs.'
            ) from None
