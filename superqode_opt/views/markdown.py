"""Blocks as Markdown. Whatever a user or a model wrote is escaped, so that it stays text."""

import re
from collections.abc import Iterable, Iterator

from superqode_opt.core.text import one_line, printable, trim
from superqode_opt.skill.private import RESULT_MARK
from superqode_opt.views.blocks import (
    Action,
    Block,
    Columns,
    Details,
    Diff,
    Fields,
    Heading,
    Items,
    Made,
    Notice,
    Quote,
    Table,
    Text,
    is_empty,
    left_out,
)

COMMENT_CHARACTERS = 60_000
"""A comment on GitHub holds 65,536."""
_MOST_ROWS = 50
_SPECIAL = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LIST_MARK = re.compile(r"^(\d*)([-+.)])(?= |-|$)")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown(blocks: Iterable[Block], limit: int | None = None) -> str:
    """The first heading is the title. With a `limit`, the blocks that would pass it are left out, and that is said."""
    parts: list[str] = []
    length = 0
    for part in _parts(blocks, limit):
        length += len(part) + 2
        if limit and length > limit:
            parts.append("The rest is too long to show here. `--json` has all of it.")
            break
        parts.append(part)
    if parts and parts[0].startswith("### "):
        parts[0] = parts[0].removeprefix("#")
    parts.insert(1, RESULT_MARK)
    return "\n\n".join(parts) + "\n"


def inline(text: str, limit: int = 1000) -> str:
    """Safe inside a sentence or a table cell."""
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(one_line(text, limit))).translate(_ENTITIES)
    return _LIST_MARK.sub(r"\1\\\2", escaped)


def _parts(blocks: Iterable[Block], limit: int | None) -> Iterator[str]:
    for block in blocks:
        if not is_empty(block):
            yield "\n\n".join(filter(None, _paragraphs(block, limit)))


def _paragraphs(block: Block, limit: int | None) -> list[str]:
    match block:
        case Heading():
            return [f"### {inline(block.text, 200)}"]
        case Text():
            return [inline(f"{block.label}: {block.text}" if block.label else block.text)]
        case Notice():
            return [inline(block.text if block.kind == "remark" else f"{block.kind.capitalize()}: {block.text}")]
        case Items():
            most = min(block.most, _MOST_ROWS)
            return [_list(block.items[:most]), inline(left_out(len(block.items), most))]
        case Fields():
            return [_list(f"{name}: {text}" for name, text in block.rows)]
        case Table():
            most = min(block.most, _MOST_ROWS)
            return [_table(block, most), inline(left_out(len(block.rows), most))]
        case Diff():
            return [_fenced(trim(block.text, limit // 3) if limit else block.text, "diff")]
        case Quote():
            return [inline(block.title), _fenced(block.text)]
        case Action():
            return [inline(f"{block.label}:"), _fenced(block.pattern, "sh"), inline(block.effect)]
        case Made():
            return []
        case Columns():
            return [part for column in block.columns for part in _parts(column, limit)]
        case Details():
            title = printable(one_line(block.title)).translate(_ENTITIES)
            return [f"<details><summary>{title}</summary>", *_parts(block.blocks, limit), "</details>"]


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {inline(item, 600)}" for item in items)


def _table(table: Table, most: int) -> str:
    lines = [_row(table.headings), "|" + " --- |" * len(table.headings)]
    lines += [_row(row) for row in table.rows[:most]]
    return "\n".join(lines)


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(inline(cell, 300) for cell in cells) + " |"


def _fenced(text: str, language: str = "") -> str:
    """The fence is longer than any run of backticks inside it."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    body = printable(text).rstrip("\n")
    return f"{fence}{language}\n{body}\n{fence}"
