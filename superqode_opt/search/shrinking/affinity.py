"""Which passages a task seems to be about, going by their words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from superqode_opt.search.shrinking.cuts import rules_of
from superqode_opt.skill.passages import Passage, terms
from superqode_opt.tasks.task import Task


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
