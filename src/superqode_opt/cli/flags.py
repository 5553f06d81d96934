"""Flags that several commands share. One left out is None, so the defaults live in the options classes alone."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from superqode_opt.artifacts.options import Bounds
from superqode_opt.harness.options import AGENT_ROLLOUT_TIMEOUT, MODEL_CALL_TIMEOUT, HarnessOptions
from superqode_opt.search.options import Acceptance, CandidateSelection, FrontierType, SearchOptions

Command = TypeVar("Command", bound=Callable[..., Any])


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return number if math.isfinite(number) else self.fail(f"{value} is not a finite number.", param, ctx)


class _Choice(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).strip().lower()


class _Split(_Choice):
    """Takes every spelling that a task file does."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from superqode_opt.tasks.splits import parse_split

        with suppress(ValueError):
            value = parse_split(value)
        return super().convert(value, param, ctx)


FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)
COUNT = click.IntRange(min=0)
POSITIVE = click.IntRange(min=1)
AMOUNT = _Amount(min=0, min_open=True)


def option(*names: str, default: object = None, **settings: Any) -> Callable[[Command], Command]:
    """`default` is only shown."""
    if default is not None:
        settings["help"] += f"  [default: {default}]"
    if settings.get("type") in (COUNT, POSITIVE):
        settings.setdefault("metavar", "N")
    return click.option(*names, cls=_Option, default=None, **settings)


class _Option(click.Option):
    def get_help_extra(self, ctx: click.Context) -> Any:
        return {key: value for key, value in super().get_help_extra(ctx).items() if key != "range"}


def switch(*names: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, is_flag=True, help=help)


def one_of(literal: object) -> click.Choice[str]:
    return _Choice(get_args(literal))


def together(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), command)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


as_json = switch("--json", "as_json", help="Print one JSON document; progress goes to stderr.")
root = option("--root", type=FOLDER, metavar="DIR", default=".", help="The project's folder.")
harness = option(
    "--harness", type=FILE, default="the one from init", help="The harness spec. --model alone may be enough."
)
tasks = option("--tasks", type=FILE, help="The task file: YAML, JSON, JSON Lines, CSV or evals.json.")
skill_tasks = option(
    "--tasks",
    type=FILE,
    default="tasks/SKILL.yaml, or the skill's evals.json",
    help="The task file: YAML, JSON, JSON Lines, CSV or evals.json.",
)
split = option("--split", type=_Split(["all", "held-in", "held-out"]), default="all", help="Which tasks to run.")
yes = switch("--yes", "-y", help="Do not ask.")

running = together(
    switch("--live", help="Call the model. Without it, check the inputs and print the plan."),
    option("--model", metavar="MODEL", help="provider/model, in place of the spec's."),
    option("--provider", metavar="NAME", help="openai, openai-compatible, anthropic, ollama, lmstudio or embedded."),
    option("--runtime", metavar="NAME", help="builtin, claude, codex, opencode, pi or command."),
    option("--working-dir", type=FOLDER, metavar="DIR", help="Copied into each workspace."),
    option("--sandbox", metavar="KIND", help="What confines shell commands; none for nothing."),
    option("--judge-lm", metavar="MODEL", default="the harness's", help="The model that grades judge checks."),
    option("--repeats", type=POSITIVE, default=1, help="Samples of each task."),
    switch("--allow-regressions", help="Let a candidate through that breaks tasks; they are still named."),
    option("--max-rollouts", type=COUNT, help="Cap on the whole run's rollouts."),
    option("--max-cost", type=AMOUNT, metavar="USD", help="Cap on the whole run's cost."),
    option("--max-workers", type=POSITIVE, default=HarnessOptions.max_workers, help="Rollouts at once."),
    option(
        "--timeout",
        type=AMOUNT,
        metavar="SECONDS",
        default=f"{MODEL_CALL_TIMEOUT:g}",
        help=f"For a model call; for an agent's rollout, {AGENT_ROLLOUT_TIMEOUT:g}.",
    ),
    option("--executor", type=_Choice(["threads", "dask"]), default="threads", help="Where rollouts run."),
    option("--scheduler", metavar="ADDRESS", default="a local one", help="The Dask scheduler."),
    root,
)

bounds = together(
    option("--max-edits", type=COUNT, default=Bounds.max_edits, help="Most hunks in the diff."),
    option("--max-changed-lines", type=COUNT, default=Bounds.max_changed_lines, help="Most lines added plus removed."),
    option("--max-growth", type=COUNT, default=Bounds.max_growth, help="Most bytes added."),
    option("--max-bytes", type=COUNT, default=Bounds.max_bytes, help="Most bytes in all."),
    option(
        "--max-removed-share",
        type=_Amount(0, 1),
        metavar="SHARE",
        default=Bounds.max_removed_share,
        help="Most of the body removed.",
    ),
)

_search = SearchOptions()
searching = together(
    option("--engine", metavar="NAME", default=_search.engine, help="The search engine."),
    option("--reflection-lm", metavar="MODEL", default="the harness's", help="The proposer's model, or none."),
    option("--proposer-template", type=FILE, help="A Jinja template to use as the proposer's prompt."),
    option("--max-metric-calls", type=COUNT, default="5 a task, 50 to 500", help="Cap on the search's rollouts."),
    option("--max-candidate-proposals", type=COUNT, default=_search.max_candidate_proposals, help="Cap on proposals."),
    option("--max-reflection-cost", "--max-token-cost", type=AMOUNT, metavar="USD", help="Cap on the proposer's cost."),
    option("--minibatch-size", type=POSITIVE, default=_search.minibatch_size, help="Failures behind each proposal."),
    option("--seed", type=int, metavar="N", default=_search.seed, help="Seeds the search's choices."),
    option(
        "--candidate-selection",
        type=one_of(CandidateSelection),
        default=_search.candidate_selection,
        help="How gepa picks a parent.",
    ),
    option("--frontier-type", type=one_of(FrontierType), default=_search.frontier_type, help="gepa's Pareto frontier."),
    option("--acceptance", type=one_of(Acceptance), default=_search.acceptance, help="When a child is kept."),
    switch("--use-merge", help="Grow two lineages at a time, and merge their edits."),
    option("--max-merge-invocations", type=COUNT, default=_search.max_merge_invocations, help="Cap on merges."),
    switch("--cache-evaluation", help="Reuse rollouts across runs."),
)

staging = together(
    option("--output", type=NEW_FOLDER, metavar="DIR", help="The run's folder."),
    switch("--force", help="Replace an earlier run in --output."),
    option("--resume", metavar="RUN", help="Go on with a run: its folder, its name or latest."),
)
