"""A name for each check of a task, which stays the same when the checks are reordered."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator

from superqode_opt.core.files import digest
from superqode_opt.core.text import printable
from superqode_opt.tasks.task import Check, Task, own_files

_LONGEST = 80


def check_ids(task: Task) -> list[str]:
    """In the order of `task.checks`. Of checks that test the same, the second ends in `#2`."""
    seen: Counter[str] = Counter()
    ids = []
    for check, mark in task.marked_checks:
        name = mark.id or (label_of(check) if mark.turn is None else f"reply {mark.turn + 1}: {label_of(check)}")
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} #{seen[name]}")
    return ids


def label_of(check: Check) -> str:
    """What the check tests, such as `contains "DONE"`."""
    whole = printable(" ".join([check.kind, *_settings(check), *(f"with {name}" for name in sorted(own_files(check)))]))
    return whole if len(whole) <= _LONGEST else f"{whole[: _LONGEST - 12]}... [{digest(whole)[:6]}]"


def _settings(check: object) -> Iterator[str]:
    if not dataclasses.is_dataclass(check):
        yield repr(check)
        return
    for number, field in enumerate(field for field in dataclasses.fields(check) if field.init and field.repr):
        value = getattr(check, field.name)
        if number == 0:
            yield _shown(value)
        elif field.name != "hint" and value != field.default:
            yield field.name if value is True else f"{field.name}={_shown(value)}"


def _shown(value: object) -> str:
    return (
        f'"{value}"'.replace("\n", "\\n")
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=_plain)
    )


def _plain(value: object) -> object:
    """A set's order differs from one process to the next."""
    return sorted(map(str, value)) if isinstance(value, set | frozenset) else str(value)
