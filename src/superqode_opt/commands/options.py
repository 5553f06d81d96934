"""Each command's flags, under the names that the command line and the Python API share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from superqode_opt.artifacts.options import BoundsOptions
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.harness.options import AGENT_ROLLOUT_TIMEOUT
from superqode_opt.runs.options import OUTSIDE, PipelineOptions


@dataclass(frozen=True, kw_only=True)
class OptimizeSkillOptions(PipelineOptions, BoundsOptions):
    skill: str | None = None
    harness: Path | None = None
    target: Literal["body", "description"] = "body"
    edit: tuple[str, ...] = ()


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


@dataclass(frozen=True, kw_only=True)
class StageOptions(PipelineOptions, BoundsOptions, CiOptions):
    baseline: str | None = None
    candidate: str | None = None
    harness: Path | None = None
    split: SplitChoice = "all"
    engine: str = OUTSIDE
    max_metric_calls: int | None = 0
    """With no rollouts to search with, nothing can be pruned or repaired: the candidate stands or falls whole."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions(BoundsOptions):
    skill: str
    project: Path
    tasks: Path | None = None
    harness: Path | None = None
    root: Path = Path()
    live_eval: bool = False
    force: bool = False


@dataclass(frozen=True, kw_only=True)
class OptimizeTextOptions(PipelineOptions):
    seed_file: Path | None = None
    objective: str = ""
    background: str = ""
    evaluator: str | None = None
    max_calls: int | None = None
    output_file: Path | None = None
    dataset: Path | None = None
    valset: Path | None = None
    live: bool = True
    max_workers: int = 1
    """Evaluators often time the candidate, or share files."""

    @property
    def names_a_destination(self) -> bool:
        return self.output_file is not None

    @property
    def model_timeout(self) -> float:
        """`--timeout` is the evaluator's, and a whole rewrite can take minutes."""
        return AGENT_ROLLOUT_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    skill: str
    model: str | None = None
    provider: str | None = None
    runtime: str | None = None
    base_url: str | None = None
    root: Path = Path()


@dataclass(frozen=True, kw_only=True)
class DraftOptions(RunOptions):
    skill: str
    harness: Path | None = None
    reflection_lm: str | None = None
    count: int = 30
    triggers: bool = False
    focus: str | None = None
    output: Path | None = None


@dataclass(frozen=True, kw_only=True)
class AuditOptions(RunOptions):
    skill: str | None = None
    harness: Path | None = None
    repeats: int = 3
