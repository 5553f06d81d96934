"""The sentences about tokens and passages that every view shares."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from statistics import median
from typing import TYPE_CHECKING, Protocol, get_args

from superqode_opt.core.text import format_score, listing, one_line, plural
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.passages import Passage, Status, is_firm
from superqode_opt.skill.skill import SKILL_FILE

if TYPE_CHECKING:
    from superqode_opt.gate.comparison import Comparison
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.runs.results import Totals
    from superqode_opt.runs.rows import PassageRow


class Counted(Protocol):
    @property
    def tokens_before(self) -> int | None: ...
    @property
    def tokens_after(self) -> int | None: ...
    @property
    def tokens_counted(self) -> str: ...


def saving(result: Counted) -> str:
    before = result.tokens_before or 1
    after = result.tokens_after or 0
    return f"It saves about {plural(before - after, 'token')} on each use ({1 - after / before:.0%})."


def tokens(result: Counted) -> str:
    counts = f"about {result.tokens_before:,} before and {result.tokens_after:,} after"
    return f"Tokens on each use: {counts}. {result.tokens_counted}"


def counted(count: TokenCount, comparison: "Comparison | None" = None) -> str:
    """The estimate's method and, where a rollout is one call that the server counts, what the server says."""
    cards = (comparison.baseline.samples, comparison.candidate.samples) if comparison else ({}, {})
    pairs = ((cards[0][task_id][0].usage, samples[0].usage) for task_id, samples in cards[1].items())
    changes = [
        new.input_tokens - old.input_tokens
        for old, new in pairs
        if all(each.calls == 1 and each.input_tokens and not each.estimated_calls for each in (old, new))
    ]
    own = f" The model's own count of its input changed by {median(changes):+,.0f}." if any(changes) else ""
    return f"They are counted from {count.method}.{own}"


def summary(result: Counted, held_in: "Totals | None", held_out: "Totals | None") -> str:
    """For a shorter candidate that passed the gate."""
    went = ", and ".join(
        f"{split} tasks went from {format_score(totals.baseline_score)} to {format_score(totals.best_score)} passed"
        for split, totals in (("held-in", held_in), ("held-out", held_out))
        if totals
    )
    return f"{saving(result)} With it, {went}."


def nothing_to_cut(run: "RunRecord") -> str:
    untested = sum(row.status == "untested" for row in run.passages)
    kept = f" It has {plural(untested, 'untested passage')}." if untested else ""
    return f"Nothing could be cut from its {run.tokens_before:,} tokens.{kept}"


def dropped_untested(passages: Sequence[Passage]) -> tuple[str, ...]:
    """A warning, if there are any."""
    named = [f'"{one_line(each.text, 80)}" ({each.file or SKILL_FILE}:{each.start + 1})' for each in passages]
    dropped = f"The change drops {plural(len(named), 'passage')} that no task's check states"
    return (f"{dropped}, so what is lost may go unnoticed: {listing(named, 5)}.",) if named else ()


def shares(rows: Sequence["PassageRow"]) -> list[tuple[Status, int, float]]:
    """For each status, its passages and its share of their tokens."""
    counts = Counter(row.status for row in rows)
    total = max(1, sum(row.tokens for row in rows))
    return [
        (status, counts[status], sum(row.tokens for row in rows if row.status == status) / total)
        for status in get_args(Status)
    ]


def overview(rows: Sequence["PassageRow"]) -> str:
    parts = (f"{count:,} {status} ({share:.0%})" for status, count, share in shares(rows))
    return f"Passages, with their share of the text: {', '.join(parts)}."


def evidence(row: "PassageRow") -> str:
    return f"{row.why} Tasks: {listing(row.tasks, 4)}." if row.tasks else row.why


def runs_of(rows: Sequence["PassageRow"]) -> list[list["PassageRow"]]:
    """Neighbours that have one status and one fate."""
    return [list(run) for _, run in groupby(rows, key=lambda row: (row.file, row.status, row.fate))]


def touched_untested(rows: Sequence["PassageRow"]) -> list["PassageRow"]:
    """No task vouches for these changes, so a person must read them. The firmest rules come first."""
    touched = (row for row in rows if row.status == "untested" and row.fate != "kept")
    return sorted(touched, key=lambda row: not is_firm(row.text))
