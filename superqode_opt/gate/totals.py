"""Is the candidate better, or worse in total? Each pair of samples is a win, a loss or a tie.

Earlier samples say where to draw, and never which side won a pair that counts. So between equal sides each is a coin.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from operator import itemgetter
from statistics import fmean
from typing import Literal

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.odds import CLEARED, GAIN_BAR, LOSS_BAR, SUSPECT, lead_odds
from superqode_opt.gate.samples import Need, Pair, Pool, Sampler, Series, pair_needs
from superqode_opt.gate.statistics import sign_flip_p

_TIE = 1e-9
_DEAREST_OFFER = 3
"""A task waits while its next pair would bring it to this many times the money of the cheapest."""
_LOOKS_AT_LOSSES = 3
"""How often the tasks that trail are run again before they outweigh a proved gain."""

_PAIRS_AT_LOOK = (1, 2, 5, 11)
_LEVELS = (0.01, 0.015, 0.015, 0.035)
"""Of the looks at the held-out tasks. A look that must be the last has the last level."""
_PROMISING = 0.15
_LOOKS_BETTER = 0.3
_FEW_TASKS = 24
"""On so few tasks another look is cheap, so a weaker lead is followed."""

GainStanding = Literal["shown", "wants_samples", "wants_tasks", "none"]
Difference = Callable[[Outcome, Outcome], float]
"""How much better the candidate's outcome is than the baseline's."""
Wish = tuple[str, int]
"""A task, and the number of fresh pairs that it should have."""


@dataclass(frozen=True)
class Gain:
    """What samples that did not choose the candidate say of its gain."""

    standing: GainStanding
    p_value: float
    size: float
    """The mean difference over the tasks."""
    baseline: Scorecard
    candidate: Scorecard
    differences: Mapping[str, float]
    """For each of their tasks, the mean of its pairs."""


def worth(outcome: Outcome) -> float:
    """Half for passing the task, and half for the share of its checks."""
    return (outcome.passed + outcome.score) / 2


class Pairs:
    """The differences that some tasks' pairs make: in the first pass, and in the pairs that were then asked for.

    Other samples of the series do not count, since the search for breaks drew them where the candidate had failed.
    """

    def __init__(self, sampler: Sampler, task_ids: Sequence[str], difference: Difference, series: Series) -> None:
        self.sampler = sampler
        self._difference = difference
        self._series = series
        self._drawn = dict.fromkeys(task_ids, 0)
        self.first = {task_id: list(map(self._score, sampler.pairs(task_id, ""))) for task_id in task_ids}
        self.fresh: dict[str, list[float]] = {task_id: [] for task_id in task_ids}

    @property
    def usable(self) -> list[str]:
        return [task_id for task_id in self.first if task_id not in self.sampler.errors]

    def of(self, task_id: str) -> list[float]:
        return self.first[task_id] + self.fresh[task_id]

    def all(self) -> list[float]:
        return _joined(self.first) + _joined(self.fresh)

    def affordable(self, wanted: Iterable[Wish], room: int) -> list[Need]:
        return self.sampler.affordable((pair_needs(task_id, self._series, total) for task_id, total in wanted), room)

    def draw(self, wanted: Iterable[Wish], pool: Pool, keep: int = 0) -> bool:
        """Takes as many as the pool pays for, and says whether that was any."""
        needs = self.affordable(wanted, self.sampler.left[pool] - keep)
        self.sampler.take(needs, pool)
        for task_id, total in {need.task_id: need.total for need in needs}.items():
            self._drawn[task_id] = max(total, self._drawn[task_id])
            self.fresh[task_id] = list(map(self._score, self._fresh_pairs(task_id)))
        return bool(needs)

    def gain(self, standing: GainStanding, p_value: float, size: float, *, with_first: bool) -> Gain:
        old: dict[str, tuple[Outcome, ...]] = {}
        new: dict[str, tuple[Outcome, ...]] = {}
        differences = {}
        for task_id in self.first:
            pairs = self.sampler.pairs(task_id, "") if with_first else []
            pairs += self._fresh_pairs(task_id)
            if pairs:
                old[task_id], new[task_id] = zip(*pairs, strict=True)
                differences[task_id] = fmean(map(self._score, pairs))
        return Gain(standing, p_value, size, Scorecard(old), Scorecard(new), differences)

    def _fresh_pairs(self, task_id: str) -> list[Pair]:
        return self.sampler.pairs(task_id, self._series)[: self._drawn[task_id]]

    def _score(self, pair: Pair) -> float:
        # If only one side's unchanged rollouts were ties, the other's would pass for an effect of the change.
        if not all(map(self.sampler.saw_change, pair)):
            return 0.0
        return self._difference(*pair)


def _joined(by_task: Mapping[str, Sequence[float]]) -> list[float]:
    return [difference for differences in by_task.values() for difference in differences]


def _wins_and_losses(differences: Sequence[float]) -> tuple[int, int]:
    wins = sum(difference > _TIE for difference in differences)
    losses = sum(difference < -_TIE for difference in differences)
    return wins, losses


def loss_odds(differences: Sequence[float]) -> float:
    """The odds that the baseline leads. Many small losses are none beside a few gains that outweigh them."""
    if sum(differences) >= -_TIE:
        return 0.0
    wins, losses = _wins_and_losses(differences)
    return lead_odds(losses, wins)


def is_worse(pairs: Pairs, comparisons: int, *, draw: bool) -> bool:
    """Whether the candidate is a little worse everywhere. Whole rounds are drawn for as long as the odds grow."""
    rounds = 0
    while (odds := loss_odds(pairs.all())) < LOSS_BAR * comparisons:
        rounds += 1
        if not draw or odds < SUSPECT * rounds:
            return False
        wanted = [(task_id, rounds) for task_id in pairs.usable if _passed_anything(pairs.sampler, task_id)]
        if not pairs.draw(wanted, "reruns"):
            return False
    return True


def _passed_anything(sampler: Sampler, task_id: str) -> bool:
    return any(old.score or new.score for old, new in sampler.pairs(task_id, ""))


class Claim:
    """That the candidate does better on the tasks where it has led so far. Only fresh pairs of those are bought."""

    def __init__(self, pairs: Pairs, pool: Pool, *, chosen: bool, claimed: Collection[str] = ()) -> None:
        """A first pass that has `chosen` the candidate names the claim, and is no evidence for it."""
        self._pairs = pairs
        self._pool = pool
        self._chosen = chosen
        self._claimed = claimed
        self._head_start = 1.0
        if not chosen:
            # Half of the stake rides on the first pass, so that its noise on other tasks costs at most that half.
            self._head_start = (1 + lead_odds(*_wins_and_losses(pairs.all()))) / 2

    def settle(self) -> Gain:
        while CLEARED < self._odds() < GAIN_BAR:
            wanted = self._worth_buying()[: self._wins_needed()]
            if not wanted:
                break
            if not self._pairs.draw(wanted, self._pool):
                return self._gain("wants_samples" if self._odds() >= self._head_start else "none")
        return self._gain(self._against_losses() if self._odds() >= GAIN_BAR else "none")

    def _odds(self, more_wins: int = 0) -> float:
        wins, losses = _wins_and_losses(_joined(self._pairs.fresh))
        return self._head_start * lead_odds(wins + more_wins, losses)

    def _wins_needed(self) -> int:
        return next(more for more in count(1) if self._odds(more) >= GAIN_BAR)

    def _worth_buying(self) -> list[Wish]:
        """The next pairs of the tasks that lead, in an order that gives each task the same money."""
        pairs = self._pairs
        smallest = self._smallest_lead()
        offers = []
        for task_id in pairs.usable:
            # A task with no first pass is one that the caller claims.
            history = (pairs.first[task_id] or [1.0]) + pairs.fresh[task_id]
            if task_id in self._claimed:
                history.append(1.0)
            wins, losses = _wins_and_losses(history)
            lead = wins - losses
            drawn = len(pairs.fresh[task_id])
            if lead > smallest * len(history):
                for total in range(drawn + 1, drawn + lead + 1):
                    offers.append((self._price(task_id) * total, (task_id, total)))
        offers.sort(key=itemgetter(0))
        return [wish for money, wish in offers if money <= _DEAREST_OFFER * offers[0][0]]

    def _smallest_lead(self) -> float:
        """A task leaves the claim when its lead falls to this share of its pairs.

        While the tasks together show no lead, most that lead do so by chance, and the more so among many.
        """
        if lead_odds(*_wins_and_losses(self._pairs.all())) >= SUSPECT:
            return 0.125
        return 0.25 if len(self._pairs.first) <= _FEW_TASKS else 0.5

    def _price(self, task_id: str) -> float:
        """One rollout prices a task well. Where no price is known, all cost the same."""
        first = self._pairs.sampler.read("candidate", task_id, "")
        return sum(outcome.cost for outcome in first) or 1.0

    def _mean(self, task_id: str) -> float:
        return fmean(self._pairs.fresh[task_id] or self._pairs.first[task_id] or [0.0])

    def _net(self) -> float:
        return sum(map(self._mean, self._pairs.first))

    def _against_losses(self) -> GainStanding:
        """The claim holds, but the other tasks may have lost more. One sample of those never decides that."""
        pairs = self._pairs
        for _ in range(_LOOKS_AT_LOSSES):
            if self._net() > _TIE:
                break
            trailing = [task_id for task_id in pairs.usable if self._mean(task_id) < -_TIE]
            if not pairs.draw([(task_id, len(pairs.fresh[task_id]) + 1) for task_id in trailing], self._pool):
                return "wants_samples"
        return "shown" if self._net() > _TIE else "none"

    def _gain(self, standing: GainStanding) -> Gain:
        p_value = 1 / max(1.0, self._odds())
        size = self._net() / max(1, len(self._pairs.first))
        return self._pairs.gain(standing, p_value, size, with_first=not self._chosen)


def gain_on_new_tasks(pairs: Pairs, twins: Mapping[str, str], *, keep: int) -> Gain:
    """Would tasks like these gain? Each task is one toss, however often it ran. `keep` of the pool stays unspent.

    The tosses are few and cannot be added to, so this is an exact sign-flip test, with a few looks.
    """
    for look, level in enumerate(_LEVELS):
        means = _means_by_question(pairs, twins)
        p_value = sign_flip_p(means)
        size = fmean(means or [0.0])
        wanted = _next_look(pairs, look)
        can_go_on = bool(pairs.affordable(wanted, pairs.sampler.left["gain"] - keep))
        # Five or six tasks cannot reach an early level, and would have to be run to the last look.
        unanimous = look == 0 and min(means, default=0.0) >= 0
        if p_value <= (_LEVELS[-1] if unanimous or not can_go_on else level):
            return pairs.gain("shown", p_value, size, with_first=True)
        follows_any_lead = look == 0 or len(means) <= _FEW_TASKS
        worth_a_look = p_value <= _PROMISING or (size > _TIE and follows_any_lead)
        if not (worth_a_look and pairs.draw(wanted, "gain", keep)):
            break
    standing: GainStanding = "none"
    if wanted and worth_a_look and p_value <= _LOOKS_BETTER:
        standing = "wants_samples"
    elif size > _TIE and (p_value <= _LOOKS_BETTER or not _varied(pairs)):
        standing = "wants_tasks"
    return pairs.gain(standing, p_value, size, with_first=True)


def _means_by_question(pairs: Pairs, twins: Mapping[str, str]) -> list[float]:
    """Tasks that ask the same thing count as one."""
    groups: defaultdict[str, list[float]] = defaultdict(list)
    for task_id in pairs.first:
        if differences := pairs.of(task_id):
            groups[twins.get(task_id, task_id)].append(fmean(differences))
    return [fmean(means) for means in groups.values()]


def _varied(pairs: Pairs) -> bool:
    return any(len(set(pairs.of(task_id))) > 1 for task_id in pairs.first)


def _next_look(pairs: Pairs, look: int) -> list[Wish]:
    """More pairs of the tasks whose sides have differed. If those prove noisy, the others get one more too."""
    # Where every task only repeats itself, more pairs cannot change the test.
    if look + 1 == len(_PAIRS_AT_LOOK) or (look > 0 and not _varied(pairs)):
        return []
    differed = [task_id for task_id in pairs.usable if any(pairs.of(task_id))]
    wanted = []
    if look > 0:
        wanted = [(task_id, look) for task_id in pairs.usable]
    for total in range(1, _PAIRS_AT_LOOK[look + 1]):
        wanted += [(task_id, total) for task_id in differed]
    return wanted
