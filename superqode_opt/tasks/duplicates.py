"""Tasks that ask the same thing, found in time that grows with the size of the file.

Prompts often share a template, so likeness as a whole is not enough. Two prompts must also share their *own* phrases:
runs of one to three words that few other prompts have. Only prompts that share such a phrase are ever compared.
"""

import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from superqode_opt.tasks.task import Task

# A Chinese or Japanese character counts as a word, and so does a symbol: `2+2` is not `2*2`.
_WORD = re.compile(r"""[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|[^\w\s.,;:!?'"`\u2018-\u201d\u3001\u3002]""")
_MOST_OWNERS = 5
"""A phrase that more prompts have is part of a template, or of the language."""
_SHARED_WORDS = 0.7
_SHARED_PHRASES = 0.5
_SHARED_PHRASES_FOR_OTHER_ANSWERS = 0.85


def duplicate_pairs(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Each task that repeats or nearly repeats an earlier one, with that one.

    A question that is repeated many times is paired with its first task in each split only.
    """
    askers: dict[object, dict[str, Task]] = {}
    for task in tasks:
        firsts = askers.setdefault((" ".join(_words(task)), task.history, *sorted(task.files.items())), {})
        yield from ((task, first) for first in firsts.values())
        firsts.setdefault(task.split, task)
    groups = [list(firsts.values()) for firsts in askers.values()]
    for later, earlier in _near_pairs([group[0] for group in groups]):
        yield from ((task, twin) for task in groups[later] for twin in groups[earlier])


def twins(tasks: Sequence[Task]) -> dict[str, str]:
    """For each task that asks just what another does, the id of the first of them, with the held-in ones first.

    Case, spacing and punctuation aside. Near repeats are left out: a template's tasks may well be told apart by a word.
    """
    firsts: dict[object, str] = {}
    found = {}
    for task in sorted(tasks, key=lambda task: task.split == "held-out"):
        conversation = repr((task.history, task.turns, task.user, task.tools))
        first = firsts.setdefault((" ".join(_words(task)), conversation, *sorted(task.files.items())), task.id)
        if first != task.id:
            found[task.id] = first
    return found


def _near_pairs(tasks: Sequence[Task]) -> Iterator[tuple[int, int]]:
    phrases = [_phrases(task) for task in tasks]
    owners = Counter(chain.from_iterable(phrases))
    earlier_owners: defaultdict[int, list[int]] = defaultdict(list)
    own_counts: list[int] = []
    for index, task in enumerate(tasks):
        own = [phrase for phrase in phrases[index] if owners[phrase] <= _MOST_OWNERS]
        own_counts.append(len(own))
        lists = [earlier_owners[phrase] for phrase in own if owners[phrase] > 1]
        for other, shared in sorted(Counter(chain.from_iterable(lists)).items()):
            share = shared / min(len(own), own_counts[other])
            if share >= _SHARED_PHRASES and _alike(task, tasks[other], share):
                yield index, other
        for found in lists:
            found.append(index)


def _alike(one: Task, other: Task, shared_phrases: float) -> bool:
    if one.files != other.files or one.history != other.history:
        return False
    if set(one.expected_phrases) != set(other.expected_phrases) and shared_phrases < _SHARED_PHRASES_FOR_OTHER_ANSWERS:
        return False
    ours = set(_words(one))
    theirs = set(_words(other))
    return len(ours & theirs) >= _SHARED_WORDS * len(ours | theirs)


def _words(task: Task) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", task.prompt).casefold())


def _phrases(task: Task) -> "array[int]":
    words = _words(task)
    triples = zip(words, words[1:], words[2:], strict=False)
    return array("q", set(map(hash, chain(words, pairwise(words), triples))))
