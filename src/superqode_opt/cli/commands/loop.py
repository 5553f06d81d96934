"""`loop init|eval|mutate|status|traces|export|install-skill`."""

import math
from pathlib import Path
from typing import Any

import click

from superqode_opt.cli import flags, groups


def _finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


_state = click.option("--state", type=flags.FILE, required=True, help="The loop's JSON state file.")
_stop_rules = flags.together(
    flags.option("--target", type=float, callback=_finite, metavar="SCORE", help="Advise stopping at this score."),
    flags.option("--max-iterations", type=flags.COUNT, help="Advise stopping after N candidates besides the seed."),
    flags.option("--min-gain", type=flags.AMOUNT, metavar="GAIN", default=0.01, help="Stop after 3 smaller gains."),
)


@groups.root.group()
def loop() -> None:
    """Improve a text with a coding agent as the proposer."""


@loop.command()
@flags.together(
    _state,
    click.option("--seed", type=flags.FILE, required=True, help="The text to start from."),
    click.option("--objective", required=True, help="What a better text would do."),
    flags.option("--dataset", type=flags.FILE, help="Examples to score one by one: a JSON list or JSON Lines."),
    _stop_rules,
    flags.switch("--force", help="Replace an existing state file."),
    flags.as_json,
)
def init(as_json: bool, **given: Any) -> None:
    """Start a loop, with the seed as candidate 0."""
    from superqode_opt.cli.views.loop import show_started
    from superqode_opt.integrations.loop import steps as workflow
    from superqode_opt.integrations.loop.state import StopRules

    rules = StopRules(**flags.given({name: given.pop(name) for name in StopRules.model_fields}))
    show_started(workflow.init(workflow.InitOptions(**given), rules), given["state"], as_json)


@loop.command("eval")
@flags.together(
    _state,
    click.option("--evaluator", required=True, metavar="COMMAND", help="Prints a score for the file in $1."),
    flags.option("--candidate-id", type=flags.COUNT, default="the newest with no score", help="Which to score."),
    flags.option("--timeout", type=flags.AMOUNT, metavar="SECONDS", default=120, help="For one evaluator run."),
    flags.option("--max-workers", type=flags.POSITIVE, default=1, help="Examples at once."),
    flags.as_json,
)
def eval_(as_json: bool, **given: Any) -> None:
    """Score a candidate, and keep its diagnostics.

    An evaluator that crashes, hangs or prints no number is recorded as an error, which never wins.
    """
    from superqode_opt.cli.views.loop import show_evaluated
    from superqode_opt.cli.watching import watching
    from superqode_opt.integrations.loop.scoring import LoopEvalOptions, evaluate

    with watching(as_json) as monitor:
        evaluated, standing = evaluate(LoopEvalOptions(**flags.given(given)), monitor)
    show_evaluated(evaluated, standing, as_json)


@loop.command()
@flags.together(
    _state,
    click.option("--candidate", type=flags.FILE, required=True, help="A file with the whole new text."),
    flags.option("--parent", type=flags.COUNT, default="the next parent", help="The candidate that it came from."),
    flags.option("--why", help="The reason for the edit, kept with the candidate."),
    flags.as_json,
)
def mutate(state: Path, candidate: Path, parent: int | None, why: str | None, as_json: bool) -> None:
    """Add a candidate."""
    from superqode_opt.cli.views.loop import show_added
    from superqode_opt.integrations.loop import steps as workflow

    show_added(workflow.mutate(state, candidate, parent, why or ""), as_json)


@loop.command()
@flags.together(_state, _stop_rules, flags.as_json)
def status(state: Path, as_json: bool, **rules: Any) -> None:
    """Show the scores, the next parent and whether to stop."""
    from superqode_opt.cli.views.loop import show_status
    from superqode_opt.integrations.loop import steps as workflow

    show_status(workflow.status(state, flags.given(rules)), as_json)


@loop.command()
@flags.together(
    _state,
    flags.option("--last", type=flags.POSITIVE, default="all", help="Only the newest N candidates."),
    flags.option("--candidate-id", type=flags.COUNT, help="Only this candidate."),
    flags.as_json,
)
def traces(state: Path, last: int | None, candidate_id: int | None, as_json: bool) -> None:
    """Show candidates with the evaluator's diagnostics."""
    from superqode_opt.cli.views.loop import show_traces
    from superqode_opt.integrations.loop import steps as workflow

    show_traces(*workflow.traces(state, last, candidate_id), as_json)


@loop.command()
@flags.together(
    _state,
    flags.option("--output", type=flags.FILE, default="stdout", help="The file to write."),
    flags.option("--candidate-id", type=flags.COUNT, default="the best", help="Which to write."),
    flags.switch("--force", help="Let --output be the seed's own file."),
    flags.as_json,
)
def export(state: Path, output: Path | None, candidate_id: int | None, force: bool, as_json: bool) -> None:
    """Write the best candidate, byte for byte."""
    from superqode_opt.cli.views.loop import show_exported
    from superqode_opt.integrations.loop import steps as workflow

    show_exported(workflow.export(state, output, candidate_id, force), output, as_json)


@loop.command("install-skill")
@flags.together(
    flags.option("--dir", "folder", type=flags.NEW_FOLDER, default=".agents/skills", help="A folder of skills."),
    flags.switch("--force", help="Replace a copy that differs."),
    flags.as_json,
)
def install_skill(folder: Path | None, force: bool, as_json: bool) -> None:
    """Install the skill that teaches an agent this loop.

    Claude Code reads only .claude/skills: give it as --dir.
    """
    from superqode_opt.cli.views.loop import show_installed
    from superqode_opt.integrations.loop import steps as workflow

    show_installed(workflow.install_skill(folder or Path(".agents/skills"), force), as_json)
