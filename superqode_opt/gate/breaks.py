"""Is a task broken? Each task, and each of its checks, is a claim that the baseline passes it and the candidate not.

One pass by the candidate all but refutes that. So the candidate goes first, and only what it failed is run again.

On a model that repeats itself, any change of words tips a few tasks. One that the candidate always fails as it is
written, and passes with an empty sentence added, is still lost to its users. That is excused only as far as empty
sentences lose the baseline as much.
"""

from collections.abc import Collection, Sequence

from superqode_opt.gate.odds import BREAK_BAR, CLEARED, GAIN_BAR, LOST, SUSPECT, WEAKENED, WEAKENED_BAR, break_odds
from superqode_opt.gate.samples import SIDES, WHOLE_TASK, Need, Sampler, Side, places_passed, same_reply

_AS_MUCH = 1 / 3
"""The baseline's share of losses may be this part of the candidate's, since both rest on a few tasks."""
_MOST_ROUNDS = 6
_WAVE = 6


_MOST_RERUNS = 20
EXACT_REPEATS = 2
"""The candidate's first re-runs keep its exact wording, which is what would be adopted."""
_FEW_FAILURES = 7
"""Where both sides failed no more tasks than this, a second try of each costs little."""
_SMALL_FILE = 24
"""With more tasks, a second sample of each costs much, and one check is a small part of the whole."""
_PRICE_OF_A_BREAK = 12
"""Each task that is run holds this much room, so a pool that is too small for them all still settles some."""


class Breaks:
    """The search for breaks among some tasks, which share one rate of false alarms.

    The candidate's first pass must be drawn, and the baseline's wherever the candidate failed.
    """

    def __init__(self, sampler: Sampler, task_ids: Sequence[str], comparisons: int) -> None:
        self._sampler = sampler
        self.task_ids = task_ids
        self._lost = LOST
        self._bar = BREAK_BAR * comparisons * sum(map(self._claims, task_ids))
        self.suspects = [task_id for task_id in self._testable() if self._highest(task_id) >= SUSPECT]
        """The tasks that the first pass speaks against."""
        self.broken: set[str] = set()
        self.unsettled: set[str] = set()
        self.unexcused: set[str] = set()
        """Tasks that the candidate's wording loses, where the room ran out before the baseline's had lost as much."""

    def settle(self) -> None:
        self.unsettled = self._pursue(self._testable())
        self.unsettled |= self.unexcused - self.broken

    def look_behind_failures(self) -> None:
        """A break can hide behind a baseline that failed by chance, unless the model always repeats itself."""
        hidden = [task_id for task_id in self._testable() if self._both_failed_once(task_id)]
        if len(hidden) <= _FEW_FAILURES or self._sampler.saw_noise:
            second_tries = [[self._sampler.next_one("baseline", task_id, "rerun")] for task_id in hidden]
            # Half of the pool stays for what these turn up.
            self._sampler.take(self._sampler.affordable(second_tries, self._sampler.left["reruns"] // 2), "reruns")
            self.unsettled |= self._pursue(hidden)

    def look_for_weakened_checks(self) -> None:
        """Before a gain is advised on a noisy model, one lucky pass no longer clears a check."""
        if not self._sampler.saw_noise or len(self.task_ids) > _SMALL_FILE:
            return
        self._lost = WEAKENED
        self._bar = self._bar * WEAKENED_BAR // BREAK_BAR
        measured = [task_id for task_id in self.task_ids if self._sampler.tallies["baseline", task_id].runs]
        self._pursue(measured)

    def _pursue(self, task_ids: Sequence[str]) -> set[str]:
        """Draws until each is broken or cleared. Gives the suspects that the room did not stretch to."""
        while True:
            odds = {task_id: self._highest(task_id) for task_id in task_ids if task_id not in self._sampler.errors}
            self._convict(odds)
            task_ids = [task_id for task_id in odds if odds[task_id] > CLEARED and self._may_run(task_id)]
            wave = self._next_wave(sorted(task_ids, key=odds.__getitem__, reverse=True))
            if not wave:
                return {task_id for task_id in task_ids if odds[task_id] >= SUSPECT}
            self._sampler.take(wave, "reruns")

    def lost_checks(self, task_id: str) -> list[int]:
        """Their places in a broken or unsettled task. None are named where it has only one check."""
        odds = self._odds(task_id)
        enough = min(GAIN_BAR, max(odds.values()))
        return sorted(place for place in odds if place != WHOLE_TASK and odds[place] >= enough)

    def wins_a_check(self) -> bool:
        """Whether a task that loses one check clearly gains another: the same odds, with the sides swapped."""
        lost = self.broken | self.unsettled
        return any(max(self._odds(task_id, SIDES[::-1]).values()) >= GAIN_BAR for task_id in lost)

    def _claims(self, task_id: str) -> int:
        checks = len(self._sampler.read("candidate", task_id, "")[0].checks)
        return checks + 1 if checks > 1 else 1

    def _testable(self) -> list[str]:
        """A failure that no changed file had a part in is not the candidate's."""
        sampler = self._sampler
        found = []
        for task_id in self.task_ids:
            if task_id in sampler.errors or not sampler.tallies["baseline", task_id].runs:
                continue
            failures = (outcome for outcome in sampler.everything("candidate", task_id) if not outcome.passed)
            if any(map(sampler.saw_change, failures)):
                found.append(task_id)
        return found

    def _odds(self, task_id: str, sides: Sequence[Side] = SIDES) -> dict[int, float]:
        old = self._sampler.tallies[sides[0], task_id]
        new = self._sampler.tallies[sides[1], task_id]
        places = (WHOLE_TASK, *old.passes)
        return {
            place: break_odds(old.passes[place], old.runs, new.passes[place], new.runs, self._lost) for place in places
        }

    def _highest(self, task_id: str) -> float:
        return max(self._odds(task_id).values())

    def _convict(self, odds: dict[str, float]) -> None:
        """Several breaks share the bar between them (Wang and Ramdas's e-BH), so each of many costs less."""
        likely = sorted(odds.keys() - self.broken, key=odds.__getitem__, reverse=True)
        while likely and odds[likely[-1]] * (len(self.broken) + len(likely)) < self._bar:
            likely.pop()
        self.broken.update(likely)

    def _both_failed_once(self, task_id: str) -> bool:
        old = self._sampler.tallies["baseline", task_id]
        new = self._sampler.tallies["candidate", task_id]
        passed = old.passes.keys() | new.passes.keys()
        return old.runs == 1 and len(passed) < self._claims(task_id) and WHOLE_TASK not in passed

    def _may_run(self, task_id: str) -> bool:
        if task_id in self.broken:
            return False
        return all(len(self._sampler.read(side, task_id, "rerun")) < _MOST_RERUNS for side in SIDES)

    def _next_wave(self, likeliest_first: Sequence[str]) -> list[Need]:
        left = self._sampler.left["reruns"]
        wave: list[Need] = []
        for task_id in likeliest_first:
            needs = [self._next_sample(side, task_id) for side in self._sides_to_run(task_id)]
            cost = self._sampler.cost(needs)
            if cost <= max(0, left):
                wave += needs
                left -= _PRICE_OF_A_BREAK if cost else 0
        return wave

    def _sides_to_run(self, task_id: str) -> Sequence[Side]:
        """The side that is likelier to clear it; or both, to save a wait, once it will probably need both."""
        odds = self._odds(task_id)
        place = max(odds, key=odds.__getitem__)
        old = self._sampler.tallies["baseline", task_id]
        new = self._sampler.tallies["candidate", task_id]
        if old.runs < new.runs:
            return ("baseline",)
        if old.runs > new.runs and old.passes[place]:
            return ("candidate",)
        if odds[place] >= GAIN_BAR:
            return SIDES
        if 2 * old.passes[place] <= old.runs:
            return ("baseline",)
        return ("candidate",)

    def _next_sample(self, side: Side, task_id: str) -> Need:
        if side == "candidate" and len(self._sampler.read(side, task_id, "repeat")) < EXACT_REPEATS:
            return self._sampler.next_one(side, task_id, "repeat")
        return self._sampler.next_one(side, task_id, "rerun")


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
