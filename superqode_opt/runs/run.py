"""One run, as facts. Its record and its reports are projections of it."""

from dataclasses import dataclass

from superqode_opt.core.progress import Plan
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.trial import Conclusion, Trial, conclude
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.resuming import OpenRun
from superqode_opt.runs.shortlist import Shortlist
from superqode_opt.search.ledger import LedgerEntry


@dataclass(frozen=True, kw_only=True)
class Run:
    job: Optimization
    options: PipelineOptions
    plan: Plan
    stored: OpenRun
    """Its folder, and its journal, which has what it spent."""
    shortlist: Shortlist
    candidates: tuple[LedgerEntry, ...]
    rulings: tuple[Ruling, ...]
    searched: Comparison
    """On the search's tasks, the baseline against the winner where a valset chose that, and else against itself."""
    unchanged: Comparison
    """The baseline against itself, on the tasks that choose the winner."""
    winner: Trial | None
    """What is staged. It passed the gate on the held-in tasks."""
    trade: Trial | None
    """A net gain that outranks the winner, and that the gate blocked."""
    given: Trial | None
    """Of a candidate that a person gave, whether or not it is staged."""
    seconds: float

    @property
    def subject(self) -> Trial | None:
        """The trial that the verdict is about. A search that staged nothing has none."""
        return self.winner or self.given

    @property
    def conclusion(self) -> Conclusion:
        if self.subject is None:
            return conclude("none", "nothing")
        return self.subject.conclusion

    @property
    def advised(self) -> Trial | None:
        """The trial that the advice is about."""
        if self.trade and (self.winner is None or self.trade.advice == "trade"):
            return self.trade
        return self.subject

    @property
    def winner_is_a_trade(self) -> bool:
        """It broke a held-out task, and clearly gains."""
        return self.winner is not None and self.winner.harm == "break" and self.winner.advice == "trade"
