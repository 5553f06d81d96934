"""Typed values as JSON files that carry a version."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from superqode_opt.core.errors import InputError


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
