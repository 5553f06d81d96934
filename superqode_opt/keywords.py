"""Each function's keywords, for type checkers. `make docs` generates this file from the options classes."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict

StrPath = str | PathLike[str]


class _Agent(TypedDict, total=False):
    sandbox: str | None
    working_dir: StrPath | None
    timeout: float | None
    max_workers: int | None
    model: str | None
    provider: str | None
    runtime: str | None
    root: StrPath | None


class _Spending(TypedDict, total=False):
    repeats: int | None
    max_rollouts: int | None
    max_cost: float | Literal["none"] | None


class _Gate(TypedDict, total=False):
    allow_regressions: bool | None
    confirm_rollouts: int | None


class _Cluster(TypedDict, total=False):
    executor: Literal["threads", "dask"] | None
    scheduler: str | None


class _Bounds(TypedDict, total=False):
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None


class EvaluateKeywords(_Agent, _Spending, _Gate, _Cluster, total=False):
    spec: StrPath | Sequence[StrPath] | None
    variant: StrPath | Sequence[StrPath] | None
    skill: StrPath | None
    without_skill: bool | None
    regrade: bool | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cache_evaluation: bool | None
    tasks: StrPath | None
    judge_lm: str | None
    user_lm: str | None
    junit: StrPath | None
    summary: StrPath | None
    page: StrPath | None


class OptimizeSkillKeywords(_Agent, _Spending, _Gate, _Cluster, _Bounds, total=False):
    more_skills: StrPath | Sequence[StrPath] | None
    harness: StrPath | None
    target: Literal["body", "description"] | None
    goal: Literal["score", "cost", "time"] | None
    cut_untested: bool | None
    edit: str | Sequence[str] | None
    also_model: str | Sequence[str] | None
    search_model: str | None
    cache_evaluation: bool | None
    tasks: StrPath | None
    judge_lm: str | None
    user_lm: str | None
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
    output: StrPath | None
    force: bool | None
    resume: StrPath | None


class ShrinkKeywords(_Agent, _Spending, _Gate, _Cluster, total=False):
    margin: float | None
    cut_untested: bool | None
    max_metric_calls: int | None
    harness: StrPath | None
    edit: str | Sequence[str] | None
    also_model: str | Sequence[str] | None
    search_model: str | None
    cache_evaluation: bool | None
    reflection_lm: str | None
    max_reflection_cost: float | None
    tasks: StrPath | None
    judge_lm: str | None
    user_lm: str | None
    output: StrPath | None
    force: bool | None
    resume: StrPath | None


class CoverageKeywords(_Agent, _Spending, _Cluster, total=False):
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    reflection_lm: str | None
    max_metric_calls: int | None
    tasks: StrPath | None
    judge_lm: str | None
    user_lm: str | None


class CheckKeywords(_Agent, _Spending, _Gate, _Cluster, _Bounds, total=False):
    strict: bool | None
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cut_untested: bool | None
    allow_untested: bool | None
    accept_task_changes: bool | None
    cache_evaluation: bool | None
    tasks: StrPath | None
    judge_lm: str | None
    user_lm: str | None
    junit: StrPath | None
    summary: StrPath | None
    page: StrPath | None


class TriggersKeywords(_Agent, _Spending, _Cluster, total=False):
    harness: StrPath | None
    count: int | None
    reflection_lm: str | None
    output: StrPath | None
    cache_evaluation: bool | None


class DraftKeywords(_Agent, total=False):
    count: int | None
    harder: bool | None
    tries: int | None
    focus: str | None
    untested: bool | None
    triggers: bool | None
    tasks: StrPath | None
    output: StrPath | None
    harness: StrPath | None
    reflection_lm: str | None
    max_cost: float | Literal["none"] | None
    max_rollouts: int | None
    judge_lm: str | None


class ImportKeywords(TypedDict, total=False):
    logs: StrPath | Sequence[StrPath] | None
    agent: Literal["claude", "codex", "opencode", "pi"] | None
    count: int | None
    max_cost: float | Literal["none"] | None
    model: str | None
    provider: str | None
    runtime: str | None
    root: StrPath | None
    tasks: StrPath | None
    output: StrPath | None
    harness: StrPath | None
    reflection_lm: str | None
    timeout: float | None


class AdoptKeywords(TypedDict, total=False):
    edits: int | Sequence[int] | None
    allow_regressions: bool | None
    force: bool | None
    root: StrPath | None


class ReviseKeywords(_Gate, _Bounds, total=False):
    max_rollouts: int | None
    max_cost: float | Literal["none"] | None
    max_workers: int | None
    timeout: float | None
    output: StrPath | None
    force: bool | None
    root: StrPath | None


class OverruleKeywords(TypedDict, total=False):
    check: int | None
    root: StrPath | None


class CommentKeywords(TypedDict, total=False):
    say: str | None
    all_tasks: bool | None
    feedback: StrPath | None
    root: StrPath | None


class RollbackKeywords(TypedDict, total=False):
    force: bool | None
    root: StrPath | None


class RootKeywords(TypedDict, total=False):
    root: StrPath | None
