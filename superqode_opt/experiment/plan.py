"""The one planner: it fits a command's work under the user's caps, and says so before anything is spent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from statistics import fmean
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import Quote
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Phase, gain_pool, rerun_pool
from superqode_opt.experiment.options import RunOptions
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT, FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.harness.runner import Runner
from superqode_opt.skill.neighbours import neighbours_in
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.task import Task

_QUOTED_TASKS = 200
"""So many tasks price a rollout well enough, and quoting 20,000 would take seconds."""
_SKILLS_IN_A_QUOTE = 20
"""A quote reads every skill that is installed, so each twenty of them count as one more quote."""
_FEWEST_RERUNS = 32
"""A search sets at least this many aside for each of the gate and the proof, which is three suspects' worth."""

Work = Mapping[Arm, Sequence[Task]]
"""Each arm, with the tasks that it runs."""


@dataclass(frozen=True, slots=True)
class Claim:
    """What one phase asks of the caps, in rollouts."""

    needed: int = 0
    """The command refuses to start where the caps cannot pay for these."""
    wanted: int = 0
    """These are set aside too, as far as `--max-rollouts` allows."""
    extra: int = 0
    """These are drawn only if the caps have them to spare when their time comes."""
    usual: int | None = None
    """How many a run usually spends, where that is fewer than it may."""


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

    def showing(self, *warnings: str, **fields: Any) -> "Design":
        """With more warnings in its plan, and with other values for some of the plan's fields."""
        distinct = tuple(dict.fromkeys((*self.plan.warnings, *warnings)))
        return replace(self, plan=replace(self.plan, warnings=distinct, **fields))


def plan_work(
    subject: str,
    work: Work,
    claims: Mapping[Phase, Claim],
    options: RunOptions,
    needed_for: str = "one pass over the tasks",
) -> Design:
    """Raises, naming the least cap that works, where the caps cannot pay for what the claims need."""
    quote = _quote_one_rollout(work)
    needed = sum(claim.needed for claim in claims.values())
    _require_room(needed, needed_for, quote, options)

    room = math.inf if options.max_rollouts is None else options.max_rollouts - needed
    allowance = {}
    for phase, claim in claims.items():
        granted = int(min(claim.wanted, room))
        allowance[phase] = claim.needed + granted
        room -= granted

    # A phase that ends early leaves its rollouts to the extras, so they may get more than is free now.
    extra = {phase: claim.extra for phase, claim in claims.items() if claim.extra}
    most = sum(allowance.values()) + int(min(sum(extra.values()), room))
    confirming = int(min(extra.get("confirm", 0), room))
    expected = 0
    for phase, claim in claims.items():
        possible = confirming if phase == "confirm" else allowance[phase]
        expected += possible if claim.usual is None else min(possible, claim.usual)

    tasks = _distinct_tasks(work)
    held_out = sum(task.split == "held-out" for task in tasks)
    plan = Plan(
        subject=subject,
        model=", ".join(dict.fromkeys(arm.model for arm in work)),
        held_in=len(tasks) - held_out,
        held_out=held_out,
        expected_rollouts=expected,
        most_rollouts=most,
        search_rollouts=allowance.get("search"),
        confirm_rollouts=confirming,
        expected_cost=quote.expected * expected if quote else None,
        max_cost=options.max_cost,
    )
    return _with_readiness(Design(plan, allowance, list(work), extra), work, options.repeats)


def first_pass(work: Work, options: RunOptions) -> Claim:
    return Claim(needed=sum(map(len, work.values())) * options.repeats)


def confirming(tasks: Sequence[Task], options: RunOptions) -> Claim:
    """Most gains are settled by a quarter of what they may take."""
    pool = confirm_pool(tasks, options)
    return Claim(extra=pool, usual=pool // 4)


def confirm_pool(tasks: Sequence[Task], options: RunOptions) -> int:
    if options.confirm_rollouts is not None:
        return options.confirm_rollouts
    held_out = sum(task.split == "held-out" for task in tasks)
    if held_out >= ENOUGH_HELD_OUT:
        return gain_pool(held_out)
    return gain_pool(len(tasks))


def most_reruns(tasks: Sequence[Task]) -> int:
    return rerun_pool(len(tasks), sum(len(task.checks) for task in tasks))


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
    """For a search of at most `searching` rollouts. The gate and the proof come first, so it cannot starve them."""
    held_in = [task for task in tasks if task.split == "held-in"]
    held_out = [task for task in tasks if task.split == "held-out"]
    if searching is None:
        searching = min(500, max(50, 5 * len(held_in)))
    claims: dict[Phase, Claim] = {
        "baseline": Claim(needed=len(held_in) * options.repeats),
        "winner": Claim(needed=len(held_in) * options.repeats),
        "reruns": _reruns_beside_a_search(held_in),
        "proof": Claim(needed=2 * len(held_out) * options.repeats),
        "proof_reruns": _reruns_beside_a_search(held_out),
        "search": Claim(wanted=searching),
        "confirm": confirming(tasks, options),
    }
    design = plan_work(subject, {baseline: tasks}, claims, options, "the gate and the proof")

    plan = design.plan
    warnings = []
    if (granted := design.allowance["search"]) < searching:
        warnings.append(f"--max-rollouts leaves the search {plural(granted, 'rollout')}, not {searching}.")
    if plan.max_cost is not None and (plan.expected_cost or 0.0) > plan.max_cost:
        warnings.append("--max-cost may not stretch to the whole search. It stops in time to pay for the gate.")
    if for_a_gain and plan.held_out < FEWEST_TASKS_FOR_A_GAIN:
        warnings.append(
            f"With {plural(plan.held_out, 'task')} set aside no gain can be shown on new tasks: that takes at least "
            f"{FEWEST_TASKS_FOR_A_GAIN}, and usually {ENOUGH_HELD_OUT} or more. So a gain is tested by trying your "
            "other tasks again."
        )
    return design.showing(*warnings, model=model)


def _reruns_beside_a_search(tasks: Sequence[Task]) -> Claim:
    if not tasks:
        return Claim()
    needed = max(_FEWEST_RERUNS, len(tasks))
    return Claim(needed=needed, extra=max(0, most_reruns(tasks) - needed), usual=math.ceil(needed / 4))


def _require_room(needed: int, what: str, quote: Quote | None, options: RunOptions) -> None:
    if options.max_rollouts is not None and options.max_rollouts < needed:
        raise InputError(f"--max-rollouts {options.max_rollouts} is too small for {what}. The least is {needed}.")
    if options.max_cost is None:
        return
    if quote is None or quote.ceiling == math.inf:
        raise InputError(
            "--max-cost needs a known price for each model that the run uses, a judge too. Put dollars a million "
            "tokens in the spec, as `model_policy.config.price: {input: 1.0, output: 4.0}`, or cap with "
            "--max-rollouts."
        )
    if options.max_cost < quote.cap_for(needed):
        least = math.ceil(quote.cap_for(needed) * 100) / 100
        given = Decimal(str(options.max_cost)).normalize()
        raise InputError(f"--max-cost {given:f} is too small for {what}. The least is {least:.2f}.")


def _quote_one_rollout(work: Work) -> Quote | None:
    """The mean expected price and the highest ceiling, from a sample of each arm's tasks. None where one is unknown."""
    quotes = []
    weights = []
    for arm, tasks in work.items():
        effort = len(work) * (1 + len(neighbours_in(arm.snapshot)) // _SKILLS_IN_A_QUOTE)
        sample = tasks[:: max(1, len(tasks) * effort // _QUOTED_TASKS)]
        for task in sample:
            quote = arm.runner.quote(arm.snapshot, task)
            if quote is None:
                return None
            quotes.append(quote)
            weights.append(len(tasks) / len(sample))
    return Quote(fmean([quote.expected for quote in quotes], weights), max(quote.ceiling for quote in quotes))


def _distinct_tasks(work: Work) -> list[Task]:
    """By identity, since the tasks of two skills may share an id."""
    distinct = {}
    for tasks in work.values():
        distinct.update({id(task): task for task in tasks if not task.model})
    return list(distinct.values())


def _with_readiness(design: Design, work: Work, repeats: int) -> Design:
    """Adds the harnesses' warnings, blockers, servers and judge."""
    notes: list[str] = []
    judges = []
    servers: list[str] = []
    unjudged = 0
    for arm, tasks in work.items():
        readiness = arm.runner.readiness(arm.snapshot)
        notes += (*readiness.warnings, *readiness.blockers)
        servers += readiness.servers
        if readiness.judge:
            judges.append(readiness.judge)
        unjudged += sum(not needs_a_judge(task) for task in tasks) * repeats
    design = design.showing(servers=tuple(dict.fromkeys(servers)))
    if not judges:
        return design.showing(*notes)
    judge = ", ".join(dict.fromkeys(judges))
    return design.showing(*notes, judge=judge, judge_calls=design.plan.most_rollouts - unjudged)
