"""Which passages a task is about, going by their words."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from superqode_opt.skill.meaning import gist, is_firm, is_stated_in, lost_in, terms
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Task


def rules_of(task: Task) -> list[str]:
    """What its checks say in words."""
    hints = (check.hint for check in task.checks if check.hint)
    return [*hints, *(check.statement for check in statements_of(task)), *task.expected_phrases]


class StatedRules:
    """A prompt on the same subject shows nothing: only a check can notice that a rule was broken."""

    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks: defaultdict[str, list[str]] = defaultdict(list)
        self._rules: defaultdict[str, list[str]] = defaultdict(list)
        for task in tasks:
            for rule in rules_of(task):
                self._tasks[rule].append(task.id)
        for rule in self._tasks:
            for term in terms(rule):
                self._rules[term].append(rule)

    def tasks_checking(self, passage: Passage) -> tuple[str, ...]:
        """Those with a check that says what the passage says."""
        near = sorted({rule for term in terms(passage.text) for rule in self._rules.get(term, ())})
        stating = (rule for rule in near if is_stated_in(passage.text, rule) and not lost_in(passage.text, rule))
        return tuple(dict.fromkeys(task_id for rule in stating for task_id in self._tasks[rule]))


class Affinity:
    """It only decides where to look first. Every claim comes from the rollouts."""

    def __init__(self, passages: Sequence[Passage], tasks: Sequence[Task], outputs: Mapping[str, str]) -> None:
        self._asked = {
            task.id: terms(" ".join((task.prompt, *task.turns, *rules_of(task), outputs[task.id]))) for task in tasks
        }
        self._holders: defaultdict[str, list[Passage]] = defaultdict(list)
        for passage in passages:
            for term in terms(passage.text):
                self._holders[term].append(passage)
        askers = Counter(term for found in self._asked.values() for term in found)
        self._weights = {
            term: math.log(1 + len(passages) / len(holders)) * math.log(1.2 * len(tasks) / askers[term])
            for term, holders in self._holders.items()
            if askers[term]
        }

    def of(self, task_id: str, besides: Iterable[Passage] = (), rare: int | None = None) -> dict[Passage, float]:
        """The passages that share a word with the task, by how rare those words are.

        A word does not count if a passage in `besides` has it, or if more than `rare` passages do.
        """
        found: defaultdict[Passage, float] = defaultdict(float)
        shared = self._asked[task_id].difference(*(terms(each.text) for each in besides)) & self._weights.keys()
        for term in sorted(term for term in shared if rare is None or len(self._holders[term]) <= rare):
            for passage in self._holders[term]:
                found[passage] += self._weights[term] / len(terms(passage.text)) ** 0.25
        return found


def dropped_untested(baseline: Snapshot, candidate: Snapshot, tasks: Sequence[Task]) -> list[Passage]:
    """The passages that the candidate no longer has in any wording, firm rules first.

    Left out are those that a check states, and those that alone had the words which a check looks for.
    """
    left, rules = [each.text for each in Outline(candidate).passages], StatedRules(tasks)
    seen = set(map(gist, left))
    passages = Outline(baseline).passages
    new = set(left) - {each.text for each in passages}
    still_said = terms(candidate.all_text)
    missed = {terms(phrase) - still_said for task in tasks for phrase in task.expected_phrases} - {frozenset()}
    found = []
    for passage in passages:
        said = terms(passage.text)
        if gist(passage.text) not in seen and said and not any(expected <= said for expected in missed):
            seen.add(gist(passage.text))
            if not any(is_stated_in(passage.text, text) for text in new) and not rules.tasks_checking(passage):
                found.append(passage)
    return sorted(found, key=lambda passage: not is_firm(passage.text))
