"""`loop`."""

from pathlib import Path

from superqode_opt.cli import groups
from superqode_opt.cli.watching import watched
from superqode_opt.core.settings import REQUIRED, like, setting
from superqode_opt.extras.loop.options import LoopEvalOptions, StopOptions

loop = groups.group("loop", "Improve a text with a coding agent as the proposer.")
_STATE = like(LoopEvalOptions, "state")


@loop.command()
def init(
    stop: StopOptions,
    as_json: bool,
    state: Path = _STATE,
    seed: Path = setting(REQUIRED, "The text to start from."),
    objective: str = setting(REQUIRED, "What a better text would do."),
    dataset: Path | None = setting(None, "Examples to score one by one: a JSON list or JSON Lines."),
    force: bool = setting(False, "Replace an existing state file."),
) -> None:
    """Start a loop, with the seed as candidate 0."""
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views
    from superqode_opt.extras.loop.state import StopRules

    options = steps.InitOptions(state=state, seed=seed, objective=objective, dataset=dataset, force=force)
    views.show_started(steps.init(options, StopRules(**stop.given)), state, as_json)


@loop.command("eval")
def eval_(options: LoopEvalOptions, as_json: bool) -> None:
    """Score a candidate, and keep its diagnostics.

    An evaluator that crashes, hangs or prints no number is recorded as an error, which never wins.
    """
    from superqode_opt.extras.loop import view as views
    from superqode_opt.extras.loop.scoring import evaluate

    views.show_evaluated(*watched(evaluate, options, as_json), as_json)


@loop.command()
def mutate(
    as_json: bool,
    state: Path = _STATE,
    candidate: Path = setting(REQUIRED, "A file with the whole new text."),
    parent: int | None = setting(None, "The candidate that it came from.", shown="the next parent", least=0),
    why: str = setting("", "The reason for the edit, kept with the candidate."),
) -> None:
    """Add a candidate."""
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views

    views.show_added(steps.mutate(state, candidate, parent, why), as_json)


@loop.command()
def status(stop: StopOptions, as_json: bool, state: Path = _STATE) -> None:
    """Show the scores, the next parent and whether to stop."""
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views

    views.show_status(steps.status(state, stop.given), as_json)


@loop.command()
def traces(
    as_json: bool,
    state: Path = _STATE,
    last: int | None = setting(None, "Only the newest N candidates.", shown="all", least=1),
    candidate_id: int | None = setting(None, "Only this candidate.", least=0),
) -> None:
    """Show candidates with the evaluator's diagnostics."""
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views

    views.show_traces(*steps.traces(state, last, candidate_id), as_json)


@loop.command()
def export(
    as_json: bool,
    state: Path = _STATE,
    output: Path | None = setting(None, "The file to write.", shown="stdout"),
    candidate_id: int | None = setting(None, "Which to write.", shown="the best", least=0),
    force: bool = setting(False, "Let --output be the seed's own file."),
) -> None:
    """Write the best candidate, byte for byte."""
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views

    views.show_exported(steps.export(state, output, candidate_id, force), output, as_json)


@loop.command("install-skill")
def install_skill(
    as_json: bool,
    folder: Path = setting(Path(".agents/skills"), "A folder of skills.", path="new folder", flags=("--dir",)),
    force: bool = setting(False, "Replace a copy that differs."),
) -> None:
    """Install the skill that teaches an agent this loop.

    Claude Code reads only .claude/skills: give it as --dir.
    """
    from superqode_opt.extras.loop import steps
    from superqode_opt.extras.loop import view as views

    views.show_installed(steps.install_skill(folder, force), as_json)
