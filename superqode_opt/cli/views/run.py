"""How an optimization ends on the terminal."""

from pathlib import Path

import click

from superqode_opt.cli.output import NOTHING_RAN, print_diff, print_json, prose, say
from superqode_opt.cli.views.advice import show_actions, show_next_step, show_other_candidate
from superqode_opt.cli.views.coverage import show_untested_changes
from superqode_opt.cli.views.totals import show_result
from superqode_opt.core.progress import Plan
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import RunFolder, shown_path
from superqode_opt.runs.store import record_json
from superqode_opt.views import wording
from superqode_opt.views.next_step import next_step


def show_run(result: RunRecord | Plan, as_json: bool) -> int:
    """Gives the exit code."""
    if isinstance(result, Plan):
        show_unrun(result, as_json)
        return 0
    if as_json:
        click.echo(record_json(result).encode())
    else:
        _show_record(result)
    return 2 if result.verdict == "regressed" else 0


def show_unrun(plan: Plan, as_json: bool, advice: str = NOTHING_RAN) -> None:
    say(advice, err=as_json)
    if as_json:
        print_json({"live": False, "status": "skipped", "plan": plan})


def _show_record(record: RunRecord) -> None:
    run, step = record.advised(), next_step(record)
    show_next_step(step, record)
    if run.diff:
        say()
        print_diff(wording.diff_excerpt(run))
    show_result(record)
    show_untested_changes(run.passages)
    for note in run.notes if run.scores or run.passages else ():  # A seed that crashed must not scroll out of sight.
        prose(note, indent="Note: ", colour="yellow")
    if run.diagnosis:
        prose(run.diagnosis, indent="Diagnosis: ", colour="yellow")
    show_other_candidate(record)
    say()
    if run.verdict != "unchanged" and run.searched:
        prose(wording.why_it_stopped(run))
    prose(wording.spend(run), indent="Spent: ")
    say(f"Report: {shown_path(RunFolder(Path(run.output_dir)).markdown)}, and report.html beside it")
    if step.advised or step.others:  # The advice again, since a long diff scrolls it out of sight.
        say("\nThe live file is untouched.")
        show_actions([*reversed(step.others), step.advised])
