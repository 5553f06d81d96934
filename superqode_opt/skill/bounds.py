"""How far a candidate may stray from its baseline. These checks need no model."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from superqode_opt.core.text import flag_of, listing, one_line, plural
from superqode_opt.skill.diff import changed_spans, file_changes
from superqode_opt.skill.document import (
    MAX_DESCRIPTION,
    has_angle_bracket,
    keep_regions,
    read_frontmatter,
    split_frontmatter,
    without_entries,
)
from superqode_opt.skill.links import broken_links
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import BOM, MAIN, Snapshot, plain, split_lines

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
    """The baseline's, of the main file or of all, whichever lost the larger share. Blank lines do not count."""


@dataclass(frozen=True)
class Violation:
    rule: str
    """A field of `Bounds`, or "frontmatter", "keep", "link" or "empty"."""
    message: str


def measure(baseline: Snapshot, candidate: Snapshot) -> ChangeSize:
    """Over all the files. A change with no lines to show, such as a rename, is one hunk."""
    head, body = split_frontmatter(baseline.text)
    hunks = 0
    changed = 0
    removed: Counter[str] = Counter()
    for change in file_changes(baseline, candidate):
        old, new = change.lines
        spans = changed_spans(old, new)
        hunks += max(1, len(spans))
        start_of_body = head.count("\n") if change.old_path == MAIN else 0
        for start, end, first, last in spans:
            changed += end - start + last - first
            removed[change.old_path] += _filled(old[max(start, start_of_body) : end])
    body_lines = _filled(split_lines(body))
    losses = [(removed[MAIN], body_lines)]
    if removed.keys() - {MAIN}:
        others = sum(_filled(split_lines(file.text)) for file in baseline.files.values())
        losses.append((removed.total(), body_lines + others))
    worst = max(losses, key=lambda loss: (loss[0] > ALWAYS_REMOVABLE_LINES, loss[0] / max(1, loss[1])))
    return ChangeSize(hunks, changed, _bytes(candidate) - _bytes(baseline), _bytes(candidate), *worst)


def _filled(lines: list[str]) -> int:
    return sum(bool(line.strip()) for line in lines)


def _bytes(snapshot: Snapshot) -> int:
    own = (file.size for path, file in snapshot.files.items() if not path.startswith("../"))
    return len(snapshot.text.encode()) + sum(own)


def check_bounds(
    baseline: Snapshot, candidate: Snapshot, bounds: Bounds, *, editable_description: bool = False
) -> tuple[Violation, ...]:
    """Every rule that the candidate breaks. A fault or size that the baseline had breaks none."""
    found = tuple(_violations(baseline, candidate, bounds, editable_description))
    cause = _resaved(baseline.text, candidate.text)
    if not found or cause is None:
        return found
    old, new = (side.with_text(plain(side.text)) for side in (baseline, candidate))
    real = {each.rule for each in _violations(old, new, bounds, editable_description)}
    return tuple(each if each.rule in real else replace(each, message=f"{cause} {each.message}") for each in found)


def _violations(old: Snapshot, new: Snapshot, bounds: Bounds, editable_description: bool) -> Iterator[Violation]:
    if split_frontmatter(old.text)[1].strip() and not split_frontmatter(new.text)[1].strip():
        yield Violation("empty", "The candidate has no body. Keep the skill's instructions.")
    yield from lasting_violations(old, new, editable_description)
    yield from _size_violations(measure(old, new), bounds)


def lasting_violations(old: Snapshot, new: Snapshot, editable_description: bool = False) -> Iterator[Violation]:
    """Of the rules that hold for a change of any size."""
    old_head = split_frontmatter(old.text)[0]
    new_head = split_frontmatter(new.text)[0]
    if problem := _frontmatter_problem(old_head, new_head, editable_description):
        yield Violation("frontmatter", problem)
    for change in file_changes(old, new):
        if region := _lost_region(old.text_of(change.old_path), new.text_of(change.new_path)):
            yield Violation("keep", f"Text between skillopt:keep markers changed. Restore it: {one_line(region, 80)}")
    if broken := broken_links(old, new):
        yield Violation("link", f"The candidate points to {listing(broken)}, which its folder lacks. Mend the link.")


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
    if without_entries(old, "description") != without_entries(new, "description"):
        return "The frontmatter changed outside its description. Restore the rest byte for byte."
    before = read_frontmatter(old)
    after = read_frontmatter(new)
    if after.problem and not before.problem:
        return "The description is not valid YAML. Put it in quotes."
    if before.description and not after.description:
        return "The description is empty. Say what the skill does and when to use it."
    if has_angle_bracket(after.description) and not has_angle_bracket(before.description):
        return "The description has < or >, which Claude's upload refuses. Say it without them."
    if len(after.description) > max(MAX_DESCRIPTION, len(before.description)):
        return f"The description has {len(after.description):,} characters. Agents take {MAX_DESCRIPTION:,} at most."
    return None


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
    old, new = map(_saved_with, (baseline, candidate))
    if old == new:
        return None
    return f"The candidate was saved with {new}, and the baseline with {old}: save it as the baseline is."


def _saved_with(text: str) -> str:
    ends = " and ".join(name for name, end in (("CRLF", r"\r\n"), ("LF", r"(?<!\r)\n")) if re.search(end, text))
    return f"{ends or 'no'} line ends" + (" and a BOM" if text.startswith(BOM) else "")
