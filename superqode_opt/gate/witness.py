"""Which parts of a change the rollouts tested. Two sides that behave alike prove nothing about a file that none saw."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import one_line, same_skill
from superqode_opt.gate.comparison import Comparison
from superqode_opt.harness.prompts import invocation, only_asks_what_loads
from superqode_opt.skill.description import is_neighbour
from superqode_opt.skill.document import pitch_of, without_pitch
from superqode_opt.skill.links import linked_scripts, reachable_files
from superqode_opt.skill.skill import parse_skill
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.tasks.task import Task

PITCH = "/description"
"""Stands among a snapshot's paths for the name and the description, which an agent sees without loading the skill."""

_PASSED_BY_DOING_NOTHING = {"not_contains", "not_regex", "tool_not_used", "skill_used", "skill_not_used"}
"""The kinds of check that an agent whose tools do not work passes too."""


@dataclass(frozen=True)
class Witness:
    changed: tuple[str, ...] = ()
    """The parts of the change that need a test, by their paths in the snapshots."""
    seen: frozenset[str] = frozenset()
    """The parts that reached the model in a task that could tell."""
    failure: str | None = None
    """Where both sides fail everything, why the first task does."""
    loaded: bool = True
    """False where the agent never loaded the skill."""
    has_tools: bool = True

    @property
    def untested(self) -> tuple[str, ...]:
        return tuple(part for part in self.changed if part not in self.seen)

    @property
    def tested_nothing(self) -> bool:
        return self.failure is not None or (bool(self.changed) and self.untested == self.changed)


def parts_to_test(old: Snapshot, new: Snapshot) -> tuple[str, ...]:
    """A file that nothing points to, such as a licence, needs no test."""
    parts = []
    if pitch_of(old.text) != pitch_of(new.text):
        parts.append(PITCH)
    if without_pitch(old.text) != without_pitch(new.text):
        parts.append(MAIN)
    changed = [path for path in old.changed_paths(new) if path != MAIN]
    if changed:
        pointed_to = {*reachable_files(old), *reachable_files(new)}
        parts += [path for path in changed if path in pointed_to or path.startswith("../")]
    return tuple(parts)


def only_loading_shows(old: Snapshot, new: Snapshot) -> bool:
    """Whether the two sides are the same to an agent that leaves the skill alone."""
    outside = any(path.startswith("../") for path in old.changed_paths(new))
    return not outside and old.files.keys() == new.files.keys() and pitch_of(old.text) == pitch_of(new.text)


def met_the_skill(outcome: Outcome) -> bool:
    """Once an agent is in the skill's folder it may read a file unnoticed, so any sight of the skill counts."""
    return outcome.seen != {MAIN: "listed"}


def witness_of(old: Snapshot, new: Snapshot, comparison: Comparison, tasks: Sequence[Task]) -> Witness:
    changed = parts_to_test(old, new)
    telling = list(telling_tasks(comparison, tasks))
    if not telling:
        return Witness(changed, failure=_first_failure(comparison, tasks))

    name = parse_skill(new.text, None).name
    seen: set[str] = set()
    sights: set[str] = set()
    for task in telling:
        before = comparison.baseline.samples.get(task.id, ())
        after = comparison.candidate.samples.get(task.id, ())
        if any(outcome.seen is None and outcome.status != "error" for outcome in after):
            return Witness(changed, frozenset(changed))  # This harness cannot say what it read.
        of_main = {(outcome.seen or {}).get(MAIN, "") for outcome in (*before, *after)}
        sights |= of_main
        chose = only_asks_what_loads(task) or not of_main.isdisjoint(("load", "read"))
        was_hidden = any(same_skill(name, each) for outcome in after for each in outcome.undescribed)
        if chose and not was_hidden and invocation(task, name, new.text) is None:
            seen.add(PITCH)
        if not only_asks_what_loads(task):  # Such a rollout ends before the skill's text has any effect.
            seen |= _seen_in(after, new)
            seen |= _seen_in(before, old) & no_longer_used(old, new)
    loaded = not sights <= {"", "listed"}
    return Witness(changed, frozenset(seen), loaded=loaded, has_tools="prompt" not in sights)


def telling_tasks(comparison: Comparison, tasks: Sequence[Task]) -> Iterator[Task]:
    """Those in which one side or the other got something right, so that there was something to lose."""
    for task in tasks:
        outcomes = (*comparison.baseline.samples.get(task.id, ()), *comparison.candidate.samples.get(task.id, ()))
        if any(map(_did_something_right, outcomes)):
            yield task


def _did_something_right(outcome: Outcome) -> bool:
    kinds = {check.kind for check in outcome.checks if check.passed}
    return outcome.passed or bool(kinds - _PASSED_BY_DOING_NOTHING)


def _first_failure(comparison: Comparison, tasks: Sequence[Task]) -> str:
    for task in tasks:
        for outcome in comparison.candidate.samples.get(task.id, ()):
            return f"{task.id}: {one_line(outcome.reason, 200)}"
    return ""


def _seen_in(outcomes: Collection[Outcome], version: Snapshot) -> set[str]:
    """A script that ran stands for the files that it names, since their use may leave no trace."""
    seen: set[str] = set()
    unrunnable = set(linked_scripts(version))  # To a model without tools, which is only shown their text.
    scripts: set[str] = set()
    loaded: set[str] = set()
    for outcome in outcomes:
        loaded.update(outcome.loaded)
        for path, sight in (outcome.seen or {}).items():
            only_shown = sight == "prompt" and path in unrunnable
            if sight != "listed" and not only_shown and path not in outcome.mended:
                seen.add(path)
            if sight == "run":
                scripts.add(path)
    for script in scripts & version.files.keys():
        seen.update(reachable_files(version, script))
    for path in filter(is_neighbour, version.files):
        name = parse_skill(version.files[path].text, None).name
        if any(same_skill(name, each) for each in loaded):
            seen.add(path)
    return seen


def no_longer_used(old: Snapshot, new: Snapshot) -> set[str]:
    """The tasks did without these, which tests their going if the baseline read them."""
    return old.files.keys() - set(reachable_files(new))
