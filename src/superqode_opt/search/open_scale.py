"""Measuring the seed and choosing a winner, where a script gives scores on any scale."""

import logging

from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.core.scale import format_score
from superqode_opt.core.text import one_line, plural
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.gate.comparison import Comparison
from superqode_opt.search.engine import Problem, SearchResult
from superqode_opt.search.selection import Judged, Selection


def measure_seed(gate: Gate) -> Scorecard:
    """With no seed, errors stand in for its scores: any text that runs beats them."""
    if not gate.baseline:
        return Scorecard({task.id: (Outcome(task.id, "error", 0.0, "There was no seed."),) for task in gate.tasks})
    (card,) = gate.measure(gate.baseline)
    if failure := seed_failure(card):
        logging.getLogger(__name__).warning("%s", failure)
    return card


def seed_failure(card: Scorecard) -> str | None:
    if not (errors := card.with_status("error")):
        return None
    where = f" on {len(errors):,} of {plural(len(card.samples), 'example')}" if len(card.samples) > 1 else ""
    return (
        f"THE EVALUATOR FAILED ON THE SEED{where}, so any text that runs beats it. "
        f"{one_line(card.typical(errors[0]).reason, 400)}"
    )


def select_by_score(
    problem: Problem, result: SearchResult, gate: Gate, baseline: Scorecard, *, on_valset: bool
) -> Selection:
    """On an open scale nothing can break, so the best mean on the gate's tasks wins."""
    evaluator, best, to_beat = gate.evaluator, None, baseline.merit
    for finalist in result.finalists:
        text = finalist.candidate.text
        if evaluator.needed(evaluator.first_pass(text, gate.tasks)) > evaluator.budget.left(*gate.pots):
            problem.ledger.amend(finalist.candidate, "accepted", "no budget was left to run it on the valset")
            continue
        (card,) = gate.measure(text)
        if on_valset:
            remark = f"on the valset: {format_score(card.merit.clean_score, 'open')}"
            problem.ledger.amend(finalist.candidate, "accepted", remark)
        if card.merit > to_beat:
            best, to_beat = Judged(finalist.candidate, Comparison(baseline, card, {})), card.merit
    if best:
        problem.ledger.amend(best.candidate, "staged")
    return Selection(best)
