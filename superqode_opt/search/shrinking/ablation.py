"""Finding the passages that the tasks need, by running them on skills from which whole groups are left out.

It starts from nothing and adds what a failing task lacks. So it pays one bisection for each needed passage, whatever
the length of the rest, and most trials run on a short skill.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from superqode_opt.core.errors import BudgetError
from superqode_opt.core.outcome import Outcome
from superqode_opt.gate.odds import Prior, log_chance
from superqode_opt.gate.samples import WHOLE_TASK
from superqode_opt.search.engine import Scorer
from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.passages import Outline, Passage, gist, terms
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

Shown = frozenset[Passage]

_LUCK = (0.3, 12.0)
"""A Beta prior on holding without a needed passage: rare, unless this task shows otherwise."""
_SURE = 0.9
_WORTH_KEEPING = 0.1
"""Where a task is too unsteady to settle, the suspects with this chance stay."""
_SIDE_BY_SIDE = 4
"""Fixed, since a resumed search must take the same steps with any number of workers."""
_RELIABILITY_WEIGHT = 6
_RECENT = 10
_NEAREST = 3
_FEW_FAILURES = 4
"""So few are tried again even where the model has shown no noise."""


def usual_budget(tasks: int, passages: int) -> int:
    """Three passes over the tasks, and a bisection for every other task."""
    return min(1500, 40 + 3 * tasks + min(passages, 4 + tasks // 2) * 2 * math.ceil(math.log2(1 + passages)))


class Affinity:
    """It only decides where to look first. Every claim comes from the rollouts."""

    def __init__(self, passages: Sequence[Passage], tasks: Sequence[Task], outputs: Mapping[str, str]) -> None:
        self._asked: dict[str, frozenset[str]] = {}
        askers: Counter[str] = Counter()
        for task in tasks:
            texts = (task.prompt, *task.turns, *rules_of(task), *task.expected_phrases, outputs[task.id])
            self._asked[task.id] = terms(" ".join(texts))
            askers.update(self._asked[task.id])
        self._holders: defaultdict[str, list[Passage]] = defaultdict(list)
        for passage in passages:
            for term in terms(passage.text):
                self._holders[term].append(passage)
        self._weights = {
            term: math.log(1 + len(passages) / len(holders)) * math.log(1.2 * len(tasks) / askers[term])
            for term, holders in self._holders.items()
            if askers[term]
        }

    def of(self, task_id: str, besides: Iterable[Passage] = (), rare: int | None = None) -> dict[Passage, float]:
        """The passages that share a word with the task, by how rare those words are.

        A word does not count if a passage in `besides` has it, or if more than `rare` passages do.
        """
        shared = self._asked[task_id] & self._weights.keys()
        for passage in besides:
            shared -= terms(passage.text)
        found: defaultdict[Passage, float] = defaultdict(float)
        for term in sorted(shared):
            holders = self._holders[term]
            if rare is not None and len(holders) > rare:
                continue
            for passage in holders:
                found[passage] += self._weights[term] / len(terms(passage.text)) ** 0.25
        return found


class _Try(NamedTuple):
    shown: Shown
    held: bool


class _Probe(NamedTuple):
    reach: int
    """How many of the suspects were shown."""
    held: bool


@dataclass
class _Hunt:
    """A binary search whose answers may be wrong, for the next passage that one task lacks.

    The suspects stand in a row. A trial shows the model the first few, and the task holds once they reach the passage
    that it lacks. Of two passages that cover for each other this finds the first, where leaving out one at a time finds
    neither. The task's chances of holding, with that passage and without it, are unknown and are integrated out.
    """

    task_id: str
    suspects: list[Passage]
    prior: list[float]
    probes: list[_Probe]
    trials_left: int

    def chances(self, reliability: Prior) -> list[float]:
        """For each reach from 0, the chance that it is the least that the task needs."""
        weights = list(self.prior)
        edges = sorted({0, len(weights), *(probe.reach + 1 for probe in self.probes)})
        for first, end in pairwise(edges):
            enough = [probe.held for probe in self.probes if probe.reach >= first]
            short = [probe.held for probe in self.probes if probe.reach < first]
            log_fit = log_chance(sum(enough), len(enough), reliability) + log_chance(sum(short), len(short), _LUCK)
            weights[first:end] = [weight * math.exp(log_fit) for weight in weights[first:end]]
        total = sum(weights)
        return [weight / total for weight in weights]

    def next_reach(self, reliability: Prior) -> int:
        """The one that is nearest to a coin's toss, which tells the most."""
        suffices = list(accumulate(self.chances(reliability)))
        above = bisect_left(suffices, 0.5)
        if above and 0.5 - suffices[above - 1] < suffices[above] - 0.5:
            return above - 1
        return above


class Ablation:
    def __init__(self, outline: Outline, removable: Sequence[Passage], scorer: Scorer, tasks: Sequence[Task]) -> None:
        self._outline = outline
        self._removable = removable
        self._scorer = scorer
        self._everything = frozenset(removable)
        typical = {task.id: scorer.baseline.typical(task.id) for task in tasks}
        self._targets = {task_id: _passed(outcome) for task_id, outcome in typical.items()}
        self.affinity = Affinity(removable, tasks, {task_id: each.output for task_id, each in typical.items()})
        firsts = {gist(each.text): each for each in reversed(removable)}
        self._copies = self._everything - set(firsts.values())
        self._trials: defaultdict[str, list[_Try]] = defaultdict(list)
        self._snapshots: dict[Shown, Snapshot] = {}
        self._with_enough: Counter[bool] = Counter()
        """How often a task held though it had all that it needs."""
        self._sufficed: list[bool] = []
        """For each task in turn, whether the passages found so far were enough."""
        self._unsteady: set[str] = set()
        self.needed: dict[Passage, list[str]] = {}
        """With the tasks that do worse without each."""
        self.unsettled: set[Passage] = set()
        """Not shown to be needed, and not safe to cut."""
        self.out_of_budget = False

    @property
    def kept(self) -> Shown:
        return frozenset((*self.needed, *self.unsettled))

    @property
    def holding(self) -> list[str]:
        """The tasks that have passed a check on the whole skill."""
        return [task_id for task_id, target in self._targets.items() if target]

    def passes(self, task_id: str) -> bool:
        return WHOLE_TASK in self._targets[task_id]

    def near_failing_tasks(self) -> dict[Passage, list[str]]:
        """A task that fails on the whole skill cannot show what it needs, so its words must stand in for that."""
        found: defaultdict[Passage, list[str]] = defaultdict(list)
        rare = max(_NEAREST, len(self._removable) // 25)
        for task_id in (each for each in self._targets if not self.passes(each)):
            affinity = self.affinity.of(task_id, self.needed, rare)
            originals = [each for each in affinity if each not in self._copies]
            for passage in sorted(originals, key=affinity.__getitem__, reverse=True)[:_NEAREST]:
                found[passage].append(task_id)
        return found

    def find_needed(self) -> None:
        self.settle()
        if not self.out_of_budget:
            with suppress(BudgetError):
                self._look_behind_bad_luck()
            self.settle()
            with suppress(BudgetError):
                self._drop_the_covered()

    def settle(self, beside: Collection[Passage] = (), *, exactly: bool = False) -> None:
        """Add needed passages until every task holds on them and those `beside`.

        A task that held on fewer is taken to hold, unless it must hold on `exactly` these.
        """
        base = self.kept.union(beside)
        try:
            while hunts := self._next_hunts(base, exactly):
                while hunts := [hunt for hunt in hunts if not self._concluded(hunt)]:
                    self._step(hunts, base)
                base = self.kept.union(beside)
        except BudgetError:
            self.out_of_budget = True
            for task_id in self._open(base, exactly=False):
                self.unsettled |= min(self._enough_for(task_id), key=len, default=self._everything) - base
        self.unsettled -= self.needed.keys()

    def snapshot(self, shown: Shown) -> Snapshot:
        if shown not in self._snapshots:
            self._snapshots[shown] = self._outline.without(self._everything - shown).snapshot
        return self._snapshots[shown]

    def held_on(self, runs: Sequence[tuple[Snapshot, str]]) -> list[bool | None]:
        """Whether a new sample passes all that the task passed on the whole skill. None for an error."""
        outcomes = self._scorer.run(runs, anew=True)
        return [self._held(each) for each in outcomes]

    def _held(self, outcome: Outcome) -> bool | None:
        if outcome.status == "error":
            return None
        return self._targets[outcome.task_id] <= _passed(outcome)

    def _try(self, runs: Sequence[tuple[Shown, str]]) -> list[bool | None]:
        results = self.held_on([(self.snapshot(shown), task_id) for shown, task_id in runs])
        for (shown, task_id), held in zip(runs, results, strict=True):
            if held is not None:
                self._trials[task_id].append(_Try(shown, held))
        return results

    def _enough_for(self, task_id: str) -> list[Shown]:
        """The sets of passages on which it has held."""
        return [trial.shown for trial in self._trials[task_id] if trial.held]

    def _open(self, base: Shown, exactly: bool) -> list[str]:
        """The tasks that are not yet known to hold on these passages."""
        if base == self._everything:
            return []
        found = []
        for task_id in self.holding:
            enough = self._enough_for(task_id)
            holds = base in enough if exactly else any(shown <= base for shown in enough)
            if not holds and task_id not in self._unsteady:
                found.append(task_id)
        return found

    def _next_hunts(self, base: Shown, exactly: bool) -> list[_Hunt]:
        """Hunts share a round only if they suspect different passages."""
        hunts: dict[Passage, _Hunt] = {}
        for task_id in self._next_failing(base, exactly)[:_SIDE_BY_SIDE]:
            hunt = self._hunt(task_id, base)
            hunts.setdefault(hunt.suspects[0], hunt)
        return list(hunts.values())

    def _next_failing(self, base: Shown, exactly: bool) -> list[str]:
        """Runs the open tasks on these passages, a few at a time, until some do not hold."""
        open_tasks = self._open(base, exactly)
        failing = [each for each in open_tasks if any(trial.shown == base for trial in self._trials[each])]
        # At first nearly every task fails, and one hunt may cure them all.
        width = _SIDE_BY_SIDE if self.needed or exactly else 1
        while open_tasks and not failing:
            size = min(width, self._scorer.remaining or 1)
            batch = open_tasks[:size]
            del open_tasks[:size]
            for task_id, held in zip(batch, self._try([(base, each) for each in batch]), strict=True):
                if held:
                    self._sufficed.append(True)
                else:
                    failing.append(task_id)
        return failing

    def _hunt(self, task_id: str, base: Shown) -> _Hunt:
        suspicion = self._suspicion(task_id, base)
        suspects = list(suspicion)
        if any(shown <= base for shown in self._enough_for(task_id)):
            suffices = 0.95
        else:
            recent = self._sufficed[-_RECENT:]
            suffices = (sum(recent) + 1) / (len(recent) + 2)
        prior = [suffices, *((1 - suffices) * each for each in suspicion.values())]
        trials = 8 + 3 * math.ceil(math.log2(len(suspects)))
        return _Hunt(task_id, suspects, prior, self._known_probes(task_id, base, suspects), trials)

    def _suspicion(self, task_id: str, base: Shown) -> dict[Passage, float]:
        """For each passage that is left out, the chance that the task lacks it, the likeliest first.

        Half of the chance goes by the task's words, and half is spread evenly.
        """
        affinity = self.affinity.of(task_id, besides=self.needed)
        left = [each for each in self._removable if each not in base]
        weights = dict.fromkeys(left, 0.0)
        for passage in left:
            if passage not in self._copies:
                weights[passage] = affinity.get(passage, 0.0) ** 3
        left.sort(key=lambda each: (-weights[each], each in self._copies))
        total = sum(weights.values())
        even = 1 / len(left)
        if not total:
            return dict.fromkeys(left, even)
        return {each: (even + weights[each] / total) / 2 for each in left}

    def _known_probes(self, task_id: str, base: Shown, suspects: Sequence[Passage]) -> list[_Probe]:
        """What the task's earlier trials say about this row of suspects. The first is its pass on the whole skill."""
        reach_of = {passage: at for at, passage in enumerate(suspects, start=1)}
        probes = [_Probe(len(suspects), True)]
        for shown, held in self._trials[task_id]:
            if held and not shown <= base:
                probes.append(_Probe(max(reach_of[each] for each in shown - base), True))
            elif not held and base <= shown:
                missing = (reach_of[each] - 1 for each in suspects if each not in shown)
                probes.append(_Probe(min(missing, default=len(suspects)), False))
        return probes

    @property
    def _reliability(self) -> Prior:
        """Of a task that has all that it needs."""
        rate = min(0.95, (self._with_enough[True] + 4) / (self._with_enough.total() + 5))
        return _RELIABILITY_WEIGHT * rate, _RELIABILITY_WEIGHT * (1 - rate)

    def _step(self, hunts: Sequence[_Hunt], base: Shown) -> None:
        reaches = [hunt.next_reach(self._reliability) for hunt in hunts]
        runs = [(base.union(hunt.suspects[:reach]), hunt.task_id) for hunt, reach in zip(hunts, reaches, strict=True)]
        for hunt, reach, held in zip(hunts, reaches, self._try(runs), strict=True):
            hunt.trials_left -= 1
            if held is not None:
                hunt.probes.append(_Probe(reach, held))

    def _concluded(self, hunt: _Hunt) -> bool:
        chance = hunt.chances(self._reliability)
        reach = 0 if _Probe(0, True) in hunt.probes else chance.index(max(chance))
        if _Probe(reach, True) in hunt.probes and (not reach or chance[reach] >= _SURE):
            self._with_enough.update(each.held for each in hunt.probes[1:] if each.reach >= reach)
            self._sufficed.append(not reach)
            if reach:
                self.needed.setdefault(hunt.suspects[reach - 1], []).append(hunt.task_id)
            return True
        if not hunt.trials_left:
            self._unsteady.add(hunt.task_id)
            likely = zip(hunt.suspects, chance[1:], strict=True)
            self.unsettled.update(passage for passage, each in likely if each >= _WORTH_KEEPING)
        return not hunt.trials_left

    def _look_behind_bad_luck(self) -> None:
        """A task that the baseline failed by chance may be the only one to need some passage."""
        failed = [task_id for task_id in self._targets if not self.passes(task_id)]
        if self._with_enough[False] or len(failed) <= _FEW_FAILURES:
            runs = [(self._outline.snapshot, each) for each in failed[: self._scorer.remaining // 3]]
            for outcome in self._scorer.run(runs, anew=True):
                if outcome.passed:
                    self._targets[outcome.task_id] = _passed(outcome)
                    self._trials.pop(outcome.task_id, None)

    def _drop_the_covered(self) -> None:
        """A passage that was found later may do the work of one that was found earlier."""
        for passage, task_ids in list(self.needed.items()):
            rest = self.kept - {passage}
            shown_already = any(rest <= one.shown and not one.held for each in task_ids for one in self._trials[each])
            if shown_already or self._scorer.remaining < 2 * len(task_ids) + len(self.holding):
                continue
            if all(all(self._try([(rest, each) for each in task_ids])) for _ in range(2)):
                del self.needed[passage]
                self.settle()


def _passed(outcome: Outcome) -> frozenset[int]:
    checks = {place for place, check in enumerate(outcome.checks) if check.passed}
    return frozenset(checks | {WHOLE_TASK} if outcome.passed else checks)
