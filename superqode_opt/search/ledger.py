"""Every candidate that a run considered, and what became of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from superqode_opt.core.text import one_line
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.diff import file_changes
from superqode_opt.skill.snapshot import Snapshot

Fate = Literal["baseline", "accepted", "dropped", "rejected", "blocked", "staged"]
"""`dropped` never ran, `rejected` lost in the search, and `blocked` failed the gate."""
Objection = Literal["regression", "error", "no_gain"]


@dataclass(frozen=True, slots=True)
class LedgerEntry:
    id: int
    parents: tuple[int, ...]
    change: str
    """How it differs from its first parent."""
    fate: Fate
    reason: str = ""
    score: float | None = None
    """Held-in."""
    rollouts: int = 0
    """Spent by the time that its fate was known."""
    broke: tuple[str, ...] = ()
    objection: Objection | None = None
    """Why the gate blocked it."""
    estimated: bool = False
    """It has not run every task, so its score counts the others as they went for its ancestors."""


class Ledger:
    def __init__(self, experiment: Experiment, baseline: Snapshot, score: float | None) -> None:
        self._experiment = experiment
        self.ids = {baseline.digest: 0}
        """The place of each version among the entries, by its digest."""
        self.entries = [LedgerEntry(0, (), "", "baseline", score=score, rollouts=experiment.budget.taken.total())]
        experiment.announce(best_score=score)

    def restore(self, entries: Sequence[LedgerEntry], ids: Mapping[str, int]) -> None:
        """Takes up a search that has ended."""
        self.entries = list(entries)
        self.ids = dict(ids)

    def record(
        self,
        candidate: Candidate,
        fate: Fate,
        reason: str = "",
        *,
        parents: Sequence[Candidate] = (),
        score: float | None = None,
        broke: Sequence[str] = (),
        objection: Objection | None = None,
        estimated: bool = False,
    ) -> None:
        """Add the candidate, or give a later fate to one that is already here."""
        known = self.ids.get(candidate.snapshot.digest)
        if known == 0:
            return
        if known is None:
            parents = parents or [Candidate(candidate.baseline)]
            known = self.ids[candidate.snapshot.digest] = len(self.entries)
            self._add(parents, describe_change(parents[0], candidate), fate)
        old = self.entries[known]
        self.entries[known] = replace(
            old,
            fate=fate,
            reason=reason,
            score=old.score if score is None else score,
            estimated=old.estimated if score is None else estimated,
            rollouts=self._experiment.budget.taken.total(),
            broke=tuple(broke),
            objection=objection,
        )
        if score is not None:
            standing = [entry.score for entry in self.entries if entry.fate in ("baseline", "accepted", "staged")]
            best = score if fate == "staged" else max((each for each in standing if each is not None), default=None)
            self._experiment.announce(best_score=best)

    def amend(self, candidate: Candidate, fate: Fate, remark: str = "") -> None:
        """Say more of a candidate, which keeps its place in time."""
        if candidate.snapshot.digest not in self.ids:
            self.record(candidate, fate)
        old = self.entries[self.ids[candidate.snapshot.digest]]
        self.entries[old.id] = replace(old, fate=fate, reason="; ".join(filter(None, (old.reason, remark))))

    def drop(self, parent: Candidate, change: str, reason: str) -> None:
        """A proposal that never became a candidate."""
        self._add([parent], change, "dropped", reason)

    def _add(self, parents: Sequence[Candidate], change: str, fate: Fate, reason: str = "") -> None:
        parent_ids = tuple(self.ids.get(parent.snapshot.digest, 0) for parent in parents)
        spent = self._experiment.budget.taken.total()
        self.entries.append(LedgerEntry(len(self.entries), parent_ids, change, fate, reason, rollouts=spent))


def describe_change(parent: Candidate, child: Candidate) -> str:
    """The lines that go and come, one to a row."""
    rows = []
    for change in file_changes(parent.snapshot, child.snapshot):
        old, new = change.lines
        old_set, new_set = set(old), set(new)
        if change.new_path:
            rows.append(f"in {one_line(change.new_path)}:")
        rows += [f"- {one_line(line, 300)}" for line in old if line not in new_set and line.strip()]
        rows += [f"+ {one_line(line, 300)}" for line in new if line not in old_set and line.strip()]
    return "\n".join(rows[:40])
