"""`harness eval --without-skill`: what the skill adds. It informs, and gates nothing."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Outcome, Scorecard
from superqode_opt.gate.comparison import Comparison
from superqode_opt.runs.results import Totals
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.task import Check, Task
from superqode_opt.tasks.workspace_checks import SkillUsed
from superqode_opt.views.documents import Lift, Need

_SMALL_LIFT = 0.05
_ENOUGH_LOADS = 0.5
"""Of the rollouts. With fewer, a lift near nothing is the description's doing and not the text's."""
_SAYS_IT_WAS_LOADED = re.compile(
    r"\b(?:read|load|open|invok|trigger|activat|consult|select)\w* (?:[\w`'\"/.-]+ ){0,4}?"
    r"[\w`'\"/.-]*(?:SKILL\.md|\bskill\b(?!'s|s))"
    r"|\b(?:skill|SKILL\.md)`? (?:\w+ ){0,2}?(?:read|loaded|invoked|trigger(?:ed|s)|activate[ds]|consulted|selected)\b"
    r"|\b(?:uses?|used|calls?|called) the [\w`'\"/-]+ (?:skill|tool `?Skill)\W*$",
    re.IGNORECASE,
)


def lift_notes(tasks: Sequence[Task]) -> list[str]:
    """An absent skill is never loaded, so counting the checks that ask for that would give any skill a lift."""
    if not any(map(_checks_work, tasks)):
        raise InputError("These tasks only ask which skill is loaded, so they show no lift. Leave out --without-skill.")
    if any(_asks_for_loading(check) for task in tasks for check in task.checks):
        return ["The lift leaves out skill_used checks, and statements that the skill was loaded."]
    return []


def measure_lift(with_skill: Scorecard, without: Scorecard, tasks: Sequence[Task], model: str = "") -> Lift:
    errors = {}
    before = {}
    after = {}
    for task in filter(_checks_work, tasks):
        failing = [card for card in (with_skill, without) if card.status(task.id) == "error"]
        if failing:
            errors[task.id] = failing[-1].typical(task.id).reason
        else:
            before[task.id] = tuple(_on_its_work(outcome, task) for outcome in without.samples[task.id])
            after[task.id] = tuple(_on_its_work(outcome, task) for outcome in with_skill.samples[task.id])
    comparison = Comparison(Scorecard(before), Scorecard(after), {})
    totals = Totals.of(comparison)
    loads = [outcome.skill_loaded for outcomes in after.values() for outcome in outcomes]
    could_load = [loaded for loaded in loads if loaded is not None]
    loaded = sum(could_load) / len(could_load) if could_load else None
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
        need=_need(totals, loaded),
        loaded=loaded,
    )


def _need(totals: Totals, loaded: float | None) -> Need:
    low, high = totals.gain_interval
    if not totals.tasks:
        return "not shown"
    if low > 0:
        return "needed"
    if loaded is not None and loaded < _ENOUGH_LOADS:
        return "not checked"
    if totals.baseline_score == 1 or high <= _SMALL_LIFT:
        return "not needed"
    return "not shown"


def _asks_for_loading(check: Check) -> bool:
    if isinstance(check, Judged):
        return bool(_SAYS_IT_WAS_LOADED.search(check.statement))
    return isinstance(check, SkillUsed)


def _checks_work(task: Task) -> bool:
    return not all(map(_asks_for_loading, task.checks))


def _on_its_work(outcome: Outcome, task: Task) -> Outcome:
    """The harness's own checks follow the task's, and are all on the work."""
    left_out = {place for place, check in enumerate(task.checks) if _asks_for_loading(check)}
    checks = tuple(result for place, result in enumerate(outcome.checks) if place not in left_out)
    earned = math.fsum(result.weight for result in checks if result.passed)
    return replace(
        outcome,
        status="passed" if all(result.passed for result in checks) else "failed",
        score=earned / math.fsum(result.weight for result in checks),
        checks=checks,
    )
