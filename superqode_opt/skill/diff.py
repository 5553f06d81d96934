"""Which lines differ between two texts, in near-linear time, and unified diffs that `git apply` and `patch` take.

difflib takes quadratic time or worse on repeated lines, and its cure for that invents changes.
"""

import hashlib
import posixpath
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from superqode_opt.core.text import printable
from superqode_opt.skill.snapshot import MAIN, File, Snapshot, split_lines

_CONTEXT = 3
Span = tuple[int, int, int, int]
"""A range of old lines, and the range of new lines that takes its place."""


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
        start += 1
        first += 1
    while start < end and first < last and old[end - 1] == new[last - 1]:
        end -= 1
        last -= 1
    while start < end or first < last:
        if start < end and first < last and old[start] == new[first]:
            start += 1
            first += 1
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


@dataclass(frozen=True)
class FileChange:
    """A side is None where the file is absent. The paths differ where it was renamed."""

    old_path: str
    old: File | None
    new_path: str
    new: File | None

    @property
    def lines(self) -> tuple[list[str], list[str]]:
        return split_lines(self.old.text if self.old else ""), split_lines(self.new.text if self.new else "")


def file_changes(old: Snapshot, new: Snapshot) -> list[FileChange]:
    """A new file with the contents of one that is gone was renamed."""
    paths = old.changed_paths(new)
    gone = {old.files[path].content: path for path in paths if new.file(path) is None}
    sources = {path: gone.pop(new.files[path].content, path) for path in paths if old.file(path) is None}
    moved = {source for path, source in sources.items() if source != path}
    changes = []
    for path in paths:
        if path not in moved:
            source = sources.get(path, path)
            changes.append(FileChange(source, old.file(source), path, new.file(path)))
    return changes


def snapshot_diff(old: Snapshot, new: Snapshot, main_name: str) -> str:
    """The other files are named from the main file's folder."""

    def name(path: str) -> str:
        if path == MAIN:
            return _shown(main_name)
        return _shown(posixpath.normpath(posixpath.join(posixpath.dirname(main_name), path)))

    changes = file_changes(old, new)
    if [change.new_path for change in changes] in ([], [MAIN]):
        return unified_diff(old.text, new.text, main_name)
    return "".join(_git_diff(change, name(change.old_path), name(change.new_path)) for change in changes)


def _git_diff(change: FileChange, old_name: str, new_name: str) -> str:
    old_mode = _mode(change.old)
    new_mode = _mode(change.new)
    header = f"diff --git a/{old_name} b/{new_name}\n"
    if change.old is None:
        header += f"new file mode {new_mode}\n"
    elif change.new is None:
        header += f"deleted file mode {old_mode}\n"
    elif old_mode != new_mode:
        header += f"old mode {old_mode}\nnew mode {new_mode}\n"
    if old_name != new_name:
        header += f"rename from {old_name}\nrename to {new_name}\n"
    source = f"a/{old_name}" if change.old else "/dev/null"
    target = f"b/{new_name}" if change.new else "/dev/null"
    if any(file and file.binary for file in (change.old, change.new)):
        same = change.old and change.new and change.old.content == change.new.content
        index = f"index {_blob(change.old)}..{_blob(change.new)}\n"
        if same:
            return header
        return f"{header}{index}Binary files {source} and {target} differ\n"
    return header + _lines_diff(*change.lines, source, target)


def _mode(file: File | None) -> str:
    return "100755" if file and file.executable else "100644"


def _blob(file: File | None) -> str:
    """The start of git's name for the contents."""
    return hashlib.sha1(b"blob %d\0%b" % (file.size, file.data)).hexdigest()[:7] if file else "0" * 7


def unified_diff(old: str, new: str, name: str) -> str:
    """Empty where the texts are equal."""
    return _lines_diff(split_lines(old), split_lines(new), f"a/{_shown(name)}", f"b/{_shown(name)}")


def _shown(name: str) -> str:
    return printable(name).replace("\n", " ").replace("\t", " ")


def _lines_diff(before: list[str], after: list[str], source: str, target: str) -> str:
    groups: list[list[Span]] = []
    for span in changed_spans(before, after):
        if groups and span[0] - groups[-1][-1][1] <= 2 * _CONTEXT:
            groups[-1].append(span)
        else:
            groups.append([span])
    if not groups:
        return ""
    lines = [f"--- {_ended(source)}\n", f"+++ {_ended(target)}\n"]
    for group in groups:
        for line in _hunk(before, after, group):
            lines.append(line)
            if not line.endswith("\n"):
                lines.append("\n\\ No newline at end of file\n")
    return "".join(lines)


def _ended(name: str) -> str:
    """git ends a name that has a space with a tab."""
    return f"{name}\t" if " " in name else name


def _hunk(old: list[str], new: list[str], spans: list[Span]) -> Iterator[str]:
    lead = min(_CONTEXT, spans[0][0])
    trail = min(_CONTEXT, len(old) - spans[-1][1])
    at = spans[0][0] - lead
    yield f"@@ -{_range(at, spans[-1][1] + trail)} +{_range(spans[0][2] - lead, spans[-1][3] + trail)} @@\n"
    for start, end, first, last in spans:
        yield from (" " + line for line in old[at:start])
        yield from ("-" + line for line in old[start:end])
        yield from ("+" + line for line in new[first:last])
        at = end
    yield from (" " + line for line in old[at : at + trail])


def _range(start: int, end: int) -> str:
    return f"{start + 1},{end - start}" if end > start else f"{start},0"
