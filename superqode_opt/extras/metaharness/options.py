"""The flags of `harness optimize`."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.settings import REQUIRED, like, setting
from superqode_opt.core.text import flag_of, safe_name
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.runs.run_folder import RUNS
from superqode_opt.search.options import SearchOptions
from superqode_opt.skill.options import BoundsOptions

OWN_BACKEND = "gepa"
BRIDGE_PROPOSALS = 3
"""Each is a whole session of a coding agent."""


@dataclass(frozen=True, kw_only=True)
class BridgeOptions:
    """metaharness's own."""

    project_dir: Path | None = setting(
        None, "Where the metaharness project is written.", path="new folder", section="metaharness"
    )
    hosted: bool = setting(False, "codex: use a hosted model.", section="metaharness")
    oss: bool = setting(False, "codex: use a local model.", section="metaharness")
    local_provider: Literal["ollama", "lmstudio"] | None = setting(
        None, "codex: the local server.", section="metaharness"
    )
    proposal_timeout: float | None = setting(
        None, "For one proposal.", metavar="SECONDS", above=0, section="metaharness"
    )
    search_mode: Literal["hill-climb", "frontier"] = setting("hill-climb", "How it searches.", section="metaharness")
    proposal_batch_size: int = setting(1, "Proposals from each parent.", least=1, section="metaharness")
    selection_policy: Literal["single", "pareto"] = setting("single", "The next parent.", section="metaharness")


@dataclass(frozen=True, kw_only=True)
class OptimizeHarnessOptions(PipelineOptions, BoundsOptions, BridgeOptions):
    spec: Path | None = setting(None, "The harness spec to improve.")
    tasks: Path | None = like(PipelineOptions, "tasks", shown=None)
    backend: str = setting(OWN_BACKEND, "Or metaharness's codex, gemini or omnigent.", metavar="NAME")
    budget: int | None = setting(None, "Cap on proposals.", shown="50, or 3 with metaharness", least=0, section="Caps")
    objective: str | None = setting(None, "What to aim for, in your words.")
    eval_result: tuple[Path, ...] = setting((), "Output of `harness eval --json`, as evidence.")
    trace_evidence: Path | None = setting(None, "Notes on earlier failures, as evidence.")
    run_name: str | None = setting(None, "The run's name.", metavar="NAME", section="Run")
    export_only: bool = setting(False, "Write the metaharness project and stop.", section="metaharness")
    dry_run: bool = setting(False, "Check the inputs and print the plan. Call no model.")
    apply: bool = setting(False, "Adopt the winner if it passes the gate. `skills rollback` undoes that.")
    live: bool = like(PipelineOptions, "live", hidden=True)
    """The resume commands that a run prints end in --live, as they do for every optimizer."""

    @property
    def bridged(self) -> bool:
        return self.backend != OWN_BACKEND or self.export_only

    @property
    def names_a_destination(self) -> bool:
        return bool(self.output or self.project_dir)

    @property
    def proposals(self) -> int:
        if self.budget is not None:
            return self.budget
        untouched = self.max_candidate_proposals == SearchOptions.max_candidate_proposals
        return BRIDGE_PROPOSALS if self.bridged and untouched else self.max_candidate_proposals

    def for_the_pipeline(self) -> "OptimizeHarnessOptions":
        named = self.root / RUNS / safe_name(self.run_name) if self.run_name and not self.resume else None
        return replace(
            self,
            max_candidate_proposals=self.proposals,
            output=self.output or named,
            engine=f"metaharness {self.backend}" if self.bridged else self.engine,
        )


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    project: Path = setting(REQUIRED, argument=True, path="folder")
    number: int = setting(REQUIRED, argument=True, least=1)


_SHARED_WITH_THE_BRIDGE = ("max_metric_calls", "max_candidate_proposals")
_OF_A_RUN = (
    *("output", "resume", "run_name", "repeats", "allow_regressions", "cache_evaluation", "max_workers"),
    *("max_rollouts", "max_cost", "max_metric_calls", "executor", "scheduler"),
)


def refuse_unused_flags(options: OptimizeHarnessOptions) -> None:
    """Of a new run. No flag is accepted that the chosen backend would ignore."""
    default = OptimizeHarnessOptions()

    def refuse(names: list[str] | tuple[str, ...], reason: str) -> None:
        if given := [flag_of(name) for name in names if getattr(options, name) != getattr(default, name)]:
            raise InputError(f"{', '.join(given)} cannot be used {reason}.")

    if options.bridged:
        own = [field.name for field in fields(SearchOptions) if field.name not in _SHARED_WITH_THE_BRIDGE]
        refuse(own, "with metaharness, which has its own search and proposer")
    else:
        refuse([field.name for field in fields(BridgeOptions)], "without a metaharness --backend, such as codex")
    if options.backend not in ("codex", OWN_BACKEND):
        refuse(["hosted", "oss", "local_provider"], f"with --backend {options.backend}, only with codex")
    if options.export_only:
        refuse(_OF_A_RUN, "with --export-only, which runs nothing")
    if options.hosted:
        refuse(["oss", "local_provider"], "with --hosted")
    if options.budget is not None:
        refuse(["max_candidate_proposals"], "with --budget, which is the same cap")
    if options.output and options.output.suffix.lower() in (".yaml", ".yml"):
        raise InputError("--output names the run's folder. The new spec is written to staged/ in it.")
