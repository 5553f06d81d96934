"""Where a step's edits come from, which are dropped unpaid, and what the proposer is told about them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import one_line, plural
from superqode_opt.search import evidence
from superqode_opt.search.engine import Problem
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.proposer import Attempt, Briefing, Case, ReplyError, failed_hints
from superqode_opt.search.results import Outcomes, Race, Results
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.passages import words
from superqode_opt.skill.snapshot import Snapshot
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


_MOST_PASSES = 30
_UNUSABLE_IN_A_ROW = 4


@dataclass(frozen=True)
class Suggested:
    child: Candidate
    targets: Sequence[str]
    """The tasks that it is meant to fix, the likeliest first."""
    changes: Sequence[Change] = ()
    merged_with: Candidate | None = None


class Suggester:
    def __init__(self, problem: Problem, results: Results) -> None:
        self._problem, self._results = problem, results
        self._tasks = {task.id: task for task in problem.tasks}
        self._guard = LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
        self._rejections: list[Attempt] = []
        self._accepted: list[Attempt] = []
        self._raced: set[Snapshot] = set()
        self._unusable = 0
        self.declined: set[str] = set()
        """Tasks that the proposer said no edit would help."""
        self.diagnosis = ""

    @property
    def why_not_ask(self) -> str | None:
        if self._problem.proposer is None:
            return "no hint or reference was left to try, and there is no proposer (--reflection-lm none)"
        if self._unusable < _UNUSABLE_IN_A_ROW:
            return None
        return f"{_UNUSABLE_IN_A_ROW} proposals in a row were dropped ({self._rejections[-1].reason})"

    def from_proposer(self, parent: Candidate, task_ids: Sequence[str], *, repairing: bool) -> Suggested | None:
        return self.ask(parent, self._briefing(parent, task_ids, repairing=repairing), task_ids)

    def ask(self, parent: Candidate, briefing: Briefing, task_ids: Sequence[str]) -> Suggested | None:
        """The briefing's cases are of `task_ids`, in order. What became of earlier edits is added to it."""
        assert self._problem.proposer
        briefing = replace(briefing, rejections=self._rejections, accepted=self._accepted).fitted()
        shown = task_ids[: len(briefing.failures) + len(briefing.more_failures)]
        self._rejections = [replace(attempt, lost=()) for attempt in self._rejections]
        try:
            proposal = self._problem.proposer.propose(parent, briefing)
        except ReplyError as error:
            return self._unused(parent, "", f"the reply could not be used: {error}")
        if not proposal.suggestions:
            if not proposal.diagnosis:
                return self._unused(parent, "", "the reply has no edit and no diagnosis")
            self.declined.update(shown)
            self.diagnosis = proposal.diagnosis
            return None
        child, changes = self._apply(parent, [suggestion.change for suggestion in proposal.suggestions])
        if not changes:
            self._unusable += 1
            return None
        if self.has_raced(child):
            return self._unused(parent, describe_change(parent, child), "it has been tried already")
        self._unusable = 0
        # In turns, so that the first wave holds a task of each edit's.
        numbers = chain(*zip_longest(*(each.fixes for each in proposal.suggestions if each.change in changes)))
        targets = dict.fromkeys([*(shown[n - 1] for n in numbers if n and n <= len(shown)), *shown])
        return Suggested(child, list(targets), changes)

    def from_evidence(self, parent: Candidate, task_ids: Sequence[str]) -> Suggested | None:
        """The first set of hints and worked examples that has not been tried."""
        for bundle in self._evidence(parent, task_ids) if self._problem.artifact.takes_evidence else ():
            child, changes = self._apply(parent, bundle)
            if changes and not self.has_raced(child) and not child.examples.issuperset(task_ids):
                return Suggested(child, task_ids, changes)
        return None

    def has_raced(self, child: Candidate) -> bool:
        return child.snapshot in self._raced

    def less_one(self, parent: Candidate, changes: Sequence[Change]) -> Iterator[Candidate]:
        """The parent with all of the changes but one, for each in turn."""
        for left_out in changes:
            child, made = self._apply(parent, [change for change in changes if change is not left_out], quietly=True)
            if made:
                yield child

    def note(self, race: Race, *, accepted: bool, on_unseen: bool) -> str:
        """Keep the race's result for the proposer, and give it in words."""
        own = self._results.own(race.child)
        reason = f"better on {len(race.fixed)} and worse on {len(race.lost)} of {plural(len(race.ran), 'task')} tried"
        if on_unseen and not race.fixed:
            reason += ", which were failures that the proposer was not shown"
        if errors := [own[t][0] for t in race.ran if all(outcome.status == "error" for outcome in own[t])]:
            reason += f"; {len(errors)} could not be graded: {one_line(errors[0].reason, 200)}"
        self.remember(race.parent, race.child, reason, race.lost, accepted=accepted)
        return reason

    def remember(
        self, parent: Candidate, child: Candidate, reason: str, lost: Sequence[str], *, accepted: bool
    ) -> None:
        self._raced.add(child.snapshot)
        own = self._results.own(child)
        cases = tuple(self._case(task_id, own[task_id]) for task_id in lost)
        attempt = Attempt(describe_change(parent, child), reason, cases)
        (self._accepted if accepted else self._rejections).append(attempt)

    def _evidence(self, parent: Candidate, task_ids: Sequence[str]) -> Iterator[list[Change]]:
        known = self._results.expected(parent)
        failing = [task for task in self._problem.tasks if task.id in task_ids]
        rules = evidence.rules(parent, [_worst(known[task.id]) for task in failing])
        # A small model may need the rules and two examples before anything passes. Then each rule, in case one harms.
        yield rules
        for examples in evidence.example_sets(parent, failing):
            yield rules + examples
        yield from ([rule] for rule in rules)

    def _briefing(self, parent: Candidate, task_ids: Sequence[str], *, repairing: bool) -> Briefing:
        results, size = self._results, self._problem.options.minibatch_size
        known, breaks = results.expected(parent), results.breaks(parent)
        failures = [self._case(task_id, known[task_id], broken=task_id in breaks) for task_id in task_ids]
        passing = results.by_risk(t for t, samples in known.items() if all(outcome.passed for outcome in samples))
        passes = [self._case(task_id, known[task_id]) for task_id in passing[:_MOST_PASSES]]
        return Briefing(failures[:size], failures[size:], passes, repairing=repairing)

    def _case(self, task_id: str, samples: Outcomes, *, broken: bool = False) -> Case:
        return Case.of(self._tasks[task_id], _worst(samples), broken=broken)

    def _apply(
        self, parent: Candidate, changes: Iterable[Change], *, quietly: bool = False
    ) -> tuple[Candidate, list[Change]]:
        """The child, and the changes that went into it. The others are dropped."""
        child, made = parent, []
        for change in changes:
            try:
                child = self._changed(child, change)
                made.append(change)
            except AnchorError as error:
                if not quietly:
                    sign = "-" if change.op == "delete" else "+"
                    self._drop(parent, f"{sign} {one_line(change.text or change.anchor, 300)}", str(error))
        return child, made

    def _changed(self, parent: Candidate, change: Change) -> Candidate:
        artifact = self._problem.artifact
        if change.origin != "example" and (leak := self._guard.leak(change.text)):
            raise AnchorError(leak)
        if change.origin == "proposer" and (memorised := self._guard.memorised(change.text)):
            raise AnchorError(memorised)
        child = self._results.root.plus(artifact.apply(parent, change).edits)  # Reworded, an edit may repeat another.
        adds = change.op in ("append", "insert_after") and words(change.text)
        if child.snapshot == parent.snapshot or (
            adds and _spelt(change.text) in _spelt(parent.snapshot.text_of(change.file))
        ):
            raise AnchorError("it changes nothing: the text says that already")
        if violations := artifact.violations(child.snapshot):
            raise AnchorError(f"out of bounds: {violations[0]}")
        return child

    def _unused(self, parent: Candidate, change: str, reason: str) -> Suggested | None:
        self._unusable += 1
        self._drop(parent, change, reason)
        return None

    def _drop(self, parent: Candidate, change: str, reason: str) -> None:
        attempt = Attempt(change, reason)
        if attempt not in self._rejections:
            self._problem.ledger.drop(parent, change, reason)
        self._rejections.append(attempt)


def _worst(samples: Outcomes) -> Outcome:
    return min(samples, key=lambda outcome: outcome.score)


def _spelt(text: str) -> str:
    return f" {' '.join(words(text))} "
