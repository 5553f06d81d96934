"""How `optimize` ends on the terminal."""

import json
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli.output import print_json, say
from superqode_opt.cli.views.adoption import rollback_command
from superqode_opt.cli.views.run import show_run
from superqode_opt.staging.record import RunRecord
from superqode_opt.staging.run_folder import shown_path
from superqode_opt.staging.store import record_json
from superqode_opt.workflows.any_text.optimize import TextResult
from superqode_opt.workflows.any_text.output import Delivery


def show_text_run(result: TextResult, as_json: bool) -> int:
    """Gives the exit code: 1 where there is no text, since there was no seed and no draft ran."""
    run, delivery = result.record, result.delivery
    if as_json:
        written = {"best_candidate": run.candidate.text, "output": delivery.path if delivery else None}
        print_json(json.loads(record_json(run)) | written)
    else:
        show_run(replace(run, adopt_command=None) if delivery and delivery.adopted else run, as_json)
        if run.candidate.text:
            say()
            _show_delivery(run, delivery)
    return 0 if run.candidate.text else 1


def _show_delivery(run: RunRecord, delivery: Delivery | None) -> None:
    place = shown_path(delivery.path if delivery else Path(run.staged_skill_path))
    say(f"The {'best text' if run.edits else 'seed, which nothing beat,'} is in {place}")
    if delivery and delivery.previous:
        say(f"What that file held is in {shown_path(delivery.previous)}")
    if delivery and delivery.adopted:
        say(f"To undo that: {rollback_command(place, Path(run.metadata.root))}")
