"""A child has no terminal to ask on. So the TUI asks before a live file is written, and then passes `--yes`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from superqode_opt.core.errors import CancelledError, SuperqodeOptError
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import dollars
from superqode_opt.extras.tui.commands import Named
from superqode_opt.extras.tui.dialogs import Question
from superqode_opt.jobs.adopt import adopt
from superqode_opt.runs.adoption import changed_since, last_adoption, rollback_diff
from superqode_opt.runs.run_folder import find_run, shown_path


@dataclass(frozen=True)
class LiveChange:
    question: Question
    words: tuple[str, ...]
    """What to run after a yes."""


def live_change(named: Named) -> LiveChange | None:
    """None where there is nothing to ask. Run as typed, such a command gives its own refusal."""
    ask = {"skills adopt": _adoption, "skills rollback": _rollback}.get(" ".join(named.path))
    if ask is None or set(named.rest) & set(named.context.help_option_names):
        return None
    with suppress(click.ClickException, SuperqodeOptError, OSError, ValueError):
        given = named.command.make_context(named.path[-1], list(named.rest)).params
        if not given["yes"] and (change := ask(named.rest, given, given["root"] or Path())):
            return replace(change, words=(*named.path, "--yes", *change.words))
    return None


class _Rehearsal(Monitor):
    """Keeps what an adoption would ask, and says no."""

    cost = ""
    question: Question | None = None

    def planned(self, plan: Plan) -> None:
        price = f", about {dollars(plan.expected_cost)}" if plan.expected_cost else ""
        self.cost = (
            f"Some of the edits are a new candidate, and its gate spends rollouts on {plan.model}: "
            f"about {plan.expected_rollouts:,}, at most {plan.most_rollouts:,}{price}.\n"
        )

    def confirm(self, diff: str, text: str) -> bool:
        self.question = Question("Adopt", self.cost + text, "Gate and adopt" if self.cost else "Adopt", diff)
        return False


def _adoption(rest: Sequence[str], given: dict[str, Any], root: Path) -> LiveChange | None:
    # Pinned, or `latest` could be another run by the time of the answer.
    run = shown_path(find_run(root, given["run"]).path)
    rehearsal = _Rehearsal()
    flags = {name: given[name] for name in ("force", "edits", "live", "allow_regressions")}
    with suppress(CancelledError):
        adopt(run, root=root, confirm=rehearsal.confirm, monitor=rehearsal, **flags)
    words = tuple(run if word == "latest" == given["run"] else word for word in rest)
    return LiveChange(rehearsal.question, words) if rehearsal.question else None


def _rollback(rest: Sequence[str], given: dict[str, Any], root: Path) -> LiveChange | None:
    adoption = last_adoption(root, given["skill"])
    if adoption is None or (changed_since(adoption) and not given["force"]):
        return None
    path = shown_path(adoption.path)
    text = f"Roll {path} back to what it was before {adoption.run}?"
    return LiveChange(Question("Roll back", text, "Roll back", rollback_diff(adoption)), (*rest,))
