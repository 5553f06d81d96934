"""Edits that need no model: a failed check's hint becomes a rule, and a failed task's reference an example."""

from collections import Counter
from collections.abc import Iterator, Sequence

from superqode_opt.core.outcome import Outcome
from superqode_opt.search.briefing import failed_hints
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change
from superqode_opt.skill.passages import words
from superqode_opt.tasks.task import Task

MOST_EXAMPLES = 3
_MOST_RULES_AT_ONCE = 5
_LONGEST_EXAMPLE = 1200


def rules(candidate: Candidate, failures: Sequence[Outcome]) -> list[Change]:
    """The hints of the failed checks that the text does not state yet, the most often failed first."""
    stated = " ".join(words(candidate.snapshot.all_text))
    hints = Counter(hint for outcome in failures for hint in failed_hints(outcome))
    return [
        Change("append", f"- {hint.strip()}", why="The hint of a check that failed.", origin="hint")
        for hint, _ in hints.most_common()
        if " ".join(words(hint)) not in stated
    ][:_MOST_RULES_AT_ONCE]


def example_text(task: Task) -> str:
    return f"\nExample input: {task.prompt.strip()}\nExample output: {(task.reference or '').strip()}"


def example_sets(candidate: Candidate, failing: Sequence[Task]) -> Iterator[list[Change]]:
    """Sets of worked examples to try in turn. Two come first: a small model copies a lone example word for word."""
    usable = [
        Change(
            "append",
            example_text(task),
            why="A worked example: the reference of a task that failed.",
            origin="example",
            example_of=task.id,
        )
        for task in failing
        if task.reference
        and task.id not in candidate.examples
        and not (task.files or task.history or task.tools or task.most_replies > 1)  # Its prompt alone would mislead.
        and len(task.prompt) + len(task.reference) <= _LONGEST_EXAMPLE
    ]
    room = MOST_EXAMPLES - len(candidate.examples)
    at = 0
    for size in (2, 3, 1, 2):
        if chosen := usable[at : at + min(size, room)]:
            yield chosen
        at = (at + len(chosen)) % max(1, len(usable))
