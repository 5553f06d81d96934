"""A skill's passages in a record: what each is worth, and what became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from superqode_opt.core.usage import estimate_tokens
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import Passage, Status, Worth
from superqode_opt.skill.skill import SKILL_FILE
from superqode_opt.skill.snapshot import plain

PassageFate = Literal["kept", "cut", "reworded", "moved"]


@dataclass(frozen=True)
class PassageRow:
    file: str
    lines: tuple[int, int]
    """The first and the last, counted from 1 in the baseline."""
    status: Status
    tasks: tuple[str, ...]
    why: str
    text: str
    tokens: int
    fate: PassageFate = "kept"
    new_text: str = ""
    """Where it is reworded."""

    @property
    def place(self) -> str:
        first, last = self.lines
        return f"{self.file}:{first}" + (f"-{last}" if last > first else "")


def passage_rows(worths: Mapping[Passage, Worth]) -> tuple[PassageRow, ...]:
    return tuple(
        PassageRow(
            file=passage.file or SKILL_FILE,
            lines=(passage.start + 1, passage.end),
            status=worth.status,
            tasks=worth.tasks,
            why=worth.why,
            text=plain(passage.text).rstrip(),
            tokens=estimate_tokens(passage.text),
        )
        for passage, worth in worths.items()
    )


def with_fates(rows: Sequence[PassageRow], candidate: Candidate) -> tuple[PassageRow, ...]:
    """The rows, each with what this candidate does to it."""
    edit_at = {}
    for edit in candidate.edits:
        for line in range(edit.start + 1, edit.end + 1):
            edit_at[edit.file or SKILL_FILE, line] = edit
    added = plain("".join(edit.text for edit in candidate.edits if edit.start == edit.end))
    return tuple(_with_fate(row, edit_at.get((row.file, row.lines[0])), added) for row in rows)


def _with_fate(row: PassageRow, edit: Edit | None, added: str) -> PassageRow:
    if edit is None:
        return replace(row, fate="kept", new_text="")
    new_text = plain(edit.text).rstrip()
    if new_text and (edit.start + 1, edit.end) == row.lines:
        return replace(row, fate="reworded", new_text=new_text)
    return replace(row, fate="moved" if new_text and row.text in added else "cut", new_text="")
