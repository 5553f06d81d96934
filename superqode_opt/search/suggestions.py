"""Where a step's edits come from, which are dropped unpaid, and what the proposer is told about them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, zip_longest

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import one_line
from superqode_opt.search.engine import Problem
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.proposer import Briefing, Case, EarlierChange, ReplyError, failed_hints
from superqode_opt.search.results import Outcomes, Results
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.passages import words
from superqode_opt.skill.snapshot import split_lines
from superqode_opt.tasks.task import Task

_MOST_EXAMPLES = 3
_MOST_RULES_AT_ONCE = 5
_LONGEST_EXAMPLE = 1200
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
        self._problem = problem
        self._results = results
        self._tasks = {task.id: task for task in problem.tasks}
        self._guard = LeakGuard(problem.artifact.snapshot.all_text, problem.tasks)
        self._rejections: list[EarlierChange] = []
        self._accepted: list[EarlierChange] = []
        self._raced = {problem.artifact.snapshot}
        self._unusable = 0
        self.proposals = 0
        self.declined: set[str] = set()
        """Tasks that the proposer said no edit would help."""
        self.diagnosis = ""

    @property
    def why_not_ask(self) -> str:
        if self._problem.proposer is None:
            return "no hint or reference was left to try, and there is no proposer (--reflection-lm none)"
        if self._unusable < _UNUSABLE_IN_A_ROW:
            return ""
        return f"{_UNUSABLE_IN_A_ROW} proposals in a row were dropped ({self._rejections[-1].reason})"

    def from_proposer(self, parent: Candidate, task_ids: Sequence[str], *, repairing: bool) -> Suggested | None:
        results = self._results
        known = results.expected(parent)
        breaks = results.breaks(parent)
        failures = [self._case(known[task_id], broken=task_id in breaks) for task_id in task_ids]
        passing = results.by_risk(task_id for task_id in known if all(each.passed for each in known[task_id]))
        passes = [self._case(known[task_id]) for task_id in passing[:_MOST_PASSES]]
        size = self._problem.options.minibatch_size
        return self.ask(parent, Briefing(failures[:size], failures[size:], passes, repairing=repairing), task_ids)

    def ask(self, parent: Candidate, briefing: Briefing, task_ids: Sequence[str]) -> Suggested | None:
        """The briefing's cases are of `task_ids`, in order."""
        assert self._problem.proposer
        briefing = self._with_history(briefing)
        shown = task_ids[: len(briefing.failures) + len(briefing.more_failures)]
        try:
            proposal = self._problem.proposer.propose(parent, briefing)
        except ReplyError as error:
            self._drop(parent, "", f"the reply could not be used: {error}")
            return None
        if proposal.diagnosis:
            self.declined.update(shown)
            self.diagnosis = proposal.diagnosis
            self._unusable = 0
            return None
        if not proposal.fixes:
            self._drop(parent, "", "the reply has no edit and no diagnosis")
        child, changes = self._apply(parent, proposal.fixes)
        if not changes or not self._is_usable(parent, child):
            return None
        # In turns, so that the first wave holds a task of each edit's.
        numbers = chain(*zip_longest(*(proposal.fixes[change] for change in changes)))
        named = [shown[number - 1] for number in numbers if number and number <= len(shown)]
        return Suggested(child, list(dict.fromkeys([*named, *shown])), changes)

    def rewrite(self, parent: Candidate, task_ids: Sequence[str]) -> Candidate | None:
        """It is one edit: its hunks were never scored apart, so none may be adopted alone."""
        assert self._problem.proposer
        known = self._results.expected(parent)
        briefing = self._with_history(Briefing([self._case(known[task_id]) for task_id in task_ids]))
        try:
            text = self._problem.proposer.rewrite(parent, briefing)
        except ReplyError as error:
            self._drop(parent, "", f"the reply could not be used: {error}")
            return None
        root = self._results.root
        child = root.plus([Edit(0, len(split_lines(root.text)), text, "The proposer's rewrite.")])
        return child if self._is_usable(parent, child) else None

    def _with_history(self, briefing: Briefing) -> Briefing:
        """Counts a proposal, which is unusable until it proves otherwise. A lost task is shown only once."""
        self.proposals += 1
        self._unusable += 1
        briefing = replace(briefing, rejections=self._rejections, accepted=self._accepted).fitted()
        self._rejections = [replace(earlier, lost=()) for earlier in self._rejections]
        return briefing

    def _is_usable(self, parent: Candidate, child: Candidate) -> bool:
        if self.has_raced(child):
            self._drop(parent, describe_change(parent, child), "it has been tried already")
            return False
        if violations := self._problem.artifact.violations(child.snapshot):
            self._drop(parent, describe_change(parent, child), f"out of bounds: {violations[0]}")
            return False
        self._unusable = 0
        return True

    def from_evidence(self, parent: Candidate, task_ids: Sequence[str]) -> Suggested | None:
        """The first set of hints and worked examples that has not been tried. It needs no model."""
        if not self._problem.artifact.takes_evidence:
            return None
        known = self._results.expected(parent)
        failing = [task for task in self._problem.tasks if task.id in task_ids]
        rules = _rules(parent, [_worst(known[task.id]) for task in failing])
        with_examples = [rules + examples for examples in _example_sets(parent, failing)]
        # A small model may need the rules and two examples before anything passes. Then each rule, in case one harms.
        for bundle in (rules, *with_examples, *([rule] for rule in rules)):
            child, changes = self._apply(parent, bundle)
            if changes and not self.has_raced(child) and not child.examples.issuperset(task_ids):
                self.proposals += 1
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

    def remember(
        self, parent: Candidate, child: Candidate, reason: str, lost: Sequence[str], *, accepted: bool
    ) -> None:
        self._raced.add(child.snapshot)
        own = self._results.own(child)
        cases = tuple(self._case(own[task_id]) for task_id in lost)
        earlier = EarlierChange(describe_change(parent, child), reason, cases)
        (self._accepted if accepted else self._rejections).append(earlier)

    def _case(self, samples: Outcomes, *, broken: bool = False) -> Case:
        return Case.of(self._tasks[samples[0].task_id], _worst(samples), broken=broken)

    def _apply(
        self, parent: Candidate, changes: Iterable[Change], *, quietly: bool = False
    ) -> tuple[Candidate, list[Change]]:
        """The child, and the changes that went into it. The others are dropped."""
        child = parent
        made = []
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
        adds_words = change.op in ("append", "insert_after") and words(change.text)
        repeats = adds_words and _spelt(change.text) in _spelt(parent.snapshot.text_of(change.file))
        if repeats or child.snapshot == parent.snapshot:
            raise AnchorError("it changes nothing: the text says that already")
        if violations := artifact.violations(child.snapshot):
            raise AnchorError(f"out of bounds: {violations[0]}")
        return child

    def _drop(self, parent: Candidate, change: str, reason: str) -> None:
        earlier = EarlierChange(change, reason)
        if earlier not in self._rejections:
            self._problem.ledger.drop(parent, change, reason)
        self._rejections.append(earlier)


def _rules(candidate: Candidate, failures: Sequence[Outcome]) -> list[Change]:
    """The hints of the failed checks that the text does not state yet, the most often failed first."""
    stated = " ".join(words(candidate.snapshot.all_text))
    hints = Counter(chain(*map(failed_hints, failures)))
    new = [hint for hint, _ in hints.most_common() if " ".join(words(hint)) not in stated]
    why = "The hint of a check that failed."
    return [Change("append", f"- {hint.strip()}", why=why, origin="hint") for hint in new[:_MOST_RULES_AT_ONCE]]


def _example_sets(candidate: Candidate, failing: Sequence[Task]) -> Iterator[list[Change]]:
    """Sets of worked examples to try in turn. Two come first: a small model copies a lone example word for word."""
    why = "A worked example: the reference of a task that failed."
    usable = []
    for task in failing:
        prompt_is_all = not (task.files or task.history or task.tools or task.most_replies > 1)
        is_short = len(task.prompt) + len(task.reference or "") <= _LONGEST_EXAMPLE
        if task.reference and prompt_is_all and is_short and task.id not in candidate.examples:
            text = f"\nExample input: {task.prompt.strip()}\nExample output: {task.reference.strip()}"
            usable.append(Change("append", text, why=why, origin="example", example_of=task.id))
    room = _MOST_EXAMPLES - len(candidate.examples)
    at = 0
    for size in (2, 3, 1, 2):
        if chosen := usable[at : at + min(size, room)]:
            yield chosen
        at = (at + len(chosen)) % max(1, len(usable))


def _worst(samples: Outcomes) -> Outcome:
    return min(samples, key=lambda outcome: outcome.score)


def _spelt(text: str) -> str:
    return f" {' '.join(words(text))} "
