"""The strategy for small edits: climb on the net gain, repair what the leader broke, and climb on with what is left."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import listing
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.race import Race
from superqode_opt.search.results import Results, mean_score
from superqode_opt.search.steps import SelectParent, Step, Strategy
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
_MOST_FAILURES_SHOWN = 30
_MISSES_IN_A_ROW = 6
_CHECKED_AT_ONCE = 8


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
        self._repairing = False
        self._reserve = min(_REPAIR_SHARE * self._scorer.remaining, _REPAIR_PASSES * len(results.breakable))
        self._shown: Counter[str] = Counter()
        self._misses = 0
        self._out_of_evidence = False
        self._forked: set[Candidate] = set()
        self._merged: list[Candidate] = []

    def plan(self, select_parent: SelectParent) -> Step | None:
        leader = self._best(self._contenders)
        ended = self._why_not_climb(leader)
        due = ended or self._scorer.remaining <= self._reserve
        if due and not (self._repairing or leader in self._safe or self._problem.allow_regressions):
            self._repairing, self._contenders, self._misses = True, [leader], 0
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

    def judge(self, step: Step, child: Candidate, *, wins_minibatch: bool) -> bool:
        """A step gives no child that has not won its race, which looks beyond the minibatch."""
        return True

    def result(self) -> SearchResult:
        results = self._results
        leaders = [self._best(self._contenders), *reversed(self._safe), self._best_unbroken()]
        # The gate's rollouts go first to those with no known break. The others may still be a trade.
        chosen = sorted([*leaders, self._best(self._accepted)], key=lambda each: bool(results.breaks(each)))
        finalists = [Finalist(each, results.credit) for each in dict.fromkeys(chosen) if results.gain(each) > 0]
        return SearchResult(finalists, self._why_stopped, diagnosis=self._suggester.diagnosis)

    def _best(self, candidates: Sequence[Candidate]) -> Candidate:
        return max(reversed(candidates), key=self._results.gain)

    def _best_unbroken(self) -> Candidate:
        return self._best([each for each in self._accepted if not self._results.breaks(each)])

    def _why_not_climb(self, leader: Candidate) -> str | None:
        if not self._failing(leader):
            if self._suggester.diagnosis:
                return "the proposer said that no edit would help"
            if leader == self.root:
                return "there was nothing to fix: the baseline passes every held-in task, flaky ones aside"
            return "no held-in failure was left to fix"
        if not self._scorer.remaining:
            return self.out_of_budget
        if self._out_of_evidence and self._suggester.why_not_ask:
            return self._suggester.why_not_ask
        missed = f"{_MISSES_IN_A_ROW} proposals in a row gained nothing" if self._misses >= _MISSES_IN_A_ROW else None
        return self._out_of_proposals or missed

    def _failing(self, candidate: Candidate) -> list[str]:
        """Breaks first, then those that the proposer has seen least."""
        known, breaks = self._results.expected(candidate), set(self._results.breaks(candidate))
        left_out = candidate.examples | self._suggester.declined | (self._on_other_models - breaks)
        failing = [t for t, samples in known.items() if t not in left_out and not any(each.passed for each in samples)]
        return sorted(failing, key=lambda task_id: (task_id not in breaks, self._shown[task_id]))

    def _climb(self, parent: Candidate, only: Collection[str] | None = None) -> Step | None:
        results, size = self._results, self._options.minibatch_size
        # A failure that was seen on an ancestor may be gone by now.
        while stale := [task_id for task_id in self._failing(parent)[:size] if task_id not in results.own(parent)]:
            if not results.run(parent, stale):
                return None
        results.rule_out_chance(parent, self._failing(parent)[:size])
        measured = (task_id for task_id in self._failing(parent) if task_id in results.own(parent))
        task_ids = [task_id for task_id in measured if only is None or task_id in only]
        del task_ids[max(size, _MOST_FAILURES_SHOWN) :]
        self._shown.update(task_ids[:size])
        return self._step(parent, task_ids, partial(self._suggest, parent, task_ids)) if task_ids else None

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

    def _merge(self, leader: Candidate) -> Step | None:
        """The leader gets a sibling, which works on the failures that it left. Then it takes the sibling's edits."""
        results, options = self._results, self._options
        if not options.use_merge or leader == self.root or len(self._merged) >= 2 * options.max_merge_invocations:
            return None
        parent, failing = results.parents[leader], self._failing(leader)
        siblings = [each for each in self._accepted[1:] if results.parents[each] == parent and each != leader]
        if sibling := next((each for each in siblings if each not in self._merged), None):
            self._merged += [leader, sibling]
            self._forked.add(leader)
            added = [edit for edit in sibling.edits if edit not in parent.edits]
            child = leader.without(set(parent.edits) - set(sibling.edits)).plus(added)
            targets = list(dict.fromkeys(t for edit in added for t in results.credit[edit] if t in failing))
            if targets and self._scorer.admits(child.snapshot):
                return self._step(leader, targets, lambda: Suggested(child, targets, merged_with=sibling))
        if parent in self._forked:
            return None
        self._forked.add(parent)
        return self._climb(parent, only=set(failing))

    def _repair(self, leader: Candidate) -> Step | None:
        """Check the leader on all that it could break. The proposer gets two tries at a break, then an edit must go."""
        results, suggester = self._results, self._suggester
        lost = results.confirm_losses(leader, results.baseline, results.run(leader, results.breaks(leader)))
        # The longer a break resists, the likelier it is to be a flaky task that the baseline passed by luck.
        for side in (self.root, leader) if self._misses else (self.root,):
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
            self._repairing, self._reserve, self._misses = False, 0, 0
        return None

    def _without_guilty_edit(self, leader: Candidate, breaks: Sequence[str]) -> Suggested | None:
        results, task_id = self._results, breaks[self._misses % len(breaks)]
        untried = (each for each in results.subsets(leader, task_id) if not self._suggester.has_raced(each))
        child = results.first_to_keep(results.baseline[task_id], untried, leader)
        return Suggested(child, breaks) if child else None

    def _step(self, parent: Candidate, task_ids: Sequence[str], suggest: Callable[[], Suggested | None]) -> Step:
        def make_child() -> Candidate | None:
            found = suggest()
            self._misses += 1
            if found is None:
                return None
            race = self._race(parent, found)
            if race.fixed and race.lost and found.child not in self._accepted:
                # One bad change should not sink the others.
                before, parts = self._results.expected(parent), self._suggester.less_one(parent, found.changes)
                if part := self._results.first_to_keep(before[race.lost[0]], parts, parent):
                    race = self._race(parent, Suggested(part, race.fixed), first=race.lost)
            return None if self._misses else race.child

        return Step(parent, tuple(task_ids), make_child)

    def _race(self, parent: Candidate, found: Suggested, first: Sequence[str] = ()) -> Race:
        results, child = self._results, found.child
        race = Race(results, parent, child, found.targets, break_cost=_BREAK_COST if self._repairing else 0)
        if self._suggester.has_raced(child):
            results.resample(child, [task_id for task_id in found.targets if task_id in results.own(child)], up_to=2)
        shorter = len(child.snapshot.all_text) < len(parent.snapshot.all_text)
        wins_ties = not self._repairing and (shorter or self._options.acceptance == "improvement_or_equal")
        race.run(first, wins_ties=wins_ties)
        accepted = child not in self._accepted and (race.lead > 0 or (wins_ties and bool(race.ran) and not race.lead))
        self._problem.ledger.record(
            child,
            "accepted" if accepted else "rejected",
            self._suggester.note(race, accepted=accepted),
            parents=[parent, found.merged_with] if found.merged_with else [parent],
            score=results.share_passed(child) if accepted else None,
            estimated=len(results.own(child)) < len(results.baseline),
            broke=[task_id for task_id in race.lost if task_id in results.breaks(child)],
        )
        if accepted:
            self._misses, self._out_of_evidence = 0, False
            results.credit |= {edit: tuple(sorted(race.fixed)) for edit in child.edits if edit not in parent.edits}
            self._accepted.append(child)
            self._contenders = [child] if self._repairing else [*self._contenders, child]
        return race
