"""Fitting a job under the user's caps."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Plan
from superqode_opt.core.usage import Quote
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.options import RunOptions
from superqode_opt.gate.suspects import MOST_RERUNS
from superqode_opt.harness.runner import HasReadiness, Readiness, Runner
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task

_QUOTED_TASKS = 200
_SMALLEST_POOL_WITHOUT_A_SEARCH = 128
"""Enough to confirm 16 broken tasks."""


def quote_one_rollout(runner: Runner, texts: Sequence[str], tasks: Sequence[Task]) -> Quote | None:
    """The mean expected price and the highest ceiling, over a sample of the tasks."""
    sample = tasks[:: max(1, len(tasks) // _QUOTED_TASKS)]
    quotes = [runner.quote(text, task) for text in texts for task in sample]
    known = [quote for quote in quotes if quote]
    if len(known) < len(quotes):
        return None
    return Quote(sum(quote.expected for quote in known) / len(known), max(quote.ceiling for quote in known))


def room_beside(reserve: int, what: str, quote: Quote | None, options: RunOptions) -> float:
    """How many rollouts the caps leave beside the reserve. Raises, naming the least that works, where it won't fit."""
    room = math.inf
    if options.max_rollouts is not None:
        room = options.max_rollouts - reserve
        if room < 0:
            raise InputError(f"--max-rollouts {options.max_rollouts} is too small for {what}. The least is {reserve}.")
    if options.max_cost is not None:
        if quote is None or quote.ceiling == math.inf:
            raise InputError(
                "--max-cost needs a known price for each model that the run uses, a judge too. Put dollars a million "
                "tokens in the spec, as `model_policy.config.price: {input: 1.0, output: 4.0}`, or cap with "
                "--max-rollouts."
            )
        least = reserve * quote.expected + quote.ceiling
        if options.max_cost < least:
            needed = math.ceil(least * 100) / 100
            given = Decimal(str(options.max_cost)).normalize()
            raise InputError(f"--max-cost {given:f} is too small for {what}. The least is {needed:.2f}.")
    return room


def with_readiness(plan: Plan, runner: Runner, tasks: Sequence[Task], passes: int) -> Plan:
    """Adds the harness's warnings, blockers and judge. `passes` of the plan's rollouts are set aside for each task."""
    ready = runner.readiness if isinstance(runner, HasReadiness) else Readiness()
    unjudged = sum(not statements_of(task) for task in tasks)
    return replace(
        plan,
        judge=ready.judge,
        judge_calls=plan.most_rollouts - unjudged * passes if ready.judge else 0,
        warnings=tuple(dict.fromkeys((*ready.warnings, *ready.blockers, *plan.warnings))),
    )


def plan_comparison(
    subject: str,
    model: str,
    runner: Runner,
    texts: Sequence[str],
    tasks: Sequence[Task],
    options: RunOptions,
    warnings: Sequence[str],
    *,
    ungated: int = 0,
    found_files: tuple[str, ...] = (),
) -> tuple[Plan, dict[Phase, int]]:
    """For measuring some artifacts, and gating each but the first and the last `ungated`."""
    quote = quote_one_rollout(runner, texts, tasks)
    first_pass = len(texts) * len(tasks) * options.repeats
    pool_each = min(max(_SMALLEST_POOL_WITHOUT_A_SEARCH, 2 * len(tasks)), 2 * MOST_RERUNS * len(tasks))
    pool = int(
        min((len(texts) - 1 - ungated) * pool_each, room_beside(first_pass, "one pass over the tasks", quote, options))
    )
    expected = first_pass + min(pool, first_pass // 10)
    held_out = sum(task.split == "held-out" for task in tasks)
    plan = Plan(
        subject=subject,
        model=model,
        held_in=len(tasks) - held_out,
        held_out=held_out,
        expected_rollouts=expected,
        most_rollouts=first_pass + pool,
        expected_cost=quote.expected * expected if quote else None,
        max_cost=options.max_cost,
        warnings=tuple(warnings),
        found_files=found_files,
    )
    return with_readiness(plan, runner, tasks, len(texts) * options.repeats), {"baseline": first_pass, "reruns": pool}
