"""Choosing a winner where a script gives scores on any scale."""

from collections.abc import Sequence

from superqode_opt.core.outcome import Outcome, Scorecard, standing_of
from superqode_opt.evaluation.confirmation import Gate
from superqode_opt.gate.comparison import Comparison
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.selection import Judged, Selection
from superqode_opt.tasks.task import Task


def select_by_score(problem: Problem, result: SearchResult, gate: Gate) -> Selection:
    """On an open scale nothing can break, so the best mean on the gate's tasks wins."""
    evaluator, best = gate.evaluator, None
    (baseline,) = gate.measure(gate.baseline) if gate.baseline else [unwritten(gate.tasks)]
    to_beat = standing_of(map(baseline.typical, baseline.samples))
    for finalist in result.finalists:
        text = finalist.candidate.text
        if evaluator.needed(evaluator.first_pass(text, gate.tasks)) <= evaluator.budget.left(*gate.pots):
            (card,) = gate.measure(text)
            if (standing := standing_of(map(card.typical, card.samples))) > to_beat:
                best, to_beat = Judged(finalist.candidate, Comparison(baseline, card, {})), standing
    if best:
        problem.ledger.record(best.candidate, "staged")
    return Selection(best)


def unwritten(tasks: Sequence[Task]) -> Scorecard:
    """Stands in for the baseline's scorecard where there is no text yet to run."""
    return Scorecard({task.id: (Outcome(task.id, "error", 0.0, "There was no seed."),) for task in tasks})
