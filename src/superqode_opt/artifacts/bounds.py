"""How far a candidate may stray from its baseline. These checks need no model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from superqode_opt.artifacts.diff import unified_diff
from superqode_opt.artifacts.document import (
    MAX_DESCRIPTION,
    find_entry,
    keep_regions,
    read_frontmatter,
    split_frontmatter,
)
from superqode_opt.artifacts.lines import BOM, plain, split_lines, usual_newline
from superqode_opt.artifacts.options import Bounds
from superqode_opt.core.command_line import flag_of
from superqode_opt.core.text import one_line, plural

ALWAYS_REMOVABLE_LINES = 5


@dataclass(frozen=True)
class ChangeSize:
    hunks: int
    changed_lines: int
    """Lines added plus lines removed, as git counts them: a reworded line is two."""
    growth: int
    bytes: int
    removed_body_lines: int
    body_lines: int
    """The baseline's. Here and in `removed_body_lines`, blank lines do not count."""


@dataclass(frozen=True)
class Violation:
    rule: str
    """A field of `Bounds`, or "frontmatter", "keep" or "empty"."""
    message: str


def measure(baseline: str, candidate: str) -> ChangeSize:
    from unidiff.patch import PatchSet

    hunks = [hunk for file in PatchSet(unified_diff(baseline, candidate, "text", context=0)) for hunk in file]
    head, body = split_frontmatter(baseline)
    head_lines, size = head.count("\n"), len(candidate.encode())
    removed = (line for hunk in hunks for line in hunk if line.is_removed and line.value.strip())
    return ChangeSize(
        hunks=len(hunks),
        changed_lines=sum(hunk.source_length + hunk.target_length for hunk in hunks),
        growth=size - len(baseline.encode()),
        bytes=size,
        removed_body_lines=sum((line.source_line_no or 0) > head_lines for line in removed),
        body_lines=sum(bool(line.strip()) for line in split_lines(body)),
    )


def check_bounds(
    baseline: str, candidate: str, bounds: Bounds, *, editable_description: bool = False
) -> tuple[Violation, ...]:
    """Every rule that the candidate breaks. A fault or size that the baseline had breaks none."""
    found = tuple(_violations(baseline, candidate, bounds, editable_description))
    cause = _resaved(baseline, candidate) if found else None
    if cause is None:
        return found
    real = {each.rule for each in _violations(plain(baseline), plain(candidate), bounds, editable_description)}
    return tuple(each if each.rule in real else replace(each, message=f"{cause} {each.message}") for each in found)


def _violations(baseline: str, candidate: str, bounds: Bounds, editable_description: bool) -> Iterator[Violation]:
    (old_head, old_body), (new_head, new_body) = split_frontmatter(baseline), split_frontmatter(candidate)
    if old_body.strip() and not new_body.strip():
        yield Violation("empty", "The candidate has no body. Keep the skill's instructions.")
    if problem := _frontmatter_problem(old_head, new_head, editable_description):
        yield Violation("frontmatter", problem)
    if region := _lost_region(baseline, candidate):
        yield Violation("keep", f"Text between skillopt:keep markers changed. Restore it: {one_line(region, 80)}")
    yield from _size_violations(measure(baseline, candidate), bounds)


def _size_violations(size: ChangeSize, bounds: Bounds) -> Iterator[Violation]:
    def over(rule: str, fact: str) -> Violation:
        return Violation(
            rule, f"The candidate {fact}; the limit is {getattr(bounds, rule):,}. {flag_of(rule)} raises it."
        )

    if size.hunks > bounds.max_edits:
        yield over("max_edits", f"has {plural(size.hunks, 'hunk')}")
    if size.changed_lines > bounds.max_changed_lines:
        yield over("max_changed_lines", f"adds or removes {plural(size.changed_lines, 'line')}")
    if size.growth > bounds.max_growth:
        yield over("max_growth", f"grows by {plural(size.growth, 'byte')}")
    if size.bytes > bounds.max_bytes >= size.bytes - size.growth:
        yield over("max_bytes", f"is {plural(size.bytes, 'byte')}")
    if size.removed_body_lines > max(ALWAYS_REMOVABLE_LINES, bounds.max_removed_share * size.body_lines):
        fact = f"removes or rewrites {size.removed_body_lines:,} of the body's {size.body_lines:,} lines"
        yield over("max_removed_share", f"{fact}, a share of {size.removed_body_lines / size.body_lines:.2f}")


def _frontmatter_problem(old: str, new: str, editable_description: bool) -> str | None:
    if not old.endswith("\n"):
        new = new.rstrip("\r\n")  # A file that ended with its frontmatter needs a line end before any body.
    if old == new:
        return None
    if not editable_description:
        return "The frontmatter changed. Restore it byte for byte."
    if _without_description(old) != _without_description(new):
        return "The frontmatter changed outside its description. Restore the rest byte for byte."
    before, after = read_frontmatter(old), read_frontmatter(new)
    if after.problem and not before.problem:
        return "The description is not valid YAML. Put it in quotes."
    if before.description and not after.description:
        return "The description is empty. Say what the skill does and when to use it."
    if len(after.description) > max(MAX_DESCRIPTION, len(before.description)):
        return f"The description has {len(after.description):,} characters. Agents take {MAX_DESCRIPTION:,} at most."
    return None


def _without_description(head: str) -> str:
    entry = find_entry(head, "description")
    return head[: entry.start()] + head[entry.end() :] if entry else head


def _lost_region(baseline: str, candidate: str) -> str | None:
    at = 0
    for region in keep_regions(baseline):
        found = candidate.find(region, at)
        if found < 0:
            return region
        at = found + len(region)
    return None


def _resaved(baseline: str, candidate: str) -> str | None:
    """What an editor changed on saving, which a person cannot see in the text."""
    old, new = _line_ends(baseline), _line_ends(candidate)
    causes = []
    if old and new and old != new:
        causes.append(f"with {new} line ends where the baseline has {old}")
    if baseline.startswith(BOM) != candidate.startswith(BOM):
        causes.append(
            "with a BOM that the baseline lacks" if candidate.startswith(BOM) else "without the baseline's BOM"
        )
    return f"The candidate was saved {', and '.join(causes)}: save it as the baseline is." if causes else None


def _line_ends(text: str) -> str:
    if 0 < text.count("\r\n") < text.count("\n"):
        return "mixed"
    return "" if "\n" not in text else "CRLF" if usual_newline(text) == "\r\n" else "LF"
