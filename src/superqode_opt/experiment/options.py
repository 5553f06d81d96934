"""The settings of every command that runs tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.harness.options import HarnessOptions

SplitChoice = Literal["all", "held-in", "held-out"]


@dataclass(frozen=True, kw_only=True)
class RunOptions(HarnessOptions):
    tasks: Path | None = None
    live: bool = False
    repeats: int = 1
    allow_regressions: bool = False
    max_rollouts: int | None = None
    max_cost: float | None = None
    executor: Literal["threads", "dask"] = "threads"
    scheduler: str | None = None
