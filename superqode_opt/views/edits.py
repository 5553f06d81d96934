"""A run's edits as a reviewer reads them: where each is, the lines around it, and how far it is proved."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from math import inf
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Literal, get_args

from superqode_opt.core.text import listing, one_line, plural, trim
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.rows import PassageRow
from superqode_opt.skill.passages import Status, is_firm
from superqode_opt.skill.snapshot import File, split_lines
from superqode_opt.views.blocks import Block, Blocks, Columns, Diff, Heading, Items, Quote, Text, tone_of
from superqode_opt.views.tasks import from_the_difference, task_names

_CONTEXT_LINES = 3
_FEWEST_WORDS = 2
_SAMPLE_CHARACTERS = 200
_REWRITE_CHARACTERS = 16_000

_Label = Literal[
    "proved",
    "seen in the search only",
    "no effect shown",
    "no evidence of its own",
    "does harm",
    "redundant",
    "changes untested text",
    "tested with the whole",
]


@dataclass(frozen=True, slots=True)
class DiffLine:
    sign: Literal[" ", "-", "+"]
    number: int
    """In the baseline, from 1. An added line has 0."""
    text: str


def _edit_lines(run: RunRecord, edit: EditRecord) -> list[DiffLine]:
    baseline = run.baseline_files.get(edit.file) if edit.beside else File(run.baseline_text)
    lines = split_lines(baseline.text if baseline else "")
    if edit.text == edit.removed:  # A binary file, or a run bit.
        return []

    def old(sign: Literal[" ", "-"], start: int, end: int) -> list[DiffLine]:
        return [DiffLine(sign, at + 1, lines[at].rstrip("\r\n")) for at in range(max(0, start), min(len(lines), end))]

    return [
        *old(" ", edit.start - _CONTEXT_LINES, edit.start),
        *old("-", edit.start, edit.end),
        *(DiffLine("+", 0, line.rstrip("\r\n")) for line in split_lines(edit.text)),
        *old(" ", edit.end, edit.end + _CONTEXT_LINES),
    ]


def edits_by_file(run: RunRecord) -> list[list[tuple[EditRecord, list[DiffLine]]]]:
    """For each file, its edits. A line of context is shown once, and never where another edit has changed it."""
    files: list[list[tuple[EditRecord, list[DiffLine]]]] = []
    for _, group in groupby(run.edits, key=lambda edit: edit.file):
        edits = list(group)
        shown_up_to = 0
        files.append([])
        for edit, later in zip_longest(edits, edits[1:]):
            limit = later.start if later else inf
            lines = []
            for line in _edit_lines(run, edit):
                if line.sign != " " or shown_up_to < line.number <= limit:
                    lines.append(line)
            shown_up_to = max([edit.end, *(line.number for line in lines)])
            files[-1].append((edit, lines))
    return files


def _place_of(run: RunRecord, edit: EditRecord) -> str:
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


@dataclass(frozen=True)
class EditEvidence:
    label: _Label
    finding: str
    tasks: tuple[str, ...] = ()
    """Those that the finding counts, the clearest first."""
    cautions: tuple[str, ...] = ()

    @property
    def reassuring(self) -> bool:
        return self.label in ("proved", "redundant", "tested with the whole")


def evidence_for(run: RunRecord, edit: EditRecord) -> EditEvidence:
    broken = edit.breaks
    if len(run.edits) == 1:  # Older records name no guilty edit.
        broken = tuple(row.id for row in run.tasks if row.change == "broken")
    if broken:
        helps = (f"It also helps {plural(len(edit.fixes), 'task')}.",) if edit.fixes else ()
        return EditEvidence("does harm", f"It breaks {plural(len(broken), 'task')}", broken, helps)
    if run.passages:
        return _of_a_cut(run, edit)
    if run.saving:
        return EditEvidence("tested with the whole", "The saving was measured on all the edits together")
    label, finding = _finding(edit)
    cautions = []
    if repeated := _repeated(run, edit):
        cautions.append(repeated)
    if edit.expected_phrases and edit.example_of is None:
        cautions.append(f"It spells out what a check looks for: {listing(list(map(repr, edit.expected_phrases)))}.")
    tasks = tuple(dict.fromkeys((*(trial.task for trial in edit.trials), *edit.fixes)))
    return EditEvidence(label, finding, tasks, tuple(cautions))


def _finding(edit: EditRecord) -> tuple[_Label, str]:
    tried = f"{plural(edit.tested, 'task')} tried"
    if edit.fixes and edit.fresh:
        return "proved", f"Without it, {len(edit.fixes):,} of {tried} did worse on fresh samples"
    if edit.fixes:
        return "seen in the search only", "It was not tested on fresh samples, but the search saw it improve"
    if edit.tested:
        return "no effect shown", f"It showed no gain of its own on the {tried} without it"
    return "no evidence of its own", "It was not tested apart from the rest"


def _of_a_cut(run: RunRecord, edit: EditRecord) -> EditEvidence:
    """A shrink's edit claims no gain. What counts is whether any task would notice the loss of what it touches."""
    touched = [row for row in run.passages if row.file == edit.file and edit.start < row.lines[0] <= edit.end]
    if untested := [str(row.lines[0]) for row in touched if row.status == "untested"]:
        where = f"line{'s' if untested[1:] else ''} {listing(untested)}"
        return EditEvidence("changes untested text", f"The gate cannot tell what is lost at {where}")
    if touched and all(row.status == "redundant" for row in touched):
        return EditEvidence("redundant", "The tasks do as well without it, or it is said twice")
    return EditEvidence("tested with the whole", "It went through the gate with the other edits")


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
    for other in run.edits[: edit.number - 1]:
        if not added.isdisjoint(map(_words, split_lines(other.text))):
            return f"It repeats edit {other.number}."
    return None


def _words(line: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", line.casefold()))


def diff_of(run: RunRecord) -> Diff:
    """That of a whole rewrite has no bounds, so it is cut."""
    return Diff(trim(run.diff, _REWRITE_CHARACTERS) if run.scores else run.diff)


def edits_view(run: RunRecord) -> Blocks:
    for edit in run.edits:
        yield from edit_view(run, edit)


def edit_view(run: RunRecord, edit: EditRecord) -> Blocks:
    if run.scores:  # A rewrite is one edit, which its diff shows best.
        yield diff_of(run)
        return
    title = f"Edit {edit.number} of {len(run.edits)}, {_place_of(run, edit)}, {edit.tokens:+d} tokens"
    yield Heading(title, "bad" if edit.code else "")
    yield Text(reason_for(edit), "Why")
    found = evidence_for(run, edit)
    finding = f"{found.label.capitalize()}. {found.finding}"
    if found.tasks:
        names = task_names(run.tasks)
        finding += ": " + listing([f'"{names.get(task_id, task_id)}"' for task_id in found.tasks], 3)
    yield Text(" ".join((f"{finding}.", *found.cautions)), "Evidence", "good" if found.reassuring else "doubtful")
    yield Diff("".join(f"{line.sign}{line.text}\n" for line in _edit_lines(run, edit)))
    yield from example(edit)


def example(edit: EditRecord) -> Blocks:
    """The clearest pair of replies without the edit and with it."""
    if not edit.trials:
        return
    pair = edit.trials[0]
    if pair.without.last_words == pair.with_it.last_words:
        yield Text(one_line(pair.without.reason, _SAMPLE_CHARACTERS), "Without this edit")
        yield Text("The replies are the same, so open a task to compare its files and steps.", tone="quiet")
        return
    old, new = from_the_difference(pair.without.last_words, pair.with_it.last_words, _SAMPLE_CHARACTERS)
    columns: list[list[Block]] = []
    for title, side, reply in (("Without this edit", pair.without, old), ("With it", pair.with_it, new)):
        quote = Quote(f"{title}: {side.status}", reply, tone_of(side.status))
        columns.append([quote, Text(one_line(side.reason, _SAMPLE_CHARACTERS), "Reason")])
    yield Columns(columns)


def untested_changes(passages: Sequence[PassageRow]) -> Blocks:
    """No task vouches for these changes of a shrink, so a person must read them. The firmest rules come first."""
    touched = [row for row in passages if row.status == "untested" and row.fate != "kept"]
    lines = []
    for row in sorted(touched, key=lambda row: not is_firm(row.text)):
        line = f"{row.place}, {row.fate}: {one_line(row.text)}"
        if row.new_text:
            line += f" (now: {one_line(row.new_text)})"
        lines.append(line)
    if lines:
        yield Text(f"No task vouches for {plural(len(lines), 'change')}. Read each:", tone="doubtful")
        yield Items(lines, most=30)


def shares(rows: Sequence[PassageRow]) -> list[tuple[Status, int, float]]:
    """For each status, its passages and its share of their tokens."""
    total = max(1, sum(row.tokens for row in rows))
    found = []
    for status in get_args(Status):
        tokens = [row.tokens for row in rows if row.status == status]
        found.append((status, len(tokens), sum(tokens) / total))
    return found


def runs_of(rows: Sequence[PassageRow]) -> list[list[PassageRow]]:
    """Neighbours that have one status and one fate, which a page folds."""
    return [list(run) for _, run in groupby(rows, key=lambda row: (row.file, row.status, row.fate))]
