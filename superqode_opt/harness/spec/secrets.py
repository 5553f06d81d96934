"""Finding a key in a spec, before its text goes to a proposer, a report or an exported folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.secrets import credentials_in
from superqode_opt.harness.spec.schema import Spec

_SECRET_KEY = re.compile(r"(?:api[_-]?key|token|secret|password|authorization)$", re.IGNORECASE)
_SHORTEST_KEY = 12
"""Local servers take placeholders such as `not-needed`."""


def refuse_secrets(spec: Spec, path: Path) -> None:
    if place := next(_secrets(spec.model_dump(mode="json", exclude_unset=True), ""), None):
        problem = "holds a credential, which would be copied with the spec. Move it to an environment variable."
        raise InputError.at(path, place, problem)


def _secrets(value: object, place: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets(item, f"{place}.{key}".lstrip("."))
    elif isinstance(value, list):
        for item in value:
            yield from _secrets(item, place)
    elif isinstance(value, str) and not place.endswith(("system_prompt", "description")):
        named = _SECRET_KEY.search(place) and len(value) >= _SHORTEST_KEY and not value.startswith("$")
        if named or credentials_in(value):
            yield place
