"""The settings of every command that runs tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.core.settings import setting
from superqode_opt.harness.options import HarnessOptions

SplitChoice = Literal["all", "held-in", "held-out"]


@dataclass(frozen=True, kw_only=True)
class SpendingOptions:
    live: bool = setting(False, "Call the model. Without it, check the inputs and print the plan.")
    repeats: int = setting(1, "Samples of each task.", least=1)
    max_rollouts: int | None = setting(None, "Cap on the whole run's rollouts.", least=0, section="Caps")
    max_cost: float | Literal["none"] | None = setting(
        None,
        "Cap on the whole run's cost, or none.",
        metavar="USD",
        shown="twice the estimate, at least 2; else 10",
        above=0,
        word="none",
        section="Caps",
    )

    @property
    def firm_cap(self) -> float | None:
        """A cost cap that shapes the run: each reply gets a limit, and the search leaves money for the gate."""
        if self.max_cost == "none":
            return None
        return self.max_cost


@dataclass(frozen=True, kw_only=True)
class GateOptions:
    allow_regressions: bool = setting(False, "Let a candidate through that breaks tasks; they are still named.")
    confirm_rollouts: int | None = setting(
        None,
        "Cap on the rollouts that confirm a gain.",
        least=0,
        shown="6 a task or 240, at most 32 a task",
        section="Caps",
    )


@dataclass(frozen=True, kw_only=True)
class ClusterOptions:
    executor: Literal["threads", "dask"] = setting("threads", "Where rollouts run.", section="Cluster")
    scheduler: str | None = setting(
        None, "The Dask scheduler.", metavar="ADDRESS", shown="a local one", section="Cluster"
    )


@dataclass(frozen=True, kw_only=True)
class RunOptions(SpendingOptions, GateOptions, ClusterOptions, HarnessOptions):
    tasks: Path | None = setting(
        None,
        "The task file: YAML, JSON, JSON Lines, CSV, or another tool's evals.",
        shown="tasks/SKILL.yaml, or the skill's evals.json",
        path="file or folder",
    )
    # These are flags only where a command declares them.
    also_model: tuple[str, ...] = ()
    cache_evaluation: bool = False
    regrade: bool = False
