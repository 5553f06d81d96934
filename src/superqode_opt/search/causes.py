"""Grouping failures by their likely cause, so that one step works on a few causes and tests each on its simplest task.

A *sign* is a failed check's reason or a sentence of the output, less its numbers and ids. Failures that share a sign
probably share a cause.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from superqode_opt.core.outcome import Outcome

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|[\n。]")
_MOST_SENTENCES = 20
_NEARLY_ALL = 0.9


def _all_signs(outcome: Outcome) -> frozenset[str]:
    reasons = [check.reason for check in outcome.checks if not check.passed] or [outcome.reason]
    sentences = _SENTENCE_END.split(outcome.output[:2000])[:_MOST_SENTENCES]
    masked = (
        " ".join("#" if any(map(str.isdigit, word)) else word for word in part.split()) for part in reasons + sentences
    )
    return frozenset(masked) - {""}


class Signs:
    """Knows, from the baseline's outcomes, which signs tell failures apart."""

    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        failures: list[frozenset[str]] = []
        self._harmless: set[str] = set()
        for outcome in outcomes:
            if outcome.passed:
                self._harmless |= _all_signs(outcome)
            else:
                failures.append(_all_signs(outcome))
        counts = Counter(sign for signs in failures for sign in signs)
        self._common = {sign for sign, count in counts.items() if count >= max(3, _NEARLY_ALL * len(failures))}
        self._shared = {sign for sign, count in counts.items() if count > 1}
        self._known: dict[Outcome, frozenset[str]] = {}

    def of(self, outcome: Outcome) -> frozenset[str]:
        if (found := self._known.get(outcome)) is None:
            signs = frozenset() if outcome.passed else _all_signs(outcome) - self._harmless or frozenset({""})
            found = self._known[outcome] = signs - self._common or signs
        return found

    def eased(self, before: Outcome, after: Outcome) -> bool:
        """Part of the failure is gone. Free prose differs every time, so mere rewording does not count."""
        old, new = self.of(before), self.of(after)
        return new < old or bool((old - new) & self._shared)


@dataclass(frozen=True, slots=True)
class OpenFailure:
    signs: frozenset[str]
    """Those that no edit has dealt with since it was measured."""
    stale: bool
    """An edit has dealt with some of its signs since."""
    tries: int


def group_by_cause(failures: Mapping[str, OpenFailure], causes: int, size: int) -> list[list[str]]:
    """Up to `size` task ids in groups: the `causes` widest first, and in each the simplest task first."""
    members: defaultdict[str, list[str]] = defaultdict(list)
    for task_id, failure in failures.items():
        for sign in sorted(failure.signs):
            members[sign].append(task_id)

    def shared(task_id: str) -> frozenset[str]:
        return frozenset(sign for sign in failures[task_id].signs if len(members[sign]) > 1)

    def difficulty(task_id: str) -> tuple[int, bool, int]:
        failure = failures[task_id]
        return len(failure.signs), failure.stale, failure.tries

    def promise(sign: str) -> float:
        # A cause that never shows alone cannot be tested alone, so it waits for the others.
        simplest = min(len(failures[task_id].signs) for task_id in members[sign])
        tries = max(failures[task_id].tries for task_id in members[sign])
        return len(members[sign]) / (1 + tries / 2) / min(simplest, 3) ** 2

    leads: dict[str, str] = {}
    covered: set[str] = set()
    for sign in sorted(members, key=promise, reverse=True):
        if len(leads) == min(causes, size):
            break
        if sign not in covered and (free := [task_id for task_id in members[sign] if task_id not in leads]):
            lead = min(free, key=difficulty)
            leads[lead] = sign
            covered |= failures[lead].signs

    groups, taken = [[lead] for lead in leads], set(leads)
    companions = [
        [task_id for task_id in sorted(members[sign], key=difficulty) if shared(task_id) <= shared(lead)]
        for lead, sign in leads.items()
    ]
    for _ in range(size):
        for group, options in zip(groups, companions, strict=True):
            if len(taken) < size and (untaken := next((t for t in options if t not in taken), None)) is not None:
                group.append(untaken)
                taken.add(untaken)
    # Failures that resemble no other still tell the proposer something, so they fill the room that is left.
    loners = [t for t in failures if t not in taken and not failures[t].stale and not shared(t)]
    return groups + [[task_id] for task_id in sorted(loners, key=difficulty)[: size - len(taken)]]
