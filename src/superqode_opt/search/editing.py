"""The strategy for small edits: what each step works on, and when to validate, merge or stop."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import permutations
from random import Random

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.search.audit import Audit
from superqode_opt.search.causes import OpenFailure, Signs, group_by_cause
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.lineage import Credit, Node
from superqode_opt.search.moves import Move, Screen
from superqode_opt.search.steps import Step, Strategy
from superqode_opt.search.suggestions import Suggester
from superqode_opt.search.trial import Care, Trial
from superqode_opt.search.words import WordIndex

_TRIES_PER_TASK = 10
_FRUITLESS_STEPS = 12
_STEPS_BETWEEN_AUDITS = 4
_ROLLOUTS_IN_A_STEP = 20
_MOST_FINALISTS = 5


class Editing(Strategy):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._trial = Trial(
            problem,
            Screen(problem),
            Signs(self._root.outcomes.values()),
            WordIndex({task.id: task.prompt for task in problem.tasks}),
            Care.within(self._scorer.remaining),
            Random(self._options.seed),
        )
        self._suggester, self._audit = Suggester(self._trial), Audit(self._trial, self._root)
        self._tries: Counter[str] = Counter()
        self._merged: set[tuple[Node, Node]] = set()
        self._investigated: set[tuple[Node, str]] = set()
        self._allowance = self._scorer.remaining
        self._fruitless = 0
        self._ranked: list[Node] = []
        self._better: list[Node] = []

    def plan(self, select_parent: Callable[[], Node]) -> list[Step]:
        leader = self._rank()
        if due := self._due_for_audit(leader):
            return self._audited(leader, due)
        if self._spare(leader) <= 0:
            return self.stop(self.out_of_budget)
        exhausted = self._exhausted()
        if not exhausted:
            if merge := self._merge():
                return [merge]
            for parent in (select_parent(), leader):
                if steps := self._improvements(parent):
                    return steps
        if (pending := self._audit.pending(leader)) and self._spare(leader) > 0:
            return self._audited(leader, pending)
        return self.stop(exhausted or self._nothing_open(leader))

    def accept(self, step: Step, child: Node) -> None:
        self.nodes.append(child)
        parents = [parent.candidate for parent in step.parents]
        reason = "a faulty edit taken back" if child.is_repair else "a merge" if len(parents) > 1 else ""
        if child.is_repair:
            faulty = set(parents[0].edits) - set(child.candidate.edits)
            self._trial.screen.pardon_beside(faulty)
            for task_id in step.task_ids:
                del self._tries[task_id]
            for node in self.nodes:
                node.retired = node.retired or not faulty.isdisjoint(node.candidate.edits)
        self._problem.ledger.record(child.candidate, "accepted", reason, parents=parents, score=child.merit[0])
        self._fruitless = 0

    def reject(self, step: Step, child: Node) -> None:
        parents = [parent.candidate for parent in step.parents]
        self._problem.ledger.record(child.candidate, "rejected", "no gain on its minibatch", parents=parents)

    def result(self) -> SearchResult:
        leader, better = self._rank(), self._better
        safe = [node for node in better[_MOST_FINALISTS:] if self._scorer.is_safe(node.candidate.snapshot)]
        chosen = better[:_MOST_FINALISTS] + safe
        finalists = [Finalist(n.candidate, {edit: credit.tasks for edit, credit in n.credit.items()}) for n in chosen]
        return SearchResult(finalists, self._why_stopped, self._trade(leader))

    def _trade(self, leader: Node) -> dict[Edit, tuple[str, ...]]:
        """Of the moves that broke a task, the first to improve each task that the leader still fails."""
        done = {task_id for task_id, outcome in leader.outcomes.items() if outcome.passed}
        trade: dict[Edit, tuple[str, ...]] = {}
        for edits, gains in self._trial.costly:
            if gains and done.isdisjoint(gains):
                trade |= dict.fromkeys(edits, gains)
                done.update(gains)
        return trade

    def _rank(self) -> Node:
        """Order the candidates by what is believed of them now, and give the leader."""
        merits = {node: node.merit for node in self.live}
        self._ranked = sorted(merits, key=lambda node: (merits[node], -len(node.candidate.edits)), reverse=True)
        self._better = [node for node in self._ranked if merits[node] > merits[self._root]]
        return self._ranked[0]

    def _held_back(self, node: Node) -> int:
        fallback = self._scorer.cost_of_fallback([other.candidate.snapshot for other in self._better])
        evidence = self._trial.care.evidence_per_edit * len(node.candidate.edits)
        return evidence + (fallback if fallback <= self._allowance // 4 else 0)

    def _spare(self, node: Node) -> int:
        return self._scorer.remaining - self._held_back(node)

    def _due_for_audit(self, leader: Node) -> list[str]:
        """Tasks that the baseline solves: at once where one may be broken, after a few steps, and before the end."""
        suspects = [t for t in self._audit.suspects(leader) if (leader, t) not in self._investigated]
        if suspects and not self._problem.allow_regressions and self._scorer.remaining:
            self._investigated.update((leader, task_id) for task_id in suspects)
            return suspects
        solved, spare = self._audit.pending(leader, solved_only=True), self._spare(leader)
        if not leader.unaudited_steps or len(solved) > min(spare, self._allowance // 3):
            return []
        last_chance = spare < len(solved) + _ROLLOUTS_IN_A_STEP
        return solved if last_chance or leader.unaudited_steps >= _STEPS_BETWEEN_AUDITS else []

    def _audited(self, node: Node, task_ids: list[str]) -> list[Step]:
        repaired = self._audit.run(node, task_ids, keep=self._held_back(node))
        if repaired is None:
            self._problem.ledger.record(node.candidate, "accepted", "validated", score=node.merit[0])
            return []
        return [Step((node,), tuple(task_ids[:1]), lambda: repaired)]

    def _improvements(self, parent: Node) -> list[Step]:
        groups = self._confirmed_groups(parent)
        # Merging needs two lineages, so the causes are then shared between two children.
        forks = self._options.use_merge and len(self._merged) < self._options.max_merge_invocations
        forks = forks and self._proposals + 2 <= self._options.max_candidate_proposals
        shares = [groups[::2], groups[1::2]] if forks else [groups]
        return [self._improvement(parent, share) for share in shares if share]

    def _improvement(self, parent: Node, groups: list[list[str]]) -> Step:
        task_ids = tuple(task_id for group in groups for task_id in group)

        def make_child() -> Node | None:
            self._tries.update(task_ids)
            moves = self._suggester.moves(parent, groups, last_step_gained=not self._fruitless)
            self._proposals += bool(moves or self._problem.proposer)
            self._fruitless += 1
            return self._trial.run(parent, moves) if moves else None

        return Step((parent,), task_ids, make_child)

    def _confirmed_groups(self, parent: Node) -> list[list[str]]:
        """Failures to work on. One that may be chance, or may have been fixed since it was seen, is run again first."""
        text, size = parent.candidate.snapshot, self._options.minibatch_size
        causes = (size + 1) // 2
        rechecked: set[str] = set()
        while True:
            failures = self._open_failures(parent)
            groups = group_by_cause(failures, causes, size)
            sightings = Counter(sign for failure in failures.values() for sign in failure.signs)
            doubted = [
                task_id
                for group in groups[:causes]
                for task_id in group[: self._trial.care.targets]
                if task_id not in rechecked and len(self._scorer.samples(text, task_id)) < 2
                if failures[task_id].stale or self._may_be_chance(parent, task_id, failures[task_id], sightings)
            ]
            if not doubted or self._spare(parent) < 3 * len(doubted):
                return [[group[0], *(t for t in group[1:] if not failures[t].stale)] for group in groups]
            rechecked.update(doubted)
            parent.learn(self._scorer.run([(text, task_id) for task_id in doubted], fresh=True))

    def _may_be_chance(self, parent: Node, task_id: str, failure: OpenFailure, sightings: Counter[str]) -> bool:
        belief = parent.beliefs[task_id]
        seen_twice = len(self._scorer.samples(belief.measured_on.snapshot, task_id)) > 1
        agreed = self._trial.care.trusts_agreement and any(sightings[sign] > 1 for sign in failure.signs)
        return not (seen_twice or agreed)

    def _open_failures(self, node: Node) -> dict[str, OpenFailure]:
        found = {}
        for task_id, belief in node.beliefs.items():
            if belief.outcome.passed or task_id in node.candidate.examples or self._tries[task_id] >= _TRIES_PER_TASK:
                continue
            signs = self._trial.signs.of(belief.outcome)
            if left := signs - node.signs_addressed_since(belief):
                found[task_id] = OpenFailure(left, left != signs, self._tries[task_id])
        return found

    def _merge(self) -> Step | None:
        if not self._options.use_merge or len(self._merged) >= self._options.max_merge_invocations:
            return None
        for first, second in permutations(self._ranked[:_MOST_FINALISTS], 2):
            ours, theirs = set(first.candidate.edits), set(second.candidate.edits)
            if ours <= theirs or theirs <= ours or {(first, second), (second, first)} & self._merged:
                continue
            move = Move.of(first.candidate, partial(Candidate.plus, added=second.candidate.edits))
            outcomes = first.outcomes
            credited = (task_id for edit in move.added for task_id in second.credit.get(edit, Credit()).tasks[:1])
            targets = tuple(dict.fromkeys(task_id for task_id in credited if not outcomes[task_id].passed))
            if targets and self._trial.screen.admits(first.candidate, move):
                self._merged.add((first, second))
                return self._merge_step(first, second, Move(move.apply, move.added, (), targets))
        return None

    def _merge_step(self, first: Node, second: Node, move: Move) -> Step:
        def make_child() -> Node | None:
            child = self._trial.run(first, [move])
            if child:
                child.credit |= {edit: second.credit[edit] for edit in move.added if edit in second.credit}
                ours = child.outcomes
                child.own |= {
                    task_id: belief
                    for task_id, belief in second.beliefs.items()
                    if task_id not in child.own and belief.outcome.score > ours[task_id].score
                }
            return child

        return Step((first, second), move.targets, make_child)

    def _exhausted(self) -> str | None:
        if self._out_of_proposals or self._fruitless < _FRUITLESS_STEPS:
            return self._out_of_proposals
        return self._no_usable_edits() or f"{_FRUITLESS_STEPS} proposals in a row gained nothing"

    def _no_usable_edits(self) -> str | None:
        if self._problem.proposer is None:
            return "no hint or reference was left to try, and there is no proposer (--reflection-lm none)"
        if (why := self._suggester.why_unreadable) and not self._suggester.readable_replies:
            return f"none of the proposer's replies could be used ({why}); try another --reflection-lm"
        return None

    def _nothing_open(self, leader: Node) -> str:
        examples = leader.candidate.examples
        if all(outcome.passed or task_id in examples for task_id, outcome in leader.outcomes.items()):
            if leader is self._root:
                return "there was nothing to fix: the baseline passes every held-in task, flaky ones aside"
            return "no held-in failure was left to fix"
        if self._spare(leader) <= 0:
            return self.out_of_budget
        return self._no_usable_edits() or f"the failures that remain resisted {_TRIES_PER_TASK} proposals each"
