"""Finding the JSON in a model's reply, which may have fences, remarks and drafts around it."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_DECODER = json.JSONDecoder(strict=False)
_OBJECT = re.compile(r'\{\s*"')


class Found(NamedTuple):
    value: Any
    text: str
    """As the reply writes it."""


def values_under(key: str, reply: str, item_keys: tuple[str, ...] = ()) -> Iterator[Found]:
    """Each value of that key, the last first: a model may quote the format, or think aloud, before it answers.

    A bare list counts too, where its first item starts with one of `item_keys`. Nothing that was cut off is completed.
    """
    starts = [rf'"{key}"\s*:\s*', *(rf'(?=\[\s*\{{\s*"{each}")' for each in item_keys)]
    for start in reversed(list(re.finditer("|".join(starts), reply))):
        try:
            value, end = _DECODER.raw_decode(reply, start.end())
        except (ValueError, RecursionError):
            continue
        yield Found(value, reply[start.end() : end])


def objects_with(key: str, reply: str) -> list[dict[str, Any]]:
    """Each object with that key is read alone, so that a broken one or a cut-off end loses no other."""
    items = []
    position = 0
    while start := _OBJECT.search(reply, position):
        position = start.end()
        try:
            item, end = _DECODER.raw_decode(reply, start.start())
        except ValueError:
            continue
        except RecursionError:
            break
        if key in item:
            items.append(item)
            position = end
    return items


def text_of(value: object) -> str:
    """A value as text that a file can hold. JSON can spell half a surrogate pair, and a model may list its lines."""
    if value is None:
        return ""
    if isinstance(value, list):
        value = "\n".join(map(str, value))
    return str(value).encode(errors="replace").decode()
