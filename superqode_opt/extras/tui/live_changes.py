"""A child has no terminal to ask on. So the TUI asks before a live file is written, and then passes `--yes`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import click

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import dollars
from superqode_opt.extras.tui.commands import Named
from superqode_opt.extras.tui.dialogs import DialogQuestion
from superqode_opt.jobs.table import JOBS, load
from superqode_opt.runs.run_folder import find_run, shown_path

_VERBS = {"skills adopt": "Adopt", "skills rollback": "Roll back", "skills comment": "Add"}


@dataclass(frozen=True)
class LiveChange:
    question: DialogQuestion
    words: tuple[str, ...]
    """What to run after a yes."""


def live_change(named: Named) -> LiveChange | None:
    """None where there is nothing to ask. Run as typed, such a command gives its own refusal."""
    name = " ".join(named.path)
    if name not in _VERBS or "--yes" in named.rest or (options := options_of(named)) is None:
        return None
    rest = named.rest
    rehearsal = _Rehearsal(_VERBS[name])
    with suppress(SuperqodeOptError, OSError, ValueError):
        if getattr(options, "run", None) == "latest":  # Pinned, or it could be another run by the time of the answer.
            options = replace(options, run=shown_path(find_run(options.root, "latest").path))
            at = rest.index("latest")
            rest = (*rest[:at], options.run, *rest[at + 1 :])
        JOBS[name].run(options, rehearsal)
    return LiveChange(rehearsal.question, (*named.path, "--yes", *rest)) if rehearsal.question else None


def options_of(named: Named) -> Any:
    """None where the words ask for help, or do not fit the command."""
    if set(named.rest) & set(named.context.help_option_names):
        return None
    with suppress(click.ClickException, SuperqodeOptError):
        given = named.command.make_context(named.path[-1], list(named.rest)).params
        settings = {key: value for key, value in given.items() if value is not None and key not in ("yes", "as_json")}
        return load(JOBS[" ".join(named.path)].options)(**settings)
    return None


def spending(plan: Plan) -> str:
    price = f", about {dollars(plan.expected_cost)}" if plan.expected_cost else ""
    return f"spends rollouts on {plan.model}: about {plan.expected_rollouts:,}, at most {plan.most_rollouts:,}{price}"


class _Rehearsal(Monitor):
    """Keeps what a job would ask, and says no."""

    def __init__(self, verb: str) -> None:
        self.question: DialogQuestion | None = None
        self._verb = verb
        self._cost = ""

    def planned(self, plan: Plan) -> None:
        self._cost = f"Some of the edits are a new candidate, and its gate {spending(plan)}.\n"

    def confirm(self, diff: str, question: str) -> bool:
        button = "Gate and adopt" if self._cost else self._verb
        self.question = DialogQuestion(self._verb, self._cost + question, button, diff)
        return False
