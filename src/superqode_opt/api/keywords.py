"""The keyword arguments of each function, for type checkers and editors. One left out, or None, keeps its default."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

from superqode_opt.experiment.options import SplitChoice
from superqode_opt.search.options import Acceptance, CandidateSelection, FrontierType

StrPath = str | PathLike[str]


class RootKeywords(TypedDict, total=False):
    root: StrPath | None


class RollbackKeywords(RootKeywords, total=False):
    force: bool | None


class AdoptKeywords(RollbackKeywords, total=False):
    edits: int | Sequence[int] | None


class _Running(RootKeywords, total=False):
    tasks: StrPath | None
    model: str | None
    provider: str | None
    runtime: str | None
    working_dir: StrPath | None
    sandbox: str | None
    judge_lm: str | None
    repeats: int | None
    allow_regressions: bool | None
    max_rollouts: int | None
    max_cost: float | None
    max_workers: int | None
    timeout: float | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None


class _Bounds(TypedDict, total=False):
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None


class _Comparing(_Running, total=False):
    split: SplitChoice | None
    junit: StrPath | None
    summary: StrPath | None


class EvaluateKeywords(_Comparing, total=False):
    spec: StrPath | Sequence[StrPath] | None
    variant: StrPath | Sequence[StrPath] | None
    skill: StrPath | None
    without_skill: bool | None


class CheckKeywords(_Comparing, _Bounds, total=False):
    harness: StrPath | None
    strict: bool | None


class OptimizeSkillKeywords(_Running, _Bounds, total=False):
    harness: StrPath | None
    target: Literal["body", "description"] | None
    edit: str | Sequence[str] | None
    engine: str | None
    reflection_lm: str | None
    proposer_template: StrPath | None
    max_metric_calls: int | None
    max_candidate_proposals: int | None
    max_reflection_cost: float | None
    minibatch_size: int | None
    seed: int | None
    candidate_selection: CandidateSelection | None
    frontier_type: FrontierType | None
    acceptance: Acceptance | None
    use_merge: bool | None
    max_merge_invocations: int | None
    cache_evaluation: bool | None
    output: StrPath | None
    force: bool | None
    resume: StrPath | None
