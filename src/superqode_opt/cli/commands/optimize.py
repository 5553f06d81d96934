"""`optimize`."""

from typing import Any

from superqode_opt.cli import flags, groups


@groups.root.command()
@flags.option("--seed", "seed_file", type=flags.FILE, help="The text to start from. Without it, one is drafted.")
@flags.option("--objective", metavar="TEXT", help="What a better text does.")
@flags.option("--background", metavar="TEXT", help="Context and constraints for the proposer.")
@flags.option("--evaluator", metavar="COMMAND", help="A shell command that prints $GEPA_CANDIDATE_FILE's score.")
@flags.option("--max-calls", type=flags.COUNT, default="10 an example, at least 20", help="Cap on all evaluator runs.")
@flags.option("--output", "output_file", type=flags.FILE, help="Gets the best text.")
@flags.option("--dataset", type=flags.FILE, help="Examples to score on: a JSON list or JSON Lines.")
@flags.option("--valset", type=flags.FILE, help="Examples that choose the winner. The proposer never sees them.")
@flags.option("--reflection-lm", metavar="MODEL", default="SUPERQODE_MODEL, else claude", help="The proposer's model.")
@flags.option("--timeout", type=flags.AMOUNT, metavar="SECONDS", default=120, help="For one evaluator run.")
@flags.option("--max-workers", type=flags.POSITIVE, default=1, help="Evaluator runs at once.")
@flags.option("--resume", metavar="RUN", help="Go on with a run: its folder, its name or latest.")
@flags.switch("--force", help="Let --output be the seed. That is an adoption, and can be rolled back.")
@flags.together(flags.root, flags.as_json)
def optimize(as_json: bool, **given: Any) -> int:
    """Improve any text against an evaluator script, and stage the best.

    It starts at once: there is no --live. Higher scores are better, on any scale.
    """
    from superqode_opt.cli.views.text_run import show_text_run
    from superqode_opt.cli.watching import watching
    from superqode_opt.commands.optimize_text import OptimizeTextOptions, optimize_text

    with watching(as_json) as monitor:
        result = optimize_text(OptimizeTextOptions(**flags.given(given)), monitor)
    return show_text_run(result, as_json)
