"""The roles that local models are measured for: their tasks, and the harness that routes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import fold, listing, plural
from superqode_opt.extras.local.catalog import KEY_VARIABLE, PROVIDER, URL_VARIABLE
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task, require_checks, tasks_in

PROBES = Path(__file__).parents[2] / "data" / "probes.yaml"

_DUTIES = {
    "planner": "You plan. Work out the few steps that the task needs, and what its answer must satisfy.",
    "implementer": "You implement. Carry out the task in full, following the plan if there is one.",
    "reviewer": "You review. Check the work against the task, and correct what is wrong.",
    "utility": "You format. Put the result in the form that the task asks for, without changing its substance.",
}
_LAST_DUTY = " Reply with the final answer to the task, and nothing else."
ROLES = tuple(_DUTIES)


@dataclass(frozen=True, slots=True)
class RoleTasks:
    by_role: Mapping[str, tuple[Task, ...]]
    warnings: tuple[str, ...]

    @property
    def tasks(self) -> tuple[Task, ...]:
        """Each once, though it may serve several roles."""
        return tuple({task.id: task for tasks in self.by_role.values() for task in tasks}.values())


def read_role_tasks(path: Path | None, asked: Sequence[str]) -> RoleTasks:
    """Held-out tasks choose nothing, so they stay fit to test the generated harness."""
    file = load_tasks(path or PROBES)
    tasks, warnings = tasks_in(file, "held-in"), list(file.warnings)
    roles = [role for role in ROLES if role in asked or not asked]
    by_role = {role: tuple(task for task in tasks if role in map(fold, task.tags)) for role in roles}
    untagged = [task.id for task in tasks if not set(map(fold, task.tags)) & set(ROLES)]
    if len(untagged) == len(tasks):
        by_role = dict.fromkeys(roles, tasks)
        warnings.append(f"No task is tagged with a role ({', '.join(ROLES)}), so each counts for every role.")
    elif untagged:
        warnings.append(f"Left out, with no role among their tags: {listing(untagged)}.")
    if empty := [role for role in roles if not by_role[role]]:
        if asked:
            raise InputError.at(
                file.path, None, f"has no held-in task for {empty[0]}. Add `tags: [{empty[0]}]` to one."
            )
        warnings.append(f"Not measured, as no held-in task has the tag: {', '.join(empty)}.")
    if held_out := len(file.tasks) - len(tasks):
        warnings.append(f"Left out, to test the result with `harness eval`: {plural(held_out, 'held-out task')}.")
    chosen = RoleTasks({role: found for role, found in by_role.items() if found}, tuple(warnings))
    require_checks(file, chosen.tasks)
    if judged := [task.id for task in chosen.tasks if needs_a_judge(task)]:
        problem = (
            "has a judge check, and no model that is being ranked can judge fairly. Use `harness eval --judge-lm`."
        )
        raise InputError.at(file.path, f"task {listing(judged)}", problem)
    return chosen


def model_policy(model: str, url: str, max_tokens: int | None) -> dict[str, object]:
    config = {"provider": PROVIDER, "base_url": url} | ({"max_tokens": max_tokens} if max_tokens else {})
    return {"primary": f"{PROVIDER}/{model}", "temperature": 0, "config": config}


def routing_harness(name: str, routes: Mapping[str, str], url: str, max_tokens: int | None) -> str:
    """A chain with one agent for each role, on that role's best model."""
    last = list(routes)[-1]
    agents = [
        {
            "id": role,
            "role": role,
            "model": f"{PROVIDER}/{model}",
            "system_prompt": _DUTIES[role] + (_LAST_DUTY if role == last else ""),
        }
        for role, model in routes.items()
    ]
    spec = {
        "version": 1,
        "name": name,
        "flavor": "no_tool",
        "model_policy": model_policy(routes.get("implementer", routes[last]), url, max_tokens),
        "workflow": {"mode": "chain" if len(agents) > 1 else "single"},
        "agents": agents,
    }
    header = "# Written by `superqode-opt local optimize`.\n"
    header += f"# If the server needs a key, set {KEY_VARIABLE}, and {URL_VARIABLE} to its URL.\n"
    return header + yaml.safe_dump(spec, sort_keys=False, allow_unicode=True, width=120)
