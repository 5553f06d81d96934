"""Trying moves: first on the tasks that they are meant to fix, then on the passing tasks that they may disturb."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import listing
from superqode_opt.search.blame import cures, persistent
from superqode_opt.search.causes import Signs
from superqode_opt.search.engine import Problem
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.lineage import Belief, Credit, Node
from superqode_opt.search.moves import Move, Screen, apply_moves
from superqode_opt.search.proposer import Failure, Rejection
from superqode_opt.search.words import WordIndex

BROKE_A_TASK = "it broke a task that passed without it"
_CALM_PRIOR = 5
"""Imagined checks with no false alarm, so that the first one does not pass for a noisy model."""
_FALSE_CONVICTIONS = 0.005
_MOST_FAILURES_TO_BELIEVE = 6


@dataclass(frozen=True, slots=True)
class Care:
    """How many rollouts each question gets. A small budget asks more questions with fewer."""

    targets: int
    """Tasks that a single edit is tried on."""
    neighbours: int
    """Passing tasks run for each edit because they share its words."""
    spot_checks: int
    """Passing tasks run for each edit besides."""
    failures_to_believe: int
    trusts_agreement: bool
    """A failure that resembles another is taken as real without a re-run."""
    evidence_per_edit: int
    """Held back for leaving each edit out."""

    @classmethod
    def within(cls, budget: int) -> "Care":
        return cls(1, 2, 0, 2, True, 0) if budget < 100 else cls(2, 3, 1, 3, False, 3)


@dataclass
class Trial:
    problem: Problem
    screen: Screen
    signs: Signs
    prompts: WordIndex
    care: Care
    rng: Random
    costly: list[tuple[tuple[Edit, ...], tuple[str, ...]]] = field(default_factory=list)
    """The edits of each move that was turned down for breaking a task, with the tasks that it improved."""
    _last_checked: dict[str, int] = field(default_factory=dict)
    _checks: int = 0
    _false_alarms: int = 0

    def run(self, parent: Node, moves: Sequence[Move]) -> Node | None:
        """The parent with the moves that gained something and broke nothing, if there are any."""
        scorer, before = self.problem.scorer, parent.outcomes
        bundle = apply_moves(parent.candidate, moves)
        after = self._on_targets(bundle, moves, before)
        gains = {
            move: tuple(t for t in move.targets if t in after and after[t].score > before[t].score) for move in moves
        }
        kept = [move for move in moves if self._earns_its_place(parent, move, bundle, after)]
        checked: list[Outcome] = []
        while kept := self.screen.compatible(parent.candidate, kept):
            text = apply_moves(parent.candidate, kept).snapshot
            neighbours, spot_checks = self._passing_tasks_to_check(parent, kept)
            pairs = scorer.affordable((text, task_id) for task_id in dict.fromkeys([*neighbours, *spot_checks]))
            if unchecked := set(neighbours) - {task_id for _, task_id in pairs}:
                # The gate would have no rollouts left to mend a break, and would stage nothing at all.
                move = kept.pop(next(at for at, move in enumerate(kept) if move in map(neighbours.get, unchecked)))
                self._record(parent, move, "no rollouts were left to check it on the tasks that pass")
                continue
            checked = self.confirm(text, scorer.run(pairs))
            guilty = self._guilty(parent, kept, checked, gains)
            if guilty is None:
                break
            kept.remove(guilty)
            self.screen.pardon_beside(guilty.added)
        if not kept:
            return None

        child = Node(apply_moves(parent.candidate, kept), parent, {}, unaudited_steps=parent.unaudited_steps + 1)
        child.own = {t: Belief(after[t], bundle) for move in kept for t in move.targets if t in after}
        child.learn(checked)
        child.is_repair = any(move.narrows for move in kept)
        child.credit = {edit: credit for edit, credit in parent.credit.items() if edit in child.candidate.edits}
        for move in kept:
            inherited = [parent.credit.get(edit, Credit()) for edit in move.removed]
            tasks = (*gains[move], *(task_id for credit in inherited for task_id in credit.tasks))
            cured = (self.signs.of(before[t]) - self.signs.of(after[t]) for t in gains[move])
            child.credit |= dict.fromkeys(move.added, Credit(tasks, frozenset().union(*cured)))
        return child

    def confirm(self, text: Snapshot, outcomes: Sequence[Outcome], *, extra: int = 0) -> list[Outcome]:
        """Re-run the failures among tasks that should pass. The noisier the model has been, the more it takes."""
        noise = self._false_alarms / (self._checks + _CALM_PRIOR)
        times = self.care.failures_to_believe + extra
        while noise**times > _FALSE_CONVICTIONS and times < _MOST_FAILURES_TO_BELIEVE:
            times += 1
        settled = persistent(self.problem.scorer, text, outcomes, times)
        self._checks += len(outcomes)
        self._false_alarms += sum(new.passed and not old.passed for old, new in zip(outcomes, settled, strict=True))
        return settled

    def _on_targets(
        self, bundle: Candidate, moves: Sequence[Move], before: Mapping[str, Outcome]
    ) -> dict[str, Outcome]:
        scorer = self.problem.scorer
        # Each move's first target comes first, in case the budget ends here.
        ranked = sorted((rank, task_id) for move in moves for rank, task_id in enumerate(move.targets))
        pairs = scorer.affordable((bundle.snapshot, task_id) for task_id in dict.fromkeys(t for _, t in ranked))
        after = {outcome.task_id: outcome for outcome in scorer.run(pairs) if outcome.status != "error"}
        # A lone target that now fails in some other way may have failed by chance.
        unclear = [
            after[task_id]
            for move in moves
            if len(move.targets) == 1 and (task_id := move.targets[0]) in after
            if after[task_id].score <= before[task_id].score
            if not self.signs.of(after[task_id]) & self.signs.of(before[task_id])
        ]
        retried = persistent(scorer, bundle.snapshot, unclear, 2)
        return after | {outcome.task_id: outcome for outcome in retried if outcome.status != "error"}

    def _earns_its_place(self, parent: Node, move: Move, bundle: Candidate, after: Mapping[str, Outcome]) -> bool:
        before = parent.outcomes
        tie_is_enough = move.narrows or self.problem.options.acceptance == "improvement_or_equal"
        tried = [task_id for task_id in move.targets if task_id in after]
        gain = round(sum(after[task_id].score - before[task_id].score for task_id in tried), 9)
        if tried and (gain > 0 or (gain == 0 and tie_is_enough)):
            return True
        reason = f"no gain on {listing(tried)}" if tried else "it could not be measured"
        eased = any(self.signs.eased(before[task_id], after[task_id]) for task_id in tried)
        if not tried or (eased and len(move.added) == 1):
            self.screen.strike(move)
        else:
            others = [edit for edit in bundle.edits if edit not in move.added]
            self._reject(parent, move, "the failures that it was meant for still failed", beside=others)
        self._record(parent, move, reason)
        return False

    def _passing_tasks_to_check(self, parent: Node, moves: Sequence[Move]) -> tuple[dict[str, Move], list[str]]:
        """Each move's neighbours, and some spot checks: the tasks that have gone unchecked the longest."""
        passing = [task_id for task_id, outcome in parent.outcomes.items() if outcome.passed]
        self.rng.shuffle(passing)
        passing.sort(key=lambda task_id: self._last_checked.get(task_id, 0))
        neighbours: dict[str, Move] = {}
        for move in moves:
            reworked = (task_id for edit in move.removed for task_id in parent.credit.get(edit, Credit()).tasks[:1])
            neighbours |= {task_id: move for task_id in reworked if task_id in passing}
            # What an edit says beyond its own tasks' words is where it may reach too far.
            for _ in range(self.care.neighbours):
                affinity = self.prompts.affinity(move.text, passing, besides=[*move.targets, *neighbours])
                neighbours |= {task_id: move for task_id, weight in islice(affinity.items(), 1) if weight}
        count = self.care.spot_checks * sum(len(move.added) for move in moves)
        spot_checks = [task_id for task_id in passing if task_id not in neighbours][:count]
        turn = max(self._last_checked.values(), default=0) + 1
        self._last_checked |= dict.fromkeys([*neighbours, *spot_checks], turn)
        return neighbours, spot_checks

    def _guilty(
        self, parent: Node, moves: Sequence[Move], checked: Sequence[Outcome], gains: Mapping[Move, tuple[str, ...]]
    ) -> Move | None:
        """A move that must go, because of a task that it broke."""
        scorer = self.problem.scorer
        lost = [outcome for outcome in checked if outcome.status == "failed"]
        for outcome in lost:
            task_id = outcome.task_id
            likeliest = sorted(moves, key=lambda move: -self.prompts.affinity(move.text, [task_id])[task_id])
            versions = [
                apply_moves(parent.candidate, [m for m in moves if m is not move]).snapshot for move in likeliest
            ]
            index = cures(scorer, task_id, versions)
            protected = task_id in scorer.solved and not self.problem.allow_regressions
            if index is None and not protected:
                continue
            move = likeliest[index or 0]
            if protected or len(gains[move]) <= len(lost):
                task = next(task for task in self.problem.tasks if task.id == task_id)
                self.costly.append((move.added, gains[move]))
                if index is None:
                    self.screen.strike(move)
                else:
                    self._reject(parent, move, BROKE_A_TASK, Failure.of(task, outcome))
                self._record(
                    parent, move, f"it improved {listing(gains[move]) or 'nothing'} but broke {task_id}", task_id
                )
                return move
        return None

    def _reject(
        self, parent: Node, move: Move, reason: str, broke: Failure | None = None, *, beside: Sequence[Edit] = ()
    ) -> None:
        self.screen.strike(move)
        change = describe_change(parent.candidate, move.apply(parent.candidate))
        self.screen.reject(move.added, Rejection(change, reason, broke), beside=beside)

    def _record(self, parent: Node, move: Move, reason: str, *broke: str) -> None:
        child = move.apply(parent.candidate)
        self.problem.ledger.record(child, "rejected", reason, parents=[parent.candidate], broke=broke)
