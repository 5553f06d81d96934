"""What every view of a run leads with: the advice, its reason, and the commands that follow from it."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from superqode_opt.core.command_line import command_line
from superqode_opt.gate.decision import Advice
from superqode_opt.runs.record import RunRecord

_WRITES = "This spends nothing, and can be rolled back."


@dataclass(frozen=True)
class Action:
    label: str
    command: str
    effect: str
    """Whether it spends."""


@dataclass(frozen=True)
class NextStep:
    advice: Advice | None
    title: str
    reason: str
    advised: Action | None
    others: tuple[Action, ...]

    def adoption(self, advised: RunRecord) -> Action | None:
        """The action that adopts the candidate which the advice is about."""
        is_trade = advised.staged_skill_path == advised.trade_skill_path
        for action in filter(None, (self.advised, *self.others)):
            words = shlex.split(action.command)
            if words[1:3] == ["skills", "adopt"] and ("--allow-regressions" in words) == is_trade:
                return action
        return None


def next_step(run: RunRecord, reference: Sequence[str] = ()) -> NextStep:
    """`reference` names the run from the working folder, where that is not the one that it was made in."""
    advice, command = (run.advice, run.advice_command) if run.advice else _from_the_verdict(run)
    titles = {
        "adopt": "Adopt this change",
        "trade": "Weigh the gain against what it breaks",
        "measure": "Measure more before you decide",
        "keep": "Change nothing",
        None: "Judge this one yourself",
    }
    advised = _advised(advice, _naming(command, reference)) if command else None
    others = tuple(
        Action(label, _naming(other, reference), effect)
        for label, other, effect in _others(run, advice)
        if other and other != command
    )
    return NextStep(advice, titles[advice], run.advice_reason or run.summary, advised, others)


def _from_the_verdict(run: RunRecord) -> tuple[Advice | None, str | None]:
    """For an open scale and an older record, neither of which has fresh samples to advise on."""
    if run.verdict in ("unchanged", "regressed"):
        return "keep", None
    return "adopt" if run.verdict == "improved" and run.adopt_command else None, run.adopt_command


def _advised(advice: Advice | None, command: str) -> Action:
    if advice != "measure":
        return Action("To take the trade" if advice == "trade" else "To adopt it", command, _WRITES)
    if "--live" in shlex.split(command):
        return Action("To go on measuring", command, "This calls the model, and pays for no finished rollout again.")
    return Action("To draft more tasks", command, "This prints a plan, and spends only with --live.")


def _others(run: RunRecord, advice: Advice | None) -> Iterator[tuple[str, str | None, str]]:
    again = "This reuses the run's rollouts, and pays for any that are still needed."
    if advice == "trade":
        yield "To adopt instead the change that breaks nothing", run.adopt_command, _WRITES
    else:
        yield "To adopt it all the same", run.adopt_command, _WRITES
        if run.offer:
            yield "To take the blocked gain, breaks and all", run.offer.command, _WRITES if run.trade else again
        yield "To accept those breaks and stage it all the same", run.allow_command, again
    yield (
        "To reword it first",
        run.revise_command,
        "This opens your editor. Add --live to gate your version, which spends.",
    )


def _naming(command: str, reference: Sequence[str]) -> str:
    words = shlex.split(command)
    if not reference or words[1:3] not in (["skills", "adopt"], ["skills", "revise"]):
        return command
    return command_line(*words[1:3], *reference, allow_regressions="--allow-regressions" in words)
