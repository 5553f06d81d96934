"""Each command's flags, under the names that the command line and the Python API share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.artifacts.options import BoundsOptions
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.runs.options import PipelineOptions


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
