"""`skills shrink`, with only the HTTP call replaced, and the two methods that people use without it."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.referee.world import Task
from benchmarks.search.ours import SimulatedBackend
from benchmarks.shrink.world import Result, Simulation
from superqode_opt import shrink_skill

BUDGET = 600


def shrink(simulation: Simulation, **flags: Any) -> Result:
    tasks = [
        {"id": t.id, "prompt": t.prompt, "split": t.split, "expect_contains": t.expect_contains}
        for t in simulation.world.tasks
    ]

    def factory(model: Any, **_: object) -> SimulatedBackend:
        return SimulatedBackend(simulation, model)

    with TemporaryDirectory() as folder, patch("superqode_opt.models.connect.factory_of", lambda _: factory):
        root = Path(folder)
        (root / "SKILL.md").write_text(simulation.skill)
        (root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
        run = shrink_skill(
            root / "SKILL.md",
            tasks=root / "tasks.json",
            root=root,
            model="ollama/task",
            reflection_lm="reflector",
            max_workers=1,
            live=True,
            **{"max_rollouts": BUDGET} | flags,
        )
    passed = bool(run.adopt_command)
    return simulation.result(
        run.candidate.text, passed=passed, advised=run.advice == "adopt", searched=run.total_metric_calls
    )


def line_by_line(simulation: Simulation, budget: float = BUDGET) -> Result:
    """Removes each line in turn, and puts it back if a task that passed then fails twice. It stops at the budget."""

    def passes(lines: list[str], task: Task) -> bool:
        return task.expect_contains in simulation.answer("".join(lines), task.prompt)

    lines = simulation.skill.splitlines(keepends=True)
    solved = [task for task in simulation.world.tasks if task.split == "held-in" and passes(lines, task)]
    for at in reversed([at for at, line in enumerate(lines) if line.startswith("- ")]):
        if simulation.rollouts + 2 * len(solved) > budget:
            break
        shorter = lines[:at] + lines[at + 1 :]
        if all(passes(shorter, task) or passes(shorter, task) for task in solved):
            lines = shorter
    return simulation.result("".join(lines), passed=True, advised=True)


def single_rewrite(simulation: Simulation) -> Result:
    """Takes the rewrite if it passes as many held-in tasks, less the same margin of 5 points."""
    tasks, text = [task for task in simulation.world.tasks if task.split == "held-in"], simulation.rewrite()
    before, after = (
        sum(task.expect_contains in simulation.answer(skill, task.prompt) for task in tasks)
        for skill in (simulation.skill, text)
    )
    taken = before - after < 0.05 * len(tasks)
    return simulation.result(text, passed=taken, advised=taken)
