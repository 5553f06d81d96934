"""What every view of a run leads with: the advice, its reason, and the commands that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.core.text import command_line, plural
from superqode_opt.gate.trial import Advice
from superqode_opt.runs.record import RunRecord
from superqode_opt.views.blocks import Action
from superqode_opt.views.tasks import got_better

_WRITES = "Until you run that, nothing is changed. It spends nothing, and `skills rollback` undoes it."
_REUSES = "This reuses the run's rollouts, and pays for any that are still needed."
_PLANS = "This prints a plan, and spends only with --live."
_NEXT_JOBS = {
    "review": ("To see what goes wrong, and to say what the work should do", "This spends nothing."),
    "harder": ("To find tasks that it fails", _PLANS),
    "cost": ("To make each use cheaper", _PLANS),
    "shrink": ("To make it shorter", _PLANS),
}
_OPENS_EDITOR = "This opens your editor. Add --live to test your version, which spends."


@dataclass(frozen=True)
class NextStep:
    advice: Advice | None
    title: str
    reason: str
    advised: Action | None
    others: tuple[Action, ...]
    adoption: Action | None
    """Of those, the one that adopts the candidate which the advice is about."""
    other_adoption: Action | None
    """The one that takes the other candidate, where the run has two."""


def next_step(record: RunRecord, reference: Sequence[str] = ()) -> NextStep:
    """`reference` names the run from the working folder, where that is not the one that it was made in."""
    advice = record.advice or _from_the_verdict(record)
    run = record.advised()
    winner = _adopting_the_winner(record, advice, reference)
    trade = _taking_the_trade(record, advice, reference)
    is_on_the_trade = run.staged_skill_path == run.trade_skill_path
    adoption = trade if is_on_the_trade else winner
    other_adoption = winner if is_on_the_trade else trade
    advised = None
    if advice in ("adopt", "trade", None):
        advised = adoption
    elif advice == "measure" and record.advice_command:
        advised = measuring(record.advice_command)
    elsewhere = []
    for job in record.next_jobs:
        label, effect = _NEXT_JOBS[job.kind]
        elsewhere.append(Action(label, job.command, effect))
    advised = advised or next(iter(elsewhere), None)
    others = [*elsewhere, winner, trade]
    if record.allow_command and advice != "trade":
        others.append(Action("To accept what it breaks, and stage it all the same", record.allow_command, _REUSES))
    if record.revise_command:
        revise = command_line("skills", "revise", *reference) if reference else record.revise_command
        others.append(Action("To reword it first", revise, _OPENS_EDITOR))
    by_command = {action.command: action for action in others if action and action != advised}
    reason = record.advice_reason or record.summary
    return NextStep(advice, _title(run, advice), reason, advised, tuple(by_command.values()), adoption, other_adoption)


def measuring(command: str) -> Action:
    """The command of the advice `measure` either draws more samples or drafts more tasks."""
    if command.startswith(command_line("tasks", "draft")):
        return Action("To draft more tasks", command, _PLANS)
    return Action("To go on measuring", command, "This calls the model, and pays for no finished rollout again.")


def _title(run: RunRecord, advice: Advice | None) -> str:
    name = run.skill_name
    if advice == "adopt":
        return f"Advice: adopt the change to {name}"
    if advice == "trade":
        helped = plural(sum(map(got_better, run.tasks)), "task")
        broken = sum(row.change == "broken" for row in run.tasks)
        return f"Advice: weigh a trade, since the change to {name} helps {helped} and breaks {broken:,}"
    if advice == "measure":
        return f"Advice: measure more before you change {name}"
    if advice == "keep" and run.searched:
        return f"Advice: keep {name} as it is"
    if advice == "keep":
        return f"Advice: keep the old version of {name}, without this change"
    return f"Judge the change to {name} yourself"


def _from_the_verdict(run: RunRecord) -> Advice | None:
    """For an open scale and an older record, neither of which has fresh samples to advise on."""
    if run.verdict in ("unchanged", "regressed"):
        return "keep"
    if run.verdict == "improved" and run.adopt_command:
        return "adopt"
    return None


def _adopting_the_winner(record: RunRecord, advice: Advice | None, reference: Sequence[str]) -> Action | None:
    if not record.adopt_command:
        return None
    command = command_line("skills", "adopt", *reference) if reference else record.adopt_command
    if advice == "keep":
        return Action("To adopt it all the same", f"{command} --force", _WRITES)
    labels = {"trade": "To adopt instead the change that breaks nothing", "measure": "To adopt it all the same"}
    return Action(labels.get(advice or "", "To adopt it"), command, _WRITES)


def _taking_the_trade(record: RunRecord, advice: Advice | None, reference: Sequence[str]) -> Action | None:
    label = (
        "If the gain is worth what it breaks, take the trade"
        if advice == "trade"
        else "To take the blocked gain, with what it breaks"
    )
    command = record.advice_command if advice == "trade" else None
    if record.trade:
        command = record.trade.command
    if command and reference and record.trade_skill_path:
        command = command_line("skills", "adopt", *reference, allow_regressions=True)
    return Action(label, command, _WRITES) if command else None
