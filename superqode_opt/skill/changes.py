"""A change as a proposer words it, and how it finds its place in the text without joining the Markdown beside it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.text import one_line
from superqode_opt.skill.candidate import Candidate, Edit, Origin
from superqode_opt.skill.diff import changed_spans
from superqode_opt.skill.snapshot import BOM, MAIN, plain, split_lines

Op = Literal["append", "insert_after", "replace", "delete", "create"]
_Splice = tuple[int, int, str]
"""A range of the text's lines, and what takes its place."""
_MARKER = re.compile(r"[ \t]*(?:[-*+>]|\d+[.)]|#+)[ \t]+")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_CHANGES = 100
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


class AnchorError(ValueError):
    """The change cannot be made: mostly, it names a place that the text does not have, or has twice."""


@dataclass(frozen=True, slots=True)
class Change:
    op: Op
    text: str = ""
    anchor: str = ""
    why: str = ""
    origin: Origin = "proposer"
    example_of: str | None = None
    line: int | None = None
    """Where the anchor starts, for a change that came from a diff. It settles a repeated anchor."""
    file: str = MAIN


def apply_change(candidate: Candidate, change: Change, *, markdown: bool = False) -> Candidate:
    if _SURROGATE.search(change.text):
        raise AnchorError("its text is not valid Unicode")
    if change.line is None and change.op in ("append", "insert_after", "create") and not change.text.strip():
        raise AnchorError(f"{change.op} needs a text")
    exists = candidate.snapshot.file(change.file) is not None
    if exists and change.op == "create":
        raise AnchorError("that file exists already")
    if not exists and change.op != "create":
        raise AnchorError(f"there is no file {change.file}")
    if change.line is None and change.op in ("append", "create"):
        return _appended(candidate, change, markdown=markdown)
    return _spliced(candidate, change, markdown=markdown)


def _appended(candidate: Candidate, change: Change, *, markdown: bool) -> Candidate:
    original = split_lines(candidate.baseline.text_of(change.file))
    added = _added(change)
    if markdown:  # It must sit well after the baseline's last line too, since the edits between may be taken out.
        added = _spaced(original, _spaced(split_lines(candidate.snapshot.text_of(change.file)), added))
    text = f"{added}\n".replace("\n", candidate.newline(change.file))
    return candidate.plus([_edit(change, len(original), len(original), text)])


def _spliced(candidate: Candidate, change: Change, *, markdown: bool) -> Candidate:
    newline = candidate.newline(change.file)
    text = candidate.snapshot.text_of(change.file)
    lines = split_lines(text.removeprefix(BOM))
    splice = _at_its_line(lines, change, newline) or _at_its_anchor(lines, change, newline, markdown=markdown)
    if text.startswith(BOM):
        splice = _behind_bom(lines, *splice)
    edit = _edit(change, *splice)
    if change.line is None and edit.start == edit.end and any(edit.key == other.key for other in candidate.edits):
        return candidate
    revised = candidate.revise(edit)
    # An edit names one task. Folding two examples into one would let the other task count in the candidate's favour.
    folded_example = any(new.example_of is not None for new in set(revised.edits) - set(candidate.edits))
    if folded_example and candidate.examples - revised.examples:
        raise AnchorError("it would join two worked examples")
    return revised


def changes_between(shown: str, rewritten: str, why: str) -> list[Change]:
    """The changes that a whole rewrite makes, last first so that each leaves the others' lines in place."""
    old = _bare_lines(shown)
    new = _bare_lines(rewritten)
    spans = changed_spans(old, new)
    if len(spans) > _MOST_CHANGES:  # Each change takes a pass over the text, and nobody reviews so many one by one.
        spans = [(spans[0][0], spans[-1][1], spans[0][2], spans[-1][3])]
    changes = []
    for start, end, first, last in reversed(spans):
        text = "".join(new[first:last])
        if start == len(old):
            changes.append(Change("append", text, why=why, line=start))
        elif start == end and start:
            changes.append(Change("insert_after", text, old[start - 1], why, line=start - 1))
        else:
            changes.append(Change("replace" if text else "delete", text, "".join(old[start:end]), why, line=start))
    return changes


def _edit(change: Change, first: int, last: int, text: str) -> Edit:
    return Edit(first, last, text, change.why, change.origin, change.example_of, change.file)


def _added(change: Change) -> str:
    return "" if change.op == "delete" else plain(change.text).rstrip("\n")


def _bare_lines(text: str) -> list[str]:
    return [line.rstrip("\r\n") + "\n" for line in split_lines(text.removeprefix(BOM))]


def _line_end(line: str) -> str:
    for ending in ("\r\n", "\n"):
        if line.endswith(ending):
            return ending
    return ""


def _behind_bom(lines: list[str], first: int, last: int, text: str) -> _Splice:
    """Keep the BOM at the very start. It is stored with the first line, so that line joins the splice."""
    if first:
        return (first, last, text)
    if not last or not text:
        following = lines[last : last + 1]
        last = last + len(following)
        text = text + "".join(following)
    return (0, max(last, 1), BOM + text)


def _at_its_line(lines: list[str], change: Change, newline: str) -> _Splice | None:
    """A change from a diff is whole lines, so its blank lines and indentation are taken as they are."""
    if change.line is None:
        return None
    anchor = _bare_lines(change.anchor)
    first = len(lines) if change.op == "append" else change.line
    last = first + len(anchor)
    if last > len(lines) or _bare_lines("".join(lines[first:last])) != anchor:
        return None
    ending = _line_end(lines[last - 1]) if anchor else newline
    text = "" if change.op == "delete" else "".join(_bare_lines(change.text)).replace("\n", ending or newline)
    if change.op == "insert_after":
        return (last, last, text)
    if not ending and text.rpartition("\n")[0].rpartition("\n")[2].strip():
        text = text.removesuffix(newline)  # The file had no last line end.
    return (first, last, text)


def _at_its_anchor(lines: list[str], change: Change, newline: str, *, markdown: bool) -> _Splice:
    text = "".join(lines)
    added = _added(change)
    start, end = _locate(text, change.anchor, after=len("".join(lines[: change.line or 0])))
    first = text.count("\n", 0, start)
    last = text.count("\n", 0, end) + 1
    head = text[text.rfind("\n", 0, start) + 1 : start]
    tail = "".join(lines[first:last])[len(head) + end - start :]
    newline = _line_end(tail) or newline
    if change.op == "insert_after":
        if markdown:
            last = _end_of_block(lines, last, added)
            added = _spaced(lines[:last], added, lines[last:])
        return (last, last, (added + "\n").replace("\n", newline))
    only_lead = not head.strip() or _MARKER.fullmatch(head)
    if not added:
        return (first, last, "" if only_lead and not tail.strip() else head + tail)
    if _MARKER.fullmatch(head) and _MARKER.match(added):
        head = head[: len(head) - len(head.lstrip())]  # The new text brings its own bullet.
    if not head.strip() and added[0] in " \t":
        head = ""  # And its own indentation.
    return (first, last, head + added.replace("\n", newline) + tail)


def _locate(text: str, anchor: str, after: int) -> tuple[int, int]:
    """Where the anchor is, however it is spaced. Of several places, one that fills its lines wins."""
    words = r"\s+".join(map(re.escape, anchor.removeprefix(BOM).split()))
    if not words:
        raise AnchorError("it needs an anchor")
    spans = [match.span() for match in re.finditer(words, text)]
    if after and (later := [span for span in spans if span[0] >= after]):
        return later[0]
    if len(spans) > 1:
        spans = [match.span(1) for match in re.finditer(rf"(?m)^[ \t]*({words})[ \t\r]*$", text)] or spans
    if len(spans) != 1:
        problem = f"occurs {len(spans)} times" if spans else "is not in the text"
        raise AnchorError(f'its anchor "{one_line(anchor, 60)}" {problem}')
    return spans[0]


def _end_of_block(lines: Sequence[str], at: int, added: str) -> int:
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


def _spaced(above: Sequence[str], added: str, below: Sequence[str] = ()) -> str:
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
