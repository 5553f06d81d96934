"""Each function's keywords, for type checkers. `make docs` generates this file from the options classes."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

StrPath = str | PathLike[str]


class _Running(TypedDict, total=False):
    tasks: StrPath | None
    repeats: int | None
    allow_regressions: bool | None
    max_rollouts: int | None
    max_cost: float | None
    confirm_rollouts: int | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None
    root: StrPath | None
    model: str | None
    provider: str | None
    runtime: str | None
    sandbox: str | None
    judge_lm: str | None
    user_lm: str | None
    working_dir: StrPath | None
    timeout: float | None
    max_workers: int | None


class EvaluateKeywords(_Running, total=False):
    spec: StrPath | Sequence[StrPath] | None
    variant: StrPath | Sequence[StrPath] | None
    skill: StrPath | None
    without_skill: bool | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cache_evaluation: bool | None
    junit: StrPath | None
    summary: StrPath | None


class OptimizeSkillKeywords(_Running, total=False):
    more_skills: StrPath | Sequence[StrPath] | None
    harness: StrPath | None
    target: Literal["body", "description"] | None
    edit: str | Sequence[str] | None
    also_model: str | Sequence[str] | None
    output: StrPath | None
    force: bool | None
    resume: StrPath | None
    cache_evaluation: bool | None
    engine: str | None
    reflection_lm: str | None
    proposer_template: StrPath | None
    max_metric_calls: int | None
    max_candidate_proposals: int | None
    max_reflection_cost: float | None
    minibatch_size: int | None
    seed: int | None
    candidate_selection: Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"] | None
    frontier_type: Literal["hybrid", "instance", "objective", "cartesian"] | None
    acceptance: Literal["strict_improvement", "improvement_or_equal"] | None
    use_merge: bool | None
    max_merge_invocations: int | None
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None


class ShrinkKeywords(_Running, total=False):
    margin: float | None
    cut_untested: bool | None
    max_metric_calls: int | None
    harness: StrPath | None
    edit: str | Sequence[str] | None
    also_model: str | Sequence[str] | None
    output: StrPath | None
    force: bool | None
    resume: StrPath | None
    cache_evaluation: bool | None
    reflection_lm: str | None
    max_reflection_cost: float | None


class CoverageKeywords(TypedDict, total=False):
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    reflection_lm: str | None
    max_metric_calls: int | None
    tasks: StrPath | None
    repeats: int | None
    max_rollouts: int | None
    max_cost: float | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None
    root: StrPath | None
    model: str | None
    provider: str | None
    runtime: str | None
    sandbox: str | None
    judge_lm: str | None
    user_lm: str | None
    working_dir: StrPath | None
    timeout: float | None
    max_workers: int | None


class CheckKeywords(_Running, total=False):
    strict: bool | None
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cut_untested: bool | None
    cache_evaluation: bool | None
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None
    junit: StrPath | None
    summary: StrPath | None


class TriggersKeywords(TypedDict, total=False):
    harness: StrPath | None
    count: int | None
    reflection_lm: str | None
    output: StrPath | None
    cache_evaluation: bool | None
    repeats: int | None
    max_rollouts: int | None
    max_cost: float | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None
    root: StrPath | None
    model: str | None
    provider: str | None
    runtime: str | None
    sandbox: str | None
    working_dir: StrPath | None
    timeout: float | None
    max_workers: int | None


class ImportKeywords(TypedDict, total=False):
    logs: StrPath | Sequence[StrPath] | None
    agent: Literal["claude", "codex", "opencode", "pi"] | None
    count: int | None
    tasks: StrPath | None
    output: StrPath | None
    harness: StrPath | None
    reflection_lm: str | None
    timeout: float | None
    max_cost: float | None
    root: StrPath | None
    model: str | None
    provider: str | None
    runtime: str | None


class AdoptKeywords(TypedDict, total=False):
    edits: int | Sequence[int] | None
    allow_regressions: bool | None
    force: bool | None
    root: StrPath | None


class ReviseKeywords(TypedDict, total=False):
    output: StrPath | None
    force: bool | None
    allow_regressions: bool | None
    max_rollouts: int | None
    max_cost: float | None
    confirm_rollouts: int | None
    root: StrPath | None
    timeout: float | None
    max_workers: int | None
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None


class OverruleKeywords(TypedDict, total=False):
    check: int | None
    root: StrPath | None


class RollbackKeywords(TypedDict, total=False):
    force: bool | None
    root: StrPath | None


class RootKeywords(TypedDict, total=False):
    root: StrPath | None
