"""The flags that shape a search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

CandidateSelection = Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"]
FrontierType = Literal["hybrid", "instance", "objective", "cartesian"]
Acceptance = Literal["strict_improvement", "improvement_or_equal"]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    engine: str = "gepa"
    reflection_lm: str | None = None
    proposer_template: Path | None = None
    max_metric_calls: int | None = None
    max_candidate_proposals: int = 50
    max_reflection_cost: float | None = None
    minibatch_size: int = 6
    seed: int = 0
    candidate_selection: CandidateSelection = "pareto"
    frontier_type: FrontierType = "hybrid"
    acceptance: Acceptance = "strict_improvement"
    use_merge: bool = False
    max_merge_invocations: int = 5
