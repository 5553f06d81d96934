"""How an optimization ends on the terminal."""

import click

from superqode_opt.cli.output import NOTHING_RAN, print_json, say, show
from superqode_opt.core.progress import Plan
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.store import record_json
from superqode_opt.views.run import run_view


def show_run(result: RunRecord | Plan, as_json: bool) -> int:
    """Gives the exit code."""
    if isinstance(result, Plan):
        show_unrun(result, as_json)
        return 0
    if as_json:
        click.echo(record_json(result).encode())
    else:
        show(run_view(result))
    return 2 if result.verdict == "regressed" else 0


def show_unrun(plan: Plan, as_json: bool, advice: str = NOTHING_RAN) -> None:
    say(advice, err=as_json)
    if as_json:
        print_json({"live": False, "status": "skipped", "plan": plan})
