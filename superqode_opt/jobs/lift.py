"""`harness eval --without-skill`: what the skill adds. It informs, and gates nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.comparison import Comparison
from superqode_opt.runs.results import Totals
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.workspace_checks import SkillNotUsed, SkillUsed
from superqode_opt.views.documents import Lift

_SMALL_LIFT = 0.05


def lift_notes(tasks: Sequence[Task]) -> list[str]:
    """An absent skill is never loaded, so counting `skill_used` checks would give any skill a lift."""
    if not any(map(_checks_work, tasks)):
        raise InputError("These tasks only ask which skill is loaded, so they show no lift. Leave out --without-skill.")
    asked = any(isinstance(check, SkillUsed) for task in tasks for check in task.checks)
    return ["The lift leaves out skill_used checks."] if asked else []


def measure_lift(with_skill: Scorecard, without: Scorecard, tasks: Sequence[Task], model: str = "") -> Lift:
    task_ids = [task.id for task in tasks if _checks_work(task)]
    failing = ((card, task_id) for card in (with_skill, without) for task_id in task_ids)
    errors = {task_id: card.typical(task_id).reason for card, task_id in failing if card.status(task_id) == "error"}
    before, after = (
        Scorecard({each: tuple(map(_on_its_work, card.samples[each])) for each in task_ids if each not in errors})
        for card in (without, with_skill)
    )
    comparison = Comparison(before, after, {})
    totals = Totals.of(comparison)
    return Lift(
        tasks=totals.tasks,
        with_skill=totals.best_score,
        without_skill=totals.baseline_score,
        gain=totals.best_score - totals.baseline_score,
        interval=totals.gain_interval,
        p_value=totals.p_value,
        helped=tuple(task_id for task_id, gain in comparison.differences.items() if gain > 0),
        hurt=tuple(task_id for task_id, gain in comparison.differences.items() if gain < 0),
        errors=errors,
        model=model,
        need=_need(totals),
    )


def _need(totals: Totals) -> Literal["needed", "not needed", "not shown"]:
    low, high = totals.gain_interval
    if totals.tasks and low > 0:
        return "needed"
    return "not needed" if totals.tasks and (totals.baseline_score == 1 or high <= _SMALL_LIFT) else "not shown"


def _checks_work(task: Task) -> bool:
    return not all(isinstance(check, SkillUsed) for check in task.checks)


def _on_its_work(outcome: Outcome) -> Outcome:
    checks = tuple(check for check in outcome.checks if check.kind not in (SkillUsed.kind, SkillNotUsed.kind))
    return replace(outcome, status="passed" if all(check.passed for check in checks) else "failed", checks=checks)
