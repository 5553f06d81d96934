"""The flags that shape a search."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.core.settings import setting

CandidateSelection = Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"]
FrontierType = Literal["hybrid", "instance", "objective", "cartesian"]
Acceptance = Literal["strict_improvement", "improvement_or_equal"]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    engine: str = setting("gepa", "The search engine.", metavar="NAME", section="Search")
    reflection_lm: str | None = setting(
        None, "The proposer's model, or none.", metavar="MODEL", shown="the harness's", section="Model"
    )
    proposer_template: Path | None = setting(
        None, "A Jinja template to use as the proposer's prompt.", section="Search"
    )
    max_metric_calls: int | None = setting(
        None, "Cap on the search's rollouts.", shown="5 a task, 50 to 500", least=0, section="Caps"
    )
    max_candidate_proposals: int = setting(50, "Cap on proposals.", least=0, section="Caps")
    max_reflection_cost: float | None = setting(
        None,
        "Cap on the proposer's cost.",
        metavar="USD",
        above=0,
        flags=("--max-reflection-cost", "--max-token-cost"),
        section="Caps",
    )
    minibatch_size: int = setting(6, "Failures behind each proposal.", least=1, section="Search")
    seed: int = setting(0, "Seeds the search's choices.", section="Search")
    candidate_selection: CandidateSelection = setting("pareto", "How gepa picks a parent.", section="gepa")
    frontier_type: FrontierType = setting("hybrid", "gepa's Pareto frontier.", section="gepa")
    acceptance: Acceptance = setting("strict_improvement", "When a child is kept.", section="gepa")
    use_merge: bool = setting(False, "Grow two lineages at a time, and merge their edits.", section="gepa")
    max_merge_invocations: int = setting(5, "Cap on merges.", least=0, section="gepa")
