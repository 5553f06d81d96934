"""`harness eval --without-skill`: what the skill adds. It informs, and gates nothing."""

from collections.abc import Sequence
from statistics import fmean

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.gate.statistics import difference_interval, sign_flip_p
from superqode_opt.reports.documents import Lift
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.workspace_checks import SkillUsed

WITHOUT_SKILL = "\0without the skill"
"""A variant's name that no spec has."""


def lift_notes(tasks: Sequence[Task]) -> list[str]:
    """An absent skill is never loaded, so counting `skill_used` checks would give any skill a lift."""
    if not any(map(_checks_work, tasks)):
        raise InputError("These tasks only ask which skill is loaded, so they show no lift. Leave out --without-skill.")
    asked = any(isinstance(check, SkillUsed) for task in tasks for check in task.checks)
    return ["The lift leaves out skill_used checks."] * asked


def measure_lift(with_skill: Scorecard, without: Scorecard, tasks: Sequence[Task]) -> Lift:
    task_ids = [task.id for task in tasks if _checks_work(task)]
    errors = {
        task_id: card.typical(task_id).reason
        for card in (with_skill, without)
        for task_id in task_ids
        if card.status(task_id) == "error"
    }
    measured = [task_id for task_id in task_ids if task_id not in errors]
    repeats = len(without.samples[task_ids[0]])
    after, before = ([_passes(card, task_id) for task_id in measured] for card in (with_skill, without))
    gains = {task_id: new - old for task_id, new, old in zip(measured, after, before, strict=True)}
    with_rate, without_rate = (fmean(passes or [0]) / repeats for passes in (after, before))
    return Lift(
        tasks=len(measured),
        with_skill=with_rate,
        without_skill=without_rate,
        gain=with_rate - without_rate,
        interval=difference_interval([gain / repeats for gain in gains.values()]),
        p_value=sign_flip_p(gains.values()),
        helped=tuple(task_id for task_id, gain in gains.items() if gain > 0),
        hurt=tuple(task_id for task_id, gain in gains.items() if gain < 0),
        errors=errors,
    )


def _checks_work(task: Task) -> bool:
    return not all(isinstance(check, SkillUsed) for check in task.checks)


def _passes(card: Scorecard, task_id: str) -> int:
    samples = card.samples[task_id]
    return sum(all(check.passed or check.kind == SkillUsed.kind for check in outcome.checks) for outcome in samples)
