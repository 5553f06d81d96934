"""Each command's flags, under the names that the command line and the Python API share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from superqode_opt.artifacts.options import Bounds
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.search.options import SearchOptions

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


@dataclass(frozen=True, kw_only=True)
class BoundsOptions:
    """None keeps the default."""

    max_edits: int | None = None
    max_changed_lines: int | None = None
    max_growth: int | None = None
    max_bytes: int | None = None
    max_removed_share: float | None = None

    @property
    def given_bounds(self) -> dict[str, int]:
        return {field.name: value for field in fields(Bounds) if (value := getattr(self, field.name)) is not None}

    @property
    def bounds(self) -> Bounds:
        return Bounds(**self.given_bounds)


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(RunOptions, SearchOptions):
    output: Path | None = None
    force: bool = False
    resume: str | None = None
    cache_evaluation: bool = False

    @property
    def names_a_destination(self) -> bool:
        """Something that `force` could replace. Otherwise a run gets a new folder."""
        return self.output is not None


@dataclass(frozen=True, kw_only=True)
class OptimizeSkillOptions(PipelineOptions, BoundsOptions):
    skill: str | None = None
    harness: Path | None = None
    target: Literal["body", "description"] = "body"


@dataclass(frozen=True, kw_only=True)
class CiOptions:
    junit: Path | None = None
    summary: Path | None = None


@dataclass(frozen=True, kw_only=True)
class EvalOptions(RunOptions, CiOptions):
    spec: tuple[Path, ...] = ()
    variant: tuple[Path, ...] = ()
    skill: str | None = None
    without_skill: bool = False
    split: SplitChoice = "all"


@dataclass(frozen=True, kw_only=True)
class CheckOptions(RunOptions, BoundsOptions, CiOptions):
    baseline: str
    candidate: str
    strict: bool = False
    harness: Path | None = None
    split: SplitChoice = "all"
