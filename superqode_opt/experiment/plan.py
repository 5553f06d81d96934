"""Fitting an experiment under the user's caps, and the plan that is shown before it is spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from statistics import fmean

from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import Quote
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Phase, gain_pool, rerun_pool, reserve_for
from superqode_opt.experiment.options import RunOptions
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT, FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.harness.runner import Runner
from superqode_opt.skill.neighbours import neighbours_in
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task

_QUOTED_TASKS = 200
_MOST_FINALISTS = 5
_RERUNS_OF_A_SUSPECT = 10


@dataclass(frozen=True)
class Design:
    """An experiment whose inputs are checked, and on which nothing is spent yet."""

    plan: Plan
    allowance: Mapping[Phase, int]
    arms: Sequence[Arm]
    extra: Mapping[Phase, int] = field(default_factory=dict)
    """Beyond the allowance, as far as the caps can spare it."""

    @property
    def runners(self) -> list[Runner]:
        return list(dict.fromkeys(arm.runner for arm in self.arms))


@dataclass(frozen=True)
class Group:
    """Arms that run the same tasks. `gated` of them are compared with the first."""

    arms: Sequence[Arm]
    tasks: Sequence[Task]
    gated: int


def _quote_one_rollout(arms: Sequence[Arm], tasks: Sequence[Task], quoted: int = _QUOTED_TASKS) -> Quote | None:
    """The mean expected price and the highest ceiling, over a sample of the tasks."""
    # A quote reads every skill that is installed, so a large library gets fewer.
    installed = max(len(neighbours_in(arm.snapshot)) for arm in arms)
    sample = tasks[:: max(1, len(tasks) // max(1, quoted // (1 + installed // 20)))]
    quotes = [arm.runner.quote(arm.snapshot, task) for arm in arms for task in sample]
    return _mean_quote(quotes, [1] * len(quotes))


def _mean_quote(quotes: Sequence[Quote | None], weights: Sequence[int]) -> Quote | None:
    known = [quote for quote in quotes if quote]
    if len(known) < len(quotes):
        return None
    return Quote(fmean([quote.expected for quote in known], weights), max(quote.ceiling for quote in known))


def _room_beside(reserve: int, what: str, quote: Quote | None, options: RunOptions) -> float:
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


def _unjudged(tasks: Sequence[Task]) -> int:
    return sum(not statements_of(task) for task in tasks)


def _design(plan: Plan, allowance: Mapping[Phase, int], arms: Sequence[Arm], unjudged: int) -> Design:
    """Adds the harnesses' warnings, blockers and judge. `unjudged` of the plan's rollouts are sure to need none."""
    ready = [arm.runner.readiness(arm.snapshot) for arm in arms]
    notes = [text for each in ready for text in (*each.warnings, *each.blockers)]
    judge = ", ".join(dict.fromkeys(each.judge for each in ready if each.judge)) or None
    judge_calls = plan.most_rollouts - unjudged if judge else 0
    warnings = tuple(dict.fromkeys((*notes, *plan.warnings)))
    return Design(replace(plan, judge=judge, judge_calls=judge_calls, warnings=warnings), allowance, arms)


def _plan(
    subject: str, model: str, tasks: Sequence[Task], expected: int, most: int, quote: Quote | None, options: RunOptions
) -> Plan:
    tasks = [task for task in tasks if not task.model]
    held_out = sum(task.split == "held-out" for task in tasks)
    cost = quote.expected * expected if quote else None
    return Plan(
        subject, model, len(tasks) - held_out, held_out, expected, most, expected_cost=cost, max_cost=options.max_cost
    )


def confirm_pool(tasks: Sequence[Task], options: RunOptions) -> int:
    held_out = sum(task.split == "held-out" for task in tasks)
    if options.confirm_rollouts is not None:
        return options.confirm_rollouts
    return gain_pool(held_out if held_out >= ENOUGH_HELD_OUT else len(tasks))


def _rerun_pool(tasks: Sequence[Task]) -> int:
    return rerun_pool(len(tasks), sum(len(task.checks) for task in tasks))


def _with_extra(plan: Plan, extra: Mapping[Phase, int], options: RunOptions) -> Plan:
    """A phase that ends early leaves its rollouts to these, so under a cap they may get more than is free now."""
    cap = math.inf if options.max_rollouts is None else options.max_rollouts
    most = int(min(cap, plan.most_rollouts + sum(extra.values())))
    confirm = min(extra.get("confirm", 0), most - plan.most_rollouts)
    expected = plan.expected_rollouts + confirm // 4
    cost = plan.expected_cost and plan.expected_cost * expected / plan.expected_rollouts
    return replace(plan, most_rollouts=most, confirm_rollouts=confirm, expected_rollouts=expected, expected_cost=cost)


def design_comparison(
    subject: str,
    model: str,
    arms: Sequence[Arm],
    tasks: Sequence[Task],
    options: RunOptions,
    warnings: Sequence[str],
    *,
    ungated: int = 0,
    found_files: tuple[str, ...] = (),
) -> Design:
    """For measuring some arms, and gating each but the first and the last `ungated`."""
    group = Group(arms, tasks, gated=len(arms) - 1 - ungated)
    return design_groups(subject, model, [group], options, warnings, found_files=found_files)


def design_groups(
    subject: str,
    model: str,
    groups: Sequence[Group],
    options: RunOptions,
    warnings: Sequence[str],
    *,
    confirm: bool = False,
    found_files: tuple[str, ...] = (),
) -> Design:
    """One plan and one budget for them all. Only the first group's gain is confirmed."""
    sizes = [len(group.arms) * len(group.tasks) * options.repeats for group in groups]
    quoted = max(1, _QUOTED_TASKS // len(groups))
    quote = _mean_quote([_quote_one_rollout(group.arms, group.tasks, quoted) for group in groups], sizes)
    first_pass = sum(sizes)
    room = _room_beside(first_pass, "one pass over the tasks", quote, options)
    wanted = sum(group.gated * _rerun_pool(group.tasks) for group in groups)
    pool = int(min(wanted, room))
    if pool < min(wanted, _RERUNS_OF_A_SUSPECT * sum(group.gated for group in groups)):
        few = f"--max-rollouts leaves {plural(pool, 're-run')}, so a task that fails by chance may block the change."
        warnings = (*warnings, few)
    tasks = list({id(task): task for group in groups for task in group.tasks}.values())
    plan = _plan(subject, model, tasks, first_pass + min(pool, first_pass // 10), first_pass + pool, quote, options)
    extra: dict[Phase, int] = {"confirm": confirm_pool(groups[0].tasks, options) if confirm else 0}
    plan = replace(_with_extra(plan, extra, options), warnings=tuple(warnings), found_files=found_files)
    unjudged = sum(_unjudged(group.tasks) * len(group.arms) for group in groups) * options.repeats
    arms = [arm for group in groups for arm in group.arms]
    return replace(_design(plan, {"baseline": first_pass, "reruns": pool}, arms, unjudged), extra=extra)


def design_exploration(
    subject: str, model: str, arm: Arm, tasks: Sequence[Task], options: RunOptions, searching: int
) -> Design:
    """For measuring one arm and then at most `searching` rollouts on versions of it, with nothing to gate."""
    quote, first_pass = _quote_one_rollout([arm], tasks), len(tasks) * options.repeats
    search = int(min(searching, _room_beside(first_pass, "one pass over the tasks", quote, options)))
    plan = _plan(subject, model, tasks, first_pass + search // 2, first_pass + search, quote, options)
    allowance: dict[Phase, int] = {"baseline": first_pass, "search": search}
    return _design(replace(plan, search_rollouts=search), allowance, [arm], _unjudged(tasks) * options.repeats)


def design_search(
    subject: str,
    model: str,
    baseline: Arm,
    tasks: Sequence[Task],
    options: RunOptions,
    searching: int | None,
    *,
    for_a_gain: bool = True,
) -> Design:
    """For a search of at most `searching` rollouts, with the gate and the proof set aside first."""
    held_out = sum(task.split == "held-out" for task in tasks)
    allowance = reserve_for(len(tasks) - held_out, held_out, options.repeats)
    quote = _quote_one_rollout([baseline], tasks)
    room = _room_beside(sum(allowance.values()), "the gate and the proof", quote, options)
    wanted = min(500, max(50, 5 * (len(tasks) - held_out))) if searching is None else searching
    allowance["search"] = int(min(wanted, room))

    most = sum(allowance.values())
    expected = most - (allowance["reruns"] + allowance["proof_reruns"]) * 3 // 4
    warnings = []
    if allowance["search"] < wanted:
        warnings.append(f"--max-rollouts leaves the search {plural(allowance['search'], 'rollout')}, not {wanted}.")
    if quote and options.max_cost is not None and quote.expected * expected > options.max_cost:
        warnings.append("--max-cost may not stretch to the whole search. It stops in time to pay for the gate.")
    distinct = sum(task.split == "held-out" and not task.model for task in tasks)
    if for_a_gain and distinct < FEWEST_TASKS_FOR_A_GAIN:
        warnings.append(
            f"With {plural(distinct, 'held-out task')} no gain can be shown on new tasks, so the best verdict is "
            f"inconclusive. That takes at least {FEWEST_TASKS_FOR_A_GAIN}, and usually {ENOUGH_HELD_OUT} or more. "
            "The advice will rest on fresh samples of the held-in tasks."
        )
    extra: dict[Phase, int] = {"confirm": confirm_pool(tasks, options)}
    pools: dict[Phase, str] = {"reruns": "held-in", "proof_reruns": "held-out"}
    for phase, split in pools.items():
        extra[phase] = max(0, _rerun_pool([task for task in tasks if task.split == split]) - allowance[phase])
    plan = _with_extra(_plan(subject, model, tasks, expected, most, quote, options), extra, options)
    plan = replace(plan, search_rollouts=allowance["search"], warnings=tuple(warnings))
    return replace(_design(plan, allowance, [baseline], _unjudged(tasks) * options.repeats), extra=extra)


def design_capped_search(subject: str, model: str, seed: Arm, examples: int, valset: int, calls: int) -> Design:
    """For a search whose one cap covers every rollout: the seed's, the search's and the valset's."""
    seeds = int(bool(seed.snapshot.text))
    least = (seeds + 1) * (examples + valset)
    if calls < least:
        texts = "the seed and one candidate" if seeds else "one draft"
        each = f" on each of {examples + valset:,} examples" if examples + valset > 1 else ""
        raise InputError(f"--max-calls {calls} is too small to score {texts}{each}. The least is {least}.")
    # Beyond the least, up to a third goes to more finalists.
    finalists = min(_MOST_FINALISTS, 1 + (calls - least) // (3 * max(1, valset)))
    allowance: dict[Phase, int] = {"baseline": seeds * examples, "winner": (seeds + finalists) * valset}
    allowance["search"] = calls - sum(allowance.values())
    plan = Plan(subject, model, examples, 0, calls, calls, allowance["search"], valset=valset, scale="open")
    return Design(plan, allowance, [seed])
