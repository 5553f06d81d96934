"""One run, as facts: what was asked for, and what came of it. Its record and its reports are projections of it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import RolloutKey
from superqode_opt.experiment.plan import Design
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.trial import Conclusion, Trial, conclude
from superqode_opt.models.base import Model
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.run_folder import RunFolder, reference_to
from superqode_opt.runs.store import RunHeader, Shortlist
from superqode_opt.search.engine import Engine
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.skill import Artifact
from superqode_opt.tasks.task import Task, TaskFile


@dataclass(frozen=True, kw_only=True)
class Optimization:
    """What a command hands to the pipeline."""

    command: tuple[str, ...]
    """The words that start or resume it, such as `skills optimize`."""
    artifact: Artifact
    tasks: TaskFile
    baseline: Arm
    """The artifact as it is, on the harness and on each other model on which the gate must pass."""
    engine: Engine | Shortlist
    """What searches or, where a person gave the candidate, what takes the place of the search."""
    proposer: Model | None = None
    inputs: Mapping[str, str]
    """A fingerprint of each input, by the name that the user knows it by. A resume needs them unchanged."""
    objective: Objective = field(default_factory=Objective)
    valset: tuple[Task, ...] = ()
    """Chooses the winner in the place of the held-in tasks. It is apart from them, so that no engine is handed it."""
    design: Design | None = None
    """Where the command shares out the rollouts by itself."""
    found_files: tuple[str, ...] = ()
    """The inputs that the user did not name."""
    warnings: tuple[str, ...] = ()
    """Besides those of the tasks and of the harness, which the plan gathers."""
    other_proposer: str | None = None
    """What proposes where that is not a model of ours, for the plan."""
    known: Mapping[RolloutKey, Outcome] = field(default_factory=dict)
    """Samples of the baseline that an earlier run paid for."""
    rulings: tuple[Ruling, ...] = ()
    """Those that a new run takes over from an earlier one."""
    token_count: TokenCount | None = None
    """Where the report gives the tokens of each use."""
    guards_cuts: bool = False
    """A candidate that drops a passage which no task tests is not advised."""
    search_on: Arm | None = None
    """The baseline on the model that the search uses, where that is not the gate's."""

    @property
    def models(self) -> str:
        return ", ".join((self.baseline.model, *self.baseline.others))


@dataclass
class Run:
    """A run under way. Each stage adds what it finds."""

    job: Optimization
    options: PipelineOptions
    design: Design
    folder: RunFolder
    header: RunHeader
    experiment: Experiment
    """Its journal has what the run spent."""
    started: float = field(default_factory=time.monotonic)
    shortlist: Shortlist = field(init=False)
    rulings: tuple[Ruling, ...] = ()
    candidates: tuple[LedgerEntry, ...] = ()
    searched: Comparison = field(init=False)
    """On the search's tasks, the baseline against the winner where a valset chose that, and else against itself."""
    unchanged: Comparison = field(init=False)
    """The baseline against itself, on the tasks that choose the winner."""
    winner: Trial | None = None
    """What is staged. It passed the gate on the held-in tasks."""
    trade: Trial | None = None
    """A net gain that outranks the winner, and that the gate blocked."""
    subject: Trial | None = None
    """What the verdict is about: the winner, or a person's candidate even where that is not staged."""

    @property
    def is_given(self) -> bool:
        return isinstance(self.job.engine, Shortlist)

    @property
    def reference(self) -> list[str]:
        return reference_to(self.folder, self.options.root)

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
