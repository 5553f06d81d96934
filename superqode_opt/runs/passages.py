"""A skill's passages in a record: what each is worth, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.usage import estimate_tokens
from superqode_opt.search.shrinking.worth import Status, Worth
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.lines import plain
from superqode_opt.skill.passages import Passage
from superqode_opt.skill.skill import SKILL_FILE

Fate = Literal["kept", "cut", "reworded", "moved"]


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
    fate: Fate = "kept"
    new_text: str = ""
    """Where it is reworded."""

    @property
    def place(self) -> str:
        first, last = self.lines
        return f"{self.file}:{first}" + (f"-{last}" if last > first else "")


def passage_rows(worths: Mapping[Passage, Worth], candidate: Candidate | None = None) -> tuple[PassageRow, ...]:
    edits = candidate.edits if candidate else ()
    edit_at = {(edit.file, line): edit for edit in edits for line in range(edit.start, edit.end)}
    created = "".join(edit.text for edit in edits if edit.start == edit.end)
    rows = []
    for passage, worth in worths.items():
        edit, new_text = edit_at.get((passage.file, passage.start)), ""
        fate: Fate = "cut" if edit else "kept"
        if edit and plain(edit.text).strip():
            if (edit.start, edit.end) == (passage.start, passage.end):
                fate, new_text = "reworded", plain(edit.text).rstrip()
            elif passage.text.rstrip() in created:
                fate = "moved"
        place = passage.file or SKILL_FILE, (passage.start + 1, passage.end)
        text, tokens = plain(passage.text).rstrip(), estimate_tokens(passage.text)
        rows.append(PassageRow(*place, worth.status, worth.tasks, worth.why, text, tokens, fate, new_text))
    return tuple(rows)
