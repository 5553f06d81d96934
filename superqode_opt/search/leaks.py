"""Keeping the tasks' answers out of the text."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from superqode_opt.core.text import listing
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.passages import terms, words
from superqode_opt.skill.skill import Artifact
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.tasks.text_checks import Equals, Regex
from superqode_opt.tasks.workspace_checks import FileContains

RUN_LENGTH = 8
_FEWEST_WORDS = 3
"""Of a whole input or answer that counts as copied. A shorter one is a label, unless it looks like an id."""
_FEWEST_TERMS = 4
_NEAR = 0.75
"""The share of a text's own terms that make a near copy, if they stand within twice its length."""
_AROUND_A_PATTERN = re.compile(r"\A(?:\(\?[a-z]+\)|\^|\\[Ab])+|(?:\$|\\[Zb])+\Z")
_ONLY_IN_A_PATTERN = re.compile(r"\\[dwsDWS]|\[[^\]]*\w-\w[^\]]*\]|\{\d+(?:,\d*)?\}|\(\?|\.[*+]|\(\w+\|")
_SHORTEST_PATTERN = 6
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


class LeakGuard:
    def __init__(self, baseline: str, tasks: Sequence[Task]) -> None:
        self._baseline = baseline.casefold()
        self._own_runs = set(_runs(baseline))
        self._tasks = [task for task in tasks if not task.model]  # Or each prompt would look like a shared template.
        self._ids = {task.id.casefold(): task.id for task in tasks if _is_distinctive(task.id)}
        self._patterns = {pattern: task.id for task in reversed(self._tasks) for pattern in _patterns_of(task)}

    def leak(self, text: str) -> str | None:
        """What the new text copies from one task, if anything."""
        folded = text.casefold()
        for token, task_id in self._ids.items():
            if token in folded and token not in self._baseline and re.search(_whole(token), folded):
                return f"it copies the id of task {task_id}"
        for pattern, task_id in self._patterns.items():
            if pattern in text and pattern.casefold() not in self._baseline:
                return f"it pastes the pattern of a check of task {task_id}, in place of the rule in words"
        runs = [run for run in _runs(text) if run not in self._own_runs]
        owners: dict[str, list[str]] = {run: [] for run in runs}
        for task in self._tasks if runs else ():
            for run in owners.keys() & {*_runs(task.prompt), *_runs(task.reference or "")}:
                owners[run].append(task.id)
        for run, task_ids in owners.items():
            if len(task_ids) == 1:
                return f'it copies {RUN_LENGTH} words in a row from task {task_ids[0]}: "{run}"'
        return None

    def memorised(self, text: str) -> str | None:
        """Whether the new text holds one task's input or answer, however short, or a near copy of it."""
        said = words(text)
        held = terms(text)
        for source, (name, own) in self._sources.items():
            if (
                own.keys() & held
                and _is_copied(source, own, said)
                and not _is_copied(source, own, words(self._baseline))
            ):
                return f"it memorises {name}, in place of a rule for tasks of that kind"
        return None

    @cached_property
    def _sources(self) -> dict[str, tuple[str, dict[str, float]]]:
        """The inputs and whole answers that only one task has, each with its name and how rare each of its terms is."""
        names: dict[str, str] = {}
        owners: Counter[str] = Counter()
        sharing: Counter[str] = Counter()
        for task in self._tasks:
            answers = [task.reference or "", *(check.text for check in task.checks if isinstance(check, Equals))]
            texts = {each: f"the answer to task {task.id}" for each in answers if each}
            texts[task.prompt] = f"the input of task {task.id}"
            names |= texts
            owners.update(texts.keys())
            sharing.update(terms(" ".join(texts)))
        template = {term for term, tasks in sharing.items() if tasks > max(1, len(self._tasks) / 2)}
        sources = {}
        for text, name in names.items():
            if owners[text] == 1:
                sources[text] = (name, {term: 1 / sharing[term] for term in sorted(terms(text) - template)})
        return sources

    def expected_phrases(self, text: str) -> tuple[str, ...]:
        """Phrases that a check looks for and that the new text brings in. Allowed, but worth a reviewer's look."""
        folded = text.casefold()
        return tuple(
            phrase
            for phrase in dict.fromkeys(phrase for task in self._tasks for phrase in task.expected_phrases)
            if len(phrase) > 2 and phrase.casefold() in folded and phrase.casefold() not in self._baseline
        )

    def stuffing(self, text: str, replies: Sequence[str]) -> str | None:
        """Whether the new text has every reply hold the words that different tasks look for, so that any would pass.

        A word that an author's hint states is a rule, and so may well belong in every reply.
        """
        brought = self.expected_phrases(text)
        everywhere = {phrase for phrase in brought if all(phrase.casefold() in each.casefold() for each in replies)}
        if len(replies) < 2 or len(everywhere) < 2:
            return None
        wanted = set()
        for task in self._tasks:
            hints = " ".join(check.hint or "" for check in task.checks).casefold()
            everywhere -= {phrase for phrase in task.expected_phrases if phrase.casefold() in hints}
            wanted.add(frozenset(task.expected_phrases))
        # Words that some task looks for together are one answer, and not rival ones.
        rivals = sorted(
            word for word in everywhere if all(len(each & everywhere) == 1 for each in wanted if word in each)
        )
        in_one_sentence = max(
            sum(word.casefold() in each for word in rivals) for each in _SENTENCE_END.split(text.casefold())
        )
        if len(rivals) < 3 and in_one_sentence < 2:
            return None
        return f"it puts {listing(rivals)} into every reply, and each is the answer to other tasks"


def objections(artifact: Artifact, candidate: Candidate, written: Sequence[Edit], tasks: TaskFile) -> list[str]:
    """Why a person's candidate may not even run. `written` are those of its edits that the person wrote."""
    if not candidate.edits:
        return ["is the same as the baseline, so there is nothing to stage."]
    # Each split alone, as the gate sees them: words that a held-out task shares are still a held-in task's.
    guards = [LeakGuard(artifact.snapshot.all_text, tasks.in_split(split)) for split in ("held-in", "all")]
    leaks = dict.fromkeys(filter(None, (guard.leak(edit.text) for guard in guards for edit in written)))
    copied = [f"No task could show a gain fairly, because {leak}. Reword that." for leak in leaks]
    return [*artifact.violations(candidate.snapshot), *copied]


def _is_copied(source: str, own: Mapping[str, float], said: Sequence[str]) -> bool:
    spelt = words(source)
    is_more_than_a_label = len(spelt) >= _FEWEST_WORDS or _is_distinctive(source)
    if is_more_than_a_label and f" {' '.join(spelt)} " in f" {' '.join(said)} ":
        return True
    if len(own) < _FEWEST_TERMS or not _is_near(own, terms(" ".join(said))):
        return False
    stretches = (" ".join(said[start : start + 2 * len(spelt)]) for start in range(len(said)))
    return any(_is_near(own, terms(stretch)) for stretch in stretches)


def _is_near(own: Mapping[str, float], held: Collection[str]) -> bool:
    """By count and by rarity, since an invented example shares the words that many tasks have."""
    shared = [rarity for term, rarity in own.items() if term in held]
    return len(shared) >= _NEAR * len(own) and sum(shared) >= _NEAR * sum(own.values())


def _patterns_of(task: Task) -> Iterator[str]:
    """Those that no person would write as prose, without their flags and anchors."""
    for check in task.checks:
        if isinstance(check, Regex) or (isinstance(check, FileContains) and check.regex):
            core = _AROUND_A_PATTERN.sub("", check.text)[:60]
            if len(core) >= _SHORTEST_PATTERN and _ONLY_IN_A_PATTERN.search(core):
                yield core


def _whole(token: str) -> str:
    return rf"(?<![a-z0-9]){re.escape(token)}(?![a-z0-9])"


def _runs(text: str) -> Iterator[str]:
    found = words(text)
    return (" ".join(found[at : at + RUN_LENGTH]) for at in range(len(found) - RUN_LENGTH + 1))


def _is_distinctive(task_id: str) -> bool:
    """Ids such as `TCK-4821` or `fix-null-user-lookup`, unlike `7` or `sql-injection`, are no ordinary words."""
    if task_id.isdigit():
        return len(task_id) >= 5
    if any(map(str.isdigit, task_id)):
        return len(task_id) >= 4
    return " " not in task_id and len(re.split("[-_.]", task_id)) >= 3
