"""Adding tasks and checks to a task file as text, so that its comments and its layout stay."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from textwrap import dedent, indent

import yaml

from superqode_opt.core.documents import parse_yaml
from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import Steps
from superqode_opt.core.text import fold
from superqode_opt.skill.snapshot import BOM, usual_newline
from superqode_opt.tasks.formats import JSON_SUFFIXES, read_source, section
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import PLACEHOLDER, TaskFile

REMARK = "The work heeds this remark of a person on an earlier attempt:"
_ESCAPED_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")
Additions = Mapping[str, Sequence[Judged]]
"""For each task's id, the checks to add."""
_Splice = tuple[int, int, str]
"""The text that takes the place of the characters from one offset up to another."""


class _NoPlaceError(Exception):
    """The file is not laid out so that a check can be written at that place."""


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


def with_tasks(text: str, path: Path, items: str) -> str:
    """`items`, a YAML list, goes at the end of the file's tasks. Raises InputError where that would change the rest."""
    body = text.removeprefix(BOM)
    wanted = [*section(parse_yaml(body, path), "tasks"), *section(parse_yaml(items, path), "tasks")]
    with suppress(_NoPlaceError, InputError):
        ended = body if body.endswith("\n") or not body else body + usual_newline(body)
        grown = _spliced(ended, _task_splices(ended, items))
        if section(parse_yaml(grown, path), "tasks") == wanted:
            return text[: len(text) - len(body)] + _without_placeholder(grown)
    raise InputError.at(path, None, "has no plain `tasks:` list of `- ` items to add to. Give --output a new file.")


def _task_splices(text: str, items: str) -> Iterator[_Splice]:
    document = _composed(text)
    tasks = document if isinstance(document, yaml.SequenceNode) else _child(document, "tasks")
    if tasks is None:
        yield len(text), len(text), f"tasks:\n{indent(items, '  ')}"
    elif not tasks.value:
        start = len(text[: tasks.start_mark.index].rstrip(" "))
        yield start, tasks.end_mark.index, ""
        next_line = text.index("\n", tasks.end_mark.index) + 1
        yield next_line, next_line, indent(items, "  ")
    elif isinstance(tasks, yaml.SequenceNode) and not tasks.flow_style:
        yield _at_the_end(text, tasks, items)
    else:
        raise _NoPlaceError


def _without_placeholder(text: str) -> str:
    """The file with its placeholder turned into a comment, unless the user has changed or added to that task."""
    newline = usual_newline(text)
    before, found, after = text.partition(newline + PLACEHOLDER.replace("\n", newline))
    following = next((line for line in after.splitlines() if line.strip() and not line.lstrip().startswith("#")), "")
    if not found or following.startswith("   "):
        return text
    return before + newline + indent(dedent(PLACEHOLDER), "  # ").replace("\n", newline) + after


def check_for(remark: str) -> Judged:
    """A remark often names a fault, as "the chart has no labels" does, so it cannot be the statement itself."""
    return Judged(f'{REMARK} "{" ".join(remark.split())}"')


def with_checks(tasks: TaskFile, text: str, additions: Additions, *, at_the_top: bool) -> str:
    """The file's text with the checks added, once it is shown to load as the same tasks with those checks and no more.

    `at_the_top` prefers one top-level entry, where every task gets the same checks and the format has such entries.
    """
    bom = BOM if text.startswith(BOM) else ""
    body = text.removeprefix(bom)
    if at_the_top and len(additions) == len(tasks.tasks):
        with suppress(_NoPlaceError, InputError):
            grown = _spliced(body, _splices(body, tasks.path, {(): next(iter(additions.values()))}))
            if _is_as_wanted(tasks, _loaded(tasks.path, grown), additions):
                return bom + grown
    with suppress(_NoPlaceError, InputError):
        grown = _in_each_task(tasks, body, additions)
        loaded = _loaded(tasks.path, grown)
        if implied := _implied_checks(tasks, loaded):
            grown = _in_each_task(tasks, body, {key: [*implied.get(key, ()), *new] for key, new in additions.items()})
            loaded = _loaded(tasks.path, grown)
        if _is_as_wanted(tasks, loaded, additions):
            return bom + grown
    statement = next(iter(additions.values()))[0].statement
    problem = "is not laid out so that a check can be added safely. Add a model-graded check by hand, with the words:"
    raise InputError.at(tasks.path, None, f"{problem}\n  {statement}")


def _loaded(path: Path, text: str) -> TaskFile:
    """From the file's own folder, since the paths in it start there."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".", suffix=f"-{path.name}") as copy:
        copy.write(text.encode())
        copy.flush()
        return load_tasks(Path(copy.name))


def _is_as_wanted(old: TaskFile, new: TaskFile, additions: Additions) -> bool:
    if len(old.tasks) != len(new.tasks):
        return False
    for before, after in zip(old.tasks, new.tasks, strict=True):
        wanted = [*before.checks, *additions.get(before.id, ())]
        if sorted(map(repr, wanted)) != sorted(map(repr, after.checks)):
            return False
        if replace(after, checks=before.checks, marks=before.marks) != before:
            return False
    return True


def _implied_checks(old: TaskFile, new: TaskFile) -> dict[str, list[Judged]]:
    """An eval with no check is judged on its `expected_output`. Once it has one, that must be written out."""
    implied = {}
    for before, after in zip(old.tasks, new.tasks, strict=False):
        if lost := [check for check in before.checks if isinstance(check, Judged) and check not in after.checks]:
            implied[before.id] = lost
    return implied


def _in_each_task(tasks: TaskFile, text: str, additions: Additions) -> str:
    source = read_source(tasks.path)
    written = [index for index, entry in enumerate(section(source.data, "tasks")) if entry]
    start: Steps = () if isinstance(source.data, list) else ("tasks",)
    origins = {task.id: source.origin(*start, index) for task, index in zip(tasks.tasks, written, strict=True)}
    if tasks.path.suffix.lower() in (".jsonl", ".ndjson"):
        lines = text.split("\n")
        for task_id, checks in additions.items():
            if (number := origins[task_id].line) is None:
                raise _NoPlaceError
            lines[number - 1] = _spliced(lines[number - 1], _splices(lines[number - 1], tasks.path, {(): checks}))
        return "\n".join(lines)
    places = {origins[task_id].steps: checks for task_id, checks in additions.items()}
    return _spliced(text, _splices(text, tasks.path, places))


def _splices(text: str, path: Path, places: Mapping[Steps, Sequence[Judged]]) -> Iterator[_Splice]:
    # JSON is YAML but for its tabs, and a space keeps every offset.
    document = _composed(text.replace("\t", " ") if path.suffix.lower() in JSON_SUFFIXES else text)
    for steps, checks in places.items():
        node = reduce(_child, steps, document)
        if not isinstance(node, yaml.MappingNode):
            raise _NoPlaceError
        yield _splice(text, node, [_entry(check) for check in checks])


def _entry(check: Judged) -> dict[str, str]:
    fields = {"judge": check.statement, "context": check.context}
    return {key: value for key, value in fields.items() if value}


def _splice(text: str, task: yaml.MappingNode, entries: Sequence[dict[str, str]]) -> _Splice:
    checks = _child(task, "checks")
    flow = ", ".join(map(_json, entries))
    if checks is None and task.flow_style:
        last_key, last_value = task.value[-1]
        return _after(text, last_key, last_value, f'"checks": [{flow}]')
    if checks is None:
        return _at_the_end(text, task, f"checks:\n{indent(as_yaml(entries), '  ')}")
    if _is_blank(checks) or not checks.value:
        space = " " if checks.start_mark.index == checks.end_mark.index else ""
        return checks.start_mark.index, checks.end_mark.index, f"{space}[{flow}]"
    if not isinstance(checks, yaml.SequenceNode):
        raise _NoPlaceError
    if checks.flow_style:
        return _after(text, checks.value[-1], checks.value[-1], flow)
    return _at_the_end(text, checks, as_yaml(entries))


def _json(value: object) -> str:
    """As YAML reads it too, which takes some characters only escaped, and an emoji only as it is."""
    written = json.dumps(value, ensure_ascii=False)
    return _ESCAPED_IN_YAML.sub(lambda found: f"\\u{ord(found[0]):04x}", written)


def _composed(text: str) -> yaml.Node | None:
    try:
        document: yaml.Node | None = yaml.compose(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise _NoPlaceError from None
    return document


def _child(node: yaml.Node | None, step: str | int) -> yaml.Node | None:
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
        items: list[yaml.Node] = [item for item in node.value if not _is_blank(item)]  # As the loader counts them.
        return items[step] if step < len(items) else None
    if isinstance(node, yaml.MappingNode):
        return next((value for key, value in node.value if fold(str(key.value)) == fold(str(step))), None)
    return None


def _is_blank(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.value.lower() in ("", "null", "~")


def _after(text: str, first: yaml.Node, last: yaml.Node, item: str) -> _Splice:
    """One more item between brackets, on a line of its own if the one before it has one."""
    margin = text[first.start_mark.index - first.start_mark.column : first.start_mark.index]
    separator = f",\n{margin}" if margin.isspace() else ", "
    return last.end_mark.index, last.end_mark.index, separator + item


def _at_the_end(text: str, block: yaml.Node, lines: str) -> _Splice:
    """A block ends where the next thing starts. The blank lines and comments before that belong to what follows."""
    column = block.value[-1][0].start_mark.column if isinstance(block, yaml.MappingNode) else block.start_mark.column
    lines = indent(lines, " " * column)
    end = block.end_mark.index
    if end == len(text) and not text.endswith("\n"):
        return end, end, f"\n{lines}"
    end -= block.end_mark.column
    filler = re.compile(rf"\s*| {{0,{column}}}#.*\n")
    while filler.fullmatch(text, previous := text.rfind("\n", 0, end - 1) + 1, end):
        end = previous
    return end, end, lines


def _spliced(text: str, splices: Iterator[_Splice]) -> str:
    newline = usual_newline(text)
    parts = []
    copied = 0
    for start, end, new in sorted(splices):
        parts += [text[copied:start], new.replace("\n", newline)]
        copied = end
    return "".join(parts) + text[copied:]
