"""A change as a proposer words it, and how it finds its place in the text."""

import re
from dataclasses import dataclass
from typing import Literal

from superqode_opt.artifacts.candidate import Candidate, Edit, Origin, line_changes, split_lines
from superqode_opt.core.text import one_line

Op = Literal["append", "insert_after", "replace", "delete"]
_BOM = "\ufeff"


class AnchorError(ValueError):
    """The change names a place that the text does not have, or has twice."""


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


def apply_change(candidate: Candidate, change: Change) -> Candidate:
    text = candidate.text
    added = change.text.replace("\r\n", "\n").rstrip("\n")

    def edit(first: int, last: int, new: str) -> Edit:
        return Edit(first, last, new, change.why, change.origin, change.example_of)

    if change.op == "append":
        end = len(split_lines(candidate.baseline))
        return candidate.plus([edit(end, end, (added + "\n").replace("\n", candidate.newline))])

    start, end = _locate(text, change)
    lines = split_lines(text)
    first, last = text.count("\n", 0, start), text.count("\n", 0, end) + 1
    head = text[text.rfind("\n", 0, start) + 1 : start]
    tail = "".join(lines[first:last])[len(head) + end - start :]
    newline = "\r\n" if lines[last - 1].endswith("\r\n") else "\n" if tail.endswith("\n") else candidate.newline
    if change.op == "insert_after":
        return candidate.revise(edit(last, last, (added + "\n").replace("\n", newline)))
    if change.op == "delete" or not added:
        rest = head + tail
        return candidate.revise(edit(first, last, rest if rest.strip() else ""))
    if not head.strip() and added[0] in " \t":
        head = ""  # The new text brings its own indentation.
    return candidate.revise(edit(first, last, head + added.replace("\n", newline) + tail))


def changes_between(shown: str, rewritten: str, why: str) -> list[Change]:
    """The changes that a whole rewrite makes, last first so that each leaves the others' lines in place."""
    old, new = ([line.rstrip("\r\n") + "\n" for line in split_lines(text)] for text in (shown, rewritten))
    changes = []
    for start, end, text in reversed(line_changes(old, new)):
        if start == len(old):
            changes.append(Change("append", text, why=why))
        elif start == end and start and old[start - 1].strip():
            changes.append(Change("insert_after", text, old[start - 1], why, line=start - 1))
        else:
            # An anchor needs words, so take in the neighbouring lines until it has some.
            while not "".join(old[start:end]).strip() and (start or end < len(old)):
                if start:
                    start, text = start - 1, old[start - 1] + text
                else:
                    end, text = end + 1, text + old[end]
            anchor = "".join(old[start:end])
            changes.append(Change("replace" if text.strip() else "delete", text, anchor, why, line=start))
    return changes


def _locate(text: str, change: Change) -> tuple[int, int]:
    words = change.anchor.split()
    if not words:
        raise AnchorError(f"{change.op} needs an anchor")
    pattern = re.compile(r"\s+".join(map(re.escape, words)))
    if change.line is not None and (match := pattern.search(text, len("".join(split_lines(text)[: change.line])))):
        return match.span()
    matches = list(pattern.finditer(text))
    if len(matches) > 1:
        matches = [match for match in matches if _fills_its_lines(text, *match.span())] or matches
    if len(matches) != 1:
        problem = f"occurs {len(matches)} times" if matches else "is not in the text"
        raise AnchorError(f'its anchor "{one_line(change.anchor, 60)}" {problem}')
    return matches[0].span()


def _fills_its_lines(text: str, start: int, end: int) -> bool:
    head = text[text.rfind("\n", 0, start) + 1 : start]
    return not head.lstrip(_BOM).strip() and not text[end:].partition("\n")[0].strip()
