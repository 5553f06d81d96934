"""Where a step's moves come from: hints, the proposer, or worked examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from superqode_opt.artifacts.changes import Change
from superqode_opt.search import evidence
from superqode_opt.search.lineage import Node
from superqode_opt.search.moves import Move
from superqode_opt.search.proposer import Failure
from superqode_opt.search.replies import ReplyError, Suggestion
from superqode_opt.search.trial import Trial
from superqode_opt.search.words import WordIndex

Groups = Sequence[Sequence[str]]


@dataclass
class Suggester:
    trial: Trial
    why_unreadable: str | None = None
    """Of the last reply that could not be used."""
    readable_replies: int = 0
    _examples_next: bool = False

    def moves(self, parent: Node, groups: Groups, *, last_step_gained: bool) -> list[Move]:
        """The author's own hints come first. Worked examples take a turn only when the proposer has just missed."""
        sources = [self._from_hints, self._from_proposer, self._from_examples]
        if self._examples_next and not last_step_gained:
            sources.insert(1, sources.pop())
        for source in sources:
            self._examples_next = source == self._from_proposer
            if moves := source(parent, groups):
                return moves
        return []

    def _from_hints(self, parent: Node, groups: Groups) -> list[Move]:
        rules = self._rules(parent, groups)
        # All together first, since several may be needed to pass. Then each alone, in case one does harm.
        return self._first_untried(parent, groups, iter([rules, *([rule] for rule in rules)] if rules else []))

    def _from_examples(self, parent: Node, groups: Groups) -> list[Move]:
        problem = self.trial.problem
        if not problem.artifact.takes_evidence:
            return []
        outcomes, shown = parent.outcomes, {task_id for group in groups for task_id in group}
        failing = [task for task in problem.tasks if not outcomes[task.id].passed]
        failing.sort(key=lambda task: task.id in shown)
        rules = self._rules(parent, groups)
        sets = evidence.example_sets(parent.candidate, failing)
        return self._first_untried(parent, groups, (rules + examples for examples in sets))

    def _rules(self, parent: Node, groups: Groups) -> list[Change]:
        if not self.trial.problem.artifact.takes_evidence:
            return []
        outcomes = parent.outcomes
        rules = evidence.rules(parent.candidate, [outcomes[task_id] for group in groups for task_id in group])
        return [rule for rule in rules if not self.trial.screen.leaks(parent.candidate, rule)]

    def _first_untried(self, parent: Node, groups: Groups, bundles: Iterator[list[Change]]) -> list[Move]:
        for changes in bundles:
            examples = {change.example_of for change in changes}
            targets = tuple(task_id for group in groups for task_id in group if task_id not in examples)
            if targets and (move := self.trial.screen.move(parent.candidate, changes)):
                return [replace(move, targets=targets)]
        return []

    def _from_proposer(self, parent: Node, groups: Groups) -> list[Move]:
        problem, screen, candidate = self.trial.problem, self.trial.screen, parent.candidate
        if problem.proposer is None:
            return []
        tasks, outcomes = {task.id: task for task in problem.tasks}, parent.outcomes
        failures = {task_id: Failure.of(tasks[task_id], outcomes[task_id]) for group in groups for task_id in group}
        try:
            suggestions = problem.proposer.propose(
                candidate.snapshot, list(failures.values()), screen.rejections_to_show()
            )
        except ReplyError as error:
            self.why_unreadable = str(error)
            problem.ledger.drop(candidate, "", f"the proposer's reply was not used: {error}")
            return []
        self.readable_replies += 1
        moves = []
        for suggestion in suggestions:
            if move := screen.move(candidate, [suggestion.change]):
                moves.append(replace(move, targets=self._targets(suggestion, groups, failures)))
        return screen.compatible(candidate, moves)

    def _targets(self, suggestion: Suggestion, groups: Groups, failures: dict[str, Failure]) -> tuple[str, ...]:
        """The failures that the proposer named, else the group whose words the edit shares, else one of each group."""
        shown = list(failures)
        named = [shown[number - 1] for number in dict.fromkeys(suggestion.fixes) if 0 < number <= len(shown)]
        if named:
            return tuple(named[: self.trial.care.targets])
        index = WordIndex(
            {group[0]: f"{(lead := failures[group[0]]).prompt} {lead.output} {lead.reason}" for group in groups}
        )
        change = suggestion.change
        affinity = index.affinity(f"{change.text} {change.why} {change.why}", [group[0] for group in groups])
        closest, weight = next(iter(affinity.items()))
        if weight or len(groups) == 1:
            return tuple(next(group for group in groups if group[0] == closest)[: self.trial.care.targets])
        return tuple(affinity)
