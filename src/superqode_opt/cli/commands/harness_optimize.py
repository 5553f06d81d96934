"""`harness optimize`, and the commands that read its runs."""

from pathlib import Path
from typing import Any, Literal

import click

from superqode_opt.cli import flags, groups
from superqode_opt.cli.flags import option, switch

_metaharness = flags.together(
    option("--project-dir", type=flags.NEW_FOLDER, metavar="DIR", help="Where the metaharness project is written."),
    switch("--export-only", help="Write the metaharness project and stop."),
    switch("--hosted", help="codex: use a hosted model."),
    switch("--oss", help="codex: use a local model."),
    option("--local-provider", type=flags.one_of(Literal["ollama", "lmstudio"]), help="codex: the local server."),
    option("--proposal-timeout", type=flags.AMOUNT, metavar="SECONDS", help="metaharness: for one proposal."),
    option("--search-mode", type=flags.one_of(Literal["hill-climb", "frontier"]), help="metaharness: how it searches."),
    option("--proposal-batch-size", type=flags.POSITIVE, help="metaharness: proposals from each parent."),
    option("--selection-policy", type=flags.one_of(Literal["single", "pareto"]), help="metaharness: the next parent."),
)


@groups.harness.command()
@option("--spec", type=flags.FILE, help="The harness spec to improve.")
@flags.tasks
@switch("--dry-run", help="Check the inputs and print the plan. Call no model.")
@option("--backend", metavar="NAME", default="gepa", help="Or metaharness's codex, gemini or omnigent.")
@option("--budget", type=flags.COUNT, default="50, or 3 with metaharness", help="Cap on proposals.")
@option("--objective", metavar="TEXT", help="What to aim for, in your words.")
@option("--eval-result", type=flags.FILE, multiple=True, help="Output of `harness eval --json`, as evidence.")
@option("--trace-evidence", type=flags.FILE, help="Notes on earlier failures, as evidence.")
@option("--run-name", metavar="NAME", help="The run's name.")
@switch("--apply", help="Adopt the winner if it passes the gate. `skills rollback` undoes that.")
@flags.together(flags.running, flags.searching, flags.bounds, _metaharness, flags.staging, flags.as_json)
def optimize(as_json: bool, dry_run: bool, apply: bool, live: bool, **given: Any) -> int:
    """Search for small edits to a harness spec, gate and prove them, and stage the winner.

    It calls the model unless --dry-run is given. With a metaharness --backend, --model is that agent's.
    """
    from superqode_opt.cli.views.harness_run import show_harness_run
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.optimize_harness import apply_winner, optimize_harness
    from superqode_opt.integrations.metaharness.options import OptimizeHarnessOptions
    from superqode_opt.runs.record import RunRecord

    if dry_run and live:
        raise click.UsageError("--dry-run and --live contradict each other.")
    if apply and given["export_only"]:
        raise click.UsageError("--apply cannot be used with --export-only, which runs nothing.")
    options = OptimizeHarnessOptions(**flags.given(given), live=not dry_run)
    with watching(as_json) as monitor:
        result = optimize_harness(options, monitor)
    adoption = apply_winner(result, options.root) if apply and isinstance(result, RunRecord) else None
    return show_harness_run(result, adoption, options.root, apply=apply, as_json=as_json)


# The resume commands that a run prints end in --live, as they do for every optimizer.
for parameter in optimize.params:
    if isinstance(parameter, click.Option) and parameter.name == "live":
        parameter.hidden = True


@groups.harness.command("optimize-inspect")
@click.argument("run")
@flags.together(flags.root, flags.as_json)
def inspect(run: str, root: Path | None, as_json: bool) -> None:
    """Summarise an optimization.

    RUN is a run's folder, its name or latest, or the folder of a metaharness run.
    """
    from superqode_opt.cli.views.harness_run import show_inspection
    from superqode_opt.commands.inspect_run import inspect_run

    show_inspection(inspect_run(run, root or Path()), as_json)


@groups.harness.command("optimize-ledger")
@click.argument("run")
@flags.together(flags.root, flags.as_json)
def ledger(run: str, root: Path | None, as_json: bool) -> None:
    """List each candidate with its parent, change, score and fate.

    RUN is a run's folder, its name or latest, or the folder of a metaharness run.
    """
    from superqode_opt.cli.views.harness_run import show_ledger
    from superqode_opt.commands.inspect_run import inspect_run

    show_ledger(inspect_run(run, root or Path()), as_json)


@groups.harness.command("optimize-score", hidden=True)
@click.argument("project", type=flags.FOLDER)
@click.argument("number", type=flags.POSITIVE)
def score(project: Path, number: int) -> int:
    """Run one task of an exported project on ./harness.yaml. metaharness calls this, and reads the exit code."""
    from superqode_opt.cli.output import say
    from superqode_opt.integrations.metaharness.project import SPEC, score_exported

    outcome = score_exported(project, number, Path(SPEC))
    say(f"{outcome.status}: {outcome.reason}".removesuffix(": "))
    return 0 if outcome.passed else 1
