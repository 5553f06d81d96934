"""Putting new lines into Markdown so that they do not become part of the block beside them."""

import re
from collections.abc import Sequence

_KINDS = {
    "blank": r"\s*$",
    "fence": r"\s*(?:```|~~~)",
    "row": r"\s*\|",
    "rule": r"(?:-{3,}|={3,})\s*$",
    "item": r"\s*(?:[-*+]|\d+[.)])\s",
    "quote": r"\s*>",
    "heading": r"#{1,6}\s",
    "indented": r"[ \t]",
    "html": r"<",
    "text": "",
}
_SWALLOWS = {
    "row": {"text", "indented"},
    "item": {"text", "row"},
    "indented": {"text", "row"},
    "quote": {"text", "row"},
    "html": {"text", "row", "item", "heading"},
    "text": {"row", "rule"},
}
"""For each kind of line, those that would be read as more of it if they came right after."""


def end_of_block(lines: Sequence[str], at: int, added: str) -> int:
    """Where text that is meant to go before line `at` can go without splitting a table or a list item."""
    if not at or _in_fence(lines[:at]):
        return at
    kind = _kind(added.lstrip("\n"))
    above = _kind(lines[at - 1])
    if above == "row" and kind != "row":
        inside = "row"
    elif above == "item" and not added[0].isspace():
        inside = "indented"
    else:
        return at
    while at < len(lines) and _kind(lines[at]) == inside:
        at += 1
    return at


def spaced(above: Sequence[str], added: str, below: Sequence[str] = ()) -> str:
    """The text, with a blank line on each side that needs one. It has no last line end, and keeps none."""
    if _in_fence(above):
        return added
    lines = added.split("\n")
    if above and _swallows(above[-1], lines[0]):
        added = f"\n{added}"
    if below and _swallows(lines[-1], below[0]):
        added = f"{added}\n"
    return added


def _swallows(line: str, following: str) -> bool:
    return _kind(following) in _SWALLOWS.get(_kind(line), ())


def _kind(line: str) -> str:
    return next(kind for kind, pattern in _KINDS.items() if re.match(pattern, line))


def _in_fence(lines: Sequence[str]) -> bool:
    return sum(line.lstrip().startswith(("```", "~~~")) for line in lines) % 2 == 1
