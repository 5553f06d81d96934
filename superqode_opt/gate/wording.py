"""Did the wording alone lose a task? On a model that repeats itself, any change of words tips a few.

A task that the candidate always fails as it is written, and passes with an empty sentence added, is still lost to its
users. That is excused only as far as empty sentences lose the baseline as much.
"""

from collections.abc import Collection, Sequence

from superqode_opt.gate.breaks import EXACT_REPEATS
from superqode_opt.gate.samples import Need, Sampler, places_passed, same_reply

_AS_MUCH = 1 / 3
"""The baseline's share of losses may be this part of the candidate's, since both rest on a few tasks."""
_MOST_ROUNDS = 6
_WAVE = 6


def tipped_tasks(sampler: Sampler, task_ids: Sequence[str]) -> list[str]:
    """The tasks with a check that the baseline passed, and that the candidate's exact wording failed every time."""
    found = []
    for task_id in task_ids:
        repeats = sampler.read("candidate", task_id, "repeat")
        if task_id in sampler.errors or len(repeats) < EXACT_REPEATS:
            continue
        lost = _solved(sampler, task_id)
        for outcome in (*sampler.read("candidate", task_id, ""), *repeats):
            lost -= set(places_passed(outcome))
        if lost:
            found.append(task_id)
    return found


def repeats_itself(sampler: Sampler, task_ids: Sequence[str]) -> bool:
    """Whether the candidate was asked again in the same words, and gave the same reply each time."""
    echoes = []
    for task_id in task_ids:
        first, *others = (*sampler.read("candidate", task_id, ""), *sampler.read("candidate", task_id, "repeat"))
        echoes += [same_reply(first, outcome) for outcome in others]
    return len(echoes) >= EXACT_REPEATS and all(echoes)


def is_excused(sampler: Sampler, task_ids: Sequence[str], tipped: Collection[str]) -> bool | None:
    """Runs rewordings of the baseline until they have lost as much. None means that the room ran out first."""
    solved = {task_id: _solved(sampler, task_id) for task_id in task_ids if task_id not in sampler.errors}
    # A task that tipped once is the likeliest to tip again.
    order = sorted(filter(solved.__getitem__, solved), key=lambda task_id: task_id not in tipped)
    to_match = _AS_MUCH * len(tipped) / len(order)
    planned = [[Need("baseline", task_id, "rerun", total + 1)] for total in range(_MOST_ROUNDS) for task_id in order]
    while _share_lost(sampler, solved) < to_match:
        if not planned:
            return False
        wave = sampler.affordable(planned[:_WAVE], sampler.left["reruns"])
        if not wave:
            return None
        sampler.take(wave, "reruns")
        del planned[: len(wave)]
    return True


def _solved(sampler: Sampler, task_id: str) -> set[int]:
    """What the baseline passed in all of its first pass."""
    passed = [set(places_passed(outcome)) for outcome in sampler.read("baseline", task_id, "")]
    return set.intersection(*passed) if passed else set()


def _share_lost(sampler: Sampler, solved: dict[str, set[int]]) -> float:
    lost = []
    for task_id, places in solved.items():
        for outcome in sampler.read("baseline", task_id, "rerun"):
            if places and outcome.status != "error":
                lost.append(not places.issubset(places_passed(outcome)))
    return sum(lost) / max(1, len(lost))
