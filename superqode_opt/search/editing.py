"""The strategy for small edits: climb on the net gain, repair what the leader broke, and climb on with what is left."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import listing
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.race import Race
from superqode_opt.search.results import Results, mean_score
from superqode_opt.search.steps import SearchStep, SelectParent, Strategy
from superqode_opt.search.suggestions import Suggested, Suggester
from superqode_opt.skill.candidate import Candidate

_REPAIR_SHARE = 0.35
"""Of the budget, at most. What the repair does not need goes back to the climb."""
_REPAIR_PASSES = 4
"""Over the tasks that can break, at most."""
_BREAK_COST = 6
"""How many fixed tasks a repair may give up to mend one break."""
_CLOSE = 1
"""A candidate within this many tasks of the leader may be a parent too."""
_MOST_FAILURES_SHOWN = 100
_MISSES_IN_A_ROW = 6
_ROLLOUTS_FOR_A_GAIN = 60
_LEAST_GAIN = 1 / 30
"""Steps no longer pay once that many rollouts have gained less than this share of the tasks, or less than two."""
_ROLLOUTS_PER_FAILURE = 10
"""While much is left to gain, a run of bad proposals must not end the climb, so it gets this many for each failure."""
_CHECKED_AT_ONCE = 8


class _Mark(NamedTuple):
    gain: float
    spent: int


class Editing(Strategy):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._results = results = Results(problem)
        self._suggester = Suggester(problem, results)
        self._accepted = [self.root]
        self._contenders = [self.root]
        self._safe = [self.root]
        """Each has run every task that it could break, and broke none."""
        self._on_other_models = {task.id for task in problem.tasks if task.model}
        """The search mends what it breaks there, and aims at nothing else."""
        self._takes_ties = problem.options.acceptance == "improvement_or_equal"
        self._repairing = False
        self._endings: dict[Candidate, str | None] = {}
        """Why the climb had ended, if it had, when each leader went to be checked."""
        self._reserve = min(_REPAIR_SHARE * self._scorer.remaining, _REPAIR_PASSES * len(results.breakable))
        self._shown: Counter[str] = Counter()
        self._misses = 0
        self._last_paid = _Mark(0.0, self._scorer.spent)
        self._out_of_evidence = False
        self._forked: set[Candidate] = set()
        self._merged: list[Candidate] = []

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        leader = self._best(self._contenders)
        ended = self._why_not_climb(leader)
        due = ended or self._scorer.remaining <= self._reserve
        if due and not (self._repairing or leader in self._safe or self._problem.allow_regressions):
            self._repairing, self._contenders, self._misses = True, [leader], 0
            self._endings[leader] = ended
        if self._repairing and self._scorer.remaining:
            return self._repair(leader)
        if ended:
            self.stop(ended)
            return None
        floor = self._results.gain(leader) - _CLOSE
        close = [each for each in self._contenders if self._results.gain(each) >= floor and self._failing(each)]
        return self._merge(leader) or self._climb(select_parent(close))

    def outcomes(self, candidate: Candidate) -> Mapping[str, Outcome]:
        return {
            task_id: replace(samples[-1], score=mean_score(samples)) if samples[1:] else samples[0]
            for task_id, samples in self._results.expected(candidate).items()
        }

    def result(self) -> SearchResult:
        results = self._results
        leaders = [self._best(self._contenders), *reversed(self._safe), self._best_unbroken()]
        # The gate's rollouts go first to those with no known break. The others may still be a trade.
        chosen = sorted([*leaders, self._best(self._accepted)], key=lambda each: bool(results.breaks(each)))
        finalists = [Finalist(each, results.credit(each)) for each in dict.fromkeys(chosen) if results.gain(each) > 0]
        return SearchResult(finalists, self._why_stopped, diagnosis=self._suggester.diagnosis)

    def _best(self, candidates: Sequence[Candidate]) -> Candidate:
        """The shorter of two equals. A tie that `--acceptance` lets through is built on."""
        if self._takes_ties:
            return max(reversed(candidates), key=self._results.gain)
        return max(reversed(candidates), key=lambda each: (self._results.gain(each), -each.length))

    def _best_unbroken(self) -> Candidate:
        return self._best([each for each in self._accepted if not self._results.breaks(each)])

    def _why_not_climb(self, leader: Candidate) -> str | None:
        if not self._failing(leader):
            if self._suggester.diagnosis:
                return "the proposer said that no edit would help"
            if leader == self.root:
                return "there was nothing to fix: every task that the search may see passes, apart from chance"
            return "no failure that it may see was left to fix"
        if not self._scorer.remaining:
            return self.out_of_budget
        if self._out_of_evidence and self._suggester.why_not_ask:
            return self._suggester.why_not_ask
        if self._misses >= _MISSES_IN_A_ROW:
            return f"{_MISSES_IN_A_ROW} proposals in a row gained nothing"
        now = _Mark(self._results.gain(leader), self._scorer.spent)
        if now.gain - self._last_paid.gain >= min(2, _LEAST_GAIN * len(self._problem.tasks)):
            self._last_paid = now
        patience = max(_ROLLOUTS_FOR_A_GAIN, _ROLLOUTS_PER_FAILURE * len(self._failing(leader)))
        if (unpaid := now.spent - self._last_paid.spent) >= patience and not self._repairing:
            return f"its last {unpaid} rollouts gained too little to go on"
        return self._out_of_proposals

    def _failing(self, candidate: Candidate) -> list[str]:
        """Breaks first, then those that the proposer has seen least."""
        known, breaks = self._results.expected(candidate), set(self._results.breaks(candidate))
        left_out = candidate.examples | self._suggester.declined | (self._on_other_models - breaks)
        failing = [t for t, samples in known.items() if t not in left_out and not any(each.passed for each in samples)]
        return sorted(failing, key=lambda task_id: (task_id not in breaks, self._shown[task_id]))

    def _climb(self, parent: Candidate, only: Collection[str] | None = None) -> SearchStep | None:
        results, size = self._results, self._options.minibatch_size
        # A failure that was seen on an ancestor may be gone by now.
        while stale := [task_id for task_id in self._failing(parent)[:size] if task_id not in results.own(parent)]:
            if not results.run(parent, stale):
                return None
        results.rule_out_chance(parent, self._failing(parent)[:size])
        failing = [task_id for task_id in self._failing(parent) if only is None or task_id in only]
        # The broad gain comes from one look at all the evidence. A later edit may be a patch, so half is kept from it.
        keeps_half = parent != self.root and len(failing) >= 2 * size and not results.breaks(parent)
        most = len(failing) // 2 if keeps_half else len(failing)
        shown = [task_id for task_id in failing if task_id in results.own(parent)]
        del shown[max(size, min(most, _MOST_FAILURES_SHOWN)) :]
        self._shown.update(shown[:size])
        if not shown:
            return None
        return self._step(parent, shown, partial(self._suggest, parent, shown), failing if keeps_half else ())

    def _suggest(self, parent: Candidate, task_ids: Sequence[str]) -> Suggested | None:
        """Hints and examples stand in for a proposer, and take turns with one that has yet to gain anything."""
        suggester = self._suggester
        struggling = self._misses in (2, 4) and all(edit.origin != "proposer" for edit in parent.edits)
        if not self._repairing and (struggling or suggester.why_not_ask):
            found = suggester.from_evidence(parent, task_ids)
            self._out_of_evidence = not found
            if found or suggester.why_not_ask:
                self._proposals += bool(found)
                return found
        self._proposals += 1
        return suggester.from_proposer(parent, task_ids, repairing=self._repairing)

    def _merge(self, leader: Candidate) -> SearchStep | None:
        """The leader gets a sibling, which works on the failures that it left. Then it takes the sibling's edits."""
        results, options = self._results, self._options
        if not options.use_merge or leader == self.root or len(self._merged) >= 2 * options.max_merge_invocations:
            return None
        parent, failing = results.parents[leader], self._failing(leader)
        siblings = [each for each in self._contenders if results.parents.get(each) == parent and each != leader]
        if sibling := next((each for each in siblings if each not in self._merged), None):
            self._merged += [leader, sibling]
            self._forked.add(leader)
            added = [edit for edit in sibling.edits if edit not in parent.edits]
            child = leader.without(set(parent.edits) - set(sibling.edits)).plus(added)
            credit = results.credit(sibling)
            targets = list(dict.fromkeys(t for edit in added for t in credit.get(edit, ()) if t in failing))
            if targets and self._scorer.admits(child.snapshot):
                return self._step(leader, targets, lambda: Suggested(child, targets, merged_with=sibling))
        if parent in self._forked:
            return None
        self._forked.add(parent)
        return self._climb(parent, only=set(failing))

    def _repair(self, leader: Candidate) -> SearchStep | None:
        """Check the leader on all that it could break. The proposer gets two tries at a break, then an edit must go."""
        results, suggester = self._results, self._suggester
        lost = results.confirm_losses(leader, self.root, results.run(leader, results.breaks(leader)))
        # The longer a break resists, the likelier it is to be a flaky task that the baseline passed by luck.
        for side in (self.root, leader):
            results.resample(side, lost, up_to=2 + min(self._misses, 2))
        breaks = results.breaks(leader)
        if breaks and self._misses >= _MISSES_IN_A_ROW and (unbroken := self._best_unbroken()) not in self._safe:
            self._contenders, self._misses = [unbroken], 0
            return None
        if breaks and self._misses < 2 * _MISSES_IN_A_ROW:
            can_ask = not (suggester.why_not_ask or self._out_of_proposals or suggester.declined.issuperset(breaks))
            source = self._suggest if can_ask and self._misses % 3 < 2 else self._without_guilty_edit
            return self._step(leader, breaks, partial(source, leader, breaks))
        if breaks:
            self.stop(f"nothing mended {listing(breaks)}")
        elif unchecked := results.unchecked(leader):
            results.run(leader, unchecked[: max(_CHECKED_AT_ONCE, len(unchecked) // 3)])
        else:
            self._safe.append(leader)
            self.stop_reason = self._endings.get(leader)
            self._repairing = False
            self._reserve = 0
            self._last_paid = _Mark(results.gain(leader), self._scorer.spent)
            self._misses = 0
        return None

    def _without_guilty_edit(self, leader: Candidate, breaks: Sequence[str]) -> Suggested | None:
        results, task_id = self._results, breaks[self._misses % len(breaks)]
        untried = (each for each in results.subsets(leader, task_id) if not self._suggester.has_raced(each))
        child = results.first_to_keep(results.baseline[task_id], untried, leader)
        return Suggested(child, breaks) if child else None

    def _step(
        self,
        parent: Candidate,
        task_ids: Sequence[str],
        suggest: Callable[[], Suggested | None],
        judges: Sequence[str] = (),
    ) -> SearchStep:
        """The child must gain on those of the `judges` that its proposer was not shown, where there are any."""

        def make_child() -> Candidate | None:
            found = suggest()
            self._misses += 1
            if found is None:
                return None
            unseen = [task_id for task_id in judges if task_id not in found.targets]
            race = self._race(parent, found, unseen)
            if race.fixed and race.lost:
                # One bad change should not sink the others, and is cheaper to take out now than to repair.
                before = self._results.expected(parent)[race.lost[0]]
                if part := self._results.first_to_keep(before, self._suggester.less_one(parent, found.changes), parent):
                    self._race(parent, Suggested(part, race.fixed), guards=race.lost)
                    if part in self._accepted and found.child in self._contenders:
                        self._contenders.remove(found.child)
            return None if self._misses else self._accepted[-1]

        return SearchStep(parent, tuple(task_ids), make_child)

    def _race(
        self, parent: Candidate, found: Suggested, unseen: Sequence[str] = (), guards: Sequence[str] = ()
    ) -> Race:
        results = self._results
        child = found.child
        wins_ties = not self._repairing and (self._takes_ties or child.length < parent.length)
        race = Race(results, parent, child)
        race.seek_a_gain(unseen or found.targets)
        lead = -1.0
        if race.fixed or (wins_ties and race.ran):
            race.seek_a_loss(guards)
            lead = race.lead(_BREAK_COST if self._repairing else 0)
        accepted = child not in self._accepted and (lead > 0 or (wins_ties and lead == 0))
        self._problem.ledger.record(
            child,
            "accepted" if accepted else "rejected",
            self._suggester.note(race, accepted=accepted, on_unseen=bool(unseen)),
            parents=[parent, found.merged_with] if found.merged_with else [parent],
            score=results.share_passed(child) if accepted else None,
            estimated=len(results.own(child)) < len(results.baseline),
            broke=[task_id for task_id in race.lost if task_id in results.breaks(child)],
        )
        if accepted:
            self._misses = 0
            self._out_of_evidence = False
            self._accepted.append(child)
            self._contenders = [child] if self._repairing else [*self._contenders, child]
        return race
