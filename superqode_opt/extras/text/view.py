"""How `optimize` ends."""

from dataclasses import replace
from pathlib import Path

from superqode_opt.core.text import one_line
from superqode_opt.extras.text.job import TextResult
from superqode_opt.jobs.views import rollback_command
from superqode_opt.runs.open_results import HEADINGS
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.views.blocks import Action, Blocks, Notice, Table, Text
from superqode_opt.views.run import run_view


def text_view(result: TextResult) -> Blocks:
    run = result.shown
    if result.delivery and result.delivery.adopted:
        run = replace(run, adopt_command=None)
    yield Table(HEADINGS, [totals.cells for totals in run.scores])
    yield from run_view(run)
    if run.candidate.text and (result.delivery or not result.crashed):
        yield from _where_it_is(result)
    if result.crashed:
        cause = one_line(run.tasks[0].before.output, 600)
        yield Notice(f"Every evaluator run failed. Mend --evaluator, and run this again. {cause}", "error")


def _where_it_is(result: TextResult) -> Blocks:
    run = result.record
    delivery = result.delivery
    place = shown_path(delivery.path if delivery else Path(run.staged_skill_path))
    yield Text(f"The {'best text' if run.edits else 'seed, which nothing beat,'} is in {place}")
    if delivery and delivery.previous:
        yield Text(f"What that file held is in {shown_path(delivery.previous)}")
    if delivery and delivery.adopted:
        yield Action("To undo that", rollback_command(place, Path(run.metadata.root)))
