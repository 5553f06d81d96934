"""How `optimize` ends on the terminal."""

import json
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli.output import print_json, say
from superqode_opt.cli.views.run import show_run
from superqode_opt.core.text import one_line
from superqode_opt.extras.text.delivery import Delivery
from superqode_opt.extras.text.job import TextResult
from superqode_opt.jobs.views import rollback_command
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.runs.store import record_json


def show_text_run(result: TextResult, as_json: bool) -> int:
    """Gives the exit code: 1 where no text got a score."""
    run, delivery = result.record, result.delivery
    crashed = bool(run.candidate.text) and all(each.best.score is None for each in run.scores)
    if crashed:  # The search's own last words would advise more calls.
        run = replace(run, summary="No text got a score.")
    if as_json:
        written = {"best_candidate": run.candidate.text, "output": delivery.path if delivery else None}
        print_json(json.loads(record_json(run)) | written)
    else:
        show_run(replace(run, adopt_command=None) if delivery and delivery.adopted else run, as_json)
        if run.candidate.text and (delivery or not crashed):
            say()
            _show_delivery(run, delivery)
    if crashed:
        cause = one_line(run.tasks[0].before.output, 600)
        say(f"Error: Every evaluator run failed. Mend --evaluator, and run this again. {cause}", err=True)
    return 0 if run.candidate.text and not crashed else 1


def _show_delivery(run: RunRecord, delivery: Delivery | None) -> None:
    place = shown_path(delivery.path if delivery else Path(run.staged_skill_path))
    say(f"The {'best text' if run.edits else 'seed, which nothing beat,'} is in {place}")
    if delivery and delivery.previous:
        say(f"What that file held is in {shown_path(delivery.previous)}")
    if delivery and delivery.adopted:
        say(f"To undo that: {rollback_command(place, Path(run.metadata.root))}")
