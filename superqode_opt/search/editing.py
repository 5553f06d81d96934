"""The strategy for small edits: climb on the net gain, repair what the leader broke, and climb on with what is left."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import filterfalse

from superqode_opt.core.text import listing
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.results import Race
from superqode_opt.search.strategies import SearchStep, SelectParent, Strategy
from superqode_opt.search.suggestions import Suggested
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
_CHECKED_AT_ONCE = 8


class Editing(Strategy):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._contenders = [self.root]
        self._checked = [self.root]
        """Each has run every task that it could break, and broke none."""
        self._on_other_models = {task.id for task in problem.tasks if task.model}
        """The search mends what it breaks there, and aims at nothing else."""
        self._takes_ties = problem.options.acceptance == "improvement_or_equal"
        self._reserve = min(_REPAIR_SHARE * self._scorer.remaining, _REPAIR_PASSES * len(self._results.breakable))
        self._repairing = False
        self._failed_repairs = 0
        self._out_of_evidence = False
        self._shown: Counter[str] = Counter()
        self._forked: set[Candidate] = set()
        self._merged: list[Candidate] = []

    def plan(self, select_parent: SelectParent) -> SearchStep | None:
        leader = self._best(self._contenders)
        ended = self._why_not_climb(leader)
        is_due = self._repairing or bool(ended) or self._scorer.remaining <= self._reserve
        self._repairing = is_due and leader not in self._checked and not self._problem.allow_regressions
        if self._repairing and self._scorer.remaining:
            self._contenders = [leader]
            return self._repair(leader)
        if ended:
            self.stop_reason = ended
            return None
        floor = self._results.gain(leader) - _CLOSE
        close = [each for each in self._contenders if self._results.gain(each) >= floor and self._failing(each)]
        return self._merge(leader) or self._climb(select_parent(close))

    def result(self) -> SearchResult:
        results = self._results
        leaders = [self._best(self._contenders), *reversed(self._checked), self._best_unbroken()]
        # The gate's rollouts go first to those with no known break. The others may still be a trade.
        chosen = sorted([*leaders, self._best(self._accepted)], key=lambda each: bool(results.breaks(each)))
        finalists = [Finalist(each, results.credit(each)) for each in dict.fromkeys(chosen) if results.gain(each) > 0]
        return SearchResult(finalists, self.stop_reason, diagnosis=self._suggester.diagnosis)

    def _best(self, candidates: Sequence[Candidate]) -> Candidate:
        """The shorter of two equals. A tie that `--acceptance` lets through is built on."""
        if self._takes_ties:
            return max(reversed(candidates), key=self._results.gain)
        return max(reversed(candidates), key=lambda each: (self._results.gain(each), -each.length))

    def _best_unbroken(self) -> Candidate:
        return self._best([each for each in self._accepted if not self._results.breaks(each)])

    def _why_not_climb(self, leader: Candidate) -> str:
        if not self._failing(leader):
            if self._suggester.diagnosis:
                return "the proposer said that no edit would help"
            if leader == self.root:
                return "there was nothing to fix: every task that the search may see passes, apart from chance"
            return "no failure that it may see was left to fix"
        if self._out_of_evidence and self._suggester.why_not_ask:
            return self._suggester.why_not_ask
        return self._limit_reached(1, _MISSES_IN_A_ROW)

    def _failing(self, candidate: Candidate) -> list[str]:
        """Breaks first, then those that the proposer has seen least."""
        breaks = set(self._results.breaks(candidate))
        left_out = candidate.examples | self._suggester.declined | (self._on_other_models - breaks)
        failing = []
        for task_id, samples in self._results.expected(candidate).items():
            if task_id not in left_out and not any(outcome.passed for outcome in samples):
                failing.append(task_id)
        return sorted(failing, key=lambda task_id: (task_id not in breaks, self._shown[task_id]))

    def _climb(self, parent: Candidate, only: Collection[str] | None = None) -> SearchStep | None:
        results = self._results
        size = self._options.minibatch_size
        # A failure that was seen on an ancestor may be gone by now.
        while stale := [task_id for task_id in self._failing(parent)[:size] if task_id not in results.own(parent)]:
            if not results.run(parent, stale):
                return None
        failing = [task_id for task_id in self._failing(parent) if only is None or task_id in only]
        shown = [task_id for task_id in failing if task_id in results.own(parent)][:_MOST_FAILURES_SHOWN]
        if not shown:
            return None
        # The broad gain comes from one look at all the evidence. A later edit may be a patch, so half is kept from it.
        unseen = []
        if parent != self.root and len(failing) >= 2 * size and not results.breaks(parent):
            del shown[len(failing) // 2 :]
            unseen = [task_id for task_id in failing if task_id not in shown]
        self._shown.update(shown[:size])
        return self._step(parent, shown, partial(self._suggest, parent, shown), unseen)

    def _suggest(self, parent: Candidate, task_ids: Sequence[str]) -> Suggested | None:
        """Hints and examples stand in for a proposer, and take turns with one that has yet to gain anything."""
        suggester = self._suggester
        struggling = self._misses in (2, 4) and all(edit.origin != "proposer" for edit in parent.edits)
        if not self._repairing and (struggling or suggester.why_not_ask):
            found = suggester.from_evidence(parent, task_ids)
            self._out_of_evidence = not found
            if found or suggester.why_not_ask:
                return found
        return suggester.from_proposer(parent, task_ids, repairing=self._repairing)

    def _merge(self, leader: Candidate) -> SearchStep | None:
        """The leader gets a sibling, which works on the failures that it left. Then it takes the sibling's edits."""
        results = self._results
        options = self._options
        if not options.use_merge or leader == self.root or len(self._merged) >= 2 * options.max_merge_invocations:
            return None
        parent = results.parents[leader]
        failing = self._failing(leader)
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
        """Runs the leader on all that it could break. The proposer gets two tries at a break, then an edit must go."""
        results = self._results
        tries = self._failed_repairs
        lost = results.confirm_losses(leader, self.root, results.run(leader, results.breaks(leader)))
        # The longer a break resists, the likelier it is to be a flaky task that the baseline passed by luck.
        for side in (self.root, leader):
            results.resample(side, lost, up_to=2 + min(tries, 2))
        breaks = results.breaks(leader)
        if not breaks:
            unchecked = results.unchecked(leader)
            results.run(leader, unchecked[: max(_CHECKED_AT_ONCE, len(unchecked) // 3)])
            if not unchecked:
                self._checked.append(leader)
                self._reserve = 0
                self._failed_repairs = 0
        elif tries >= _MISSES_IN_A_ROW and self._best_unbroken() not in self._checked:
            self._contenders = [self._best_unbroken()]
            self._failed_repairs = 0
        elif tries >= 2 * _MISSES_IN_A_ROW:
            self.stop_reason = f"nothing mended {listing(breaks)}"
        else:
            suggester = self._suggester
            out_of_proposals = suggester.proposals >= self._options.max_candidate_proposals
            cannot_ask = suggester.why_not_ask or out_of_proposals or suggester.declined.issuperset(breaks)
            source = self._without_guilty_edit if cannot_ask or tries % 3 == 2 else self._suggest
            return self._step(leader, breaks, partial(source, leader, breaks))
        return None

    def _without_guilty_edit(self, leader: Candidate, breaks: Sequence[str]) -> Suggested | None:
        results = self._results
        task_id = breaks[self._failed_repairs % len(breaks)]
        subsets = (leader.without([edit]) for edit in results.suspects(leader, task_id))
        untried = filterfalse(self._suggester.has_raced, subsets)
        child = results.first_to_keep(results.baseline[task_id], untried, leader)
        return Suggested(child, breaks) if child else None

    def _step(
        self,
        parent: Candidate,
        task_ids: Sequence[str],
        suggest: Callable[[], Suggested | None],
        unseen: Sequence[str] = (),
    ) -> SearchStep:
        """Where failures were kept from the proposer, the child must gain on those."""

        def make_child() -> Candidate | None:
            found = suggest()
            if self._repairing:
                self._failed_repairs += 1
            else:
                self._misses += 1
            if found is None:
                return None
            known = len(self._accepted)
            race = self._race(parent, found, unseen)
            if race.fixed and race.lost:
                self._split(race, found)
            return self._accepted[-1] if len(self._accepted) > known else None

        return SearchStep(parent, tuple(task_ids), make_child)

    def _split(self, whole: Race, found: Suggested) -> None:
        """One bad change should not sink the others, and is cheaper to take out now than to repair."""
        parent = whole.parent
        before = self._results.expected(parent)[whole.lost[0]]
        part = self._results.first_to_keep(before, self._suggester.less_one(parent, found.changes), parent)
        if part is None:
            return
        race = self._race(parent, Suggested(part, whole.fixed), guards=whole.lost)
        both_won = part in self._contenders and whole.child in self._contenders
        if both_won and race.lead(_BREAK_COST) >= whole.lead(_BREAK_COST):
            self._contenders.remove(whole.child)

    def _race(
        self, parent: Candidate, found: Suggested, unseen: Sequence[str] = (), guards: Sequence[str] = ()
    ) -> Race:
        results = self._results
        child = found.child
        wins_ties = not self._repairing and (self._takes_ties or child.length < parent.length)
        race = Race(results, parent, child, unseen or found.targets)
        race.seek_a_gain()
        lead = -1.0
        if race.fixed or (wins_ties and race.ran):
            race.seek_a_loss(guards)
            lead = race.lead(_BREAK_COST if self._repairing else 0)
        accepted = child not in self._accepted and (lead > 0 or (wins_ties and lead == 0))
        reason = race.summary
        if unseen and not race.fixed:
            reason += ", which were failures that the proposer was not shown"
        parents = [parent, found.merged_with] if found.merged_with else [parent]
        score = results.share_passed(child) if accepted else None
        self._record(child, parents, reason, race.lost, accepted=accepted, score=score)
        if accepted:
            self._contenders = [child] if self._repairing else [*self._contenders, child]
            self._out_of_evidence = False
        if accepted and lead > 0:
            self._misses = 0
            self._failed_repairs = 0
        return race
