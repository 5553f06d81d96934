"""How far each edit is proved, so that one with no evidence never looks like one that has some."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from superqode_opt.core.text import listing, plural
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.skill.lines import split_lines
from superqode_opt.views import wording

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
class Evidence:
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


def evidence_for(run: RunRecord, edit: EditRecord) -> Evidence:
    if broken := _broken_by(run, edit):
        helps = (f"It also helps {plural(len(edit.fixes), 'task')}.",) if edit.fixes else ()
        return Evidence("harmful", f"It breaks {plural(len(broken), 'task')}", broken, helps)
    if run.passages:
        return _of_a_cut(run, edit)
    if run.saving:
        return Evidence("shorter", "The saving was measured on all the edits together", (), ())
    tried = f"{plural(edit.tested, 'task')} tried"
    strength: Strength
    if edit.fixes and edit.fresh:
        strength, finding = "proved", f"Without it, {len(edit.fixes):,} of {tried} did worse on fresh samples"
    elif edit.fixes and edit.tested:
        strength, finding = "weak", f"Without it, {len(edit.fixes):,} of {tried} did worse"
    elif edit.fixes:
        strength, finding = "weak", "The budget did not stretch to leaving it out, but adding it improved"
    elif edit.fresh:
        strength, finding = "unproved", f"No gain of its own held on fresh samples ({wording.fresh(edit.fresh)})"
    elif edit.tested:
        strength, finding = "unproved", f"Without it, none of {tried} did worse"
    else:
        strength, finding = "untested", "It was not tested apart from the rest"
    cautions = [repeated] if (repeated := _repeated(run, edit)) else []
    if edit.expected_phrases and edit.example_of is None:
        cautions.append(f"It spells out what a check looks for: {listing(list(map(repr, edit.expected_phrases)))}.")
    tasks = tuple(dict.fromkeys((*(trial.task for trial in edit.trials), *edit.fixes)))
    return Evidence(strength, finding, tasks, tuple(cautions))


def _broken_by(run: RunRecord, edit: EditRecord) -> tuple[str, ...]:
    if len(run.edits) == 1:  # Older records name no guilty edit.
        return tuple(row.id for row in run.tasks if row.change == "broken")
    return edit.breaks


def _of_a_cut(run: RunRecord, edit: EditRecord) -> Evidence:
    """A shrink's edit claims no gain. What counts is whether any task would notice the loss of what it touches."""
    touched = [row for row in run.passages if row.file == edit.file and edit.start < row.lines[0] <= edit.end]
    if untested := [str(row.lines[0]) for row in touched if row.status == "untested"]:
        where = f"line{'s' if untested[1:] else ''} {listing(untested)}"
        return Evidence("unvouched", f"The gate cannot tell what is lost at {where}", (), ())
    if touched and all(row.status == "redundant" for row in touched):
        return Evidence("redundant", "The tasks do as well without it, or it is said twice", (), ())
    return Evidence("shorter", "It went through the gate with the other edits", (), ())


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
