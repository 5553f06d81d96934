"""What the pipeline found."""

from collections.abc import Mapping
from dataclasses import dataclass

from superqode_opt.gate.comparison import Comparison, Verdict
from superqode_opt.jobs.proving import Proof
from superqode_opt.runs.results import TaskRow, Totals, split_totals, task_rows
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.search.selection import Selection
from superqode_opt.search.shrinking.worth import Worth
from superqode_opt.skill.passages import Passage


@dataclass(frozen=True)
class Findings:
    searched: Comparison
    """The winner, or the baseline where that stays, on the tasks that the search saw."""
    deciding: Comparison
    """The same on the tasks that chose it."""
    stop_reason: str
    diagnosis: str
    selection: Selection
    candidates: tuple[LedgerEntry, ...]
    asked_for: tuple[str, ...]
    """The files that the proposer wanted to edit."""
    passages: Mapping[Passage, Worth]
    notes: tuple[str, ...]
    proof: Proof | None = None
    """Of the winner."""
    trade: Proof | None = None

    @property
    def verdict(self) -> Verdict:
        judged = self.proof or self.selection.winner
        return (judged and judged.decision.verdict) or "unchanged"

    @property
    def winner_is_a_trade(self) -> bool:
        return self.proof is not None and self.verdict == "regressed" and self.proof.decision.advice == "trade"

    @property
    def advised(self) -> Proof | None:
        """What the advice is about. A trade beside a winner is confirmed only where the winner is not advised."""
        return (
            self.trade if self.trade and (self.proof is None or self.trade.decision.advice == "trade") else self.proof
        )


def results_of(proof: Proof) -> tuple[Totals, Totals | None, tuple[TaskRow, ...]]:
    tasks = sorted(proof.question.tasks, key=lambda task: task.split == "held-out")
    held_in, held_out = split_totals(proof.decision, tasks)
    assert held_in
    return held_in, held_out, task_rows(proof.decision.comparison, tasks)
