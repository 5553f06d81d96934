"""The flags of `optimize`."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.settings import like, setting
from superqode_opt.harness.options import AGENT_ROLLOUT_TIMEOUT, EVALUATOR_TIMEOUT, HarnessOptions
from superqode_opt.runs.options import PipelineOptions


@dataclass(frozen=True, kw_only=True)
class OptimizeTextOptions(PipelineOptions):
    TAKES = ("max_cost", "resume", "root")

    seed_file: Path | None = setting(None, "The text to start from. Without it, one is drafted.", flags=("--seed",))
    objective: str = setting("", "What a better text does.")
    background: str = setting("", "Context and constraints for the proposer.")
    evaluator: str | None = setting(
        None, "A shell command that prints $GEPA_CANDIDATE_FILE's score.", metavar="COMMAND"
    )
    output_file: Path | None = setting(None, "Gets the best text.", flags=("--output",))
    force: bool = setting(False, "Let --output be the seed. That is an adoption, and can be rolled back.")
    dataset: Path | None = setting(None, "Examples to score on: a JSON list or JSON Lines.")
    valset: Path | None = setting(None, "Examples that choose the winner. The proposer never sees them.")
    reflection_lm: str | None = setting(
        None, "The proposer's model.", metavar="MODEL", shown="SUPERQODE_MODEL, else claude"
    )
    max_calls: int | None = setting(
        None, "Cap on all evaluator runs.", shown="10 an example, at least 20", least=0, section="Caps"
    )
    timeout: float | None = like(HarnessOptions, "timeout", help="For one evaluator run.", shown=EVALUATOR_TIMEOUT)
    max_workers: int = like(HarnessOptions, "max_workers", default=1, help="Evaluator runs at once.")
    """Evaluators often time the candidate, or share files."""
    live: bool = True

    @property
    def names_a_destination(self) -> bool:
        return self.output_file is not None

    @property
    def model_timeout(self) -> float:
        """`--timeout` is the evaluator's, and a whole rewrite can take minutes."""
        return AGENT_ROLLOUT_TIMEOUT
