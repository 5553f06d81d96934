"""The one planner: it fits a command's work under the user's caps, and says so before anything is spent."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from decimal import Decimal
from statistics import fmean
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget, Rate, default_cap, gain_pool, in_cents, money_for, rerun_pool
from superqode_opt.experiment.journal import Phase
from superqode_opt.experiment.keeper import bill_subject
from superqode_opt.experiment.options import RunOptions
from superqode_opt.experiment.store import Store
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT, FEWEST_TASKS_FOR_A_GAIN
from superqode_opt.harness.runner import Runner
from superqode_opt.models.base import Model
from superqode_opt.models.prices import cost_of, price_of
from superqode_opt.skill.description import neighbours_in
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.task import Task, by_model

_QUOTED_TASKS = 200
"""So many tasks price a rollout well enough, and quoting 20,000 would take seconds."""
_SKILLS_IN_A_QUOTE = 20
"""A quote reads every skill that is installed, so each twenty of them count as one more quote."""
FEWEST_RERUNS = 10
"""Five a side settle one broken task."""
_FEWEST_TO_CONFIRM = 12
"""Six pairs prove a clear gain."""
SMALLEST_SEARCH = 10
_USUAL_RERUNS = 10
_USUAL_TO_CONFIRM = 20
_PACE_OF_A_SEARCH = 2
_PACE_OF_A_COMPARISON = 6
"""Times the square of the open tasks. One is mostly chance, and is soon cleared; several make a claim to prove."""
_LONG_PROOF = 70
"""On few tasks a run may well draw so many more, though the plan expected fewer."""
_USUAL_PROOF = 35
_OPEN_TASKS_FOR_A_WINNER = 4
"""With fewer, a search often finds no candidate that is worth a pass over all the tasks."""
_ROLLOUTS_PER_PROPOSAL = 5
_EVIDENCE_TOKENS = 4_000
_PROPOSAL_TOKENS = 1_500
"""With some thinking."""

Work = Mapping[Arm, Sequence[Task]]
"""Each arm, with the tasks that it runs."""


@dataclass(frozen=True, slots=True)
class PhaseClaim:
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
    rate: Rate = field(default_factory=Rate)
    at_once: float = 1.0
    """How many rollouts usually run together after the first pass, when few tasks are still open."""
    helping: float = 0.0
    """What the plan expects to pay beside its rollouts, such as for proposals, less what a search model saves."""

    @property
    def runners(self) -> list[Runner]:
        return list(dict.fromkeys(arm.runner for arm in self.arms))

    def showing(self, *warnings: str, **fields: Any) -> "Design":
        """With more warnings in its plan, and with other values for some of the plan's fields."""
        distinct = tuple(dict.fromkeys((*self.plan.warnings, *warnings)))
        return replace(self, plan=replace(self.plan, warnings=distinct, **fields))

    def helped(self, cost: float | None) -> "Design":
        """With a cost beside the rollouts. None is one that is not known."""
        expected = self.plan.expected_cost
        if expected is not None:
            expected += cost or 0.0
        design = replace(self, helping=cost or 0.0).showing(expected_cost=expected)
        if self.plan.has_default_cap:
            return design.showing(max_cost=default_cap(expected, whole=cost is not None))
        return design

    def capped(self, options: RunOptions) -> "Design":
        """With these options' cost cap in its plan, which a resumed run may have changed."""
        if options.max_cost is None:
            return self
        return self.showing(max_cost=None if options.max_cost == "none" else options.max_cost, has_default_cap=False)


def plan_work(
    subject: str,
    work: Work,
    claims: Mapping[Phase, PhaseClaim],
    options: RunOptions,
    needed_for: str = "one pass over the tasks",
    *,
    proposal: float = 0.0,
    resumed: bool = False,
) -> Design:
    """Raises, naming the least cap that works, where the caps cannot pay for the claims' needs and one `proposal`."""
    rate = _rate_of(work, options)
    needed = sum(claim.needed for claim in claims.values())
    if not resumed:  # Its caps were checked when it started, and the stored prices have moved since.
        _require_room(needed, needed_for, rate, proposal, options)

    room = math.inf if options.max_rollouts is None else max(0, options.max_rollouts - needed)
    allowance = {}
    for phase, claim in claims.items():
        granted = int(min(claim.wanted, room))
        allowance[phase] = claim.needed + granted
        room -= granted

    # A phase that ends early leaves its rollouts to the extras, so they may get more than is free now.
    extra = {phase: claim.extra for phase, claim in claims.items() if claim.extra}
    most = sum(allowance.values()) + int(min(sum(extra.values()), room))
    possible = {phase: allowance[phase] + int(min(claim.extra, room)) for phase, claim in claims.items()}
    expected = 0
    for phase, claim in claims.items():
        expected += allowance[phase] if claim.usual is None else min(possible[phase], claim.usual)
    expected = min(expected, most)
    expected_cost = None if rate.cost is None else rate.cost * expected

    tasks = _distinct_tasks(work)
    at_once = min(options.max_workers, max(2, len(tasks) / 2))
    expected_seconds = None
    if rate.seconds:
        first = min(expected, allowance.get("baseline", 0))
        expected_seconds = rate.seconds * (math.ceil(first / options.max_workers) + (expected - first) / at_once)
    held_out = sum(task.split == "held-out" for task in tasks)
    plan = Plan(
        subject=subject,
        model=", ".join(dict.fromkeys(arm.model for arm in work)),
        held_in=len(tasks) - held_out,
        held_out=held_out,
        expected_rollouts=expected,
        most_rollouts=most,
        search_rollouts=allowance.get("search"),
        confirm_rollouts=possible.get("confirm", 0),
        expected_cost=expected_cost,
        expected_seconds=expected_seconds,
        measured=rate.dearest is not None,
        max_cost=default_cap(expected_cost),
        has_default_cap=True,
    )
    design = Design(plan, allowance, list(work), extra, rate, at_once)
    return _with_readiness(design if resumed else design.capped(options), work, options.repeats)


def revised(design: Design, budget: Budget, seen: Sequence[Outcome], *, every_task: bool) -> Plan | None:
    """The plan after a first pass, with the cost and the time of what is still to come. None where nothing is.

    Further rollouts go to the open tasks: those on which the two sides differ, or the only one so far has failed.
    """
    by_task = defaultdict(list)
    for outcome in seen:
        by_task[outcome.task_id].append(outcome)
    done = budget.taken.total()
    rest = design.plan.expected_rollouts - done
    still_open = [outcomes for outcomes in by_task.values() if every_task or _is_open(outcomes, budget)]
    if rest <= 0 or not seen:
        return None

    to_come = rest
    if not every_task:
        passes = budget.left("winner", "proof") * min(1, len(still_open) / _OPEN_TASKS_FOR_A_WINNER)
        each = len(still_open) * (_PACE_OF_A_SEARCH if budget.left("search") else _PACE_OF_A_COMPARISON)
        most = min(max(rest, _LONG_PROOF), design.plan.most_rollouts - done)
        to_come = min(most, round(each * len(still_open) + passes) or len(by_task) // 2)
    # An open task is drawn again and again, and it is often a dear one.
    likely = [*seen, *(outcome for outcomes in still_open for outcome in outcomes)]
    cost = to_come * fmean(outcome.cost for outcome in likely) + design.helping * min(1, to_come / rest)
    return replace(
        design.plan,
        expected_rollouts=done + to_come,
        expected_cost=cost if budget.cost else None,
        expected_seconds=to_come * fmean(outcome.seconds for outcome in likely) / design.at_once,
        measured=True,
    )


def with_a_proof(plan: Plan) -> int:
    """The rollouts of a revised plan if a lead turns out to be real. One sample cannot tell that from chance."""
    return min(plan.most_rollouts, plan.expected_rollouts + max(plan.expected_rollouts, _USUAL_PROOF))


def _is_open(outcomes: Sequence[Outcome], budget: Budget) -> bool:
    if len(outcomes) == 1 or budget.left("search"):
        return not all(outcome.passed for outcome in outcomes)
    return len({outcome.score for outcome in outcomes}) > 1


def first_pass(work: Work, options: RunOptions) -> PhaseClaim:
    return PhaseClaim(needed=sum(map(len, work.values())) * options.repeats)


def confirming(tasks: Sequence[Task], options: RunOptions, *, for_a_gain: bool = True) -> PhaseClaim:
    """A gain is tested only on the tasks that claim it. A bound on a loss runs them all, several times over."""
    pool = confirm_pool(tasks, options)
    usual = _USUAL_TO_CONFIRM + len(tasks) // 2
    if not for_a_gain or options.confirm_rollouts is not None:
        usual = max(usual, pool // 4)
    fewest = min(pool, _FEWEST_TO_CONFIRM)
    return PhaseClaim(wanted=fewest, extra=pool - fewest, usual=usual)


def usual_reruns(tasks: Sequence[Task]) -> int:
    return _USUAL_RERUNS + len(tasks) // 4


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
    baseline: Arm,
    tasks: Sequence[Task],
    options: RunOptions,
    searching: int | None,
    *,
    proposer: Model | None = None,
    search_on: Arm | None = None,
    for_a_gain: bool = True,
    resumed: bool = False,
) -> Design:
    """For a search of at most `searching` rollouts. The gate and the proof come first, so it cannot starve them."""
    held_in = [task for task in tasks if task.split == "held-in"]
    held_out = [task for task in tasks if task.split == "held-out"]
    usual = searching
    if searching is None:
        searching = min(500, max(50, 5 * len(held_in)))
        usual = max(SMALLEST_SEARCH, 3 * len(held_in))
    smallest = min(searching, SMALLEST_SEARCH)
    own_tasks = [task for task in held_in if not task.model]
    second_baseline = len(own_tasks) * options.repeats if search_on else 0
    claims: dict[Phase, PhaseClaim] = {
        "baseline": PhaseClaim(needed=len(held_in) * options.repeats + second_baseline),
        "winner": PhaseClaim(needed=len(held_in) * options.repeats),
        "reruns": _reruns_beside_a_search(held_in),
        "proof": PhaseClaim(needed=2 * len(held_out) * options.repeats),
        "proof_reruns": _reruns_beside_a_search(held_out),
        "confirm": confirming(tasks, options, for_a_gain=for_a_gain),
        "search": PhaseClaim(needed=smallest, wanted=searching - smallest, usual=usual),
    }
    # A search whose gain could not be confirmed would be of no use.
    claims["confirm"] = replace(claims["confirm"], needed=claims["confirm"].wanted, wanted=0)
    proposal = price_of_a_proposal(proposer, baseline) if searching else 0.0
    needed_for = "a search and a test of its result" if searching else "a test of the change"
    work = {baseline.on(model): own for model, own in by_model(tasks).items()}
    design = plan_work(subject, work, claims, options, needed_for, proposal=proposal or 0.0, resumed=resumed)
    searched = min(design.allowance["search"], usual or 0)
    helping = None if proposal is None else math.ceil(searched / _ROLLOUTS_PER_PROPOSAL) * proposal
    if search_on:
        other = plan_work(subject, {search_on: own_tasks}, {}, options, resumed=resumed)
        servers = tuple(dict.fromkeys((*design.plan.servers, *other.plan.servers)))
        design = replace(design, arms=[baseline, search_on])
        design = design.showing(*other.plan.warnings, servers=servers, search_model=search_on.model)
        if design.rate.cost is not None and other.rate.cost is None:
            design = design.showing(f"{search_on.model} has no known price, so what is spent leaves its rollouts out.")
        elif helping is not None and design.rate.cost is not None and other.rate.cost is not None:
            helping -= (second_baseline + searched) * (design.rate.cost - other.rate.cost)
    design = design.helped(helping)
    return design.showing(*_search_warnings(design, searching, options, for_a_gain=for_a_gain))


def _search_warnings(design: Design, searching: int, options: RunOptions, *, for_a_gain: bool) -> list[str]:
    plan = design.plan
    warnings = []
    if (granted := design.allowance["search"]) < searching:
        warnings.append(f"--max-rollouts leaves the search {plural(granted, 'rollout')}, not {searching}.")
    if options.firm_cap is not None and (plan.expected_cost or 0.0) > options.firm_cap:
        warnings.append("--max-cost may not stretch to the whole search. It stops in time to test what it found.")
    if for_a_gain and plan.held_out < FEWEST_TASKS_FOR_A_GAIN:
        warnings.append(
            "Too few tasks are kept from the search, so no gain can be shown on new tasks, only on those that the "
            f"edits are based on. That takes {FEWEST_TASKS_FOR_A_GAIN} tasks with `split: held-out` in the task file, "
            f"and {ENOUGH_HELD_OUT} are better."
        )
    return warnings


def price_of_a_proposal(proposer: Model | None, baseline: Arm) -> float | None:
    """None where it is not known."""
    if proposer is None:
        return 0.0
    price = price_of(proposer)
    if price is None:
        return None
    return cost_of(price, estimate_tokens(baseline.snapshot.text) + _EVIDENCE_TOKENS, _PROPOSAL_TOKENS)


def _reruns_beside_a_search(tasks: Sequence[Task]) -> PhaseClaim:
    if not tasks:
        return PhaseClaim()
    set_aside = max(FEWEST_RERUNS, len(tasks))
    extra = max(0, most_reruns(tasks) - set_aside)
    return PhaseClaim(FEWEST_RERUNS, set_aside - FEWEST_RERUNS, extra, usual=usual_reruns(tasks) // 2)


def _require_room(needed: int, what: str, rate: Rate, proposal: float, options: RunOptions) -> None:
    if options.max_rollouts is not None and options.max_rollouts < needed:
        raise InputError(f"--max-rollouts {options.max_rollouts} is too small for {what}. The least is {needed}.")
    if options.firm_cap is None:
        return
    if rate.cost is None:
        raise InputError(
            "--max-cost needs a known price for each model that the run uses, a judge too. Put dollars a million "
            "tokens in the spec, as `model_policy.config.price: {input: 1.0, output: 4.0}`, or cap with "
            "--max-rollouts."
        )
    least = in_cents(money_for(needed, rate.cost) + proposal)
    if options.firm_cap < money_for(needed, rate.cost) + proposal:
        given = Decimal(str(options.firm_cap)).normalize()
        guess = "" if rate.dearest else " That rests on a guessed price, which one `harness eval` would settle."
        raise InputError(f"--max-cost {given:f} is too small for {what}. The least is {least:.2f}.{guess}")


def _rate_of(work: Work, options: RunOptions) -> Rate:
    """The mean over a sample of each arm's tasks. A task goes by its stored rollouts, and else by its prompt."""
    rates = []
    weights = []
    with closing(Store(options.root)) as store:
        for arm, tasks in work.items():
            effort = len(work) * (1 + len(neighbours_in(arm.snapshot)) // _SKILLS_IN_A_QUOTE)
            sample = tasks[:: max(1, len(tasks) * effort // _QUOTED_TASKS)]
            for task in sample:
                rates.append(_rate_of_task(arm, task, store, firm=options.firm_cap is not None))
                weights.append(len(tasks) / len(sample))

    def mean(values: Sequence[float | None]) -> float | None:
        known = [value for value in values if value is not None]
        return fmean(known, weights) if known and len(known) == len(values) else None

    dearest = max((rate.dearest for rate in rates if rate.dearest is not None), default=None)
    return Rate(mean([rate.cost for rate in rates]), mean([rate.seconds for rate in rates]), dearest)


def _rate_of_task(arm: Arm, task: Task, store: Store, *, firm: bool) -> Rate:
    bills = store.bills(bill_subject(arm.runner, task))
    seconds = fmean(bill.seconds for bill in bills) if bills else None
    quote = arm.runner.quote(arm.snapshot, task)
    costs = [bill.cost for bill in bills if bill.cost is not None]
    if costs and (quote or not firm):  # A bill may leave out a model that has no price, which a firm cap may not.
        return Rate(fmean(costs), seconds, max(costs))
    if quote is None:
        return Rate(seconds=seconds)
    return Rate(quote.expected, seconds or quote.seconds or None)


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
