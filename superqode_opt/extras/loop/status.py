"""Where a loop stands: its best candidate, its Pareto frontier, the next parent, and whether to stop."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from operator import ge

from superqode_opt.core.outcome import Merit, merit
from superqode_opt.extras.loop.state import Evaluation, LoopState, StopRules

PLATEAU = 3
_ROUNDING = 1e-9
"""0.57 - 0.56 is a gain of 0.01, though not in floating point."""


@dataclass(frozen=True, slots=True)
class CandidateRow:
    id: int
    parent: int | None
    score: float | None
    """None until it is evaluated."""
    errors: int
    why: str


@dataclass(frozen=True, slots=True)
class StopReason:
    rule: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class LoopStatus:
    schema_version: int
    objective: str
    iteration: int
    """How many candidates besides the seed have been evaluated."""
    task_count: int
    best_id: int | None
    best_score: float | None
    pareto_frontier: tuple[int, ...]
    best_by_task: Mapping[str, tuple[int, ...]]
    next_parent: int
    pending: tuple[int, ...]
    should_stop: bool
    stop_reasons: tuple[StopReason, ...]
    warnings: tuple[str, ...]
    candidates: tuple[CandidateRow, ...]


def status_of(state: LoopState, rules: StopRules | None = None) -> LoopStatus:
    merits = {number: merit(trace.outcome for trace in each.traces) for number, each in state.latest.items()}
    ran = {number: each for number, each in state.latest.items() if -merits[number].minus_errors < len(state.tasks)}
    ranked = sorted(ran, key=lambda number: (merits[number], -number), reverse=True)
    leaders = _frontier(list(state.tasks), {number: ran[number] for number in ranked})
    wins = Counter(number for numbers in leaders.values() for number in numbers)
    children = Counter(state.candidates[number].parent for number in merits)
    frontier = tuple(number for number in ranked if number in wins)
    best = merits[ranked[0]] if ranked else None
    iteration = len(merits.keys() - {0})
    reasons = tuple(_stop_reasons(list(merits.values()), best, iteration, rules or state.rules))
    return LoopStatus(
        schema_version=state.schema_version,
        objective=state.objective,
        iteration=iteration,
        task_count=len(state.tasks),
        best_id=ranked[0] if ranked else None,
        best_score=best.score if best else None,
        pareto_frontier=frontier,
        best_by_task=leaders,
        # Each gets turns in proportion to the tasks that it leads, as in GEPA, but with no dice.
        next_parent=max(frontier, key=lambda number: wins[number] / (1 + children[number]), default=0),
        pending=tuple(state.pending),
        should_stop=bool(reasons),
        stop_reasons=reasons,
        warnings=tuple(_warnings(state, merits.get(0))),
        candidates=tuple(
            CandidateRow(each.id, each.parent, own.score if own else None, -own.minus_errors if own else 0, each.why)
            for each in state.candidates
            for own in [merits.get(each.id)]
        ),
    )


def _frontier(tasks: list[str], ranked: Mapping[int, Evaluation]) -> dict[str, tuple[int, ...]]:
    """For each task, who scores best on it, of the candidates that no other matches or beats everywhere."""
    kept: dict[int, list[Merit]] = {}
    for number, evaluation in ranked.items():  # The best first, so only an earlier one can dominate.
        row = [merit([trace.outcome]) for trace in evaluation.traces]
        if not any(all(map(ge, other, row)) for other in kept.values()):
            kept[number] = row
    leaders = {}
    for index, task in enumerate(tasks):
        top = max((row[index] for row in kept.values()), default=None)
        leaders[task] = tuple(n for n, row in kept.items() if row[index] == top and not row[index].minus_errors)
    return leaders


def _stop_reasons(history: list[Merit], best: Merit | None, iteration: int, rules: StopRules) -> Iterator[StopReason]:
    if rules.target is not None and best and not best.minus_errors and best.score >= rules.target - _ROUNDING:
        yield StopReason("target", f"the best score has reached the target of {rules.target:g}")
    if rules.max_iterations is not None and iteration >= rules.max_iterations:
        yield StopReason("max_iterations", f"--max-iterations {rules.max_iterations} is used up")
    records = list(accumulate(history, max))[-PLATEAU - 1 :]
    if len(records) <= PLATEAU or records[0].minus_errors != records[-1].minus_errors:
        return
    if records[0] == records[-1]:
        yield StopReason("plateau", f"the last {PLATEAU} candidates did not beat the best")
    elif all(after.score - before.score < rules.min_gain - _ROUNDING for before, after in pairwise(records)):
        yield StopReason("small_gains", f"each of the last {PLATEAU} candidates gained under {rules.min_gain:g}")


def _warnings(state: LoopState, seed: Merit | None) -> Iterator[str]:
    if seed and seed.minus_errors:
        where = f" on {-seed.minus_errors} of {len(state.tasks)} tasks" if len(state.tasks) > 1 else ""
        yield (
            f"THE EVALUATOR FAILED ON THE SEED{where}, so any candidate that runs will beat it. If the evaluator is "
            "at fault, fix it and run `loop eval --candidate-id 0`."
        )
    if len({evaluation.evaluator for evaluation in state.latest.values()}) > 1:
        yield "The scores come from different evaluator commands. `loop eval --candidate-id N` scores one again."
