"""Which lines differ between two texts, in near-linear time.

difflib takes quadratic time or worse on repeated lines, and its cure for that invents changes.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence

BOM = "\ufeff"
Span = tuple[int, int, int, int]
"""A range of old lines, and the range of new lines that takes its place."""


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def plain(text: str) -> str:
    """The text with no BOM and with LF line ends."""
    return text.removeprefix(BOM).replace("\r\n", "\n")


def usual_newline(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def line_changes(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int, str]]:
    """The `(start, end, text)` replacements that turn the old lines into the new."""
    return [(start, end, "".join(new[first:last])) for start, end, first, last in changed_spans(old, new)]


def changed_spans(old: Sequence[str], new: Sequence[str]) -> list[Span]:
    anchored: list[Span] = []
    start = first = 0
    for end, last in (*_anchors(old, new), (len(old), len(new))):
        anchored += _walk(old, new, start, end, first, last)
        start = end + 1
        first = last + 1
    # Anchors mislead where a unique line has moved past many repeated ones.
    return min(anchored, list(_walk(old, new, 0, len(old), 0, len(new))), key=_size)


def _size(spans: list[Span]) -> int:
    return sum(end - start + last - first for start, end, first, last in spans)


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that each side has exactly once (patience diff)."""
    in_old = Counter(old)
    in_new = Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places]
    tops: list[int] = []
    piles = []
    for _, place in pairs:
        pile = bisect_left(tops, place)
        tops[pile : pile + 1] = [place]
        piles.append(pile)
    run: list[tuple[int, int]] = []
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == len(tops) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _walk(old: Sequence[str], new: Sequence[str], start: int, end: int, first: int, last: int) -> Iterator[Span]:
    """Step through both ranges. At each difference, skip to the nearest line that they share."""
    while start < end and first < last and old[start] == new[first]:
        start = start + 1
        first = first + 1
    while start < end and first < last and old[end - 1] == new[last - 1]:
        end = end - 1
        last = last - 1
    while start < end or first < last:
        if start < end and first < last and old[start] == new[first]:
            start = start + 1
            first = first + 1
        else:
            old_at, new_at = _next_shared(old, new, start, end, first, last)
            yield start, old_at, first, new_at
            start = old_at
            first = new_at


def _next_shared(
    old: Sequence[str], new: Sequence[str], start: int, end: int, first: int, last: int
) -> tuple[int, int]:
    seen_old: dict[str, int] = {}
    seen_new: dict[str, int] = {}
    for step in range(max(end - start, last - first)):
        if start + step < end:
            line = old[start + step]
            if line in seen_new:
                return start + step, seen_new[line]
            seen_old.setdefault(line, start + step)
        if first + step < last:
            line = new[first + step]
            if line in seen_old:
                return seen_old[line], first + step
            seen_new.setdefault(line, first + step)
    return end, last
