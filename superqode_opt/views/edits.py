"""One edit as a reviewer reads it: where it is, the lines around it, and how far it is proved."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from math import inf
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Literal

from superqode_opt.core.text import listing, plural
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.skill.snapshot import File, split_lines

CONTEXT_LINES = 3


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: Literal[" ", "-", "+"]
    number: int | None
    """In the baseline, from 1."""
    text: str


def edit_lines(run: RunRecord, edit: EditRecord) -> list[DiffLine]:
    baseline = run.baseline_files.get(edit.file) if edit.beside else File(run.baseline_text)
    lines = split_lines(baseline.text if baseline else "")
    if edit.text == edit.removed:  # A binary file, or a run bit.
        return []

    def old(sign: Literal[" ", "-"], start: int, end: int) -> list[DiffLine]:
        return [DiffLine(sign, at + 1, lines[at].rstrip("\r\n")) for at in range(max(0, start), min(len(lines), end))]

    return [
        *old(" ", edit.start - CONTEXT_LINES, edit.start),
        *old("-", edit.start, edit.end),
        *(DiffLine("+", None, line.rstrip("\r\n")) for line in split_lines(edit.text)),
        *old(" ", edit.end, edit.end + CONTEXT_LINES),
    ]


def edits_by_file(run: RunRecord) -> list[list[tuple[EditRecord, list[DiffLine]]]]:
    """For each file, its edits. A line of context is shown once, and never where another edit has changed it."""
    files: list[list[tuple[EditRecord, list[DiffLine]]]] = []
    for _, group in groupby(run.edits, key=lambda edit: edit.file):
        edits = list(group)
        shown_up_to = 0
        files.append([])
        for edit, limit in zip(edits, (*(later.start for later in edits[1:]), inf), strict=True):
            lines = [
                line for line in edit_lines(run, edit) if line.sign != " " or shown_up_to < (line.number or 0) <= limit
            ]
            shown_up_to = max([edit.end, *(line.number or 0 for line in lines)])
            files[-1].append((edit, lines))
    return files


def place_of(run: RunRecord, edit: EditRecord) -> str:
    """Where an edit is, and whether it is code, which a reviewer must read as such."""
    place = f"line {edit.start + 1}" if edit.end > edit.start else f"after line {edit.start}"
    if run.kind == "descriptions":
        return f"the description of {PurePosixPath(path_of(run, edit)).parent.name}"
    if not edit.beside:
        return f"{edit.file}, {place}" if any(other.beside for other in run.edits) else place
    place = f"{edit.file}, {fate_of_file(run, edit) or place}"
    return f"{place} (CODE: read it before you adopt)" if edit.code else place


def fate_of_file(run: RunRecord, edit: EditRecord) -> str:
    """Empty where only some of its lines change."""
    before = run.baseline_files.get(edit.file)
    if edit.beside and (edit.removes_file or before is None):
        return "removed" if edit.removes_file else "new"
    if not (before and edit.whole):
        return ""
    if edit.whole.executable != before.executable:
        return "made executable" if edit.whole.executable else "no longer executable"
    return "binary, replaced" if edit.whole.binary and edit.whole.content != before.content else "replaced"


def path_of(run: RunRecord, edit: EditRecord) -> str:
    main = run.live_path or run.skill_name
    return normpath(PurePosixPath(main).parent / edit.file) if edit.beside else main


def reason_for(edit: EditRecord) -> str:
    if edit.example_of is not None:
        return f"Worked example from task {edit.example_of}, which no longer counts in the candidate's favour."
    return edit.why or "No reason was given."


Strength = Literal["proved", "weak", "unproved", "untested", "harmful", "redundant", "unvouched", "shorter"]
_LABELS: dict[Strength, str] = {
    "proved": "proved",
    "weak": "seen in the search only",
    "unproved": "no effect shown",
    "untested": "no evidence of its own",
    "harmful": "does harm",
    "redundant": "redundant",
    "unvouched": "changes untested text",
    "shorter": "tested with the whole",
}
_FEWEST_WORDS = 2


@dataclass(frozen=True)
class EditEvidence:
    strength: Strength
    finding: str
    tasks: tuple[str, ...]
    """Those that the finding counts, the clearest first."""
    cautions: tuple[str, ...]

    @property
    def label(self) -> str:
        return _LABELS[self.strength]

    @property
    def reassuring(self) -> bool:
        return self.strength in ("proved", "redundant", "shorter")

    def sentence(self, names: Mapping[str, str], most: int) -> str:
        """For a view that has no links."""
        listed = ", ".join(f'"{names.get(task_id, task_id)}"' for task_id in self.tasks[:most])
        more = f" and {len(self.tasks) - most:,} more" if len(self.tasks) > most else ""
        return " ".join((f"{self.finding}: {listed}{more}." if listed else f"{self.finding}.", *self.cautions))


def evidence_for(run: RunRecord, edit: EditRecord) -> EditEvidence:
    if broken := _broken_by(run, edit):
        helps = (f"It also helps {plural(len(edit.fixes), 'task')}.",) if edit.fixes else ()
        return EditEvidence("harmful", f"It breaks {plural(len(broken), 'task')}", broken, helps)
    if run.passages:
        return _of_a_cut(run, edit)
    if run.saving:
        return EditEvidence("shorter", "The saving was measured on all the edits together", (), ())
    strength, finding = _finding(edit)
    cautions = [repeated] if (repeated := _repeated(run, edit)) else []
    if edit.expected_phrases and edit.example_of is None:
        cautions.append(f"It spells out what a check looks for: {listing(list(map(repr, edit.expected_phrases)))}.")
    tasks = tuple(dict.fromkeys((*(trial.task for trial in edit.trials), *edit.fixes)))
    return EditEvidence(strength, finding, tasks, tuple(cautions))


def _finding(edit: EditRecord) -> tuple[Strength, str]:
    tried = f"{plural(edit.tested, 'task')} tried"
    if edit.fixes and edit.fresh:
        return "proved", f"Without it, {len(edit.fixes):,} of {tried} did worse on fresh samples"
    if edit.fixes and edit.tested:
        return "weak", f"Without it, {len(edit.fixes):,} of {tried} did worse"
    if edit.fixes:
        return "weak", "The budget did not stretch to fresh samples of it, but the search saw it improve"
    if edit.tested:
        return "unproved", f"It showed no gain of its own on the {tried} without it"
    return "untested", "It was not tested apart from the rest"


def _broken_by(run: RunRecord, edit: EditRecord) -> tuple[str, ...]:
    if len(run.edits) == 1:  # Older records name no guilty edit.
        return tuple(row.id for row in run.tasks if row.change == "broken")
    return edit.breaks


def _of_a_cut(run: RunRecord, edit: EditRecord) -> EditEvidence:
    """A shrink's edit claims no gain. What counts is whether any task would notice the loss of what it touches."""
    touched = [row for row in run.passages if row.file == edit.file and edit.start < row.lines[0] <= edit.end]
    if untested := [str(row.lines[0]) for row in touched if row.status == "untested"]:
        where = f"line{'s' if untested[1:] else ''} {listing(untested)}"
        return EditEvidence("unvouched", f"The gate cannot tell what is lost at {where}", (), ())
    if touched and all(row.status == "redundant" for row in touched):
        return EditEvidence("redundant", "The tasks do as well without it, or it is said twice", (), ())
    return EditEvidence("shorter", "It went through the gate with the other edits", (), ())


def _repeated(run: RunRecord, edit: EditRecord) -> str | None:
    """Whether it says what a line that stays, or an earlier edit, says already."""
    if edit.code or edit.example_of is not None:
        return None
    added = {words for line in split_lines(edit.text) if len(words := _words(line)) >= _FEWEST_WORDS}
    added -= set(map(_words, split_lines(edit.removed)))
    if not added:
        return None
    beside = [other for other in run.edits if other.file == edit.file]
    replaced = {at for other in beside for at in range(other.start, other.end)}
    for at, line in enumerate(split_lines(run.candidate.baseline.text_of(edit.edit.file))):
        if at not in replaced and _words(line) in added:
            return f"It repeats line {at + 1}."
    earlier = (other for other in run.edits if other.number < edit.number)
    twin = next((other for other in earlier if not added.isdisjoint(map(_words, split_lines(other.text)))), None)
    return f"It repeats edit {twin.number}." if twin else None


def _words(line: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", line.casefold()))
