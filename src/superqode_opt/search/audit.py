"""Validating a chain of accepted edits, a wave at a time, and taking out an edit that broke a task."""

from dataclasses import dataclass

from superqode_opt.core.outcome import Outcome
from superqode_opt.search.blame import cures
from superqode_opt.search.ledger import describe_change
from superqode_opt.search.lineage import Belief, Credit, Node
from superqode_opt.search.proposer import Failure, Rejection
from superqode_opt.search.trial import BROKE_A_TASK, Trial

_WAVE = 16


@dataclass(frozen=True)
class Audit:
    trial: Trial
    root: Node

    def pending(self, node: Node, *, solved_only: bool = False) -> list[str]:
        """Tasks not yet run on this very text: first those that the baseline solves, the longest unchecked first."""
        scorer, beliefs = self.trial.problem.scorer, node.beliefs
        solved = scorer.solved
        unmeasured = [
            task_id
            for task_id in beliefs
            if (task_id in solved or not solved_only) and not scorer.samples(node.candidate.snapshot, task_id)
        ]
        return sorted(unmeasured, key=lambda task_id: (task_id not in solved, len(beliefs[task_id].measured_on.edits)))

    def suspects(self, node: Node) -> list[str]:
        """Tasks that the baseline solves and that the node is believed to fail."""
        outcomes = node.outcomes
        return [task_id for task_id in self.trial.problem.scorer.solved if not outcomes[task_id].passed]

    def run(self, node: Node, task_ids: list[str], *, keep: int) -> Node | None:
        """Measure the node, until a broken task shows that it cannot win. Then return it without the guilty edit."""
        problem, text = self.trial.problem, node.candidate.snapshot
        scorer = problem.scorer
        wave_size = max(_WAVE, len(task_ids) // 4)
        for start in range(0, len(task_ids), wave_size):
            wave = task_ids[start : start + wave_size]
            outcomes = scorer.run(scorer.affordable(((text, task_id) for task_id in wave), keep=keep))
            solved = [outcome for outcome in outcomes if outcome.task_id in scorer.solved]
            rechecked = self.trial.confirm(text, solved, extra=1)
            node.learn(outcomes + rechecked)
            for outcome in () if problem.allow_regressions else rechecked:
                if outcome.status == "failed" and (repaired := self._repair(node, outcome)):
                    return repaired
        if not self.pending(node, solved_only=True):
            node.unaudited_steps = 0
        return None

    def _repair(self, node: Node, broken: Outcome) -> Node | None:
        problem, task_id, candidate = self.trial.problem, broken.task_id, node.candidate

        def worth(edit_index: int) -> tuple[float, int]:
            edit = candidate.edits[edit_index]
            closeness = self.trial.prompts.affinity(edit.text, [task_id])[task_id]
            return -closeness, -edit_index

        suspects = [candidate.edits[index] for index in sorted(range(len(candidate.edits)), key=worth)]
        index = cures(problem.scorer, task_id, [candidate.without([edit]).snapshot for edit in suspects])
        if index is None:
            return None
        guilty = suspects[index]
        repaired = Node(candidate.without([guilty]), node, {}, {e: c for e, c in node.credit.items() if e != guilty})
        repaired.is_repair = True
        cured = node.credit.get(guilty, Credit())
        self.trial.costly.append(((guilty,), cured.tasks))
        for other, belief in self.root.own.items():
            if other in cured.tasks or (
                not belief.outcome.passed and self.trial.signs.of(belief.outcome) & cured.signs
            ):
                repaired.own[other] = Belief(belief.outcome, self.root.candidate)
        repaired.learn(problem.scorer.samples(repaired.candidate.snapshot, task_id))

        failure = Failure.of(next(task for task in problem.tasks if task.id == task_id), broken)
        change = describe_change(repaired.candidate, candidate)
        self.trial.screen.reject([guilty], Rejection(change, BROKE_A_TASK, failure))
        problem.ledger.record(candidate, "rejected", f"it broke {task_id}", broke=[task_id])
        return repaired
