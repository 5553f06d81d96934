"""Which samples to draw after the first pass."""

from collections.abc import Sequence
from dataclasses import replace

from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.samples import Draw, Look, Side
from superqode_opt.gate.suspects import Reruns

_SECOND_LOOK_PAIRS = 2
_SIDES: tuple[Side, Side] = ("baseline", "candidate")


def settle(look: Look, task_ids: Sequence[str]) -> dict[str, Reruns]:
    reruns, open_tasks = dict.fromkeys(task_ids, Reruns()), list(task_ids)
    while wave := _next_wave(look, open_tasks, reruns):
        for draw, outcome in zip(wave, look.take(wave), strict=True):
            old = reruns[draw.task_id]
            reruns[draw.task_id] = replace(old, **{draw.side: (*getattr(old, draw.side), outcome)})
        open_tasks = [task_id for task_id in open_tasks if reruns[task_id].standing == "unsettled"]
    return reruns


def _next_wave(look: Look, open_tasks: Sequence[str], reruns: dict[str, Reruns]) -> list[Draw]:
    """Tasks already under way go first, so a pool too small for every suspect still settles some of them."""
    left, wave = look.room, []
    for task_id in sorted(open_tasks, key=lambda task_id: -len(reruns[task_id].candidate)):
        so_far = reruns[task_id]
        old, new = so_far.wanted
        draws = [Draw("baseline", task_id, "rerun", len(so_far.baseline) + n) for n in range(old)]
        draws += [Draw("candidate", task_id, "rerun", len(so_far.candidate) + n) for n in range(new)]
        if (cost := look.cost(draws)) > left:
            break
        wave += draws
        left -= cost if so_far.candidate else 4 * cost
    return wave


def second_look(look: Look, comparison: Comparison) -> Comparison:
    """Fresh pairs wherever the sides disagreed, in either direction. For equal sides each is a coin toss."""
    differing = [task_id for task_id, difference in comparison.differences.items() if difference]
    pairs = [Draw(side, each, "look", n) for n in range(_SECOND_LOOK_PAIRS) for each in differing for side in _SIDES]
    outcomes = look.take(pairs[: look.room // 2 * 2])
    fresh, reruns = [], dict(comparison.reruns)
    for old, new in zip(outcomes[::2], outcomes[1::2], strict=True):
        if "error" in (old.status, new.status):  # Left out in silence, an outage here would clear the candidate.
            reruns[old.task_id] = Reruns((old,), (new,))
        else:
            fresh.append(new.passed - old.passed)
    return replace(comparison, reruns=reruns, second_look=fresh)


def look_behind_bad_luck(look: Look, comparison: Comparison, repeats: int) -> Comparison:
    """On a model that has shown noise, a task that both sides failed may be a break and an unlucky baseline."""
    failed = [
        each for each in comparison.baseline.with_status("failed") if comparison.candidate.status(each) == "failed"
    ]
    reruns = dict(comparison.reruns)
    if repeats > 1:
        solvable = [task_id for task_id in failed if comparison.differences[task_id] < 0]
    else:
        room = look.room * 2 // 3  # The rest settles what this turns up.
        again = look.take([Draw("baseline", task_id, "luck") for task_id in failed[:room]])
        solvable = [outcome.task_id for outcome in again if outcome.passed]
        reruns |= {outcome.task_id: Reruns((outcome,)) for outcome in again if outcome.status == "error"}
    # The first pass holds nothing against these tasks, so one that the pool cannot settle does not block.
    reruns |= {task_id: found for task_id, found in settle(look, solvable).items() if found.standing != "unsettled"}
    return replace(comparison, reruns=reruns)
