"""How `optimize` starts and ends on the terminal."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli.output import print_json, say, warn
from superqode_opt.cli.views.run import show_run
from superqode_opt.core.progress import Monitor, Plan, Progress
from superqode_opt.core.text import one_line
from superqode_opt.staging.record import RunRecord
from superqode_opt.staging.run_folder import shown_path
from superqode_opt.staging.store import record_json
from superqode_opt.workflows.optimize_text import TextResult
from superqode_opt.workflows.text_output import Delivery


class TextMonitor(Monitor):
    """Its plan has no splits, model or judge to show."""

    def __init__(self, terminal: Monitor, as_json: bool) -> None:
        self._terminal, self._as_json = terminal, as_json

    def planned(self, plan: Plan) -> None:
        valset = f", and {plan.valset:,} in the valset to choose the winner" if plan.valset else ""
        rows = {
            "examples": f"{plan.held_in:,}{valset}",
            "evaluator": one_line(plan.model, 200),
            "proposer": plan.proposer,
            "rollouts": f"at most {plan.most_rollouts:,} evaluator runs ({plan.search_rollouts:,} for the search)",
        }
        say(f"Plan for {plan.subject}", bold=True, err=self._as_json)
        for label, text in rows.items():
            say(f"  {label:<11}{text}", err=self._as_json)
        for warning in plan.warnings:
            warn(warning)

    def progressed(self, progress: Progress) -> None:
        self._terminal.progressed(progress)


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
        root = Path(run.metadata.root)
        where = [] if root == Path.cwd() else ["--root", shown_path(root)]
        say(f"To undo that: {shlex.join(['superqode-opt', 'skills', 'rollback', place, *where])}")
