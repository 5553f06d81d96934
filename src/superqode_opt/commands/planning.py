"""The budget of an optimization, and the plan that is shown before it is spent."""

from superqode_opt.backends.prices import price_of
from superqode_opt.commands.job import Job
from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.experiment.budget import Phase, reserve_for
from superqode_opt.experiment.plan import quote_one_rollout, room_beside, with_readiness
from superqode_opt.gate.statistics import FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.tasks.usable import require_checks, tasks_in


def default_metric_calls(held_in: int) -> int:
    return min(500, max(50, 5 * held_in))


def plan_job(job: Job, options: PipelineOptions) -> tuple[Plan, dict[Phase, int]]:
    held_in, held_out = tasks_in(job.tasks, "held-in"), job.tasks.in_split("held-out")
    require_checks(job.tasks, job.tasks.tasks)
    capped = options.max_cost is not None or options.max_reflection_cost is not None
    if capped and job.proposer and price_of(job.proposer) is None:
        raise InputError(
            f"A cost cap needs a known price, and the proposer {job.proposer} has none. Use a --reflection-lm with "
            "a listed price, or the harness's own model with `model_policy.config.price` in the spec."
        )
    pots = reserve_for(len(held_in), len(held_out), options.repeats)
    quote = quote_one_rollout(job.runner, [job.artifact.text], job.tasks.tasks)
    room = room_beside(sum(pots.values()), "the gate and the proof", quote, options)
    wanted = default_metric_calls(len(held_in)) if options.max_metric_calls is None else options.max_metric_calls
    pots["search"] = int(min(wanted, room))

    most = sum(pots.values())
    expected = most - (pots["reruns"] + pots["proof_reruns"]) * 3 // 4
    warnings = [*job.warnings, *job.tasks.warnings]
    if pots["search"] < wanted:
        warnings.append(f"--max-rollouts leaves the search {plural(pots['search'], 'rollout')}, not {wanted}.")
    if quote and options.max_cost is not None and quote.expected * expected > options.max_cost:
        warnings.append("--max-cost may not stretch to the whole search. It stops in time to pay for the gate.")
    if len(held_out) < FEWEST_TASKS_FOR_A_GAIN:
        warnings.append(
            f"With {plural(len(held_out), 'held-out task')} no gain can be shown, so the best verdict is "
            f"inconclusive. That takes at least {FEWEST_TASKS_FOR_A_GAIN}, and usually 20 or more."
        )
    plan = Plan(
        subject=f"{job.artifact.kind} {job.artifact.name}",
        model=job.model,
        held_in=len(held_in),
        held_out=len(held_out),
        expected_rollouts=expected,
        most_rollouts=most,
        search_rollouts=pots["search"],
        proposer=str(job.proposer or job.other_proposer or "none"),
        expected_cost=quote.expected * expected if quote else None,
        max_cost=options.max_cost,
        warnings=tuple(warnings),
        found_files=job.found_files,
    )
    return with_readiness(plan, job.runner, job.tasks.tasks, options.repeats), pots
