"""Each function's keywords, for type checkers. `make docs` generates this file from the options classes."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Literal, TypedDict

from superqode_opt.core.progress import Progress

StrPath = str | PathLike[str]


class RootFlags(TypedDict, total=False):
    root: StrPath | None


class RollbackFlags(RootFlags, total=False):
    force: bool | None


class OverruleFlags(RootFlags, total=False):
    check: int | None


class CommentFlags(RootFlags, total=False):
    say: str | None
    all_tasks: bool | None
    feedback: StrPath | None


class _Agent(RootFlags, total=False):
    sandbox: str | None
    working_dir: StrPath | None
    timeout: float | None
    max_workers: int | None
    model: str | None
    provider: str | None
    runtime: str | None


class _Bounds(TypedDict, total=False):
    max_edits: int | None
    max_changed_lines: int | None
    max_growth: int | None
    max_bytes: int | None
    max_removed_share: float | None


class _Spending(TypedDict, total=False):
    repeats: int | None
    max_rollouts: int | None
    max_cost: float | Literal["none"] | None
    on_progress: Callable[[Progress], object] | None


class _Run(_Spending, _Agent, total=False):
    tasks: StrPath | None
    allow_regressions: bool | None
    confirm_rollouts: int | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None
    judge_lm: str | None
    user_lm: str | None


class EvaluateFlags(_Run, total=False):
    spec: StrPath | Sequence[StrPath] | None
    variant: StrPath | Sequence[StrPath] | None
    skill: StrPath | None
    without_skill: bool | None
    regrade: bool | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cache_evaluation: bool | None
    live: bool | None
    junit: StrPath | None
    summary: StrPath | None
    page: StrPath | None


class CheckFlags(_Run, _Bounds, total=False):
    strict: bool | None
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    also_model: str | Sequence[str] | None
    cut_untested: bool | None
    allow_untested: bool | None
    accept_task_changes: bool | None
    cache_evaluation: bool | None
    live: bool | None
    junit: StrPath | None
    summary: StrPath | None
    page: StrPath | None


class CoverageFlags(_Spending, _Agent, total=False):
    harness: StrPath | None
    split: Literal["all", "held-in", "held-out"] | None
    reflection_lm: str | None
    max_metric_calls: int | None
    tasks: StrPath | None
    live: bool | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None
    judge_lm: str | None
    user_lm: str | None


class _Staging(_Run, total=False):
    cut_untested: bool | None
    max_metric_calls: int | None
    harness: StrPath | None
    edit: str | Sequence[str] | None
    also_model: str | Sequence[str] | None
    search_model: str | None
    cache_evaluation: bool | None
    reflection_lm: str | None
    max_reflection_cost: float | None
    output: StrPath | None
    force: bool | None
    resume: StrPath | None


class ShrinkFlags(_Staging, total=False):
    margin: float | None


class OptimizeFlags(_Staging, _Bounds, total=False):
    more_skills: StrPath | Sequence[StrPath] | None
    target: Literal["body", "description"] | None
    goal: Literal["score", "cost", "time"] | None
    engine: str | None
    proposer_template: StrPath | None
    max_candidate_proposals: int | None
    minibatch_size: int | None
    seed: int | None
    candidate_selection: Literal["pareto", "current_best", "epsilon_greedy", "top_k_pareto"] | None
    frontier_type: Literal["hybrid", "instance", "objective", "cartesian"] | None
    acceptance: Literal["strict_improvement", "improvement_or_equal"] | None
    use_merge: bool | None
    max_merge_invocations: int | None


class TriggersFlags(_Spending, _Agent, total=False):
    harness: StrPath | None
    count: int | None
    reflection_lm: str | None
    output: StrPath | None
    cache_evaluation: bool | None
    live: bool | None
    executor: Literal["threads", "dask"] | None
    scheduler: str | None


class DraftFlags(_Agent, total=False):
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
    live: bool | None
    max_cost: float | Literal["none"] | None
    max_rollouts: int | None
    judge_lm: str | None
    on_progress: Callable[[Progress], object] | None


class ImportFlags(RootFlags, total=False):
    logs: StrPath | Sequence[StrPath] | None
    agent: Literal["claude", "codex", "opencode", "pi"] | None
    count: int | None
    live: bool | None
    max_cost: float | Literal["none"] | None
    model: str | None
    provider: str | None
    runtime: str | None
    tasks: StrPath | None
    output: StrPath | None
    harness: StrPath | None
    reflection_lm: str | None
    timeout: float | None
    on_progress: Callable[[Progress], object] | None


class AdoptFlags(RootFlags, total=False):
    edits: int | Sequence[int] | None
    live: bool | None
    allow_regressions: bool | None
    force: bool | None
    on_progress: Callable[[Progress], object] | None


class ReviseFlags(_Bounds, RootFlags, total=False):
    max_rollouts: int | None
    max_cost: float | Literal["none"] | None
    max_workers: int | None
    timeout: float | None
    output: StrPath | None
    force: bool | None
    allow_regressions: bool | None
    confirm_rollouts: int | None
    on_progress: Callable[[Progress], object] | None
