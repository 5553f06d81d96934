"""Turning suggestions into moves that may be tried, and remembering the ones that failed."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.artifacts.changes import AnchorError, Change
from superqode_opt.core.text import one_line
from superqode_opt.search.engine import Problem
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.proposer import Rejection
from superqode_opt.search.words import words

_STRIKES_TO_REJECT = 3


@dataclass(frozen=True, eq=False)
class Move:
    """Changes that stand or fall together."""

    apply: Callable[[Candidate], Candidate]
    added: tuple[Edit, ...]
    """The edits that it gives its parent."""
    removed: tuple[Edit, ...]
    targets: tuple[str, ...] = ()
    """The tasks that it is meant to fix."""

    @classmethod
    def of(cls, parent: Candidate, apply: Callable[[Candidate], Candidate], targets: Sequence[str] = ()) -> "Move":
        child = apply(parent)
        added = tuple(edit for edit in child.edits if edit not in parent.edits)
        return cls(apply, added, tuple(edit for edit in parent.edits if edit not in child.edits), tuple(targets))

    @property
    def key(self) -> Hashable:
        return _key(self.added, () if self.added else self.removed)

    @property
    def narrows(self) -> bool:
        """It only takes back words that an earlier edit added."""
        before, after = (Counter(words(" ".join(e.text for e in edits))) for edits in (self.removed, self.added))
        return after < before and all(edit.start == edit.end for edit in (*self.removed, *self.added))

    @property
    def text(self) -> str:
        return "\n".join(edit.text for edit in self.added)


def _key(added: Sequence[Edit], removed: Sequence[Edit] = ()) -> Hashable:
    return frozenset(edit.key for edit in added), frozenset(edit.key for edit in removed)


def _label(change: Change) -> str:
    return f"{'-' if change.op == 'delete' else '+'} {one_line(change.text or change.anchor, 300)}"


def apply_moves(parent: Candidate, moves: Sequence[Move]) -> Candidate:
    return reduce(lambda candidate, move: move.apply(candidate), moves, parent)


class Screen:
    """Drops, before any rollout, what leaks an answer, passes a bound, says nothing new or has failed before."""

    def __init__(self, problem: Problem) -> None:
        self._artifact, self._ledger = problem.artifact, problem.ledger
        self._guard = LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
        self._strikes: Counter[Hashable] = Counter()
        self._reported: set[str] = set()
        self._rejections: list[Rejection] = []
        self._judged_beside: dict[Hashable, tuple[Sequence[Edit], Rejection]] = {}

    def move(self, parent: Candidate, changes: Sequence[Change]) -> Move | None:
        def apply(candidate: Candidate) -> Candidate:
            changed = reduce(self._artifact.apply, changes, candidate)
            return Candidate(candidate.baseline).plus(changed.edits)  # Reworded, an edit may repeat another.

        if any(self.leaks(parent, change) for change in changes):
            return None
        stated = f" {' '.join(words(parent.snapshot.all_text))} "
        adds_only = all(change.op in ("append", "insert_after") for change in changes)
        if adds_only and all(words(c.text) and f" {' '.join(words(c.text))} " in stated for c in changes):
            return None
        try:
            move = Move.of(parent, apply)
        except AnchorError as error:
            self._drop(parent, "\n".join(map(_label, changes)), str(error))
            return None
        return move if self.admits(parent, move) else None

    def leaks(self, parent: Candidate, change: Change) -> bool:
        leak = None if change.origin == "example" else self._guard.leak(change.text)
        if leak:
            self._drop(parent, _label(change), leak, tell_proposer=False)
        return leak is not None

    def admits(self, parent: Candidate, move: Move) -> bool:
        child = move.apply(parent)
        if child.snapshot == parent.snapshot or self._strikes[move.key] >= _STRIKES_TO_REJECT:
            return False
        if violations := self._artifact.violations(child.snapshot):
            self._drop(parent, describe_change(parent, child), f"out of bounds: {violations[0]}")
        return not violations

    def compatible(self, parent: Candidate, moves: Sequence[Move]) -> list[Move]:
        """The first moves that can be made together, each still a separate edit, within the bounds."""
        chosen: list[Move] = []
        for move in moves:
            try:
                child = apply_moves(parent, [*chosen, move])
            except AnchorError:
                continue
            separate = all(edit in child.edits for other in (*chosen, move) for edit in other.added)
            repeated = any(move.key == other.key for other in chosen)
            if separate and not repeated and not self._artifact.violations(child.snapshot):
                chosen.append(move)
        return chosen

    def strike(self, move: Move) -> None:
        """Its trial showed nothing either way, so it may be offered again, but not for ever."""
        self._strikes[move.key] += 1

    def reject(self, added: Sequence[Edit], rejection: Rejection, *, beside: Sequence[Edit] = ()) -> None:
        """`beside` holds the other edits of its trial, where one of them may have hidden its gain."""
        self._strikes[_key(added)] = _STRIKES_TO_REJECT
        self._rejections.append(rejection)
        self._judged_beside[_key(added)] = (beside, rejection)

    def pardon_beside(self, faulty: Collection[Edit]) -> None:
        """An edit that showed no gain beside a faulty one has not had a fair trial."""
        for key, (beside, rejection) in list(self._judged_beside.items()):
            if any(edit in faulty for edit in beside):
                del self._judged_beside[key], self._strikes[key]
                self._rejections = [other for other in self._rejections if other != rejection]

    def rejections_to_show(self) -> list[Rejection]:
        """A broken task is quoted to the proposer once, for repair. After that it would only distract."""
        shown, self._rejections = self._rejections, [replace(rejection, broke=None) for rejection in self._rejections]
        return shown

    def _drop(self, parent: Candidate, change: str, reason: str, *, tell_proposer: bool = True) -> None:
        if change not in self._reported:
            self._reported.add(change)
            self._ledger.drop(parent, change, reason)
            if tell_proposer:
                self._rejections.append(Rejection(change, reason))
