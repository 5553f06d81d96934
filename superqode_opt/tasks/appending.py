"""Adding tasks to a YAML task file as text, so that its comments and its layout stay."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from superqode_opt.core.errors import InputError
from superqode_opt.core.scalars import fold
from superqode_opt.core.yaml_events import parse_yaml
from superqode_opt.tasks.usable import without_placeholder

_LINE = re.compile(r".*?(?:\r\n|[\n\r\x85\u2028\u2029])", re.DOTALL)  # As YAML counts them.


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        plain_lines = text.replace("\n", "").isprintable() and not text.endswith("\n\n")
        style = "|" if "\n" in text else ""
        return self.represent_scalar("tag:yaml.org,2002:str", text, style if plain_lines else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(entries: Sequence[Mapping[str, object]]) -> str:
    return yaml.dump(list(entries), Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1_000_000)


def section(data: object, name: str) -> list[Any]:
    """The `tasks` or the `checks` of a parsed file."""
    document = data if isinstance(data, dict) else {"tasks": data}
    return next((value for key, value in document.items() if fold(key) == name and isinstance(value, list)), [])


def with_tasks(text: str, path: Path, items: str) -> str:
    """`items`, a YAML list, goes at the end of the file's tasks. Raises InputError where that would change the rest."""
    newline = "\r\n" if "\r\n" in text else "\n"
    bom = "\ufeff" if text.startswith("\ufeff") else ""
    body = text.removeprefix("\ufeff")
    if body and not body.endswith(("\n", "\r")):
        body += newline
    before = parse_yaml(body, path)
    head, indent, tail = _cut(body, newline)
    added = re.sub("\n", newline, textwrap.indent(items, " " * indent))
    grown = head + added + tail
    try:
        fits = section(parse_yaml(grown, path), "tasks") == section(before, "tasks") + section(
            parse_yaml(items, path), "tasks"
        )
    except InputError:
        fits = False
    if not fits:
        problem = "has no plain `tasks:` list of `- ` items to add to. Give --output a new file."
        raise InputError.at(path, None, problem)
    return bom + without_placeholder(grown, newline)


def _cut(text: str, newline: str) -> tuple[str, int, str]:
    """The text before the place for a new task, the indent of its dash, and the text after."""
    lines = _LINE.findall(text)
    start, end = _task_list(text)
    if start is None:
        return f"{text}tasks:{newline}", 2, ""
    if isinstance(start, yaml.SequenceStartEvent) and not start.flow_style:
        at = end.start_mark.line
        while lines[at - 1].startswith("#"):  # Those belong to what follows.
            at -= 1
        return "".join(lines[:at]), _column(start), "".join(lines[at:])
    at = end.start_mark.line + 1
    opening = re.sub(r" *\[ *\]", "", "".join(lines[at - 1 : at]), count=1)
    return "".join(lines[: at - 1]) + opening, 2, "".join(lines[at:])


def _column(event: Any) -> int:
    return int(event.start_mark.column)


def _task_list(text: str) -> tuple[Any, Any]:
    """The first and the last event of the list of tasks."""
    depth = 0
    position = 0
    key = ""
    start: Any = None
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        if start is None and isinstance(event, yaml.NodeEvent):
            if (depth == 0 and isinstance(event, yaml.SequenceStartEvent)) or (depth == 1 and key == "tasks"):
                start = event
                start_depth = depth
            elif depth == 1:
                key = "" if position % 2 else fold(getattr(event, "value", ""))
                position += 1
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if start is not None and depth == start_depth:
            return start, event
    return None, None
