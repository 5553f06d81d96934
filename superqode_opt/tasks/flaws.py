"""What is wrong with tasks as they are written. Nothing here calls a model, or runs a command or a plug-in."""

import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Literal

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.text import listing, one_line
from superqode_opt.core.transcript import Transcript
from superqode_opt.tasks.task import Attempt, Check, Task, is_placeholder, prompt_words, question_of
from superqode_opt.tasks.text_checks import ON_THE_REPLY, Contains, Equals, NotContains
from superqode_opt.tasks.tool_checks import TOOL_CHECKS
from superqode_opt.tasks.workspace_checks import FileExists

FlawKind = Literal[
    "placeholder",
    "no_check",
    "missing_file",
    "slow_check",
    "contradiction",
    "reference_fails",
    "empty_passes",
    "echo_passes",
]
_MOST_OWNERS = 5
"""A phrase that more prompts have is part of a template, or of the language."""
_SHARED_WORDS = 0.7
_SHARED_PHRASES = 0.5
_SHARED_PHRASES_FOR_OTHER_ANSWERS = 0.85


@dataclass(frozen=True, slots=True)
class Flaw:
    kind: FlawKind
    detail: str = ""


def flaws_of(task: Task) -> list[Flaw]:
    if is_placeholder(task):
        return [Flaw("placeholder")]
    missing = [str(source) for source in task.sources if not os.path.exists(source)]  # noqa: PTH110 (never raises)
    found = [Flaw("missing_file", listing(missing))] if missing else []
    if not task.checks:
        return [*found, Flaw("no_check")]
    try:
        return [*found, *_unfair(task), *_weak(task)]
    except RolloutError as error:
        return [*found, Flaw("slow_check", str(error))]


def _unfair(task: Task) -> Iterator[Flaw]:
    checks = [check for check, mark in task.marked_checks if isinstance(check, ON_THE_REPLY) and mark.turn is None]
    if contradiction := next(_contradictions(checks), None):
        yield Flaw("contradiction", contradiction)
    elif task.reference and (reason := _first_failure(checks, task.reference)):
        yield Flaw("reference_fails", reason)


def _contradictions(checks: Sequence[Check]) -> Iterator[str]:
    bans = [check for check in checks if isinstance(check, NotContains)]
    for check in checks:
        if isinstance(check, Equals | Contains):
            # Where the check takes any letter case, only another that does so too can rule its text out.
            rivals = checks if isinstance(check, Equals) else bans
            binding = [rival for rival in rivals if not check.ignore_case or getattr(rival, "ignore_case", False)]
            if reason := _first_failure(binding, check.text):
                yield f'needs "{one_line(check.text, 60)}", but {reason}'


def _weak(task: Task) -> Iterator[Flaw]:
    """A task is weak only if all its checks are: `not_contains` beside a demanding check is fine."""
    checks = [check for check in task.checks if not _met_by_doing_nothing(check, task)]
    # `equals` allows one reply, so an empty or an unchanged one is what its author wants.
    if any(isinstance(check, Equals) or not isinstance(check, ON_THE_REPLY) for check in checks):
        return
    if not _first_failure(checks, ""):
        yield Flaw("empty_passes")
    elif not _first_failure(checks, task.prompt):
        yield Flaw("echo_passes")


def _met_by_doing_nothing(check: Check, task: Task) -> bool:
    if isinstance(check, TOOL_CHECKS):
        return not check.needs_a_call
    return type(check) is FileExists and check.path in task.files


def _first_failure(checks: Sequence[Check], reply: str) -> str | None:
    attempt = Attempt(Transcript(reply))
    return next((result.reason for check in checks if not (result := check.run(attempt)).passed), None)


def duplicate_pairs(tasks: Sequence[Task]) -> Iterator[tuple[Task, Task]]:
    """Each task that repeats or nearly repeats an earlier one, with that one.

    A question that is repeated many times is paired with its first task in each split only.
    """
    askers: dict[str, dict[str, Task]] = {}
    for task in tasks:
        firsts = askers.setdefault(question_of(task), {})
        yield from ((task, first) for first in firsts.values())
        firsts.setdefault(task.split, task)
    groups = [list(firsts.values()) for firsts in askers.values()]
    for later, earlier in _near_pairs([group[0] for group in groups]):
        yield from ((task, twin) for task in groups[later] for twin in groups[earlier])


def _near_pairs(tasks: Sequence[Task]) -> Iterator[tuple[int, int]]:
    """Prompts often share a template, so likeness as a whole is not enough: two must also share their own phrases.

    Those are runs of one to three words that few other prompts have. Only prompts that share one are ever compared.
    """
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
    ours = set(prompt_words(one))
    theirs = set(prompt_words(other))
    return len(ours & theirs) >= _SHARED_WORDS * len(ours | theirs)


def _phrases(task: Task) -> "array[int]":
    words = prompt_words(task)
    triples = zip(words, words[1:], words[2:], strict=False)
    return array("q", set(map(hash, chain(words, pairwise(words), triples))))
