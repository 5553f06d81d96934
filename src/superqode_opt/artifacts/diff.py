"""Unified diffs that `git apply` and `patch` take."""

from collections.abc import Iterator

from superqode_opt.artifacts.lines import Span, changed_spans, split_lines
from superqode_opt.core.text import printable


def unified_diff(old: str, new: str, name: str, context: int = 3) -> str:
    """Empty where the texts are equal."""
    before, after = split_lines(old), split_lines(new)
    groups: list[list[Span]] = []
    for span in changed_spans(before, after):
        if groups and span[0] - groups[-1][-1][1] <= 2 * context:
            groups[-1].append(span)
        else:
            groups.append([span])
    if not groups:
        return ""
    name = printable(name).replace("\n", " ").replace("\t", " ")
    name += "\t" if " " in name else ""  # As git marks the end of such a name.
    lines = (line for group in groups for line in _hunk(before, after, group, context))
    body = "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
    return f"--- a/{name}\n+++ b/{name}\n{body}"


def _hunk(old: list[str], new: list[str], spans: list[Span], context: int) -> Iterator[str]:
    lead, trail = min(context, spans[0][0]), min(context, len(old) - spans[-1][1])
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
