"""`harness`."""

from dataclasses import replace
from pathlib import Path

import click

from superqode_opt.cli import groups
from superqode_opt.cli.watching import watched
from superqode_opt.core.settings import REQUIRED, setting
from superqode_opt.extras.metaharness.options import OptimizeHarnessOptions
from superqode_opt.jobs.options import EvalOptions, RunReference

harness = groups.group("harness", "Measure, compare and optimize harness specs.")


@harness.command("eval")
def eval_(options: EvalOptions, as_json: bool) -> int:
    """Score a harness on tasks, and gate any variants.

    Exits 2 if a variant breaks a task that the baseline solves, and 1 if a task could not be measured.
    """
    from superqode_opt.cli.views.scorecards import show_eval
    from superqode_opt.jobs.evaluate import evaluate

    report = watched(evaluate, options, as_json)
    show_eval(report, as_json)
    return report.exit_code


@harness.command()
def optimize(
    options: OptimizeHarnessOptions,
    as_json: bool,
    dry_run: bool = setting(False, "Check the inputs and print the plan. Call no model."),
    apply: bool = setting(False, "Adopt the winner if it passes the gate. `skills rollback` undoes that."),
) -> int:
    """Search for small edits to a harness spec, gate and prove them, and stage the winner.

    It calls the model unless --dry-run is given. With a metaharness --backend, --model is that agent's.
    """
    from superqode_opt.extras.metaharness.job import apply_winner, optimize_harness
    from superqode_opt.extras.metaharness.view import show_harness_run
    from superqode_opt.runs.record import RunRecord

    if dry_run and options.live:
        raise click.UsageError("--dry-run and --live contradict each other.")
    if apply and options.export_only:
        raise click.UsageError("--apply cannot be used with --export-only, which runs nothing.")
    result = watched(optimize_harness, replace(options, live=not dry_run), as_json)
    adoption = apply_winner(result, options.root) if apply and isinstance(result, RunRecord) else None
    return show_harness_run(result, adoption, options.root, apply=apply, as_json=as_json)


@harness.command("optimize-inspect")
def inspect(named: RunReference, as_json: bool) -> None:
    """Summarise an optimization.

    RUN is a run's folder, its name or latest, or the folder of a metaharness run.
    """
    from superqode_opt.extras.metaharness.inspection import inspect_run
    from superqode_opt.extras.metaharness.view import show_inspection

    show_inspection(inspect_run(named.run, named.root), as_json)


@harness.command("optimize-ledger")
def ledger(named: RunReference, as_json: bool) -> None:
    """List each candidate with its parent, change, score and fate.

    RUN is a run's folder, its name or latest, or the folder of a metaharness run.
    """
    from superqode_opt.extras.metaharness.inspection import inspect_run
    from superqode_opt.extras.metaharness.view import show_ledger

    show_ledger(inspect_run(named.run, named.root), as_json)


@harness.command("optimize-score", hidden=True)
def score(
    project: Path = setting(REQUIRED, argument=True, path="folder"),
    number: int = setting(REQUIRED, argument=True, least=1),
) -> int:
    """Run one task of an exported project on ./harness.yaml. metaharness calls this, and reads the exit code."""
    from superqode_opt.cli.output import say
    from superqode_opt.extras.metaharness.project import SPEC, score_exported

    outcome = score_exported(project, number, Path(SPEC))
    say(f"{outcome.status}: {outcome.reason}".removesuffix(": "))
    return 0 if outcome.passed else 1
