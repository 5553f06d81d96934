"""What follows the choice of a winner: confirming its gain, and each edit's, on samples that did not choose it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.replay import NotInJournalError
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.gate.totals import Gain
from superqode_opt.search.selection import Judged, Selection
from superqode_opt.skill.candidate import Candidate, Edit

_TASKS_PER_EDIT = 6
_ROLLOUTS_PER_EDIT = 36


@dataclass(frozen=True)
class Proof:
    candidate: Candidate
    question: Question
    decision: Decision
    evidence: Mapping[Edit, Gain] = field(default_factory=dict)


def prove(
    experiment: Experiment, baseline: Arm, question: Question, selection: Selection
) -> tuple[Proof | None, Proof | None]:
    """Of the winner and of the trade. The held-out tasks see only one of them, so that they choose nothing."""
    experiment.budget.close("search", "winner")
    winner = _proved(experiment, baseline, question, selection.winner, selection) if selection.winner else None
    if selection.trade is None:
        return winner, None
    if winner:
        question = replace(question, tasks=[task for task in question.tasks if task.split == "held-in"])
        if winner.decision.advice in ("adopt", "trade"):
            return winner, Proof(selection.trade.candidate, question, selection.trade.decision)
    return winner, _proved(experiment, baseline, question, selection.trade, selection)


def _proved(experiment: Experiment, baseline: Arm, question: Question, judged: Judged, selection: Selection) -> Proof:
    experiment.announce("prove")
    candidate, pool = judged.candidate, _pool(experiment, question)
    arm, question = baseline.running(candidate.snapshot), replace(question, examples=candidate.examples)
    decision = experiment.compare(baseline, arm, question, ("proof",), pool)
    proof = Proof(candidate, question, decision)
    if len(candidate.edits) == 1 and decision.on_these_tasks:  # Without its one edit the candidate is the baseline.
        return replace(proof, evidence={candidate.edits[0]: decision.on_these_tasks})
    if decision.advice == "keep" or decision.loss or decision.comparison.errors:
        return proof

    evidence = {}
    for edit in candidate.edits:
        # The search's credit rests on the samples that chose the edit, so it only says where to look.
        leads = set(selection.evidence[edit].fixes if edit in selection.evidence else ()) - set(candidate.examples)
        leads = leads or {task_id for task_id, gain in judged.comparison.gains.items() if gain > 0}
        if tasks := [task for task in question.tasks if task.id in leads][:_TASKS_PER_EDIT]:
            without = baseline.running(candidate.without([edit]).snapshot)
            with suppress(NotInJournalError):  # A replay spends nothing, and its verdict stands without this.
                most, reworded = _ROLLOUTS_PER_EDIT, question.reworded
                evidence[edit] = experiment.weigh_edit(without, arm, tasks, most, reworded=reworded)
    return replace(proof, evidence=evidence)


def _pool(experiment: Experiment, question: Question) -> Phase:
    if any(task.split == "held-out" for task in question.tasks):
        experiment.budget.close("reruns")
        return "proof_reruns"
    return "reruns"
